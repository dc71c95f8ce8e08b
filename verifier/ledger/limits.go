package ledger

import (
	"fmt"

	"tidelock.dev/tidelock/wire"
)

// Limits on what one instance can make the verifier hold. Past one, the ledger lets go of it all and
// the instance's results stay Pending, until the pipeline's computation changes.
const (
	// maxStateBytes bounds an estimate of all lineages, accounts, lanes and records that wait.
	maxStateBytes = 256 << 20
	maxHeldParts  = 1 << 16
)

// These bounds cost an honest node nothing.
const (
	// Only the latest lanes may add to their chains. An engine has at most 64 at once.
	maxLiveLanes = 256
	maxPlans     = 16
	// Past this, an incarnation's oldest marks are folded together, which can only make a result seem later.
	maxMarks = 1 << 13
)

// What things take, roughly.
const (
	spanBytes   = 16
	entryBytes  = 96  // of a map
	recordBytes = 384 // or a lineage, a pane, a lane or an incarnation, while empty
)

// A load keeps count of the ledger's memory. Adding it all up is slow, so that is done only when
// enough may have been added since the last time.
type load struct {
	grownBytes int
	// overloaded says which limit was passed, if one was.
	overloaded string
}

func (c coverage) bytes() (size int) {
	for _, set := range c {
		size += entryBytes + spanBytes*len(set)
	}
	return size
}

func (l *lineage) bytes() int {
	if l == nil {
		return 0
	}
	return recordBytes + l.covers.bytes() + l.twice.bytes()
}

func recordSize(record *wire.Record) int {
	if record.Ingest == nil {
		return recordBytes
	}
	return recordBytes + 2*spanBytes*len(record.Ingest.Outputs)
}

// growth bounds what replaying a record can add.
func (l *Ledger) growth(lane *lane, record *wire.Record) int {
	switch record.Kind {
	case wire.RecordIngest:
		return recordBytes + 3*recordBytes*len(record.Ingest.Outputs)
	case wire.RecordMerge, wire.RecordRun:
		return 2 * lane.array(record.From).bytes()
	case wire.RecordExport, wire.RecordEmit:
		return 2 * lane.array(record.Array).bytes()
	case wire.RecordImport:
		return recordBytes + l.book.exports[wire.ExportID{Lane: record.ID, Number: record.Number}].bytes()
	default:
		return 2 * recordBytes
	}
}

func (l *Ledger) stateBytes() int {
	size := recordBytes * len(l.lanes)
	for _, lane := range l.live {
		size += lane.result.bytes() + lane.split.bytes()
		for _, array := range lane.arrays {
			size += array.bytes()
		}
		for _, segment := range lane.backlog {
			size += entryBytes
			for i := range segment.records {
				size += recordSize(&segment.records[i])
			}
		}
	}
	if b := l.book; b != nil {
		for _, export := range b.exports {
			size += export.bytes()
		}
		for _, p := range b.panes {
			size += recordBytes + p.owed.bytes() + p.empty.bytes()
		}
		for _, in := range b.incarnations {
			size += recordBytes + entryBytes*(len(in.ahead)+len(in.holes)) + spanBytes*len(in.marks)
		}
	}
	return size
}

// censusDue reports whether checkLimits must run before anything more is added.
func (l *Ledger) censusDue() bool { return l.grownBytes > maxStateBytes/4 }

func (l *Ledger) checkLimits() {
	if l.parts.count > maxHeldParts || l.parts.bytes > wire.MaxResultBytes {
		l.overload(fmt.Sprintf("more than %d parts or %d MiB of results wait for their evidence", maxHeldParts, wire.MaxResultBytes>>20))
	}
	if l.censusDue() {
		if l.grownBytes = 0; l.stateBytes() > maxStateBytes {
			l.overload(fmt.Sprintf("what is open takes more than %d MiB to keep track of", maxStateBytes>>20))
		}
	}
}

func (l *Ledger) overload(why string) {
	l.overloaded = why + ", so the verifier has stopped following the instance until the pipeline's computation changes"
	l.find(wire.Finding{Reason: "Overloaded", Message: l.overloaded, At: l.now})
	l.retire(len(l.live))
	l.lanes, l.parts = map[wire.ID]*lane{}, heldParts{}
	if b := l.book; b != nil {
		l.book = newBook(b.plan, b.since)
		l.book.frontier, l.book.incorrect = b.frontier, b.incorrect
	}
}
