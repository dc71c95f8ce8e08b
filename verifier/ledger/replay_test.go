package ledger

import (
	"strings"
	"testing"

	"tidelock.dev/tidelock/wire"
)

// judgeRecords applies records that no true TA would write, and returns the verdict on the last, which emits.
// Before them, one sender's only frame has filled array 1 for the window at 0 s, and array 2 for that at 10 s.
func judgeRecords(t *testing.T, records []wire.Record) wire.Verdict {
	t.Helper()
	r := newRig(t, sums)
	r.frame(wire.Dusk, wire.PaneArray{Array: 1, Pane: 0}, wire.PaneArray{Array: 2, Pane: 10 * second})
	if r.play(records...); len(r.verdicts) == 0 {
		t.Fatal("there is no verdict")
	}
	return r.verdicts[len(r.verdicts)-1]
}

func run(stage, from, to int, seconds int64) wire.Record {
	return wire.Record{Kind: wire.RecordRun, Stage: stage, From: from, Array: to, Window: seconds * second}
}

func emit(array int, seconds int64) wire.Record {
	return wire.Record{Kind: wire.RecordEmit, Array: array, Window: seconds * second}
}

func merge(from, to int) wire.Record {
	return wire.Record{Kind: wire.RecordMerge, From: from, Array: to}
}

func TestRecordsThatFollowThePlanAreVerified(t *testing.T) {
	if verdict := judgeRecords(t, []wire.Record{merge(1, 3), run(1, 3, 4, 0), emit(4, 0)}); verdict.State != wire.Verified {
		t.Errorf("the result is %s: %+v", verdict.State, verdict.Findings)
	}
}

func TestAResultMustHoldAllOfItsJob(t *testing.T) {
	verdict := judgeRecords(t, []wire.Record{scanOf(spent(1)), {Kind: wire.RecordSpill, Parts: 1}, run(1, wire.Scanned, 3, 0), emit(3, 0)})
	if verdict.State != wire.Incorrect || verdict.Findings[0].Reason != "InputMissing" {
		t.Errorf("the result is %s: %+v", verdict.State, verdict.Findings)
	}
}

func TestRecordsOffThePlanAreIncorrect(t *testing.T) {
	release := wire.Record{Kind: wire.RecordRelease, Array: 1}
	for name, test := range map[string]struct {
		records []wire.Record
		message string
	}{
		"the last stage is skipped":              {[]wire.Record{emit(1, 0)}, "not the output"},
		"a stage runs twice":                     {[]wire.Record{run(1, 1, 3, 0), run(1, 3, 4, 0), emit(4, 0)}, "not its input"},
		"the source's stage runs on an array":    {[]wire.Record{run(0, 1, 3, 0), run(1, 3, 4, 0), emit(4, 0)}, "not its input"},
		"the plan has no such stage":             {[]wire.Record{run(7, 1, 3, 0), emit(3, 0)}, "not its input"},
		"a later pane goes into the window":      {[]wire.Record{merge(2, 1), run(1, 1, 3, 0), emit(3, 0)}, "does not belong"},
		"an earlier pane goes into the window":   {[]wire.Record{merge(1, 2), run(1, 2, 3, 10), emit(3, 10)}, "does not belong"},
		"a result is emitted for another window": {[]wire.Record{run(1, 1, 3, 0), emit(3, 10)}, "does not belong"},
		"a window starts within a pane":          {[]wire.Record{run(1, 1, 3, 1), emit(3, 0)}, "does not belong"},
		"a stage's output is merged":             {[]wire.Record{run(1, 1, 3, 0), merge(3, 4), emit(4, 0)}, "not parts of one stage's input"},
		"an array that no step made is merged":   {[]wire.Record{merge(9, 1), run(1, 1, 3, 0), emit(3, 0)}, "no step had made"},
		"an array that no step made is emitted":  {[]wire.Record{emit(9, 0)}, "no step had made"},
		"an array is read after its release":     {[]wire.Record{release, run(1, 1, 3, 0), emit(3, 0)}, "no step had made"},
		"an array is read after it was spent":    {[]wire.Record{scanOf(spent(1)), run(1, 1, 3, 0), emit(3, 0)}, "no step had made"},
		"an array is on the right of no join":    {[]wire.Record{scanOf(wire.Input{Array: 1, Right: true}), run(1, wire.Scanned, 3, 0), emit(3, 0)}, "not its input"},
		"a scan reads a later pane":              {[]wire.Record{scanOf(spent(1), spent(2)), run(1, wire.Scanned, 3, 0), emit(3, 0)}, "does not belong"},
		"a result is made of two stages":         {[]wire.Record{run(1, 1, 3, 0), scanOf(spent(3), spent(1)), emit(wire.Scanned, 0)}, "not parts of one stage's input"},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := judgeRecords(t, test.records)
			if verdict.State != wire.Incorrect || verdict.Findings[0].Reason != "OffPlan" || !strings.Contains(verdict.Findings[0].Message, test.message) {
				t.Errorf("the result is %s: %+v; it should be OffPlan, with %q", verdict.State, verdict.Findings, test.message)
			}
		})
	}
}

