package plan

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A value is a register of a stage, and what the compiler knows of its content.
type value struct {
	register int
	// typ is Bool, Int64, Float64, String, Time or untyped.
	typ      wire.Type
	maxBytes int
}

// untyped is the type of a bare null, which fits wherever a value does.
const untyped wire.Type = 0

func (v value) is(typ wire.Type) bool { return v.typ == typ || v.typ == untyped }

func (v value) numeric() bool { return v.is(wire.Int64) || v.typ == wire.Float64 || v.typ == wire.Time }

func (v value) as(typ wire.Type) value {
	v.typ = typ
	return v
}

// cell says how to store the value. Its register is known only once the stage is closed.
func (v value) cell() wire.Cell {
	return wire.Cell{Type: cmp.Or(v.typ, wire.Int64), MaxBytes: uint16(v.maxBytes)}
}

// An instruction is what an op computes. Equal instructions share a register.
type instruction struct {
	code     wire.OpCode
	operands [3]int
	arity    int
	// immediate is an input column, the bits of a constant, or the step that a check blames.
	immediate uint64
	text      string
}

type op struct {
	instruction
	// mayFail holds while some row of the register could have overflowed with no check to see it.
	mayFail bool
	// step is the first step to ask for the op, and takes the blame if it passes a limit.
	step int
}

// An input is what a stage reads: a source, a table, or the pairs of two tables.
type input struct {
	source      int
	left, right *table
	keys        int
	// previous reads left as it was in the window before.
	previous bool
}

// tables returns those that the input's columns come from, in order.
func (in input) tables() []*table {
	return slices.DeleteFunc([]*table{in.left, in.right}, func(t *table) bool { return t == nil })
}

// A stage collects the ops of the steps that it fuses. They may be more than are needed: see finish.
type stage struct {
	input
	ops       []op
	registers map[instruction]int
	labels    []string
	// step is the index of the step being compiled.
	step int
	// aggregated is set if the rows sum up others, and probed if a step then lets their values decide the size of the output.
	aggregated, probed bool
	// madeBytes bounds the strings that its scripts give for one row.
	madeBytes int
	// live says which ops the program needs.
	live []bool
}

func (s *stage) clone() *stage {
	clone := *s
	clone.ops, clone.registers, clone.labels = slices.Clone(s.ops), maps.Clone(s.registers), slices.Clone(s.labels)
	return &clone
}

func (s *stage) emit(in instruction, typ wire.Type) value {
	register, shared := s.registers[in]
	if !shared {
		mayFail := overflows(in.code)
		for _, operand := range in.operands[:in.arity] {
			mayFail = mayFail || s.ops[operand].mayFail
		}
		register = len(s.ops)
		s.registers[in] = register
		s.ops = append(s.ops, op{instruction: in, mayFail: mayFail, step: s.step})
	}
	return value{register: register, typ: typ}
}

// overflows reports whether an op can fail though its operands have not.
func overflows(code wire.OpCode) bool {
	switch code {
	case wire.OpAddInt, wire.OpSubInt, wire.OpMulInt, wire.OpDivInt, wire.OpAbsInt, wire.OpToInt,
		wire.OpAddFloat, wire.OpSubFloat, wire.OpMulFloat, wire.OpDivFloat:
		return true
	default:
		return false
	}
}

func (s *stage) apply(code wire.OpCode, result wire.Type, operands ...value) value {
	in := instruction{code: code, arity: len(operands)}
	for i, operand := range operands {
		in.operands[i] = operand.register
	}
	return s.emit(in, result)
}

// column reads a column of the input.
func (s *stage) column(index int, cell wire.Cell) value {
	v := s.emit(instruction{code: wire.OpColumn, immediate: uint64(index)}, cell.Type)
	v.maxBytes = int(cell.MaxBytes)
	return v
}

func (s *stage) null() value { return s.apply(wire.OpNull, untyped) }

func (s *stage) integer(n int64) value {
	return s.emit(instruction{code: wire.OpConst, immediate: uint64(n)}, wire.Int64)
}

func (s *stage) float(f float64) value {
	return s.emit(instruction{code: wire.OpConst, immediate: math.Float64bits(f)}, wire.Float64)
}

func (s *stage) boolean(b bool) value { return s.integer(wire.BoolValue(b).Int()).as(wire.Bool) }

func (s *stage) text(text string) value {
	v := s.emit(instruction{code: wire.OpText, text: text}, wire.String)
	v.maxBytes = max(1, len(text)) // in a cell, 0 marks what is not a string
	return v
}

// constant returns the bits of a literal number.
func (s *stage) constant(v value) (bits uint64, ok bool) {
	return s.ops[v.register].immediate, s.ops[v.register].code == wire.OpConst
}

// toFloat converts anything but a string.
func (s *stage) toFloat(v value) value {
	if v.is(wire.Float64) {
		return v.as(wire.Float64)
	}
	if bits, ok := s.constant(v); ok {
		return s.float(float64(int64(bits)))
	}
	return s.apply(wire.OpToFloat, wire.Float64, v)
}

// convert gives a value the type that commonType chose for it.
func (s *stage) convert(v value, typ wire.Type) value {
	if typ == wire.Float64 {
		return s.toFloat(v)
	}
	return v.as(typ)
}

// choose returns a where the condition is true, and otherwise b, which has a's type or none.
func (s *stage) choose(condition, a, b value) value {
	chosen := s.apply(wire.OpChoose, a.typ, condition, a, b)
	chosen.maxBytes = max(a.maxBytes, b.maxBytes)
	return chosen
}

func (s *stage) isPresent(v value) value {
	return s.apply(wire.OpNot, wire.Bool, s.apply(wire.OpIsNull, wire.Bool, v))
}

func (s *stage) filter(condition value) { s.apply(wire.OpFilter, untyped, condition) }

// check blames the current step for any overflow in v. Later steps can then use v with no check of their own.
func (s *stage) check(v value) {
	if s.ops[v.register].mayFail {
		s.emit(instruction{code: wire.OpCheck, operands: [3]int{v.register}, arity: 1, immediate: uint64(s.step)}, untyped)
		s.ops[v.register].mayFail = false
	}
}
