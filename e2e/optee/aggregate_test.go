package optee

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tidelock.dev/tidelock/wire"
)

type reading struct {
	room    string
	energy  int64
	celsius float64
}

type total struct {
	rows, energy int64
	celsius      float64
}

// sealFrame fills a frame to its limit. Energy needs more than 32 bits, and the temperatures are
// sixteenths, whose sum is exact in any order.
func sealFrame(session *wire.Session, random *rand.Rand, end bool) (frame []byte, rows []reading) {
	rooms := []string{"", "hall", "kitchen", "Kühlraum", "loading-dock-016"}
	for batch := wire.NewBatch(layout); ; {
		row := reading{rooms[random.IntN(len(rooms))], random.Int64N(1<<45) - 1<<44, float64(random.IntN(1600)-400) / 16}
		values := []wire.Value{wire.TextValue([]byte(row.room)), wire.IntValue(row.energy), wire.FloatValue(row.celsius)}
		if !batch.Add(window+random.Int64N(minute), values) {
			progress := wire.Progress{WatermarkBefore: window - 1, WatermarkAfter: window - 1, Revision: 1, End: end}
			return session.Seal(progress, batch), rows
		}
		rows = append(rows, row)
	}
}

// An aggregation gives count(), sum(energy) and sum(celsius).
type aggregation struct {
	// below keeps the rows whose celsius is less.
	below  float64
	byRoom bool
}

func (a aggregation) want(rows []reading) map[string]total {
	totals := map[string]total{}
	for _, row := range rows {
		if !a.byRoom {
			row.room = ""
		}
		if sum := totals[row.room]; row.celsius < a.below {
			totals[row.room] = total{sum.rows + 1, sum.energy + row.energy, sum.celsius + row.celsius}
		}
	}
	return totals
}

// plan is written by hand, as the compiler would bring Kubernetes' packages into the guest's build.
func (a aggregation) plan() *wire.Plan {
	const room, energy, celsius, limit, cool = 0, 1, 2, 3, 4
	partial := wire.Stage{FromSource: true, Ops: []wire.Op{
		room:    {Code: wire.OpColumn, A: 1},
		energy:  {Code: wire.OpColumn, A: 2},
		celsius: {Code: wire.OpColumn, A: 3},
		limit:   {Code: wire.OpConst, Value: math.Float64bits(a.below)},
		cool:    {Code: wire.OpLtFloat, A: celsius, B: limit},
		{Code: wire.OpFilter, A: cool},
	}, Sink: wire.Sink{Grouped: true, Folds: []wire.Fold{
		{Function: wire.Count, Cell: wire.Cell{Register: limit, Type: wire.Float64}},
		{Function: wire.Sum, Cell: wire.Cell{Register: energy, Type: wire.Int64}},
		{Function: wire.Sum, Cell: wire.Cell{Register: celsius, Type: wire.Float64}},
	}}}
	cells := []wire.Cell{{Type: wire.Int64}, {Type: wire.Int64}, {Type: wire.Float64}}
	if a.byRoom {
		partial.Sink.Columns = []wire.Cell{{Register: room, Type: wire.String, MaxBytes: 16}}
		cells = slices.Concat(partial.Sink.Columns, cells)
	}
	var output wire.Stage
	var columns []wire.Column
	for i, cell := range cells {
		cell.Register = uint16(i)
		output.Ops = append(output.Ops, wire.Op{Code: wire.OpColumn, A: cell.Register})
		output.Sink.Columns = append(output.Sink.Columns, cell)
		columns = append(columns, wire.Column{Type: cell.Type})
	}
	plan := newPlan(partial, output)
	plan.Manifest.Columns = columns
	return plan
}

func readTotals(t *testing.T, part *wire.Part, columns []wire.Column) map[string]total {
	t.Helper()
	rows, failedStep, err := part.Open(must(part.ResultKey(reader))(t), columns)
	if err != nil || failedStep != -1 {
		t.Fatalf("opening the result: error %v, failed step %d", err, failedStep)
	}
	totals := map[string]total{}
	for _, row := range rows {
		room := ""
		if columns[0].Type == wire.String {
			room, row = string(row[0].Text()), row[1:]
		}
		totals[room] = total{row[0].Int(), row[1].Int(), row[2].Float()}
	}
	if len(totals) != len(rows) {
		t.Errorf("%d rows have only %d keys", len(rows), len(totals))
	}
	return totals
}

