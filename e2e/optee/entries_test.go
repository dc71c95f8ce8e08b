package optee

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

func TestEvidenceAnswersTheChallenge(t *testing.T) {
	evidence, again := attest(t, wire.Nonce{1}), attest(t, wire.Nonce{2})
	if evidence.Nonce != (wire.Nonce{1}) || evidence.Backend != backend || evidence.Fleet != fleet.Public() ||
		evidence.Node != node || len(evidence.Instances) != 1 || evidence.Instances[0].UID != uid {
		t.Fatalf("the evidence is %+v", evidence)
	}
	if again.Device != evidence.Device || again.Build != evidence.Build || !slices.Equal(again.Instances, evidence.Instances) {
		t.Errorf("two instances disagree: %+v and %+v", evidence, again)
	}
	t.Logf("build %v, device key %s", evidence.Build, evidence.Device.Fingerprint())
}

func flipped(document []byte, at int) []byte {
	document = slices.Clone(document)
	document[at] ^= 1
	return document
}

func TestAFrameWithAFlippedBitIsRefused(t *testing.T) {
	instance := instanceKey(t)
	plan, session := must(aggregation{below: 40}.plan().Sign(fleet))(t), newSession(t, instance)
	lane := openLane(t, plan, session)
	frame, _ := sealFrame(session, rand.New(rand.NewPCG(3, 4)), false)
	for place, at := range map[string]int{"its sequence number": 20, "a row": len(frame) / 2, "its tag": len(frame) - 1} {
		reply := must(lane.Call(wire.Command{Kind: wire.CommandIngest, Document: flipped(frame, at)}))(t)[0]
		if reply.Status != wire.StatusUnauthentic {
			t.Errorf("with a bit of %s flipped: %v", place, reply.Status)
		}
	}
	ingest(t, lane, frame)
	wantKinds(t, audit(t, lane, plan, instance), wire.RecordSession, wire.RecordIngest)
}

func TestARefusalReachesTheHostAsItsStatus(t *testing.T) {
	plan := must(aggregation{}.plan().Sign(fleet))(t)
	port := must(device.Start())(t)
	defer func() { _ = port.Close() }()
	for name, test := range map[string]struct {
		entry wire.Entry
		input []byte
		want  wire.Status
	}{
		"an unknown entry":    {99, []byte{0}, wire.StatusMalformed},
		"an empty request":    {wire.EntryAttest, nil, wire.StatusMalformed},
		"a request cut short": {wire.EntryOpen, wire.OpenRequest(fleet.Public(), laneBytes, nil)[:100], wire.StatusMalformed},
		"a call before open":  {wire.EntryCall, []byte{0}, wire.StatusOutOfOrder},
		"too small a budget":  {wire.EntryOpen, wire.OpenRequest(fleet.Public(), wire.MinLaneBytes-1, plan), wire.StatusFull},
		"an altered plan":     {wire.EntryOpen, wire.OpenRequest(fleet.Public(), laneBytes, flipped(plan, 50)), wire.StatusUnauthentic},
	} {
		if _, err := port.Enter(test.entry, copy(port.Input(), test.input)); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestUptimeCountsMilliseconds(t *testing.T) {
	instance := instanceKey(t)
	plan := must(aggregation{}.plan().Sign(fleet))(t)
	before := time.Now()
	lane := openLane(t, plan, newSession(t, instance))
	// More than a second passes, so that both of the TEE's fields change.
	const least = 1100 * time.Millisecond
	time.Sleep(least)
	do(t, lane, wire.Command{Kind: wire.CommandCite})
	most := time.Since(before)

	records := audit(t, lane, plan, instance)
	wantKinds(t, records, wire.RecordSession, wire.RecordCite)
	if got := time.Duration(records[1].UptimeMillis-records[0].UptimeMillis) * time.Millisecond; got < least*9/10 || got > most*11/10 {
		t.Errorf("the TA counted %v, want between %v and %v", got, least, most)
	}
}

// The plan is at every limit at once, and its columns are folds, which take the most.
// The simulated TA's heap and stack have no bound, so this bites only under OP-TEE.
func TestTheLargestPlanFitsTheHeap(t *testing.T) {
	cells := make([]wire.Cell, wire.MaxColumns)
	folds := make([]wire.Fold, wire.MaxColumns)
	for i := range cells {
		cells[i].Type = wire.Int64
		folds[i] = wire.Fold{Function: wire.Last, Cell: cells[i]}
	}
	ops := slices.Repeat([]wire.Op{{Code: wire.OpConst}}, wire.MaxProgramOps/wire.MaxStages)
	stages := slices.Repeat([]wire.Stage{{Ops: ops, Sink: wire.Sink{Grouped: true, Folds: folds}}}, wire.MaxStages)
	stages[0].FromSource = true
	stages[wire.MaxStages-1].Sink = wire.Sink{Columns: cells}

	plan := newPlan(stages...)
	plan.Program.Shifts = make([]wire.Shift, wire.MaxShifts)
	wide := wire.Layout{Fields: slices.Repeat([]wire.FieldLayout{{Type: wire.Int64}}, wire.MaxColumns)}
	plan.Program.Sources = slices.Repeat([]wire.Layout{wide}, wire.MaxSources)
	plan.Senders = slices.Repeat(plan.Senders, wire.MaxSenders)
	plan.Readers = slices.Repeat(plan.Readers, wire.MaxReaders)

	lane := must(tee.Open(device, fleet.Public(), must(plan.Sign(fleet))(t), wire.MinLaneBytes))(t)
	defer func() { _ = lane.Close() }()
	do(t, lane, wire.Command{Kind: wire.CommandFlush})

	// The heap may be too short for MaxScanInputs, but never for this many.
	array := do(t, lane, wire.Command{Kind: wire.CommandRun, Stage: wire.MaxStages - 1, Time: window}).Reference()
	for range 64 {
		do(t, lane, wire.Command{Kind: wire.CommandInput, Array: array})
	}
	do(t, lane, wire.Command{Kind: wire.CommandEmit, Time: window, Last: true})
}
