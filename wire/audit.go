package wire

import (
	"fmt"
	"slices"
)

// A LaneStart is the first link of a lane's audit chain. The instance key signs it.
type LaneStart struct {
	Lane ID
	Plan Digest
	key  Wrapped
}

// DecodeLaneStart reads a lane start. The caller checks its signature.
func DecodeLaneStart(document []byte) (LaneStart, error) {
	d := body(KindLaneStart, signedPart(document))
	var start LaneStart
	d.fill(start.Lane[:])
	d.fill(start.Plan[:])
	d.fill(start.key[:])
	return start, d.end(KindLaneStart)
}

// AuditKey unwraps the key of the lane's segments. That key opens no row.
func (s LaneStart) AuditKey(fleet *Secret) (Key, error) {
	return fleet.unwrap(labelAudit, s.Lane[:], s.key)
}

// A Segment is a run of a lane's audit records. The instance key signs it.
type Segment struct {
	Lane  ID
	Index uint64
	// Previous is DigestOfSigned of the segment before, or of the lane start.
	Previous       Digest
	signed, sealed []byte
}

// DecodeSegment reads the clear header of a segment. The caller checks its signature.
func DecodeSegment(document []byte) (*Segment, error) {
	segment := &Segment{signed: signedPart(document)}
	d := body(KindSegment, segment.signed)
	d.fill(segment.Lane[:])
	segment.Index = d.u64()
	d.fill(segment.Previous[:])
	segment.sealed = d.take(len(d.rest))
	return segment, d.end(KindSegment)
}

// RecordKind says what a lane did.
type RecordKind uint8

// The kinds of record, with the fields of Record that each sets.
const (
	// RecordSession admitted an incarnation: Sender, ID, Session.
	RecordSession RecordKind = iota + 1
	// RecordIngest folded rows of the sender's frame Number into arrays: Sender, Number, Ingest.
	RecordIngest
	// RecordMerge added the rows of array From to Array, which may be new.
	RecordMerge
	// RecordRun made Array by running Stage over From, for the window that starts at Window.
	// From may be Scanned. So may Array: then the RecordSpill before it names all of the output.
	RecordRun
	// RecordExport sealed a copy of Array, which may be Scanned, as this lane's export Number.
	RecordExport
	// RecordImport made Array from export Number of lane ID.
	RecordImport
	// RecordEmit added Array, which may be Scanned, to this lane's result Number, for Window. Parts and Digest are set if that completed it.
	RecordEmit
	// RecordRelease freed Array.
	RecordRelease
	// RecordCite is the engine's word that what follows relies on the first Number segments of lane ID.
	RecordCite
	// RecordGap is the engine's word that it lost the frames before Number of Sender's incarnation ID.
	RecordGap
	// RecordForget is the engine's word that it will not import export Number of lane ID again.
	RecordForget
	// RecordScan began to read Inputs, and freed those that are Spent. If the scan is not abandoned, the
	// lane's next record that names Scanned says what it made. An export says so at once, but its last
	// chunk exists only when all is read.
	RecordScan
	// RecordSpill comes just before a RecordRun, whose output is also in Parts exports from Number on.
	RecordSpill
	// RecordSettle is the engine's word that it will not compute or read a window that starts before Window again.
	RecordSettle
)

// MaxLaneArrays is how many arrays a lane holds at once. Records name an array by its slot among them.
const MaxLaneArrays = 1024

// Scanned stands in a record, in place of a slot, for what the lane's latest RecordScan read.
const Scanned = MaxLaneArrays

// A Record is one thing that a lane did.
type Record struct {
	Kind RecordKind
	// UptimeMillis is the TEE's own clock.
	UptimeMillis int64
	Sender       int
	Array, From  int
	Stage        int
	ID           ID
	Number       uint64
	Window       int64
	Parts        uint32
	Digest       Digest
	Session      *SessionRecord
	Ingest       *IngestRecord
	Inputs       []Input
}

// An Input is an array that a scan reads: Export if it is Sealed, and otherwise Array.
type Input struct {
	Right, Sealed, Spent bool
	Array                int
	Export               ExportID
}

// A SessionRecord repeats the Hello, with the floor that the engine chose: rows before it count as late.
type SessionRecord struct {
	Previous                ID
	Started, Horizon, Floor int64
}

// An IngestRecord covers a frame's rows from FromRow to its end or, if memory ran out, to ToRow.
// A lane that stopped goes on from that row, or starts again at 0.
//
// Each stage that reads the source has records of its own. A lane begins a stage only when it has
// finished the one before, so a frame is wholly in once the last is Finished.
type IngestRecord struct {
	// Stage is 0 in a program of version 1, which has no other that reads a source.
	Stage          int
	FromRow, ToRow int
	Finished, End  bool
	// Carried says that the frame was sealed before this computation began.
	Carried bool
	// These describe the whole frame, and are set once it is Finished. Watermark is rounded down to a pane.
	Watermark, Stamp     int64
	Rows, Rejected, Late int64
	// Outputs are the arrays that these rows went to, which may be new.
	Outputs []PaneArray
}

// A PaneArray is an array that holds rows of one pane.
type PaneArray struct {
	Array int
	Pane  int64
}

// Open decrypts and decodes the segment's records.
func (s *Segment) Open(key Key) ([]Record, error) {
	plain, err := key.open(s.signed, s.sealed, s.Index, 0)
	if err != nil {
		return nil, err
	}
	return decodeRecords(plain)
}

