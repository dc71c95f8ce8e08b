package wire

import (
	"crypto/sha256"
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

// Open returns the part's rows. If a value overflowed or a script failed, failedStep indexes Manifest.Steps; otherwise it is -1.
func (p *Part) Open(key Key, columns []Column) (rows [][]Value, failedStep int, err error) {
	opened, failedStep, err := p.open(nil, key, columns)
	return opened.Decode(), failedStep, err
}

// Unseal is Open for a part that is needed no more. It decrypts the part's document in place, and decodes nothing yet.
func (p *Part) Unseal(key Key, columns []Column) (rows Rows, failedStep int, err error) {
	return p.open(p.sealed[:0], key, columns)
}

func (p *Part) open(into []byte, key Key, columns []Column) (rows Rows, failedStep int, err error) {
	plain, err := key.openTo(into, p.document, p.sealed, p.Number, p.Index)
	if err != nil {
		return rows, 0, err
	}
	d := &decoder{rest: plain}
	failedStep = int(d.u32()) - 1
	const blank, detailed = 1, 2
	var script *ScriptFailure
	flags := d.u32()
	if flags&detailed != 0 {
		script = d.scriptFailure()
	}
	if flags&blank != 0 {
		d.take(len(d.rest)) // a window that failed is padded to the size that its rows would have had
	}
	rows = d.rows(columns)
	rows.failedStep, rows.script = failedStep, script
	return rows, failedStep, d.end(KindPart)
}
