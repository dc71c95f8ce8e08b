package wire

import (
	"encoding/binary"
	"math"
	"slices"
)

// A FrameHeader is the part of a frame that the host can read.
type FrameHeader struct {
	Incarnation ID
	Sequence    uint64
	// Revision is the newest that the sender has seen certified. A TA with an older plan refuses the frame.
	Revision uint64
	// End marks an incarnation's last frame.
	End bool
}

const (
	frameHeaderBytes = headerBytes + len(ID{}) + 8 + 8 + 1
	progressBytes    = 8 + 8 + 8 + 4 + 2 + 8 + 1
)

// DecodeFrameHeader reads the clear header of a frame.
func DecodeFrameHeader(frame []byte) (FrameHeader, error) {
	d, _ := bodyUpTo(frameWithCargo, KindFrame, frame)
	var header FrameHeader
	d.fill(header.Incarnation[:])
	header.Sequence, header.Revision, header.End = d.u64(), d.u64(), d.flag()
	if d.take(len(d.rest)); len(frame) > MaxFrameBytes {
		d.fail("it is too large")
	}
	return header, d.end(KindFrame)
}

// Progress is what a frame says besides its rows.
type Progress struct {
	// The sender's watermark before the frame's first row, and after its last.
	WatermarkBefore, WatermarkAfter int64
	// Stamp is the sender's clock when it took the last row.
	Stamp int64
	// Rejected counts the rows that the sender rejected since the frame before.
	Rejected uint32
	Revision uint64
	End      bool
}

// Seal makes the session's next frame. A number is never sealed twice, as that would repeat a nonce.
func (s *Session) Seal(progress Progress, batch *Batch) []byte {
	e := s.beginFrame(progress, batch.size())
	e.u32(progress.Rejected)
	e.batch(batch)
	return s.sealFrame(e)
}

func (s *Session) beginFrame(progress Progress, size int) encoder {
	e := slices.Grow(begin(KindFrame), size)
	e.raw(s.incarnation[:])
	e.u64(s.next)
	e.u64(progress.Revision)
	e.flag(progress.End)
	e.i64(progress.WatermarkBefore)
	e.i64(progress.WatermarkAfter)
	e.i64(progress.Stamp)
	return e
}

func (s *Session) sealFrame(e encoder) []byte {
	header := [frameHeaderBytes]byte(e)
	s.next++
	return s.aead.Seal(e[:frameHeaderBytes], nonce(s.next-1, 0), e[frameHeaderBytes:], header[:])
}

// A Batch collects rows into the columns of a frame.
type Batch struct {
	times            []int64
	earliest, latest int64
	columns          []column
	// fixedBytes is what each row takes beside its time and its strings' bytes.
	fixedBytes, textBytes int
}

type column struct {
	kind Type
	// cells holds the values, or for a string where each ends in text.
	cells, text []byte
	// nulls has a bit for each row up to the last null one.
	nulls []byte
}

// NewBatch returns an empty batch for a source.
func NewBatch(layout Layout) *Batch {
	b := &Batch{}
	for _, field := range layout.Fields {
		b.columns = append(b.columns, column{kind: field.Type})
		b.fixedBytes += field.Type.width()
	}
	b.Reset()
	return b
}

func (t Type) width() int {
	switch t {
	case Bool:
		return 1
	case Int32, Float32, String:
		return 4
	default:
		return 8
	}
}

// Rows returns how many rows the batch holds.
func (b *Batch) Rows() int { return len(b.times) }

// Reset empties the batch.
func (b *Batch) Reset() {
	b.times, b.textBytes = b.times[:0], 0
	b.earliest, b.latest = math.MaxInt64, math.MinInt64
	for i := range b.columns {
		c := &b.columns[i]
		c.cells, c.text, c.nulls = c.cells[:0], c.text[:0], c.nulls[:0]
	}
}

// Add appends a row, whose values must fit their fields. If the frame has no room it returns false.
func (b *Batch) Add(time int64, values []Value) bool {
	textBytes, row := b.textBytes, len(b.times)
	for i := range values {
		textBytes += len(values[i].text)
	}
	earliest, latest := min(b.earliest, time), max(b.latest, time)
	if row == MaxFrameRows || b.sizeOf(row+1, textBytes, latest-earliest) > MaxFrameBytes {
		return false
	}
	b.times, b.textBytes, b.earliest, b.latest = append(b.times, time), textBytes, earliest, latest
	for i := range values {
		b.columns[i].add(row, &values[i])
	}
	return true
}

func (c *column) add(row int, value *Value) {
	if value.Null() {
		c.nulls = append(c.nulls, make([]byte, row/8+1-len(c.nulls))...)
		c.nulls[row/8] |= 1 << (row % 8)
		value = &Value{}
	}
	switch c.kind {
	case Bool:
		c.cells = append(c.cells, byte(value.bits))
	case Int32:
		c.cells = binary.LittleEndian.AppendUint32(c.cells, uint32(value.bits))
	case Float32:
		c.cells = binary.LittleEndian.AppendUint32(c.cells, math.Float32bits(float32(value.Float())))
	case String:
		c.text = append(c.text, value.text...)
		c.cells = binary.LittleEndian.AppendUint32(c.cells, uint32(len(c.text)))
	default:
		c.cells = binary.LittleEndian.AppendUint64(c.cells, value.bits)
	}
}

// Times are offsets from the earliest, in 32 bits when they span less than about 71 minutes.
func timeWidth(span int64) int {
	if span > math.MaxUint32 {
		return 8
	}
	return 4
}

// sizeOf bounds the size of a sealed frame. It allows for a null bitmap in every column.
func (b *Batch) sizeOf(rows, textBytes int, span int64) int {
	return frameHeaderBytes + progressBytes + rows*(timeWidth(span)+b.fixedBytes) + len(b.columns)*(2+rows/8) + textBytes + tagBytes
}

func (b *Batch) size() int { return b.sizeOf(len(b.times), b.textBytes, b.latest-b.earliest) }

func (e *encoder) batch(b *Batch) {
	rows, base, wide := len(b.times), int64(0), false
	if rows > 0 {
		base, wide = b.earliest, timeWidth(b.latest-b.earliest) == 8
	}
	e.count(rows)
	e.i64(base)
	e.flag(wide)
	for _, time := range b.times {
		if wide {
			e.i64(time - base)
		} else {
			e.u32(uint32(time - base))
		}
	}
	for _, c := range b.columns {
		if e.flag(len(c.nulls) > 0); len(c.nulls) > 0 {
			e.raw(c.nulls)
			e.raw(make([]byte, (rows+7)/8-len(c.nulls)))
		}
		e.raw(c.cells)
		e.raw(c.text)
	}
}