const (
	// maxRecordsBytes is the size of a lane's buffer. A record takes up to 60 times as much once it is decoded.
	maxRecordsBytes  = 32 << 10
	usualRecordBytes = 12
)

// recordDecoder keeps the last value of each field that is written as a change.
type recordDecoder struct {
	decoder
	uptime, sequence, watermark, stamp, pane, export, result int64
	// Most records are ingests, and allocating for each would take longer than replaying it.
	ingests []IngestRecord
	outputs []PaneArray
}

func decodeRecords(plain []byte) ([]Record, error) {
	d := &recordDecoder{decoder: decoder{rest: plain}}
	if codec := d.u8(); codec != 0 {
		d.fail(fmt.Sprintf("this release does not know codec %d", codec))
	}
	if len(d.rest) > maxRecordsBytes {
		d.fail("it holds more than a lane can have recorded")
	}
	records := slices.Grow([]Record(nil), len(d.rest)/usualRecordBytes)
	for len(d.rest) > 0 {
		records = append(records, d.record())
	}
	return records, d.end(KindSegment)
}

func (d *recordDecoder) next(last *int64) int64 {
	*last += d.varint()
	return *last
}

func (d *recordDecoder) below(limit int) int {
	index := d.varint()
	if index < 0 || index >= int64(limit) {
		d.fail("an index is out of range")
		return 0
	}
	return int(index)
}

func (d *recordDecoder) array() int { return d.below(MaxLaneArrays) }

func (d *recordDecoder) arrayOrScanned() int { return d.below(Scanned + 1) }

func (d *recordDecoder) record() Record {
	r := Record{Kind: RecordKind(d.u8()), UptimeMillis: d.next(&d.uptime)}
	switch r.Kind {
	case RecordSession:
		r.Sender, r.Session = d.below(MaxSenders), &SessionRecord{}
		d.fill(r.ID[:])
		d.fill(r.Session.Previous[:])
		r.Session.Started, r.Session.Horizon, r.Session.Floor = d.varint(), d.varint(), d.varint()
	case RecordIngest:
		r.Sender, r.Number, r.Ingest = d.below(MaxSenders), uint64(d.next(&d.sequence)), d.ingest()
	case RecordMerge:
		r.Array, r.From = d.array(), d.array()
	case RecordRun:
		r.Stage, r.Window, r.From, r.Array = d.below(MaxStages), d.next(&d.pane), d.arrayOrScanned(), d.arrayOrScanned()
	case RecordExport:
		r.Array, r.Number = d.arrayOrScanned(), uint64(d.next(&d.export))
	case RecordEmit:
		r.Number, r.Window, r.Array, r.Parts = uint64(d.next(&d.result)), d.next(&d.pane), d.arrayOrScanned(), uint32(d.varint())
		if r.Parts > 0 {
			d.fill(r.Digest[:])
		}
	case RecordRelease:
		r.Array = d.array()
	case RecordImport:
		r.Array = d.array()
		r.ID, r.Number = d.numbered()
	case RecordGap:
		r.Sender = d.below(MaxSenders)
		r.ID, r.Number = d.numbered()
	case RecordCite, RecordForget:
		r.ID, r.Number = d.numbered()
	case RecordScan:
		for count := d.below(MaxScanInputs + 1); count > 0 && d.fault == ""; count-- {
			r.Inputs = append(r.Inputs, d.input())
		}
	case RecordSpill:
		r.Number, r.Parts = uint64(d.next(&d.export)), uint32(d.varint())
	case RecordSettle:
		r.Window = d.next(&d.pane)
	default:
		d.fail("an unknown record")
	}
	return r
}

func (d *recordDecoder) input() Input {
	flags := d.below(8)
	input := Input{Right: flags&1 != 0, Sealed: flags&2 != 0, Spent: flags&4 != 0}
	if input.Sealed {
		input.Export.Lane, input.Export.Number = d.numbered()
	} else {
		input.Array = d.array()
	}
	return input
}

func (d *recordDecoder) numbered() (id ID, number uint64) {
	d.fill(id[:])
	return id, uint64(d.varint())
}

func (d *recordDecoder) ingest() *IngestRecord {
	if len(d.ingests) == 0 {
		d.ingests = make([]IngestRecord, min(64, 1+len(d.rest)/usualRecordBytes))
		d.outputs = make([]PaneArray, 0, len(d.ingests))
	}
	ingest := &d.ingests[0]
	ingest.FromRow, d.ingests = d.below(MaxFrameRows), d.ingests[1:]
	flags := d.below(8 * MaxStages)
	ingest.Stage = flags / 8
	ingest.Finished, ingest.End, ingest.Carried = flags&1 != 0, flags&2 != 0, flags&4 != 0
	if ingest.Finished {
		ingest.Watermark, ingest.Stamp = d.next(&d.watermark), d.next(&d.stamp)
		ingest.Rows, ingest.Rejected, ingest.Late = d.varint(), d.varint(), d.varint()
	} else {
		ingest.ToRow = d.below(MaxFrameRows)
	}
	for count := d.below(MaxLaneArrays + 1); count > 0 && d.fault == ""; count-- {
		d.outputs = append(d.outputs, PaneArray{Array: d.array(), Pane: d.next(&d.pane)})
	}
	if len(d.outputs) > 0 {
		ingest.Outputs, d.outputs = slices.Clip(d.outputs), d.outputs[len(d.outputs):]
	}
	return ingest
}
