package ledger

import (
	"time"

	"tidelock.dev/tidelock/wire"
)

// A lane is one audit chain, with the arrays that its TA instance holds.
type lane struct {
	id    wire.ID
	order int
	// plan is nil once the lane is retired.
	plan *wire.Plan
	key  wire.Key
	// start is the chain's first link. A snapshot holds that in place of the key.
	start []byte
	// received counts the segments in the chain, and head is the digest of the last.
	received uint64
	head     wire.Digest
	// backlog holds the segments that are received and not yet replayed to their end.
	backlog  []heldSegment
	replayed uint64
	// waiting is when the backlog last moved.
	waiting time.Time
	// exported and emitted count the lane's sealed arrays and results.
	exported, emitted uint64

	arrays   map[int]*lineage
	sessions map[int]*incarnation
	// split holds, for a frame that is being ingested in several goes, the rows that each pane got.
	split coverage
	// scan is what the latest one read, until a record says what it made. spilled is for the run that comes next.
	scan    scan
	spilled spill
	// result is the one that the lane is part way through.
	result       *lineage
	resultNumber uint64
}

// A spill is a range of a lane's exports.
type spill struct{ first, parts uint64 }

type heldSegment struct {
	// order is its place among the segments of all lanes.
	order uint64
	// records are those still to replay.
	records []wire.Record
}

func newLane(id wire.ID, order int, plan *wire.Plan, key wire.Key, start []byte) *lane {
	return &lane{
		id: id, order: order, plan: plan, key: key, start: start, head: wire.DigestOfSigned(start),
		arrays: map[int]*lineage{}, sessions: map[int]*incarnation{},
	}
}

// array returns the lineage in a slot. A true TA never names an empty one.
func (ln *lane) array(slot int) *lineage {
	if ln.arrays[slot] == nil {
		ln.arrays[slot] = faulty("OffPlan", "a step read an array that no step had made")
	}
	return ln.arrays[slot]
}

// replay runs segments in the order in which they came, for as long as any can go on. A record that
// needs evidence which is not here holds up its lane, and that is all: missing evidence is only ever Pending.
func (l *Ledger) replay() {
	for ; l.backlog > 0 && !l.certificate.Revoked; l.checkLimits() {
		var next *lane
		for _, lane := range l.live {
			if len(lane.backlog) > 0 && l.blocks(lane) == "" && (next == nil || lane.backlog[0].order < next.backlog[0].order) {
				next = lane
			}
		}
		if next == nil {
			return
		}
		l.replaySegment(next)
	}
}

func (l *Ledger) replaySegment(lane *lane) {
	segment := &lane.backlog[0]
	heartbeat := len(segment.records) == 0
	for ; len(segment.records) > 0; segment.records = segment.records[1:] {
		if l.censusDue() || l.blocks(lane) != "" {
			return
		}
		l.grownBytes += l.growth(lane, &segment.records[0])
		l.apply(lane, &segment.records[0])
		lane.waiting = l.now
	}
	segment.records = nil
	lane.backlog, lane.replayed, l.backlog = lane.backlog[1:], lane.replayed+1, l.backlog-1
	if lane.plan.Manifest.Relay != nil {
		l.endRelaySegment(lane.plan, heartbeat)
	}
}

// blocks names the evidence that a lane's next record needs and that is not here.
func (l *Ledger) blocks(lane *lane) string {
	if len(lane.backlog[0].records) == 0 {
		return ""
	}
	record := &lane.backlog[0].records[0]
	for _, input := range record.Inputs {
		if input.Sealed && !l.replayedExport(input.Export) {
			return "audit segments of lane " + input.Export.Lane.String()
		}
	}
	switch {
	case record.Kind == wire.RecordCite && (l.lanes[record.ID] == nil || l.lanes[record.ID].replayed < record.Number),
		record.Kind == wire.RecordImport && !l.replayedExport(wire.ExportID{Lane: record.ID, Number: record.Number}):
		return "audit segments of lane " + record.ID.String()
	case record.Kind == wire.RecordEmit && record.Parts > 0:
		if _, here := l.parts.digest(wire.ResultID{Lane: lane.id, Number: record.Number}, record.Parts); !here {
			return "the bytes of a result"
		}
	case record.Kind == wire.RecordDispatch:
		if _, here := l.parts.parcels(wire.ResultID{Lane: lane.id, Number: record.Number}).digest(record.Parts); !here {
			return "the parcels of a result"
		}
	}
	return ""
}

