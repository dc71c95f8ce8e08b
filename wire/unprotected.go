//go:build unprotected

package wire

import "iter"

// Only the benchmarks' baseline is built with this file. Its frames and parts are in the clear, with room for a tag.

// Unseal opens, in place, the frame that the session has just sealed.
func Unseal(s *Session, frame []byte) []byte {
	header, sealed := frame[:frameHeaderBytes], frame[frameHeaderBytes:]
	must(s.aead.Open(sealed[:0], nonce(s.next-1, 0), sealed, header))
	return frame
}

// ClearRows reads a part that was never sealed. It must decode as the benchmark's reader does, or the baseline is not a fair one.
func ClearRows(document []byte, columns []Column) (iter.Seq[[]Value], error) {
	part, err := DecodePart(document)
	if err != nil {
		return nil, err
	}
	d := &decoder{rest: part.sealed[:max(0, len(part.sealed)-tagBytes)]}
	if d.u64() != 0 {
		d.fail("a value overflowed")
	}
	rows, row := d.rows(columns), make([]Value, len(columns))
	return func(yield func([]Value) bool) {
		for rows.Next(row) {
			if !yield(row) {
				return
			}
		}
	}, d.end(KindPart)
}
