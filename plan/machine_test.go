package plan_test

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"tidelock.dev/tidelock/wire"
)

// This file and machine_stage_test.go run a wire.Program a row at a time, as the comments in package wire
// define it, so that tests can state what a pipeline gives and leave the choice of ops to the compiler.

// A datum is one row of a register. Like the TA's, it has no type: an op of the wrong type gives a wrong answer.
type datum struct {
	bits         uint64
	text         string
	null, failed bool
}

func (d datum) int() int64     { return int64(d.bits) }
func (d datum) float() float64 { return math.Float64frombits(d.bits) }
func (d datum) is(b bool) bool { return d == truth(b) }

func truth(b bool) datum { return datum{bits: uint64(wire.BoolValue(b).Int())} }

func exact(n *big.Int) datum {
	if !n.IsInt64() {
		return datum{failed: true}
	}
	return datum{bits: uint64(n.Int64())}
}

func finite(f float64) datum {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return datum{failed: true}
	}
	return datum{bits: math.Float64bits(f)}
}

func datumOf(v any) datum {
	switch v := v.(type) {
	case bool:
		return truth(v)
	case int:
		return datum{bits: uint64(v)}
	case float64:
		return finite(v)
	case string:
		return datum{text: v}
	default:
		return datum{null: true}
	}
}

// A micros is a value of a time column.
type micros int

func (d datum) as(typ wire.Type) any {
	if d.null {
		return nil
	}
	return map[wire.Type]any{
		wire.Bool: d.is(true), wire.Int64: int(d.int()), wire.Float64: d.float(), wire.String: d.text, wire.Time: micros(d.int()),
	}[typ]
}

// An overflow is a failed check, and holds the index of the step that it blames.
type overflow int

func (o overflow) Error() string { return fmt.Sprintf("overflow in step %d", int(o)) }

func mapped[T, U any](items []T, f func(T) U) (results []U) {
	for _, item := range items {
		results = append(results, f(item))
	}
	return results
}

func execute(program *wire.Program, op wire.Op, row, r []datum) datum {
	switch op.Code {
	case wire.OpColumn:
		return row[op.A]
	case wire.OpConst:
		return datum{bits: op.Value}
	case wire.OpText:
		return datum{text: string(program.Text[op.Value>>32:][:uint32(op.Value)])}
	case wire.OpNull, wire.OpFilter, wire.OpCheck:
		return datum{null: true}
	}
	a, b := r[op.A], r[op.B]
	if slices.Contains(unaryOps, op.Code) {
		b = a
	}
	switch {
	case op.Code == wire.OpAnd && (a.is(false) || b.is(false)):
		return truth(false)
	case op.Code == wire.OpOr && (a.is(true) || b.is(true)):
		return truth(true)
	case op.Code == wire.OpChoose && a.is(true):
		return b
	case op.Code == wire.OpChoose && !a.failed:
		return r[op.C]
	case a.failed || b.failed:
		return datum{failed: true}
	case op.Code == wire.OpIsNull:
		return truth(a.null)
	case a.null || b.null:
		return datum{null: true}
	default:
		return calculate(op.Code, a, b)
	}
}

var unaryOps = []wire.OpCode{
	wire.OpAbsInt, wire.OpAbsFloat, wire.OpSqrt, wire.OpFloor, wire.OpRound, wire.OpToFloat, wire.OpToInt, wire.OpNot, wire.OpIsNull,
}

func calculate(code wire.OpCode, a, b datum) datum {
	i, j, x, y := big.NewInt(a.int()), big.NewInt(b.int()), a.float(), b.float()
	switch {
	case (code == wire.OpDivInt || code == wire.OpModInt) && b.int() == 0,
		(code == wire.OpDivFloat || code == wire.OpModFloat) && y == 0,
		code == wire.OpSqrt && x < 0:
		return datum{null: true}
	case code == wire.OpDivInt:
		return exact(i.Quo(i, j))
	case code == wire.OpModInt:
		return exact(i.Rem(i, j))
	case code == wire.OpToInt:
		whole, _ := big.NewFloat(x).Int(nil)
		return exact(whole)
	}
	return map[wire.OpCode]datum{
		wire.OpAddInt: exact(new(big.Int).Add(i, j)), wire.OpSubInt: exact(new(big.Int).Sub(i, j)),
		wire.OpMulInt: exact(new(big.Int).Mul(i, j)), wire.OpAbsInt: exact(new(big.Int).Abs(i)),

		wire.OpAddFloat: finite(x + y), wire.OpSubFloat: finite(x - y), wire.OpMulFloat: finite(x * y),
		wire.OpDivFloat: finite(x / y), wire.OpModFloat: finite(math.Mod(x, y)), wire.OpAbsFloat: finite(math.Abs(x)),
		wire.OpSqrt: finite(math.Sqrt(x)), wire.OpFloor: finite(math.Floor(x)), wire.OpRound: finite(math.Round(x)),
		wire.OpToFloat: finite(float64(a.int())),

		wire.OpEqInt: truth(a.int() == b.int()), wire.OpLtInt: truth(a.int() < b.int()), wire.OpLeInt: truth(a.int() <= b.int()),
		wire.OpEqFloat: truth(x == y), wire.OpLtFloat: truth(x < y), wire.OpLeFloat: truth(x <= y),
		wire.OpEqText: truth(a.text == b.text), wire.OpLtText: truth(a.text < b.text), wire.OpLeText: truth(a.text <= b.text),
		wire.OpStartsWith: truth(strings.HasPrefix(a.text, b.text)), wire.OpEndsWith: truth(strings.HasSuffix(a.text, b.text)),
		wire.OpContains: truth(strings.Contains(a.text, b.text)),

		wire.OpNot: truth(a.is(false)), wire.OpAnd: truth(true), wire.OpOr: truth(false),
	}[code]
}
