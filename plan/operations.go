package plan

import (
	"cmp"
	"math"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"

	"tidelock.dev/tidelock/wire"
)

// An operation checks the types of its arguments, and emits the ops for them.
type operation struct {
	arity int
	// method allows a.f(b) as well as f(a, b).
	method  bool
	compile func(e *expression, node ast.Expr, arguments []value) value
}

var (
	equal       = comparison(wire.OpEqInt, wire.OpEqFloat, wire.OpEqText)
	less        = comparison(wire.OpLtInt, wire.OpLtFloat, wire.OpLtText)
	lessOrEqual = comparison(wire.OpLeInt, wire.OpLeFloat, wire.OpLeText)
)

// operations holds the operators, by the names that CEL's parser gives them.
var operations = map[string]operation{
	operators.Add:           arithmetic(wire.OpAddInt, wire.OpAddFloat),
	operators.Subtract:      arithmetic(wire.OpSubInt, wire.OpSubFloat),
	operators.Multiply:      arithmetic(wire.OpMulInt, wire.OpMulFloat),
	operators.Divide:        arithmetic(wire.OpDivInt, wire.OpDivFloat),
	operators.Modulo:        arithmetic(wire.OpModInt, wire.OpModFloat),
	operators.Negate:        unary(negate),
	operators.Equals:        equal,
	operators.NotEquals:     inverted(equal),
	operators.Less:          less,
	operators.LessEquals:    lessOrEqual,
	operators.Greater:       swapped(less),
	operators.GreaterEquals: swapped(lessOrEqual),
	operators.LogicalNot:    logic(wire.OpNot, 1),
	operators.LogicalAnd:    logic(wire.OpAnd, 2),
	operators.LogicalOr:     logic(wire.OpOr, 2),
	operators.Conditional:   {arity: 3, compile: choose},
}

var functions = map[string]operation{
	"int":        conversion(toInt),
	"double":     conversion((*stage).toFloat),
	"abs":        unary(abs),
	"sqrt":       unary(func(s *stage, x value) value { return s.apply(wire.OpSqrt, wire.Float64, s.toFloat(x)) }),
	"floor":      rounding(wire.OpFloor),
	"round":      rounding(wire.OpRound),
	"startsWith": search(wire.OpStartsWith),
	"endsWith":   search(wire.OpEndsWith),
	"contains":   search(wire.OpContains),
}

// spelling returns a call's operator or function as the user wrote it.
func spelling(call ast.Expr) string {
	symbol, _ := operators.FindReverse(call.AsCall().FunctionName())
	return cmp.Or(symbol, call.AsCall().FunctionName())
}

// number returns an argument of a call as an Int64 or a Float64. A time is its microseconds.
func (e *expression) number(call ast.Expr, x value) value {
	switch {
	case x.typ == wire.Float64:
		return x
	case x.numeric():
		return x.as(wire.Int64)
	case x.typ == wire.String && call.AsCall().FunctionName() == operators.Add:
		return e.failf(call, "+ needs a number, and has string; strings cannot be joined")
	default:
		return e.failf(call, "%s needs a number, and has %v", spelling(call), x.typ)
	}
}

// commonType returns the type that holds both values, if there is one.
func commonType(a, b value) (_ wire.Type, ok bool) {
	switch {
	case a.is(b.typ) || b.is(a.typ):
		return cmp.Or(a.typ, b.typ), true
	case !a.numeric() || !b.numeric():
		return untyped, false
	case a.typ == wire.Float64 || b.typ == wire.Float64:
		return wire.Float64, true
	default:
		return wire.Int64, true
	}
}

// unify gives two values one type, if there is one that holds both.
func (s *stage) unify(a, b value) (_, _ value, ok bool) {
	typ, ok := commonType(a, b)
	if !ok {
		return a, b, false
	}
	return s.convert(a, typ), s.convert(b, typ), true
}

func arithmetic(ofInts, ofFloats wire.OpCode) operation {
	return operation{arity: 2, compile: func(e *expression, node ast.Expr, x []value) value {
		a, b := e.number(node, x[0]), e.number(node, x[1])
		if a.typ == wire.Float64 || b.typ == wire.Float64 {
			return e.stage.apply(ofFloats, wire.Float64, e.stage.toFloat(x[0]), e.stage.toFloat(x[1]))
		}
		return e.stage.apply(ofInts, wire.Int64, a, b)
	}}
}

