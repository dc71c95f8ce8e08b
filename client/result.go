package client

import (
	"errors"
	"fmt"
	"iter"
	"math"

	"tidelock.dev/tidelock/wire"
)

// ErrOverflow is wrapped by Result.Err when a value did not fit in 64 bits.
var ErrOverflow = errors.New("a value overflowed")

// ErrUpstreamFailed is Result.Err when the window rests on one of another pipeline that failed.
var ErrUpstreamFailed = errors.New("a result of the pipeline upstream has failed; its readers are told why")

// A Result is a verdict, with the rows that it is about. A verdict on something that is missing has none.
type Result struct {
	wire.Verdict
	Columns []wire.Column
	// Rows are in no particular order within a window, unless it is Ordered. Without a window, they are
	// in their sender's order. A lazy reader leaves Rows empty.
	Rows [][]wire.Value
	// Err says why rows are missing: a value overflowed, a script failed (see ScriptError), or this reader cannot open the result.
	Err error

	lazy []wire.Rows
}

// Ordered reports whether the pipeline gives the rows their order, as sort and top do.
func (r *Result) Ordered() bool { return r.Result != nil && r.Result.Ordered }

// Len returns how many rows All yields.
func (r *Result) Len() int {
	count := len(r.Rows)
	for _, part := range r.lazy {
		count += part.Len()
	}
	return count
}

// All yields the rows, whether the reader is lazy or not. The caller may keep them.
func (r *Result) All() iter.Seq[[]wire.Value] {
	return func(yield func([]wire.Value) bool) {
		if !each(r.Rows, yield) {
			return
		}
		for _, part := range r.lazy {
			if !each(part.Decode(), yield) {
				return
			}
		}
	}
}

// Scan is All for a caller that keeps no row, and changes none. With a lazy reader, each takes the place of the one before.
func (r *Result) Scan() iter.Seq[[]wire.Value] {
	return func(yield func([]wire.Value) bool) {
		if !each(r.Rows, yield) {
			return
		}
		row := make([]wire.Value, len(r.Columns))
		for _, part := range r.lazy {
			for part.Next(row) {
				if !yield(row) {
					return
				}
			}
		}
	}
}

func each(rows [][]wire.Value, yield func([]wire.Value) bool) bool {
	for _, row := range rows {
		if !yield(row) {
			return false
		}
	}
	return true
}

// open unseals every part before any row is handed over, since the last may be the one that fails the window.
func (r *Result) open(parts []*wire.Part, key wire.Key, lazy bool) error {
	opened, ref := make([]wire.Rows, len(parts)), r.Result
	failed := math.MaxInt
	for i, part := range parts {
		rows, step, err := part.Unseal(key, ref.Columns)
		if err != nil {
			return err
		}
		if opened[i] = rows; step >= 0 {
			failed = min(failed, step)
		}
	}
	var err error
	if failed < len(ref.Steps) {
		err = fmt.Errorf("%w in %s", ErrOverflow, ref.Steps[failed])
		if script := scriptError(opened, failed, ref.Steps[failed]); script != nil {
			err = script
		}
	} else if failed != math.MaxInt {
		err = ErrUpstreamFailed // the one failure that names no step
	}
	switch {
	case err != nil && r.Window != nil: // a window is whole, or it is nothing
	case lazy:
		r.lazy = opened
	default:
		for _, part := range opened {
			r.Rows = append(r.Rows, part.Decode()...)
		}
	}
	return err
}
