package ledger

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

const second = 1_000_000

// judgeRecords applies records that no true TA would write, and returns the verdict on the last, which emits.
// Before them, one sender's only frame has filled array 1 for the window at 0 s, and array 2 for that at 10 s.
func judgeRecords(t *testing.T, records []wire.Record) wire.Verdict {
	t.Helper()
	compiled, err := plan.CompileFile("test.yaml", []byte(`
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: test}
spec:
  sources: [{name: in, time: {from: [t], format: unix}, fields: [{name: v, type: int64}]}]
  window: {size: 10s}
  steps: [{aggregate: {values: {total: sum(v)}}}]`))
	if err != nil {
		t.Fatal(err)
	}
	p := &wire.Plan{Revision: 1, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest, Senders: []wire.Sender{{Name: "meter"}}}
	l := New(wire.Public{}, p.Instance, nil)
	l.now = time.Unix(20, 0)
	l.book, l.certificate = newBook(p, l.now), &wire.Certificate{Revision: 1, Issued: l.now, Timing: wire.DefaultTiming}
	lane := newLane(wire.ID{1}, 0, p, wire.Key{}, wire.Digest{})
	part := &wire.Part{ResultID: wire.ResultID{Lane: lane.id}}
	l.parts.hold(part)
	records[len(records)-1].Parts, records[len(records)-1].Digest = 1, wire.ResultDigest([]wire.Digest{part.Digest()})

	for _, record := range slices.Concat([]wire.Record{
		{Kind: wire.RecordSession, ID: wire.ID{2}, Session: &wire.SessionRecord{Horizon: wire.Dawn, Floor: wire.Dawn}},
		{Kind: wire.RecordIngest, Ingest: &wire.IngestRecord{
			Finished: true, End: true, Watermark: wire.Dusk, Stamp: 20 * second, Rows: 2,
			Outputs: []wire.PaneArray{{Array: 1, Pane: 0}, {Array: 2, Pane: 10 * second}},
		}},
	}, records) {
		l.apply(lane, &record)
	}
	if len(l.verdicts) == 0 {
		t.Fatal("there is no verdict")
	}
	return l.verdicts[len(l.verdicts)-1]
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
	} {
		t.Run(name, func(t *testing.T) {
			verdict := judgeRecords(t, test.records)
			if verdict.State != wire.Incorrect || verdict.Findings[0].Reason != "OffPlan" || !strings.Contains(verdict.Findings[0].Message, test.message) {
				t.Errorf("the result is %s: %+v; it should be OffPlan, with %q", verdict.State, verdict.Findings, test.message)
			}
		})
	}
}