func (l *Ledger) replayedExport(id wire.ExportID) bool {
	return l.lanes[id.Lane] != nil && id.Number < l.lanes[id.Lane].exported
}

func (l *Ledger) apply(lane *lane, record *wire.Record) {
	b, plan := l.book, lane.plan
	switch record.Kind {
	case wire.RecordSession, wire.RecordIngest, wire.RecordGap:
		l.applySender(lane, record)
	case wire.RecordMerge:
		from := lane.array(record.From)
		if lane.arrays[record.Array] == nil {
			lane.arrays[record.Array] = newLineage(from.stage)
		}
		lane.arrays[record.Array].absorb(from, plan)
	case wire.RecordScan:
		l.applyScan(lane, record.Inputs)
	case wire.RecordSpill:
		lane.spilled = spill{record.Number, uint64(record.Parts)}
	case wire.RecordRun:
		l.applyRun(lane, record)
	case wire.RecordExport:
		lane.exported = record.Number + 1
		b.keep(wire.ExportID{Lane: lane.id, Number: record.Number}, lane.read(record.Array).merged(plan))
	case wire.RecordImport:
		lane.arrays[record.Array] = b.exports.find(wire.ExportID{Lane: record.ID, Number: record.Number}).clone()
	case wire.RecordForget:
		b.exports.forget(wire.ExportID{Lane: record.ID, Number: record.Number})
	case wire.RecordRelease:
		delete(lane.arrays, record.Array)
	case wire.RecordEmit:
		l.applyEmit(lane, record)
	case wire.RecordSettle:
		b.settle(record.Window)
	case wire.RecordDispatch:
		parcels := l.parts.parcels(wire.ResultID{Lane: lane.id, Number: record.Number})
		parcels.Count, parcels.Digest = record.Parts, record.Digest
	case wire.RecordOrigin:
		l.applyOrigin(lane, record)
	case wire.RecordPublisher, wire.RecordMessage:
		l.applyRelayed(lane, record)
	case wire.RecordCite:
	}
}

func (l *Ledger) applyEmit(lane *lane, record *wire.Record) {
	array := lane.read(record.Array).merged(lane.plan)
	array.require(lane.plan.Program.IsOutput(array.stage), lane.plan, array.stage, "a result was made of an array that is not the output")
	array.requireWithin(record.Window, lane.plan)
	array.requireWhole(lane.plan, array.stage)
	if lane.result != nil && lane.resultNumber == record.Number {
		lane.result.require(lane.plan.Program.Windowed() || array.follows(lane.result), lane.plan, array.stage, "rows were emitted out of their order")
		lane.result.absorb(array, lane.plan)
	} else {
		lane.result, lane.resultNumber = array, record.Number
	}
	if record.Parts == 0 {
		return
	}

	id := wire.ResultID{Lane: lane.id, Number: record.Number}
	received, _ := l.parts.digest(id, record.Parts)
	parcels := l.parts.parcels(id)
	if len(lane.plan.Outlets) == 0 {
		parcels = nil // the node has made them up
	}
	l.judge(claim{
		plan: lane.plan, start: record.Window, lineage: lane.result, altered: received != record.Digest || parcels.altered(), parcels: parcels,
		lane: lane.order, emittedMillis: record.UptimeMillis,
		result: &wire.ResultRef{
			ResultID: id, Parts: record.Parts, Digest: record.Digest,
			Columns: lane.plan.Manifest.Columns, Steps: lane.plan.Manifest.Steps, Ordered: lane.plan.Manifest.Ordered,
			NumericBy: lane.plan.Manifest.NumericBy,
		},
	})
	lane.result, lane.emitted = nil, record.Number+1
	l.parts.drop(id)
}
