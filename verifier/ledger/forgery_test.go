package ledger

import (
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

// The keys of a simulated or development node are no secret, so its host can sign any records at all.
// Its verdicts then mean nothing, but it must not harm the verifier, which other nodes share.

// A forger makes records from a script. Most numbers are the few that an honest lane would use, so that
// records build on each other. The rest are the most extreme that the format can carry.
type forger struct {
	*rig
	script []byte
	// state is what the last honest window left.
	state []wire.Input
}

// choose is 0 once the script has run out.
func (f *forger) choose(count int) (choice int) {
	if len(f.script) > 0 {
		choice, f.script = int(f.script[0])%count, f.script[1:]
	}
	return choice
}

func (f *forger) flag() bool { return f.choose(2) == 1 }

// mostly returns a multiple of step, or now and then one of the odd values.
func (f *forger) mostly(count int, step int64, odd ...int64) int64 {
	choice := f.choose(256)
	if choice >= 256-len(odd) {
		return odd[255-choice]
	}
	return int64(choice%count) * step
}

func (f *forger) time() int64 {
	every := f.book.program.Every
	return f.mostly(6, every, 1, -1, -every, wire.MinTime, wire.MaxTime, 1<<59, -1<<59, wire.Dawn, wire.Dawn+1, wire.Dusk, wire.Dusk-1,
		math.MinInt64, math.MaxInt64, math.MaxInt64-every)
}

func (f *forger) number() uint64 {
	return uint64(f.mostly(6, 1, maxFrame, maxFrame+1, math.MaxInt64, -1))
}
func (f *forger) array() int  { return int(f.mostly(4, 1, wire.MaxLaneArrays-1)) }
func (f *forger) stage() int  { return int(f.mostly(len(f.book.program.Stages), 1, wire.MaxStages-1)) }
func (f *forger) row() int    { return int(f.mostly(2, 1, wire.MaxFrameRows-1)) }
func (f *forger) id() wire.ID { return wire.ID{byte(f.choose(4))} }

func (f *forger) arrayOrScanned() int {
	if f.flag() {
		return wire.Scanned
	}
	return f.array()
}

func (f *forger) record() wire.Record {
	r := wire.Record{Kind: wire.RecordKind(1 + f.choose(int(wire.RecordOrigin))), SharedClock: f.flag(), UptimeMillis: f.time()}
	switch r.Kind {
	case wire.RecordSession:
		r.Sender, r.ID = f.choose(3), f.id()
		r.Session = &wire.SessionRecord{Previous: f.id(), Started: f.time(), Horizon: f.time(), Floor: f.time()}
	case wire.RecordIngest:
		r.Sender, r.Number, r.Ingest = f.choose(3), f.number(), f.ingest()
	case wire.RecordMerge:
		r.Array, r.From = f.array(), f.array()
	case wire.RecordRun:
		r.Stage, r.Window, r.From, r.Array = f.stage(), f.time(), f.arrayOrScanned(), f.arrayOrScanned()
	case wire.RecordExport:
		r.Array, r.Number = f.arrayOrScanned(), f.number()
	case wire.RecordEmit:
		r.Number, r.Window, r.Array, r.Parts = f.number(), f.time(), f.arrayOrScanned(), uint32(f.mostly(2, 1, -1))
	case wire.RecordRelease:
		r.Array = f.array()
	case wire.RecordImport:
		r.Array, r.ID, r.Number = f.array(), f.id(), f.number()
	case wire.RecordGap, wire.RecordCite, wire.RecordForget:
		r.Sender, r.ID, r.Number = f.choose(3), f.id(), f.number()
	case wire.RecordScan:
		for range f.choose(4) {
			r.Inputs = append(r.Inputs, wire.Input{Right: f.flag(), Sealed: f.flag(), Spent: f.flag(), Array: f.array(), Export: wire.ExportID{Lane: f.id(), Number: f.number()}})
		}
	case wire.RecordSpill:
		r.Number, r.Parts = f.number(), uint32(f.choose(4)) // TestARunThatSpillsWithoutEndIsLetGo has the slow extreme
	case wire.RecordSettle:
		r.Window = f.time()
	case wire.RecordDispatch:
		r.Number, r.Parts = f.number(), uint32(f.mostly(4, 1, -1))
	default:
		r.Kind, r.Sender, r.Number, r.Origin = wire.RecordOrigin, f.choose(3), f.number(), f.origin()
	}
	return r
}

func (f *forger) origin() *wire.Origin {
	return &wire.Origin{
		From: f.time(), Until: f.time(), Sealed: f.flag(), Opens: f.flag(), Verdict: f.number(), Results: f.number(), Bytes: f.number(),
		State: []wire.State{wire.Verified, wire.Stale, wire.Partial, wire.Incorrect}[f.choose(4)],
		Trust: []wire.Trust{wire.TrustHardware, wire.TrustDevelopment, wire.TrustSimulated}[f.choose(3)],
	}
}

func (f *forger) ingest() *wire.IngestRecord {
	ingest := &wire.IngestRecord{Stage: f.stage(), FromRow: f.row(), Finished: f.choose(8) < 7, End: f.choose(8) == 7, Carried: f.choose(8) == 7}
	if ingest.Finished {
		ingest.Watermark, ingest.Stamp, ingest.Rows, ingest.Late = f.time(), f.time(), int64(f.number()), int64(f.number())
	} else {
		ingest.ToRow = f.row()
	}
	for range f.choose(3) {
		ingest.Outputs = append(ingest.Outputs, wire.PaneArray{Array: f.array(), Pane: f.time()})
	}
	return ingest
}

// step has one of two lanes send a record. If that must wait for evidence, the script may take it back.
// The state of trend is followed only while all is well, so the script may also have a window of it done honestly.
func (f *forger) step() {
	if f.book.followsState() && f.backlog == 0 && f.choose(4) == 0 {
		f.state = f.smoothWindow(f.state)
		return
	}
	lane, record := f.live[f.choose(2)], f.record()
	if record.Kind == wire.RecordEmit {
		part := &wire.Part{ResultID: wire.ResultID{Lane: lane.id, Number: record.Number}}
		f.parts.hold(part)
		record.Digest = wire.ResultDigest([]wire.Digest{part.Digest()})
	}
	if record.Kind == wire.RecordDispatch {
		id := wire.ResultID{Lane: lane.id, Number: record.Number}
		for index := range uint32(f.choose(4)) {
			f.parts.holdParcel(&wire.Parcel{ResultID: id, Index: index}, 100, f.number())
		}
		record.Digest, _ = f.parts.parcels(id).digest(record.Parts)
	}
	lane.backlog, f.backlog = append(lane.backlog, heldSegment{records: []wire.Record{record}}), f.backlog+1
	if f.replay(); len(lane.backlog) > 0 && f.choose(16) < 15 {
		lane.backlog, f.backlog = lane.backlog[:len(lane.backlog)-1], f.backlog-1
	}
	f.handOn()
}

func forgeryPlans(t testing.TB) []*wire.Plan {
	key := fleet.Public()
	a, b, right := wire.Sender{Name: "a", Key: key}, wire.Sender{Name: "b", Key: key}, wire.Sender{Name: "b", Source: 1, Key: key}
	withOutlets := func(p *wire.Plan) *wire.Plan {
		p.Outlets = []wire.Outlet{toHub, toOther}
		return p
	}
	return []*wire.Plan{
		planOf(t, "{size: 10s}", sums, a),
		planOf(t, "{size: 30s, every: 10s}", sums, a, b),
		planOf(t, "{size: 1d, zone: Europe/Berlin}", sums, a),
		planOf(t, "{size: 10s}", trend, a),
		planOf(t, "{size: 10s}", "[{join: {with: other, by: [v]}}]", a, right),
		planOf(t, "null", "[{union: {with: other}}]", a, right),
		withOutlets(linkedPlan(t, "{size: 30s, every: 10s}", sums, "east", "west")),
		withOutlets(linkedPlan(t, "{size: 1d, zone: Europe/Berlin}", sums, "east")),
		withOutlets(linkedPlan(t, tens, trend, "east")),
		withOutlets(linkedPlan(t, "null", "[]", "east")),
	}
}

func newForger(plans []*wire.Plan, script []byte) *forger {
	f := &forger{script: script}
	f.rig = rigOf(plans[f.choose(len(plans))])
	other := newLane(wire.ID{3}, 1, f.lane.plan, wire.Key{}, nil)
	f.lanes[other.id], f.live = other, append(f.live, other)
	return f
}

// forge plays a script, and fails if the ledger panics, or says more than the records could have made it.
func forge(t *testing.T, plans []*wire.Plan, script []byte) {
	f := newForger(plans, script)
	for len(f.script) > 0 && f.overloaded == "" {
		f.step()
	}
	verdicts := f.verdicts
	if len(verdicts) > len(script) || f.stateBytes() > 8192*(1+len(script)) {
		t.Fatalf("%d bytes of script gave %d verdicts and %d bytes of state", len(script), len(verdicts), f.stateBytes())
	}
	// Whatever the node says, a frame's number has one meaning.
	next := map[wire.Run]uint64{}
	for _, verdict := range verdicts {
		for _, run := range cmp.Or(verdict.Handover, &wire.Handover{}).Runs {
			name := wire.Run{Address: run.Address, Started: run.Started}
			if run.First != next[name] {
				t.Fatalf("%+v does not go on from frame %d", run, next[name])
			}
			next[name] += run.Frames
		}
	}
	f.heard = f.now.Add(time.Hour) // so that no report stops at the node's silence
	f.Append(nil, f.now)
	for _, statement := range []any{verdicts, f.Report(f.now), f.Report(f.heard)} {
		if _, err := json.Marshal(statement); err != nil {
			t.Fatalf("the verifier could not sign %+v: %v", statement, err)
		}
	}
}

func FuzzForgedRecords(f *testing.F) {
	plans := forgeryPlans(f)
	f.Add([]byte("any bytes are a script"))
	f.Fuzz(func(t *testing.T, script []byte) { forge(t, plans, script) })
}

func TestForgedRecordsDoTheLedgerNoHarm(t *testing.T) {
	plans, random := forgeryPlans(t), rand.NewChaCha8([32]byte{})
	for i := range 2500 {
		script := make([]byte, 20+i%1000)
		if _, err := random.Read(script); err != nil {
			t.Fatal(err)
		}
		t.Run(strconv.Itoa(i), func(t *testing.T) { forge(t, plans, script) })
	}
}
