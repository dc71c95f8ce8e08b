package wire

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// A ResultID names a result by the lane start that emitted it.
type ResultID struct {
	Lane   ID     `json:"lane"`
	Number uint64 `json:"number"`
}

// A Part is one sealed piece of a result.
type Part struct {
	ResultID
	Index uint32
	// keys holds the lane's result key for each reader. Only part 0 has it.
	keys             []readerKey
	document, sealed []byte
}

type readerKey struct {
	// hint is the start of the x coordinate of the reader's sealing key.
	hint    [8]byte
	wrapped Wrapped
}

// DecodePart reads the clear header of a part.
func DecodePart(document []byte) (*Part, error) {
	d := body(KindPart, document)
	part := &Part{document: document}
	d.fill(part.Lane[:])
	part.Number, part.Index = d.u64(), d.u32()
	part.keys = list(d, MaxReaders, func() (key readerKey) {
		d.fill(key.hint[:])
		d.fill(key.wrapped[:])
		return key
	})
	part.sealed = d.take(len(d.rest))
	return part, d.end(KindPart)
}

// Digest covers every byte of the part.
func (p *Part) Digest() Digest { return sha256.Sum256(p.document) }

// Size is the length of the part's document.
func (p *Part) Size() int { return len(p.document) }

// ResultDigest combines the digests of a result's parts, in order.
func ResultDigest(parts []Digest) Digest {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(part[:])
	}
	return Digest(hash.Sum(nil))
}

// ResultKey unwraps, from part 0, the key of all results of that lane start.
func (p *Part) ResultKey(reader *Secret) (Key, error) {
	for _, key := range p.keys {
		if key.hint == [8]byte(reader.public.Seal[1:]) {
			return reader.unwrap(labelResult, p.Lane[:], key.wrapped)
		}
	}
	return Key{}, fmt.Errorf("the result %w: the plan did not list it as a reader", ErrSeal)
}

// Open returns the part's rows. If a value overflowed, failedStep indexes Manifest.Steps; otherwise it is -1.
func (p *Part) Open(key Key, columns []Column) (rows [][]Value, failedStep int, err error) {
	plain, err := key.open(p.document, p.sealed, p.Number, p.Index)
	if err != nil {
		return nil, 0, err
	}
	d := &decoder{rest: plain}
	failedStep = int(d.u32()) - 1
	if blank := d.u32(); blank != 0 {
		d.take(len(d.rest)) // a window that failed is padded to the size that its rows would have had
	}
	// Each value takes at least a word, so one allocation holds them all.
	cells := make([]Value, 0, len(d.rest)/8)
	for len(d.rest) > 0 {
		cells = d.row(cells, columns)
		rows = append(rows, cells[len(cells)-len(columns):len(cells):len(cells)])
	}
	return rows, failedStep, d.end(KindPart)
}

// A row is 64-bit words. Its header holds its length in 16 bits, and then one null bit for each column.
const rowLengthBits = 16

func headerWords(columns int) int { return (rowLengthBits + columns + 63) / 64 }
func wordsFor(bytes int) int      { return (bytes + 7) / 8 }

func (d *decoder) row(cells []Value, columns []Column) []Value {
	before := len(d.rest)
	header := d.take(8 * headerWords(len(columns)))
	for i, column := range columns {
		bit := rowLengthBits + i
		value := Value{bits: d.u64(), present: header != nil && header[bit/8]>>(bit%8)&1 == 0}
		if column.Type == String {
			size := int(min(value.bits, MaxStringBytes))
			if padded := d.take(8 * wordsFor(size)); padded != nil {
				value.bits, value.text = 0, padded[:size]
			}
		}
		cells = append(cells, value)
	}
	if header != nil && 8*int(binary.LittleEndian.Uint16(header)) != before-len(d.rest) {
		d.fail("a row does not match its columns")
	}
	return cells
}
