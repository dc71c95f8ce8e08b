package plan

import (
	"slices"

	"tidelock.dev/tidelock/wire"
)

// effective lists the ops that matter even if nothing reads them. A call is kept whole.
var effective = []wire.OpCode{wire.OpFilter, wire.OpCheck, wire.OpArgument, wire.OpCall, wire.OpResult}

// reach marks a table as part of the program, with all that decides which rows it has.
func (t *table) reach() {
	if t == nil || t.needed != nil {
		return
	}
	t.needed = make([]bool, t.width())
	for _, writer := range t.writers {
		writer.live = make([]bool, len(writer.ops))
	}
	for _, writer := range t.writers {
		writer.left.reach()
		writer.right.reach()
		for register, op := range writer.ops {
			if slices.Contains(effective, op.code) {
				writer.need(register)
			}
		}
	}
	for output := range max(t.fixed, 1) { // a row needs a column
		t.need(output)
	}
}

// need marks one output of a table as stored.
func (t *table) need(output int) {
	t.reach()
	if t.needed[output] {
		return
	}
	t.needed[output] = true
	if output > 0 && output < len(t.order) {
		t.need(output - 1) // it decides where this column's values come
	}
	var stored []column
	if output < len(t.columns) {
		stored = []column{t.columns[output]}
	} else {
		fold := t.folds[output-len(t.columns)]
		stored = []column{fold.argument, fold.by}
	}
	for _, c := range stored {
		for arm, v := range c.values {
			t.writers[arm].need(v.register)
		}
	}
}

// need marks a register as computed.
func (s *stage) need(register int) {
	if s.live[register] {
		return
	}
	s.live[register] = true
	op := &s.ops[register]
	for _, operand := range op.operands[:op.arity] {
		s.need(operand)
	}
	if op.code != wire.OpColumn {
		return
	}
	index := int(op.immediate)
	for _, t := range s.tables() {
		if index < t.width() {
			t.need(index)
			return
		}
		index -= t.width()
	}
}

// place returns the number that an input column has once the tables store only what is needed.
func (s *stage) place(index int) uint16 {
	place := index
	for _, t := range s.tables() {
		for _, needed := range t.needed {
			if index--; index >= 0 && !needed {
				place--
			}
		}
	}
	return uint16(place)
}
