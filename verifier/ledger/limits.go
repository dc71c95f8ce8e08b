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
	// maxIssued bounds the verdicts and findings of one bundle, with room for all the results that can have waited for it.
	maxIssued = 4 * maxHeldParts
	// maxJobParts of one run's output are past maxStateBytes already, so no more are filed.
	maxJobParts = maxStateBytes/recordBytes + 1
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
	markBytes   = 40
	entryBytes  = 96  // of a map
	recordBytes = 384 // or a lineage, a pane, a lane or an incarnation, while empty
)

// A load keeps count of the ledger's memory. Adding it all up is slow, so that is done only when
// enough may have been added since the last time.
type load struct {
	grownBytes int
	// issued counts the verdicts and findings of the bundle in hand.
	issued int
	// overloaded says which limit was passed, if one was.
	overloaded string
}

func (c coverage) bytes() (size int) {
	for _, set := range c {
		size += entryBytes + spanBytes*len(set)
	}
	return size
}

// bytes is what a copy takes. It shares its job's coverage.
func (l *lineage) bytes() int {
	switch {
	case l == nil:
		return 0
	case l.job != nil:
		return recordBytes + spanBytes*len(l.parts)
	}
	return recordBytes + l.sharedBytes()
}

func (l *lineage) sharedBytes() int {
	size := l.covers.bytes() + l.twice.bytes()
	if l.job != nil {
		size += recordBytes * (1 + len(l.job.past))
	}
	return size
}

// A census adds up lineages, with each job counted once.
type census struct {
	bytes int
	jobs  map[*job]bool
}

func (c *census) add(l *lineage) {
	if c.bytes += l.bytes(); l != nil && l.job != nil && !c.jobs[l.job] {
		c.bytes, c.jobs[l.job] = c.bytes+l.sharedBytes(), true
	}
}

func recordSize(record *wire.Record) int {
	if record.Ingest == nil {
		return recordBytes + 3*spanBytes*len(record.Inputs)
	}
	return recordBytes + 2*spanBytes*len(record.Ingest.Outputs)
}

// growth bounds what replaying a record can add.
func (l *Ledger) growth(lane *lane, record *wire.Record) int {
	size := 2 * recordBytes
	switch record.Kind {
	case wire.RecordIngest:
		size += 3 * recordBytes * len(record.Ingest.Outputs)
	case wire.RecordScan:
		for _, given := range record.Inputs {
			size += 2 * l.given(lane, given).bytes()
		}
	case wire.RecordMerge:
		size += lane.readBytes(record.From)
	case wire.RecordRun:
		size += lane.readBytes(record.From) + 2*recordBytes*int(min(lane.spilled.parts, maxJobParts))
	case wire.RecordExport, wire.RecordEmit:
		size += lane.readBytes(record.Array)
	case wire.RecordImport:
		size += l.book.exports.byID[wire.ExportID{Lane: record.ID, Number: record.Number}].bytes()
	default:
	}
	return size
}

// readBytes bounds what can be made of a slot or a scan.
func (ln *lane) readBytes(slot int) (size int) {
	read := ln.scan
	if slot != wire.Scanned {
		read = scan{{lineage: ln.array(slot)}}
	}
	for _, in := range read {
		size += 2 * (in.bytes() + in.sharedBytes())
	}
	return size
}

func (l *Ledger) stateBytes() int {
	c := census{bytes: recordBytes * len(l.lanes), jobs: map[*job]bool{}}
	for _, lane := range l.live {
		c.add(lane.result)
		c.bytes += lane.split.bytes()
		for _, array := range lane.arrays {
			c.add(array)
		}
		for _, in := range lane.scan {
			c.add(in.lineage)
		}
		for _, segment := range lane.backlog {
			c.bytes += entryBytes
			for i := range segment.records {
				c.bytes += recordSize(&segment.records[i])
			}
		}
	}
	if l.book != nil {
		l.book.count(&c)
	}
	return c.bytes
}

func (b *book) count(c *census) {
	c.bytes += recordBytes*len(b.exports.byWindow.times) + spanBytes*len(b.judged)
	for _, export := range b.exports.byID {
		c.add(export)
	}
	for _, states := range b.unchecked.at {
		for _, s := range *states {
			c.add(s.unchecked)
		}
	}
	for _, p := range b.panes.at {
		c.bytes += recordBytes + p.owed.bytes() + p.empty.bytes()
	}
	for _, in := range b.incarnations {
		c.bytes += recordBytes + entryBytes*(len(in.ahead)+len(in.holes)) + markBytes*len(in.marks)
		if in.provenance != nil {
			c.bytes += recordBytes + entryBytes*len(in.provenance.Flaws)
		}
	}
}

// censusDue reports whether checkLimits must run before anything more is added.
func (l *Ledger) censusDue() bool { return l.grownBytes > maxStateBytes/4 || l.issuedTooMany() }

func (l *Ledger) issuedTooMany() bool { return l.issued > maxIssued }

func (l *Ledger) checkLimits() {
	if l.parts.tooMany() {
		l.dropAbandoned()
	}
	if l.parts.tooMany() {
		l.overload(fmt.Sprintf("more than %d parts or %d MiB of results wait for their evidence", maxHeldParts, wire.MaxResultBytes>>20))
	}
	if l.issuedTooMany() {
		l.issued = 0
		l.overload(fmt.Sprintf("one message of the log led to more than %d verdicts and findings", maxIssued))
	}
	if l.censusDue() {
		if l.grownBytes = 0; l.stateBytes() > maxStateBytes {
			l.overload(fmt.Sprintf("what is open takes more than %d MiB to keep track of", maxStateBytes>>20))
		}
	}
}

func (l *Ledger) overload(why string) {
	l.overloaded = why + ", so the verifier has stopped following the instance until the pipeline's computation changes"
	finding := wire.Finding{Reason: "Overloaded", Message: l.overloaded, At: l.now}
	l.find(finding)
	l.keepOpen(finding, wire.Stale)
	l.retire(len(l.live))
	l.lanes, l.parts = map[wire.ID]*lane{}, heldParts{}
	if b := l.book; b != nil {
		l.book = newBook(b.plan, b.since)
		l.book.frontier, l.book.incorrect = b.frontier, b.incorrect
	}
}
