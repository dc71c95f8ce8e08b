package plan

import (
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A table is what the arms of a stream store, each in a sink of the same layout.
type table struct {
	writers []*stage
	grouped bool
	columns []column
	folds   []fold
	order   []wire.Direction
	limit   uint32
	per     int
	// fixed counts the leading outputs that are stored even if no later stage reads them.
	fixed int
	// step takes the blame if the table passes a limit.
	step int
	// drain marks the table of a source that the output does not depend on.
	drain bool

	// needed says which outputs are stored. It is nil for a table that the result does not depend on.
	needed []bool
	// first is the number of the first writer in the program.
	first int
}

// A fold is an aggregate function of a column, and the name of its result.
type fold struct {
	name     string
	function wire.Function
	argument column
	// by is the time that first and last go by.
	by column
}

// carry takes a column through a grouped table in which each group has at most one value of it.
func carry(c column) fold { return fold{name: c.name, function: wire.Max, argument: c} }

func carryAll(columns []column) (folds []fold) {
	for _, c := range columns {
		folds = append(folds, carry(c))
	}
	return folds
}

// store ends the arms of a stream, which cannot be used again.
func (c *compiler) store(s *stream, t *table) *table {
	t.writers, t.step = s.arms, c.step
	if !t.grouped && len(t.columns) == 0 {
		t.columns = []column{s.derive(func(arm *stage, _ int) value { return arm.null() })} // a row needs a column
	}
	c.tables = append(c.tables, t)
	return t
}

func (c *compiler) group(s *stream, keys []column, folds []fold) *table {
	return c.store(s, &table{grouped: true, columns: keys, folds: folds, fixed: len(keys)})
}

func ascending(columns int) []wire.Direction {
	return slices.Repeat([]wire.Direction{wire.Ascending}, columns)
}

func (t *table) width() int { return len(t.columns) + len(t.folds) }

// outputs gives a stage the table's columns and folds, which are its input from the offset on.
func (t *table) outputs(reader *stage, offset int) (outputs []column) {
	for i, c := range t.columns {
		outputs = append(outputs, single(c.name, reader.column(offset+i, c.cell())))
	}
	for _, f := range t.folds {
		result := reader.column(offset+len(outputs), f.result())
		if f.function == wire.Sum || f.function == wire.Avg || f.function == wire.Stddev {
			// Only the whole window's total must fit, and this is the first stage to see it.
			reader.ops[result.register].mayFail = true
			reader.check(result)
		}
		outputs = append(outputs, single(f.name, result))
	}
	return outputs
}

func (f fold) result() wire.Cell {
	switch f.function {
	case wire.Count:
		return wire.Cell{Type: wire.Int64}
	case wire.Avg, wire.Stddev:
		return wire.Cell{Type: wire.Float64}
	default:
		return f.argument.cell()
	}
}

// open begins a stage.
func (c *compiler) open(from input) *stream {
	s := &stage{input: from, registers: map[instruction]int{}, step: c.step}
	for _, t := range from.tables() {
		s.aggregated = s.aggregated || slices.ContainsFunc(t.writers, func(writer *stage) bool { return writer.aggregated })
	}
	return &stream{arms: []*stage{s}}
}

// read begins a stage over a table's rows.
func (c *compiler) read(t *table) *stream {
	s := c.open(input{left: t})
	s.columns = t.outputs(s.arms[0], 0)
	return s
}

// pair begins a stage over the rows of two tables that are equal in their first keys.
func (c *compiler) pair(left, right *table, keys int) (s *stream, lefts, rights []column) {
	s = c.open(input{left: left, right: right, keys: keys})
	c.label(s)
	return s, left.outputs(s.arms[0], 0), right.outputs(s.arms[0], left.width())
}

// rank is the left row's place, from 0, among those with its key.
func (s *stage) rank() value {
	return s.column(s.left.width()+s.right.width(), wire.Cell{Type: wire.Int64})
}
