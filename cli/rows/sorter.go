package rows

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
)

// A column holds one value of every row in 9 bytes and its text, where a wire.Value takes 40.
type column struct {
	kind wire.Type
	null []bool
	// words hold each value's bits, or where its text ends.
	words []uint64
	text  []byte
}

func (c *column) add(value *wire.Value) {
	word := uint64(value.Int())
	if c.kind == wire.String {
		c.text = append(c.text, value.Text()...)
		word = uint64(len(c.text))
	}
	c.null, c.words = append(c.null, value.Null()), append(c.words, word)
}

func (c *column) textOf(row int) []byte {
	if row == 0 {
		return c.text[:c.words[0]]
	}
	return c.text[c.words[row-1]:c.words[row]]
}

func (c *column) value(row int) wire.Value {
	switch {
	case c.null[row]:
		return wire.Value{}
	case c.kind == wire.String:
		return wire.TextValue(c.textOf(row))
	default:
		return wire.IntValue(int64(c.words[row])) // which keeps a float's bits too
	}
}

// rank returns a number that orders as the value does. Texts that begin alike may share one.
func (c *column) rank(row int) (rank uint64) {
	const sign = 1 << 63
	switch word := c.words[row]; {
	case c.kind == wire.String:
		text := c.textOf(row)
		for i, b := range text[:min(len(text), 8)] {
			rank |= uint64(b) << (56 - 8*i)
		}
		return rank
	case c.kind != wire.Float64:
		return word ^ sign
	case math.Float64frombits(word) < 0:
		return ^word
	default:
		return word | sign // both zeros are one
	}
}

// An entry carries its row's rank, so that most comparisons touch no other memory.
type entry struct {
	rank uint64
	row  int
}

// sorted yields a result's rows in the order of each column in turn, with nulls last. It reuses the slice that it yields.
func sorted(result *client.Result) iter.Seq[[]wire.Value] {
	columns, entries := make([]column, len(result.Columns)), make([]entry, 0, result.Len())
	for i := range columns {
		columns[i] = column{kind: result.Columns[i].Type, null: make([]bool, 0, result.Len()), words: make([]uint64, 0, result.Len())}
	}
	for row := range result.All() {
		for i := range columns {
			columns[i].add(&row[i])
		}
		entries = append(entries, entry{row: len(entries)})
	}
	sortBy(columns, entries)
	return func(yield func([]wire.Value) bool) {
		row := make([]wire.Value, len(columns))
		for _, e := range entries {
			for i := range columns {
				row[i] = columns[i].value(e.row)
			}
			if !yield(row) {
				return
			}
		}
	}
}

// sortBy sorts by the first column, and then each run of ties by the others.
func sortBy(columns []column, entries []entry) {
	if len(columns) == 0 || len(entries) < 2 {
		return
	}
	c, present := &columns[0], 0
	for i, e := range entries {
		if !c.null[e.row] {
			entries[i] = entries[present]
			entries[present], present = entry{c.rank(e.row), e.row}, present+1
		}
	}
	sortBy(columns[1:], entries[present:])
	compare := func(a, b entry) int {
		if a.rank == b.rank && c.kind == wire.String {
			return bytes.Compare(c.textOf(a.row), c.textOf(b.row))
		}
		return cmp.Compare(a.rank, b.rank)
	}
	slices.SortFunc(entries[:present], compare)
	for start, end := 0, 0; start < present; start = end {
		for end = start + 1; end < present && compare(entries[start], entries[end]) == 0; {
			end++
		}
		sortBy(columns[1:], entries[start:end])
	}
}