func TestTwoLanesAggregateSealedFrames(t *testing.T) {
	instance := instanceKey(t)
	for name, aggregation := range map[string]aggregation{
		"filtered rows are summed by a string key": {below: 40, byRoom: true},
		// Only a batch with one group and no dropped row goes to the vector kernels.
		"all rows are summed with no key": {below: 1000},
	} {
		t.Run(name, func(t *testing.T) {
			plan, session, random := aggregation.plan(), newSession(t, instance), rand.New(rand.NewPCG(1, 2))
			signed := must(plan.Sign(fleet))(t)
			first, second := openLane(t, signed, session), openLane(t, signed, session)
			firstFrame, firstRows := sealFrame(session, random, false)
			secondFrame, secondRows := sealFrame(session, random, true)

			chunk := do(t, first, wire.Command{Kind: wire.CommandExport, Array: ingest(t, first, firstFrame)}).Answer
			pane := ingest(t, second, secondFrame)
			imported := do(t, second, wire.Command{Kind: wire.CommandImport, Document: chunk}).Reference()
			merged := do(t, second, wire.Command{Kind: wire.CommandMerge, Array: pane, From: imported}).Reference()
			output := do(t, second, wire.Command{Kind: wire.CommandRun, Stage: 1, Time: window, From: merged}).Reference()
			result := do(t, second, wire.Command{Kind: wire.CommandEmit, Time: window, Array: output, Last: true}).Answer

			part := must(wire.DecodePart(result))(t)
			got, want := readTotals(t, part, plan.Manifest.Columns), aggregation.want(slices.Concat(firstRows, secondRows))
			if !maps.Equal(got, want) {
				t.Errorf("the reader got %v, want %v", got, want)
			}
			if bytes.Contains(slices.Concat(chunk, result), []byte("kitchen")) {
				t.Error("a key left the TA in the clear")
			}

			exporter, emitter := audit(t, first, signed, instance), audit(t, second, signed, instance)
			wantKinds(t, exporter, wire.RecordSession, wire.RecordIngest, wire.RecordExport)
			wantKinds(t, emitter, wire.RecordSession, wire.RecordIngest, wire.RecordImport, wire.RecordMerge, wire.RecordRun, wire.RecordEmit)
			export := exporter[2]
			imports, merge, run, emit := emitter[2], emitter[3], emitter[4], emitter[5]
			for claim, holds := range map[string]bool{
				"the first lane took all of frame 0":  tookFrame(exporter[1], 0, len(firstRows), export.Array),
				"the second lane took all of frame 1": tookFrame(emitter[1], 1, len(secondRows), merge.Array),
				"the second frame was the last":       !exporter[1].Ingest.End && emitter[1].Ingest.End,
				"the export was imported and merged":  imports.ID == first.ID && imports.Number == export.Number && merge.From == imports.Array,
				"the later stage read the merge":      run.Stage == 1 && run.Window == window && run.From == merge.Array,
				"its output was emitted":              emit.Array == run.Array && emit.Window == window && emit.Parts == 1,
				"the reader has those bytes":          emit.Digest == wire.ResultDigest([]wire.Digest{part.Digest()}),
			} {
				if !holds {
					t.Errorf("the audit stream does not show that %s", claim)
				}
			}
		})
	}
}

func wantKinds(t *testing.T, records []wire.Record, kinds ...wire.RecordKind) {
	t.Helper()
	if !slices.EqualFunc(records, kinds, func(r wire.Record, kind wire.RecordKind) bool { return r.Kind == kind }) {
		t.Fatalf("the audit stream has %+v, want the kinds %v", records, kinds)
	}
}

func tookFrame(record wire.Record, number uint64, rows, array int) bool {
	ingest := record.Ingest
	return record.Number == number && ingest.Finished && ingest.Rows == int64(rows) && ingest.Late == 0 &&
		slices.Equal(ingest.Outputs, []wire.PaneArray{{Array: array, Pane: window}})
}
