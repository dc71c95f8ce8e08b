package wire

import (
	"math/bits"
	"slices"
)

const (
	// maxEntries bounds a segment's records and the items of their lists together. A lane cuts at half of it.
	maxEntries = 8192
	// A record takes at least this much and an item one bit, which bounds the memory for each byte.
	minRecordBits = 3
	// Most segments have fewer records than one for so many bytes.
	leanRecordBytes = 3
	recentIDs       = 7
)

// A predictor stands for a column. Those before columnSender count, and predict one more than their last value.
// The others predict the same again. Those from columnWatermark on hold times.
type predictor int

const (
	columnSequence predictor = iota
	columnExport
	columnResult
	columnNumber
	columnSender
	columnFlags
	columnRows
	columnOutputs
	columnArray
	columnStage
	columnRead
	columnParts
	columnInputs
	columnInputFlags
	columnWatermark
	columnLead
	columnWindow
	columnStarted
	columnHorizon
	columnCount
)

// A columnDecoder reads codec 1, which ta/core/src/audit/columns.rs writes.
type columnDecoder struct {
	decoder
	ingestPool
	// word holds the bits that are taken from the bytes and not yet read.
	word uint64
	held int

	entries int
	// missed says that a field of the record or item in hand is still to miss its prediction.
	missed        bool
	kind          RecordKind
	uptime, stamp int64
	// before is what each column held until its last miss.
	last, before [columnCount]int64
	// ids are the lane's own, and then the latest that were written out.
	ids        [1 + recentIDs]ID
	writtenIDs int
}

func decodeColumns(from decoder, lane ID) ([]Record, error) {
	d := &columnDecoder{decoder: from}
	d.ids[0] = lane
	records := slices.Grow([]Record(nil), len(d.rest)/leanRecordBytes)
	// Every record has a bit that is set, so the zeros that fill the last byte cannot be one.
	for (len(d.rest) > 0 || d.word != 0) && d.reserve(1) > 0 {
		if len(records) == cap(records) {
			// Growing by steps would allocate several times as much.
			records = slices.Grow(records, 1+min(d.bitsLeft()/minRecordBits, maxEntries-d.entries))
		}
		records = append(records, Record{})
		d.record(&records[len(records)-1])
	}
	if err := d.end(KindSegment); err != nil {
		return nil, err
	}
	// The verifier may hold them for long, and counts only their number.
	if cap(records) > 3*len(records) {
		records = slices.Clone(records)
	}
	return records, nil
}

// reserve returns a count of entries if they can all follow, and otherwise 0.
func (d *columnDecoder) reserve(count int) int {
	if d.entries += count; d.entries > maxEntries {
		d.fail("it holds more than a lane can have recorded")
	} else if count > 1+d.bitsLeft() {
		d.fail("cut short")
	}
	if d.fault != "" {
		return 0
	}
	return count
}

func (d *columnDecoder) bitsLeft() int { return 8*len(d.rest) + d.held }

func (d *columnDecoder) bits(width int) uint64 {
	if width > 32 {
		return d.bits(32) | d.bits(width-32)<<32
	}
	for ; d.held < width; d.held += 8 {
		if len(d.rest) == 0 {
			d.fail("cut short")
			return 0
		}
		d.word, d.rest = d.word|uint64(d.rest[0])<<d.held, d.rest[1:]
	}
	value := d.word & (1<<width - 1)
	d.word, d.held = d.word>>width, d.held-width
	return value
}

func (d *columnDecoder) bit() bool { return d.bits(1) == 1 }

// zeros counts them up to the next one, or up to most.
func (d *columnDecoder) zeros(most int) (count int) {
	for count < most && !d.bit() {
		count++
	}
	return count
}

// number reads one more than its length in Elias's gamma code, and then its bits but the highest.
func (d *columnDecoder) number() uint64 {
	zeros := d.zeros(bits.Len(64))
	length := int(1<<zeros|d.bits(zeros)) - 1
	if length > 64 {
		d.fail("a number is too long")
		return 0
	}
	if length == 0 {
		return 0
	}
	return 1<<(length-1) | d.bits(length-1)
}

func unzigzag(value uint64) int64 { return int64(value>>1) ^ -int64(value&1) }

func (d *columnDecoder) field(c predictor) int64 {
	last := d.last[c]
	if c < columnSender {
		d.last[c]++
	}
	if !d.missed || !d.bit() {
		return d.last[c]
	}
	switch {
	case !d.bit():
		d.last[c] = d.before[c]
	case c >= columnWatermark && d.bit():
		d.last[c] += 1_000_000 * unzigzag(d.number())
	default:
		d.last[c] += unzigzag(d.number())
	}
	d.before[c], d.missed = last, d.bit()
	return d.last[c]
}

func (d *columnDecoder) below(c predictor, limit int) int { return d.index(d.field(c), limit) }

func (d *columnDecoder) array() int { return d.below(columnArray, MaxLaneArrays) }

func (d *columnDecoder) read() int { return d.below(columnRead, Scanned+1) }

func (d *columnDecoder) bytes(into []byte) {
	for i := range into {
		into[i] = byte(d.bits(8))
	}
}

func (d *columnDecoder) id() ID {
	if known := d.number(); known > 0 {
		return d.ids[d.index(int64(known-1), 1+min(d.writtenIDs, recentIDs))]
	}
	id := &d.ids[1+d.writtenIDs%recentIDs]
	d.writtenIDs++
	d.bytes(id[:])
	return *id
}

