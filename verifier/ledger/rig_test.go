package ledger

import (
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

const second = 1_000_000

// In trend, stage 0 reads the source, 1 reads 0, 2 reads the window before, 3 makes the state of 1 and 2, and 4 is the output.
const (
	sums  = `[{aggregate: {values: {total: sum(v)}}}]`
	trend = `[{aggregate: {values: {total: sum(v)}}}, {smooth: {value: total, alpha: 0.5}}]`
)

// A rig gives a ledger records with no TA, as one lane's that has admitted one sender. Windows take 10 s.
type rig struct {
	*Ledger
	lane *lane
	// frames and exports count what the records have numbered.
	frames, exports uint64
}

func newRig(t testing.TB, steps string) *rig {
	t.Helper()
	return rigOf(planOf(t, "{size: 10s}", steps, wire.Sender{Name: "meter"}))
}

// planOf has the source "in", and also "other" if the steps name it.
func planOf(t testing.TB, window, steps string, senders ...wire.Sender) *wire.Plan {
	t.Helper()
	sources := "{name: in, time: {from: [t], format: unix}, fields: [{name: v, type: int64}]}"
	if strings.Contains(steps, "other") {
		sources += ", {name: other, time: {from: [t], format: unix}, fields: [{name: v, type: int64}]}"
	}
	compiled, err := plan.CompileFile("test.yaml", []byte(`
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: test}
spec:
  sources: [`+sources+`]
  window: `+window+`
  steps: `+steps))
	if err != nil {
		t.Fatal(err)
	}
	return &wire.Plan{Revision: 1, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest, Senders: senders}
}

func rigOf(p *wire.Plan) *rig {
	r := emptyRig(p)
	r.play(wire.Record{Kind: wire.RecordSession, ID: wire.ID{2}, Session: &wire.SessionRecord{Horizon: wire.Dawn, Floor: wire.Dawn}})
	return r
}

// emptyRig has admitted no sender.
func emptyRig(p *wire.Plan) *rig {
	r := &rig{Ledger: New(wire.Public{}, p.Instance, nil), lane: newLane(wire.ID{1}, 0, p, wire.Key{}, nil)}
	r.now = time.Unix(20, 0).UTC()
	r.book, r.certificate = newBook(p, r.now), &wire.Certificate{Key: fleet.Public(), Revision: 1, Issued: r.now, Timing: wire.DefaultTiming}
	r.lanes[r.lane.id], r.live = r.lane, []*lane{r.lane}
	return r
}

// play replays one segment. An emit completes a result, whose bytes have come.
func (r *rig) play(records ...wire.Record) {
	for i := range records {
		if records[i].Kind == wire.RecordEmit {
			part := &wire.Part{ResultID: wire.ResultID{Lane: r.lane.id, Number: r.lane.emitted}}
			r.parts.hold(part)
			records[i].Number, records[i].Parts, records[i].Digest = part.Number, 1, wire.ResultDigest([]wire.Digest{part.Digest()})
		}
	}
	if r.overloaded == "" {
		r.lane.backlog, r.backlog = append(r.lane.backlog, heldSegment{records: records}), r.backlog+1
		r.replay()
	}
}

// frame ingests the sender's next frame.
func (r *rig) frame(watermark int64, outputs ...wire.PaneArray) {
	r.play(wire.Record{Kind: wire.RecordIngest, Number: r.frames, Ingest: &wire.IngestRecord{
		Finished: true, End: watermark == wire.Dusk, Watermark: watermark, Stamp: 20 * second, Rows: 1, Outputs: outputs,
	}})
	r.frames++
}

func (r *rig) sealed(number uint64) wire.Input {
	return wire.Input{Sealed: true, Export: wire.ExportID{Lane: r.lane.id, Number: number}}
}

// pack merges inputs into a sealed array.
func (r *rig) pack(inputs ...wire.Input) wire.Input {
	r.play(scanOf(inputs...), wire.Record{Kind: wire.RecordExport, Array: wire.Scanned, Number: r.exports})
	r.exports++
	return r.sealed(r.exports - 1)
}

// spill runs a stage, all of whose output is sealed in so many parts.
func (r *rig) spill(stage int, seconds int64, parts uint32, inputs ...wire.Input) (output []wire.Input) {
	r.play(scanOf(inputs...), wire.Record{Kind: wire.RecordSpill, Number: r.exports, Parts: parts}, run(stage, wire.Scanned, wire.Scanned, seconds))
	for range parts {
		output, r.exports = append(output, r.sealed(r.exports)), r.exports+1
	}
	return output
}

// smooth takes a window of trend from its arrays to its result, and returns its state.
func (r *rig) smooth(seconds int64, parts uint32, arrays, before []wire.Input) []wire.Input {
	state := r.spill(3, seconds, 1, append(r.spill(1, seconds, parts, arrays...), r.spill(2, seconds, 1, before...)...)...)
	r.play(scanOf(r.spill(4, seconds, 1, state...)...), emit(wire.Scanned, seconds))
	return state
}

func (r *rig) expectVerified(t testing.TB, count int64) {
	t.Helper()
	if r.results != (wire.Counts{Verified: count}) || len(r.findings) > 0 {
		t.Fatalf("the results are %+v, and %d should be Verified: %+v", r.results, count, r.findings)
	}
}

func spent(array int) wire.Input { return wire.Input{Array: array, Spent: true} }

func scanOf(inputs ...wire.Input) wire.Record {
	return wire.Record{Kind: wire.RecordScan, Inputs: inputs}
}
