package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrMalformed is wrapped by every error about bytes that do not follow their format.
var ErrMalformed = errors.New("malformed")

// An encoder appends little-endian values.
type encoder []byte

func (e *encoder) raw(b []byte)  { *e = append(*e, b...) }
func (e *encoder) u8(v uint8)    { *e = append(*e, v) }
func (e *encoder) u16(v uint16)  { *e = binary.LittleEndian.AppendUint16(*e, v) }
func (e *encoder) u32(v uint32)  { *e = binary.LittleEndian.AppendUint32(*e, v) }
func (e *encoder) u64(v uint64)  { *e = binary.LittleEndian.AppendUint64(*e, v) }
func (e *encoder) i64(v int64)   { e.u64(uint64(v)) }
func (e *encoder) count(n int)   { e.u16(uint16(n)) }
func (e *encoder) text(s string) { e.blob([]byte(s)) }

func (e *encoder) blob(b []byte) {
	e.u32(uint32(len(b)))
	e.raw(b)
}

func (e *encoder) flag(v bool) {
	if v {
		e.u8(1)
	} else {
		e.u8(0)
	}
}

// A decoder is a bounded cursor. After its first fault it yields zeros, so callers check once, in end.
type decoder struct {
	rest  []byte
	fault string
}

func (d *decoder) fail(fault string) {
	if d.fault == "" {
		d.fault = fault
	}
	d.rest = nil
}

func (d *decoder) take(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.fail("cut short")
		return nil
	}
	taken := d.rest[:n:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) fill(into []byte) { copy(into, d.take(len(into))) }

func (d *decoder) unsigned(width int) uint64 {
	var word [8]byte
	d.fill(word[:width])
	return binary.LittleEndian.Uint64(word[:])
}

func (d *decoder) u8() uint8    { return uint8(d.unsigned(1)) }
func (d *decoder) u16() uint16  { return uint16(d.unsigned(2)) }
func (d *decoder) u32() uint32  { return uint32(d.unsigned(4)) }
func (d *decoder) u64() uint64  { return d.unsigned(8) }
func (d *decoder) i64() int64   { return int64(d.unsigned(8)) }
func (d *decoder) blob() []byte { return d.take(int(d.u32())) }

func (d *decoder) text() string {
	text := d.blob()
	if len(text) > MaxNameBytes {
		d.fail("a name is too long")
		return ""
	}
	return string(text)
}

func (d *decoder) flag() bool {
	v := d.u8()
	if v > 1 {
		d.fail("a flag is neither 0 nor 1")
	}
	return v == 1
}

func (d *decoder) varint() int64 {
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.fail("a bad varint")
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// end reports the first fault, or bytes left over.
func (d *decoder) end(what fmt.Stringer) error {
	if len(d.rest) > 0 {
		d.fail("bytes left over")
	}
	if d.fault != "" {
		return fmt.Errorf("%w %v: %s", ErrMalformed, what, d.fault)
	}
	return nil
}

// list reads a count of at most limit, and then that many items.
func list[T any](d *decoder, limit int, item func() T) []T {
	n := int(d.u16())
	if n > limit {
		d.fail("a list is too long")
	}
	var items []T
	for range n {
		if d.fault != "" {
			return nil
		}
		items = append(items, item())
	}
	return items
}
