// Package input turns a user's file or pipe into the typed rows of one source.
//
// It reads delimited text, JSON Lines and JSON arrays, plain or gzipped, and tells them apart by
// content. It runs in the sender, which is trusted, but it expects anything of the bytes it reads:
// memory is bounded, and a bad row is rejected while the stream goes on.
package input

import (
	"errors"
	"fmt"
	"io"

	"tidelock.dev/tidelock/wire"
)

// The limits, as docs/input.md states them.
const (
	maxRowBytes   = 1 << 20
	maxCells      = 16384 // as wide as a spreadsheet
	maxRowLines   = 100   // how many rows an unbalanced quote can hold back
	maxTitleLines = 100

	// What gzip data may unpack to between two usable rows, once it has grown more than maxGrowth times.
	maxBarrenBytes = 256 << 20
	maxBarrenLines = 1_000_000
	maxGrowth      = 100
)

// A Row is one accepted row.
type Row struct {
	// Line is where the row starts, counted from 1.
	Line int
	// Time is in microseconds since the Unix epoch. It is 0 when the source has no time.from.
	Time int64
	// Values has one value for each field. It and its texts are valid until the next call of Next.
	Values []wire.Value
}

// A Reader reads the rows of one input. It is not safe for concurrent use.
type Reader struct {
	name   string
	in     *lines
	format format
	err    error // what ended the input
}

// A format finds the rows in one kind of input.
type format interface {
	// next returns a row that is valid until the next call.
	next() (*Row, error)
	unseen() []string
}

// Open starts to read r as the source describes. The name is for messages.
// It blocks until the header, or the first line of an input that has none, is there.
// An empty input is no error: it has no rows.
func Open(r io.Reader, name string, source wire.Source) (*Reader, error) {
	reader := &Reader{name: name}
	var err error
	if reader.in, reader.format, err = open(r, source); err != nil {
		if reader.err = named(name, err); !errors.Is(err, io.EOF) {
			return nil, reader.err
		}
	}
	return reader, nil
}

// Next returns the next row as soon as its last line has arrived, and io.EOF at the end.
// After a *Rejection the stream goes on. Any other error ends it, and is returned from then on.
func (r *Reader) Next() (Row, error) {
	if r.err != nil {
		return Row{}, r.err
	}
	row, err := r.format.next()
	if err == nil {
		r.in.yielded()
		return *row, nil
	}
	if _, rejected := errors.AsType[*Rejection](err); rejected {
		return Row{}, err
	}
	r.err = named(r.name, err)
	return Row{}, r.err
}

// Reject describes the row that Next has just returned, for a caller that has its own cause to leave it out.
func (r *Reader) Reject(cause string) *Rejection { return reject(r.in.first, r.in.row(), cause) }

// Unseen lists the JSON paths of the source that no object so far has held, not even as null.
// They are likely to be misspelt. It is empty for delimited text, and before the first object.
func (r *Reader) Unseen() []string {
	if r.format == nil {
		return nil
	}
	return r.format.unseen()
}

// named puts the input's name in what ended it.
func named(name string, err error) error {
	if unusable, ok := errors.AsType[*UnusableError](err); ok {
		unusable.Name = name
		return unusable
	} else if errors.Is(err, io.EOF) {
		return io.EOF
	}
	return fmt.Errorf("reading %s: %w", name, err)
}
