package client

import (
	"errors"
	"fmt"
	"iter"

	"tidelock.dev/tidelock/wire"
)

// ErrOverflow is wrapped by Result.Err when a value did not fit in 64 bits.
var ErrOverflow = errors.New("a value overflowed")

// A lazy result keeps the first parts decoded until they hold this many values, so a small one is decoded only once.
const keptValues = 1 << 17

// A Result is a verdict, with the rows that it is about. A verdict on something that is missing has none.
type Result struct {
	wire.Verdict
	Columns []wire.Column
	// Rows are in no particular order within a window, unless it is Ordered. Without a window, they are
	// in their sender's order. A lazy reader leaves Rows empty.
	Rows [][]wire.Value
	// Err says why rows are missing: a value overflowed, or this reader cannot open the result.
	Err error

	lazy lazyRows
}

// lazyRows are some decoded rows, and then sealed parts that are known to open.
type lazyRows struct {
	head  [][]wire.Value
	tail  []*wire.Part
	key   wire.Key
	count int
}

// Ordered reports whether the pipeline gives the rows their order, as sort and top do.
func (r *Result) Ordered() bool { return r.Result != nil && r.Result.Ordered }

// Len returns how many rows All yields.
func (r *Result) Len() int { return len(r.Rows) + r.lazy.count }

// All yields the rows, whether the reader is lazy or not. The caller may keep them.
func (r *Result) All() iter.Seq[[]wire.Value] {
	return func(yield func([]wire.Value) bool) {
		each := func(rows [][]wire.Value) bool {
			for _, row := range rows {
				if !yield(row) {
					return false
				}
			}
			return true
		}
		if !each(r.Rows) || !each(r.lazy.head) {
			return
		}
		for _, part := range r.lazy.tail {
			// These bytes have opened before, so they do again.
			if rows, _, _ := part.Open(r.lazy.key, r.Result.Columns); !each(rows) {
				return
			}
		}
	}
}

// open tries every part before any row is handed over, since the last may be the one that fails the window.
func (r *Result) open(parts []*wire.Part, key wire.Key, lazy bool) error {
	opened, ref := lazyRows{key: key}, r.Result
	failed := len(ref.Steps)
	for _, part := range parts {
		rows, step, err := part.Open(key, ref.Columns)
		if err != nil {
			return err
		}
		if step >= 0 {
			failed = min(failed, step)
		}
		if lazy && opened.count*len(ref.Columns) >= keptValues {
			opened.tail = append(opened.tail, part)
		} else {
			opened.head = append(opened.head, rows...)
		}
		opened.count += len(rows)
	}
	var err error
	if failed < len(ref.Steps) {
		err = fmt.Errorf("%w in %s", ErrOverflow, ref.Steps[failed])
	}
	switch {
	case err != nil && r.Window != nil: // a window is whole, or it is nothing
	case lazy:
		r.lazy = opened
	default:
		r.Rows = opened.head
	}
	return err
}