func (d *columnDecoder) record(r *Record) {
	if d.bit() {
		d.kind = RecordKind(d.bits(4))
	}
	d.uptime += int64(d.number())
	r.Kind, r.SharedClock, r.UptimeMillis, d.missed = d.kind, true, d.uptime, d.bit()
	switch r.Kind {
	case RecordSession:
		r.Sender = d.below(columnSender, MaxSenders)
		r.Session = &SessionRecord{Started: d.field(columnStarted), Horizon: d.field(columnHorizon), Floor: d.field(columnWindow)}
		r.ID, r.Session.Previous = d.id(), d.id()
	case RecordIngest:
		d.ingest(r)
	case RecordMerge:
		r.Array, r.From = d.array(), d.below(columnRead, MaxLaneArrays)
	case RecordRun:
		r.Stage, r.Window, r.From, r.Array = d.below(columnStage, MaxStages), d.field(columnWindow), d.read(), d.below(columnArray, Scanned+1)
	case RecordExport:
		r.Array, r.Number = d.read(), uint64(d.field(columnExport))
	case RecordImport:
		r.Array, r.Number, r.ID = d.array(), uint64(d.field(columnExport)), d.id()
	case RecordEmit:
		r.Number, r.Window, r.Array, r.Parts = uint64(d.field(columnResult)), d.field(columnWindow), d.read(), uint32(d.field(columnParts))
		if r.Parts > 0 {
			d.bytes(r.Digest[:])
		}
	case RecordRelease:
		r.Array = d.array()
	case RecordCite, RecordForget:
		r.Number, r.ID = uint64(d.field(columnNumber)), d.id()
	case RecordGap:
		r.Number, r.Sender, r.ID = uint64(d.field(columnNumber)), d.below(columnSender, MaxSenders), d.id()
	case RecordScan:
		r.Inputs = d.inputs()
	case RecordSpill:
		r.Number, r.Parts = uint64(d.field(columnExport)), uint32(d.field(columnParts))
	case RecordSettle:
		r.Window = d.field(columnWindow)
	case recordNote:
		d.note(r)
	default:
		d.fail("an unknown record")
	}
}

func (d *columnDecoder) note(r *Record) {
	switch r.Kind = RecordDispatch + RecordKind(d.below(columnStage, 1+int(RecordMessage-RecordDispatch))); r.Kind {
	case RecordDispatch:
		r.Number, r.Parts = uint64(d.field(columnNumber)), uint32(d.field(columnInputs))
		d.bytes(r.Digest[:])
	case RecordOrigin:
		var origin [originBytes]byte
		r.Number, r.Sender = uint64(d.field(columnNumber)), d.below(columnSender, MaxSenders)
		d.bytes(origin[:])
		r.Origin = decodeOrigin(origin)
	case RecordPublisher:
		name := make([]byte, d.below(columnInputs, MaxNameBytes+1))
		r.ID = d.id()
		d.bytes(name)
		r.Relayed = &RelayRecord{Publisher: string(name)}
	default:
		r.Number, r.Relayed = uint64(d.field(columnNumber)), &RelayRecord{Flags: MessageFlags(d.below(columnFlags, 256))}
		r.ID = d.id()
		r.Relayed.Stamp, _, _ = d.secrets()
	}
}

func (d *columnDecoder) inputs() (inputs []Input) {
	if count := d.reserve(d.below(columnInputs, MaxScanInputs+1)); count > 0 {
		inputs = make([]Input, count)
	}
	for i := range inputs {
		d.missed = d.bit()
		if inputs[i] = inputOf(d.below(columnInputFlags, 8)); inputs[i].Sealed {
			inputs[i].Export = ExportID{Number: uint64(d.field(columnExport)), Lane: d.id()}
		} else {
			inputs[i].Array = d.array()
		}
	}
	return inputs
}

// secretBits are the sizes that an ingest's secrets come in: the bits of its stamp's change, and of each count.
var secretBits = [...]struct{ stamp, count int }{{13, 6}, {17, 6}, {25, 6}, {52, 6}, {64, 32}}

func (d *columnDecoder) secrets() (stamp, rejected, late int64) {
	size := secretBits[d.index(int64(d.zeros(len(secretBits))), len(secretBits))]
	d.stamp += int64(d.bits(size.stamp)) - 1<<(size.stamp-3)
	return d.stamp, int64(d.bits(size.count)), int64(d.bits(size.count))
}

func (d *columnDecoder) ingest(r *Record) {
	rows, sequence, flags := d.field(columnRows), d.field(columnSequence), d.below(columnFlags, 16*MaxStages)
	sender, outputs := d.below(columnSender, MaxSenders), d.reserve(d.below(columnOutputs, MaxLaneArrays+1))
	watermark := d.field(columnWatermark)
	ingest := d.newIngest(flags, len(d.rest)/leanRecordBytes)
	if outputs > 0 {
		d.output(watermark)
	}
	if ingest.Stage = flags / 16; flags&8 != 0 {
		ingest.FromRow = d.row()
	}
	if ingest.Finished {
		ingest.Watermark, ingest.Rows = watermark, rows
		ingest.Stamp, ingest.Rejected, ingest.Late = d.secrets()
	} else {
		ingest.ToRow = d.row()
	}
	for range outputs - 1 {
		d.missed = d.bit()
		d.output(watermark)
	}
	r.Sender, r.Number, r.Ingest, ingest.Outputs = sender, uint64(sequence), ingest, d.takeOutputs()
}

func (d *columnDecoder) output(watermark int64) {
	d.outputs = append(d.outputs, PaneArray{Array: d.array(), Pane: watermark + d.field(columnLead)})
}

func (d *columnDecoder) row() int { return d.index(int64(d.bits(16)), MaxFrameRows) }
