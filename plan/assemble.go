package plan

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"tidelock.dev/tidelock/wire"
)

// outputLabel labels a stage that fuses no steps.
const outputLabel = "output"

// finish makes a stream the output, and writes the program: only the stages, columns and ops that it depends on.
func (c *compiler) finish(s *stream) error {
	if len(s.columns) == 0 {
		return stepsPath.index(c.step).errorf("the output has no columns; add one with a map or an aggregate")
	}
	for _, column := range s.columns {
		c.Manifest.Columns = append(c.Manifest.Columns, wire.Column{Name: column.name, Type: column.cell().Type})
	}
	c.Manifest.Ordered, c.Manifest.NumericBy = len(s.order.columns) > 0, s.numericBy()
	if c.Program.Windowed() && len(s.arms) > 1 {
		s = c.read(c.store(s, &table{columns: s.columns}))
	}
	output := c.store(s, &table{columns: s.columns, fixed: len(s.columns)})
	output.reach()
	tables := slices.DeleteFunc(c.tables, func(t *table) bool { return t.needed == nil })
	tables = append(c.drains(tables, output), tables...)

	stages := 0
	for _, t := range tables {
		t.first = stages
		if stages += len(t.writers); stages > wire.MaxStages {
			return tooManyStages(stepsPath.index(t.step))
		}
	}
	for _, t := range tables {
		for arm := range t.writers {
			if err := c.assemble(t, arm); err != nil {
				return err
			}
		}
	}
	return nil
}

func tooManyStages(at path) error {
	return at.errorf("a pipeline has at most %d stages with its output, and this step passes that; use fewer steps that group, order, join or unite rows", wire.MaxStages)
}

// drains returns a table that keeps no row for each source that the others do not read. Its frames must still be opened.
func (c *compiler) drains(tables []*table, output *table) (drains []*table) {
	for index, source := range c.Manifest.Sources {
		reads := func(s *stage) bool { return s.left == nil && s.source == index }
		if slices.ContainsFunc(tables, func(t *table) bool { return slices.ContainsFunc(t.writers, reads) }) {
			continue
		}
		s := c.open(input{source: index})
		arm := s.arms[0]
		arm.labels = []string{"source " + source.Name}
		arm.filter(arm.boolean(false))
		drain := &table{writers: s.arms, fixed: output.fixed, step: c.step, drain: true}
		for _, column := range output.columns { // without a window it is an output too
			null := arm.null().as(column.cell().Type)
			null.maxBytes = int(column.cell().MaxBytes)
			drain.columns = append(drain.columns, single(column.name, null))
		}
		drain.reach()
		drains = append(drains, drain)
	}
	return drains
}

// stages returns the writers' numbers in the program.
func (t *table) stages() wire.StageSet { return (1<<len(t.writers) - 1) << t.first }

// assemble adds one writer of a table to the program.
func (c *compiler) assemble(t *table, arm int) error {
	s := t.writers[arm]
	ops, registers, err := c.encode(s)
	if err != nil {
		return err
	}
	sink, names := t.sink(func(c column) uint16 { return registers[c.values[arm].register] })
	at := stepsPath.index(t.step)
	if err := cmp.Or(at.atMost(len(sink.Columns)+len(sink.Folds), wire.MaxColumns, "columns to store"), checkRowBytes(at, &sink)); err != nil {
		return err
	}
	closed := wire.Stage{FromSource: true, From: uint16(s.source), Ops: ops, Sink: sink}
	if s.left != nil {
		closed.FromSource, closed.From, closed.Previous = false, uint16(s.left.first), s.previous
		closed.Also = s.left.stages() &^ (1 << s.left.first)
	}
	if s.right != nil {
		closed.Join, closed.Keys = s.right.stages(), s.keys
	}
	c.Program.Stages = append(c.Program.Stages, closed)
	c.Manifest.Stages = append(c.Manifest.Stages, cmp.Or(strings.Join(s.labels, ", "), outputLabel))
	choosesText := slices.ContainsFunc(sink.Columns, func(cell wire.Cell) bool {
		return cell.Type == wire.String && ops[cell.Register].Code == wire.OpChoose
	})
	c.Outlines = append(c.Outlines, Outline{Columns: names, Unread: t.drain, Probed: s.probed || s.aggregated && choosesText})
	return nil
}

// sink returns the needed outputs as one writer stores them, and the names of the columns.
func (t *table) sink(register func(column) uint16) (sink wire.Sink, names []string) {
	sink = wire.Sink{Grouped: t.grouped, Limit: t.limit, Per: t.per}
	cell := func(c column) wire.Cell {
		cell := c.cell()
		cell.Register = register(c)
		return cell
	}
	for i, c := range t.columns {
		if !t.needed[i] {
			continue
		}
		sink.Columns, names = append(sink.Columns, cell(c)), append(names, c.name)
		if i < len(t.order) {
			sink.Order = append(sink.Order, t.order[i])
		}
	}
	for i, f := range t.folds {
		if !t.needed[len(t.columns)+i] {
			continue
		}
		fold := wire.Fold{Function: f.function, Cell: cell(f.argument)}
		if f.by.values != nil {
			fold.By = register(f.by)
		}
		sink.Folds = append(sink.Folds, fold)
	}
	return sink, names
}

func checkRowBytes(at path, sink *wire.Sink) error {
	if size := sink.MaxRowBytes(); size > wire.MaxRowBytes {
		return at.errorf("one row could take %d bytes, and the limit is %d; keep fewer strings, or lower their maxBytes", size, wire.MaxRowBytes)
	}
	return nil
}

// encode returns a stage's live ops, and the number that each register now has.
func (c *compiler) encode(s *stage) (ops []wire.Op, registers []uint16, _ error) {
	room := wire.MaxProgramOps
	for _, stage := range c.Program.Stages {
		room -= len(stage.Ops)
	}
	registers = make([]uint16, len(s.ops))
	for register, op := range s.ops {
		if !s.live[register] {
			continue
		}
		if len(ops) == min(room, wire.MaxStageOps) {
			return nil, nil, stepsPath.index(op.step).errorf(
				"this step passes the limit of %d operations in a stage or %d in a pipeline; shorten its expressions, where each item of an in list takes 3",
				wire.MaxStageOps, wire.MaxProgramOps)
		}
		var operands [3]uint16
		for j, operand := range op.operands[:op.arity] {
			operands[j] = registers[operand]
		}
		encoded := wire.Op{Code: op.code, A: operands[0], B: operands[1], C: operands[2], Value: op.immediate}
		switch op.code {
		case wire.OpColumn:
			encoded.A, encoded.Value = s.place(int(op.immediate)), 0
		case wire.OpArgument, wire.OpResult:
			encoded.Value = 0
		case wire.OpCall:
			encoded.Value = c.internScript(op.immediate)
		case wire.OpText:
			encoded.Value = c.intern(op.text)
			if len(c.Program.Text) > wire.MaxTextBytes {
				return nil, nil, stepsPath.index(op.step).errorf("this step passes the limit of %d bytes for all of a pipeline's string constants", wire.MaxTextBytes)
			}
		}
		registers[register] = uint16(len(ops))
		ops = append(ops, encoded)
	}
	return ops, registers, nil
}

// intern returns the Value of an OpText.
func (c *compiler) intern(text string) uint64 {
	offset := bytes.Index(c.Program.Text, []byte(text))
	if offset < 0 {
		offset = len(c.Program.Text)
		c.Program.Text = append(c.Program.Text, text...)
	}
	return uint64(offset)<<32 | uint64(len(text))
}
