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

// closeStage adds the open stage to the program, with only the ops that its sink, filters and checks need.
func (c *compiler) closeStage(grouped bool, columns []column, folds []fold) error {
	at := stepsPath.index(c.stage.step)
	if len(c.Program.Stages) == wire.MaxStages {
		return at.errorf("each aggregate ends a stage, and a pipeline has at most %d stages with its output", wire.MaxStages)
	}
	var stored []value
	for _, column := range columns {
		stored = append(stored, column.value)
	}
	for _, fold := range folds {
		stored = append(stored, fold.argument)
	}
	if err := at.atMost(len(stored), wire.MaxColumns, "columns in its output"); err != nil {
		return err
	}
	ops, registers, err := c.assemble(c.stage.needed(stored))
	if err != nil {
		return err
	}

	closed := wire.Stage{FromSource: true, Ops: ops, Sink: wire.Sink{Grouped: grouped}}
	if earlier := len(c.Program.Stages); earlier > 0 {
		closed.FromSource, closed.From = false, uint16(earlier-1)
	}
	cell := func(v value) wire.Cell {
		cell := v.cell()
		cell.Register = registers[v.register]
		return cell
	}
	for _, column := range columns {
		closed.Sink.Columns = append(closed.Sink.Columns, cell(column.value))
	}
	for _, fold := range folds {
		closed.Sink.Folds = append(closed.Sink.Folds, wire.Fold{Function: fold.function, Cell: cell(fold.argument)})
	}
	c.Program.Stages = append(c.Program.Stages, closed)
	c.Manifest.Stages = append(c.Manifest.Stages, cmp.Or(strings.Join(c.stage.labels, ", "), outputLabel))
	return checkRowBytes(at, &closed.Sink)
}

func checkRowBytes(at path, sink *wire.Sink) error {
	if size := sink.MaxRowBytes(); size > wire.MaxRowBytes {
		return at.errorf("one row could take %d bytes, and the limit is %d; keep fewer strings, or lower their maxBytes", size, wire.MaxRowBytes)
	}
	return nil
}

// needed returns, in order, the registers that the stored values, the filters and the checks depend on.
func (s *stage) needed(stored []value) []int {
	live := make([]bool, len(s.ops))
	for _, v := range stored {
		live[v.register] = true
	}
	var registers []int
	for register, op := range slices.Backward(s.ops) {
		if live[register] || op.code == wire.OpFilter || op.code == wire.OpCheck {
			registers = append(registers, register)
			for _, operand := range op.operands[:op.arity] {
				live[operand] = true
			}
		}
	}
	slices.Reverse(registers)
	return registers
}

// assemble encodes the open stage's needed ops, and returns the number that each register now has.
func (c *compiler) assemble(needed []int) ([]wire.Op, []uint16, error) {
	room := wire.MaxProgramOps
	for _, stage := range c.Program.Stages {
		room -= len(stage.Ops)
	}
	if room = min(room, wire.MaxStageOps); len(needed) > room {
		return nil, nil, stepsPath.index(c.stage.ops[needed[room]].step).errorf(
			"this step passes the limit of %d operations in a stage or %d in a pipeline; shorten its expressions, where each item of an in list takes 3",
			wire.MaxStageOps, wire.MaxProgramOps)
	}
	ops := make([]wire.Op, len(needed))
	registers := make([]uint16, len(c.stage.ops))
	for i, register := range needed {
		registers[register] = uint16(i)
		op := c.stage.ops[register]
		var operands [3]uint16
		for j, operand := range op.operands[:op.arity] {
			operands[j] = registers[operand]
		}
		ops[i] = wire.Op{Code: op.code, A: operands[0], B: operands[1], C: operands[2], Value: op.immediate}
		if op.code == wire.OpColumn {
			ops[i].A, ops[i].Value = uint16(op.immediate), 0
		}
		if op.code == wire.OpText {
			ops[i].Value = c.intern(op.text)
			if len(c.Program.Text) > wire.MaxTextBytes {
				return nil, nil, stepsPath.index(op.step).errorf("this step passes the limit of %d bytes for all of a pipeline's string constants", wire.MaxTextBytes)
			}
		}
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