func ingest(sender, stage, array int) wire.Record {
	return wire.Record{Kind: wire.RecordIngest, Sender: sender, Ingest: &wire.IngestRecord{Stage: stage, Outputs: []wire.PaneArray{{Array: array}}}}
}

// Here sender 0 feeds stage 0 and has filled array 0, and sender 1 feeds stage 1 and has filled array 1. Stage 2 joins them.
func TestAnArrayHoldsTheRowsOfOneStage(t *testing.T) {
	const intoAnother, together = "a frame went into an array of another stage", "not parts of one stage's input"
	for name, test := range map[string]struct {
		// records leave a fault in array 2.
		records []wire.Record
		message string
	}{
		"a frame goes through another source's stage": {[]wire.Record{ingest(0, 1, 2)}, intoAnother},
		"a frame goes into another source's array":    {[]wire.Record{merge(1, 2), ingest(0, 0, 2)}, intoAnother},
		"a frame goes into the output of a run":       {[]wire.Record{scanOf(), run(0, wire.Scanned, 2, 0), ingest(0, 0, 2)}, intoAnother},
		"the two sides of a join are merged":          {[]wire.Record{merge(0, 2), merge(1, 2)}, together},
		"an array is merged into the output of a run": {[]wire.Record{scanOf(), run(0, wire.Scanned, 2, 0), merge(0, 2)}, together},
		"a stage runs on the rows of another window": {[]wire.Record{
			scanOf(spent(0), wire.Input{Array: 1, Right: true}), run(2, wire.Scanned, 2, 10),
		}, "does not belong"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rigOf(planOf(t, "{size: 10s}", "[{join: {with: other, by: [v]}}]", wire.Sender{Name: "a"}, wire.Sender{Name: "b", Source: 1}))
			r.play(wire.Record{Kind: wire.RecordSession, Sender: 1, ID: wire.ID{3}, Session: &wire.SessionRecord{Horizon: wire.Dawn, Floor: wire.Dawn}})
			r.play(append([]wire.Record{ingest(0, 0, 0), ingest(1, 1, 1)}, test.records...)...)
			if fault := r.lane.arrays[2].fault; fault == nil || fault.Reason != "OffPlan" || !strings.Contains(fault.Message, test.message) {
				t.Errorf("the fault is %+v, and should be OffPlan, with %q", fault, test.message)
			}
		})
	}
}

func TestARecordOfAnUnknownSenderIsRejected(t *testing.T) {
	for message, record := range map[string]wire.Record{
		"a sender that its plan does not have": ingest(1, 0, 0),
		"that it has not admitted":             {Kind: wire.RecordGap, ID: wire.ID{9}, Number: 1},
	} {
		r := newRig(t, sums)
		if r.play(record); len(r.findings) != 1 || !strings.Contains(r.findings[0].Message, message) {
			t.Errorf("the findings are %+v, and one should say %q", r.findings, message)
		}
	}
}

func TestAWindowGoesOnFromOneWholeState(t *testing.T) {
	for message, give := range map[string]func(r *rig, state []wire.Input) []wire.Input{
		"some of the output of": func(_ *rig, state []wire.Input) []wire.Input { return state[1:] },
		"not its input":         func(r *rig, state []wire.Input) []wire.Input { return r.spill(4, 0, 1, state...) },
	} {
		r := newRig(t, trend)
		r.frame(10*second, wire.PaneArray{Array: 1})
		state := r.spill(3, 0, 2, append(r.spill(1, 0, 1, spent(1)), r.spill(2, 0, 1)...)...)
		r.play(scanOf(r.spill(4, 0, 1, state...)...), emit(wire.Scanned, 0))
		r.expectVerified(t, 1)
		r.smoothWindow(give(r, state))
		if last := r.verdicts[1]; last.State != wire.Incorrect || last.Findings[0].Reason != "StateWrong" || !strings.Contains(last.Findings[0].Message, message) {
			t.Errorf("the result is %s: %+v; it should be StateWrong, with %q", last.State, last.Findings, message)
		}
	}
}

// No records can make such an array without an earlier fault, so this one is made by hand.
func TestAStateIsTheOutputOfARun(t *testing.T) {
	const readsPrevious, makesState = 2, 3
	took := inherited(newRig(t, trend).lane.plan, readsPrevious, scan{{lineage: newLineage(makesState)}})
	if took.from != nil || took.fault == nil || took.fault.Reason != "OffPlan" {
		t.Errorf("the window took %+v", took)
	}
}