func comparison(ofInts, ofFloats, ofText wire.OpCode) operation {
	return operation{arity: 2, compile: func(e *expression, node ast.Expr, x []value) value {
		a, b, ok := e.stage.unify(x[0], x[1])
		switch {
		case !ok && (a.typ == wire.Time || b.typ == wire.Time):
			return e.failf(node, "cannot compare %v with %v; a time is a number of microseconds since 1970", a.typ, b.typ)
		case !ok:
			return e.failf(node, "cannot compare %v with %v", a.typ, b.typ)
		case a.typ == wire.Float64:
			return e.stage.apply(ofFloats, wire.Bool, a, b)
		case a.typ == wire.String:
			return e.stage.apply(ofText, wire.Bool, a, b)
		default:
			return e.stage.apply(ofInts, wire.Bool, a, b)
		}
	}}
}

func swapped(comparison operation) operation {
	return operation{arity: 2, compile: func(e *expression, node ast.Expr, x []value) value {
		if _, _, ok := e.stage.unify(x[0], x[1]); !ok {
			return comparison.compile(e, node, x) // so that its error names the types as they were written
		}
		return comparison.compile(e, node, []value{x[1], x[0]})
	}}
}

func inverted(comparison operation) operation {
	return operation{arity: 2, compile: func(e *expression, node ast.Expr, x []value) value {
		return e.stage.apply(wire.OpNot, wire.Bool, comparison.compile(e, node, x))
	}}
}

// predicate is an op that takes values of one type, and gives a bool.
func predicate(code wire.OpCode, arity int, takes wire.Type) operation {
	return operation{arity: arity, compile: func(e *expression, node ast.Expr, x []value) value {
		if i := slices.IndexFunc(x, func(v value) bool { return !v.is(takes) }); i >= 0 {
			return e.failf(node, "%s needs a %v, and has %v", spelling(node), takes, x[i].typ)
		}
		return e.stage.apply(code, wire.Bool, x...)
	}}
}

func logic(code wire.OpCode, arity int) operation { return predicate(code, arity, wire.Bool) }

func search(code wire.OpCode) operation {
	search := predicate(code, 2, wire.String)
	search.method = true
	return search
}

func choose(e *expression, node ast.Expr, x []value) value {
	if !x[0].is(wire.Bool) {
		return e.failf(node, "? needs a bool before it, and has %v", x[0].typ)
	}
	a, b, ok := e.stage.unify(x[1], x[2])
	if !ok {
		return e.failf(node, "the two sides of ?: must have one type, and are %v and %v", a.typ, b.typ)
	}
	return e.stage.choose(x[0], a, b)
}

// unary is a function of one number.
func unary(emit func(*stage, value) value) operation {
	return operation{arity: 1, compile: func(e *expression, node ast.Expr, x []value) value {
		return emit(e.stage, e.number(node, x[0]))
	}}
}

// conversion is a function of one number, or of a bool as 0 or 1.
func conversion(emit func(*stage, value) value) operation {
	return operation{arity: 1, compile: func(e *expression, node ast.Expr, x []value) value {
		switch x[0].typ {
		case wire.Bool:
			return emit(e.stage, x[0].as(wire.Int64))
		case wire.String:
			return e.failf(node, "%s does not read strings; declare the field as a number in the source", spelling(node))
		default:
			return emit(e.stage, e.number(node, x[0]))
		}
	}}
}

func rounding(code wire.OpCode) operation {
	return unary(func(s *stage, x value) value {
		if x.typ != wire.Float64 {
			return x
		}
		return s.apply(code, wire.Float64, x)
	})
}

func toInt(s *stage, x value) value {
	if x.typ != wire.Float64 {
		return x
	}
	return s.apply(wire.OpToInt, wire.Int64, x)
}

func abs(s *stage, x value) value {
	if x.typ == wire.Float64 {
		return s.apply(wire.OpAbsFloat, wire.Float64, x)
	}
	return s.apply(wire.OpAbsInt, wire.Int64, x)
}

func negate(s *stage, x value) value {
	bits, literal := s.constant(x)
	switch {
	case x.typ == wire.Float64 && literal:
		return s.float(0 - math.Float64frombits(bits))
	case x.typ == wire.Float64:
		return s.apply(wire.OpSubFloat, wire.Float64, s.float(0), x)
	case literal && int64(bits) != math.MinInt64:
		return s.integer(-int64(bits))
	default:
		return s.apply(wire.OpSubInt, wire.Int64, s.integer(0), x)
	}
}
