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
	// RecordGap is the engine's word that it lost the frames before Number of Sender's incarnation ID. See also Record.TimeOut.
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
	// recordNote is the last kind that codec 1 has bits for. Its first field says which of those after it the record is.
	recordNote
	// RecordDispatch comes just before the RecordEmit that completes result Number. That has Parts parcels, with this Digest.
	RecordDispatch
	// RecordOrigin comes just before the RecordIngests of the Sender's frame Number, if the centre sent that: Origin.
	RecordOrigin
	// RecordPublisher put a key of a relay's run ID in the cache: Relayed.
	RecordPublisher
	// RecordMessage opened message Number of run ID: Relayed.
	RecordMessage
)

// MaxLaneArrays is how many arrays a lane holds at once. Records name an array by its slot among them.
const MaxLaneArrays = 1024

// Scanned stands in a record, in place of a slot, for what the lane's latest RecordScan read.
const Scanned = MaxLaneArrays

// A Record is one thing that a lane did.
type Record struct {
	Kind RecordKind
	// SharedClock says that all lanes of the device read the same clock until it starts again. Codec 0 did not promise that.
	SharedClock bool
	// UptimeMillis is the TEE's own clock, when the lane had done this.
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
	Origin       *Origin
	Inputs       []Input
	Relayed      *RelayRecord
}

// A RelayRecord holds a Publisher's name, or a message's Flags and Stamp.
type RelayRecord struct {
	Publisher string
	Flags     MessageFlags
	Stamp     int64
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
	return decodeRecords(s.Lane, plain)
}

// maxRecordsBytes is the size of a lane's buffer.
const maxRecordsBytes = 32 << 10

func decodeRecords(lane ID, plain []byte) ([]Record, error) {
	d := decoder{rest: plain}
	codec := d.u8()
	if len(d.rest) > maxRecordsBytes {
		d.fail("it holds more than a lane can have recorded")
	}
	switch codec {
	case 0:
		return decodeVarints(d)
	case 1:
		return decodeColumns(d, lane)
	}
	d.fail(fmt.Sprintf("this release does not know codec %d; use one that is as new as the node's TA", codec))
	return nil, d.end(KindSegment)
}

// index checks a number that the verifier indexes with.
func (d *decoder) index(value int64, limit int) int {
	if value < 0 || value >= int64(limit) {
		d.fail("an index is out of range")
		return 0
	}
	return int(value)
}

func inputOf(flags int) Input {
	return Input{Right: flags&1 != 0, Sealed: flags&2 != 0, Spent: flags&4 != 0}
}

// An ingestPool hands out ingests and their outputs. Most records are ingests, and allocating for each
// would take longer than replaying it.
type ingestPool struct {
	ingests []IngestRecord
	outputs []PaneArray
}

// newIngest takes the flags that both codecs have, and about how many more records will follow.
func (p *ingestPool) newIngest(flags, following int) *IngestRecord {
	if len(p.ingests) == 0 {
		p.ingests = make([]IngestRecord, min(64, 1+following))
		p.outputs = make([]PaneArray, 0, len(p.ingests))
	}
	ingest := &p.ingests[0]
	ingest.Finished, ingest.End, ingest.Carried, p.ingests = flags&1 != 0, flags&2 != 0, flags&4 != 0, p.ingests[1:]
	return ingest
}

// takeOutputs returns those that were appended since the last time.
func (p *ingestPool) takeOutputs() (outputs []PaneArray) {
	if len(p.outputs) > 0 {
		outputs, p.outputs = slices.Clip(p.outputs), p.outputs[len(p.outputs):]
	}
	return outputs
}
