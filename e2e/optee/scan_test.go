package optee

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// scan sees a scan of sealed arrays through. It returns the documents that came before the last answer, and that answer.
func scan(t *testing.T, lane *tee.Lane, inputs [][][]byte, command wire.Command) (documents [][]byte, last wire.Reply) {
	t.Helper()
	for _, chunks := range inputs {
		do(t, lane, wire.Command{Kind: wire.CommandInput, Document: chunks[0]})
	}
	for {
		switch reply := must(lane.Call(command))(t)[0]; reply.Status {
		case wire.StatusDone:
			return documents, reply
		case wire.StatusMore:
			documents, command = append(documents, reply.Answer), wire.Command{Kind: wire.CommandNext}
		case wire.StatusWants:
			input, chunk := reply.Wanted()
			command = wire.Command{Kind: wire.CommandSupply, Document: inputs[input][chunk]}
		default:
			t.Fatalf("command %d: %v", command.Kind, reply.Status)
		}
	}
}

func pack(t *testing.T, lane *tee.Lane, array wire.Reference) [][]byte {
	t.Helper()
	do(t, lane, wire.Command{Kind: wire.CommandInput, Array: array, Spent: true})
	chunks, last := scan(t, lane, nil, wire.Command{Kind: wire.CommandExport})
	return append(chunks, last.Answer)
}

// The sort of a run's spill is the deepest that the TA's stack goes, and under OP-TEE it uses the NEON kernel.
func TestASmallLaneSortsMoreRowsThanItHolds(t *testing.T) {
	cells := []wire.Cell{{Register: 0, Type: wire.String, MaxBytes: 16}, {Register: 1, Type: wire.Int64}}
	load := func(first uint16) []wire.Op {
		return []wire.Op{{Code: wire.OpColumn, A: first}, {Code: wire.OpColumn, A: first + 1}}
	}
	plan := newPlan(
		wire.Stage{FromSource: true, Ops: load(1), Sink: wire.Sink{Columns: cells}},
		wire.Stage{From: 0, Ops: load(0), Sink: wire.Sink{Columns: cells, Order: []wire.Direction{wire.Ascending, wire.Descending}}},
		wire.Stage{From: 1, Ops: load(0), Sink: wire.Sink{Columns: cells}},
	)
	session := newSession(t, instanceKey(t))
	lane := must(tee.Open(device, fleet.Public(), must(plan.Sign(fleet))(t), 1<<20))(t)
	defer func() { _ = lane.Close() }()
	do(t, lane, wire.Command{Kind: wire.CommandSession, Time: wire.Dawn, Document: session.Hello})

	var want []reading
	var frames [][][]byte
	for seed := range uint64(2) {
		frame, rows := sealFrame(session, rand.New(rand.NewPCG(seed, 2)), false)
		for status := wire.StatusMore; status == wire.StatusMore; {
			reply := must(lane.Call(wire.Command{Kind: wire.CommandIngest, Document: frame}))(t)[0]
			_, outputs := reply.IngestedUnder(2)
			frames, status = append(frames, pack(t, lane, outputs[0].Array)), reply.Status
		}
		want = append(want, rows...)
	}

	chunks, rest := scan(t, lane, frames, wire.Command{Kind: wire.CommandRun, Stage: 1, Time: window})
	var ordered [][][]byte
	for _, chunk := range chunks {
		if must(wire.DecodeChunkHeader(chunk))(t).Index == 0 {
			ordered = append(ordered, nil)
		}
		ordered[len(ordered)-1] = append(ordered[len(ordered)-1], chunk)
	}
	if len(ordered) == 0 {
		t.Fatal("the run did not spill")
	}
	ordered = append(ordered, pack(t, lane, rest.Reference()))
	output, _ := scan(t, lane, ordered, wire.Command{Kind: wire.CommandRun, Stage: 2, Time: window})
	parts, last := scan(t, lane, [][][]byte{output}, wire.Command{Kind: wire.CommandEmit, Time: window, Last: true})

	var got []reading
	key := must(must(wire.DecodePart(parts[0]))(t).ResultKey(reader))(t)
	for _, part := range append(parts, last.Answer) {
		rows, _, err := must(wire.DecodePart(part))(t).Open(key, []wire.Column{{Type: wire.String}, {Type: wire.Int64}})
		for _, row := range must(rows, err)(t) {
			got = append(got, reading{room: string(row[0].Text()), energy: row[1].Int()})
		}
	}
	order := func(a, b reading) int { return cmp.Or(cmp.Compare(a.room, b.room), cmp.Compare(b.energy, a.energy)) }
	slices.SortFunc(want, order)
	if slices.CompareFunc(got, want, order) != 0 {
		t.Errorf("the reader's %d rows are not the %d that were sent, in order", len(got), len(want))
	}
}
