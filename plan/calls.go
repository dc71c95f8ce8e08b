package plan

import (
	"maps"
	"math"
	"slices"

	"cel.dev/cel-go/common/ast"

	"tidelock.dev/tidelock/wire"
)

// A method is how an aggregate function is computed.
type method int

const (
	byFold     method = iota // one of the TA's own functions
	byDistinct               // by grouping on the argument too
	byRank                   // by ordering the argument
)

type aggregateFunction struct {
	method  method
	fold    wire.Function
	numeric bool
}

var aggregates = map[string]aggregateFunction{
	"count":         {fold: wire.Count},
	"sum":           {fold: wire.Sum, numeric: true},
	"avg":           {fold: wire.Avg, numeric: true},
	"min":           {fold: wire.Min},
	"max":           {fold: wire.Max},
	"stddev":        {fold: wire.Stddev, numeric: true},
	"first":         {fold: wire.First},
	"last":          {fold: wire.Last},
	"countDistinct": {method: byDistinct},
	"median":        {method: byRank, numeric: true},
	"quantile":      {method: byRank, numeric: true},
}

// A call is one of an aggregate's values. Unless its method is byFold, the fold has no function.
type call struct {
	fold
	method method
	q      float64
}

// aggregateCall compiles an expression that must be one call of an aggregate function.
func (e *expression) aggregateCall() (c call) {
	const shape = "a value must be one call of an aggregate function, such as count(), sum(x) or median(x); calculate with the results in a map step after this one"
	if e.root.Kind() != ast.CallKind || e.root.AsCall().IsMemberFunction() {
		e.failf(e.root, shape)
		return c
	}
	name, arguments := e.root.AsCall().FunctionName(), e.root.AsCall().Args()
	function, known := aggregates[name]
	c.method, c.function, c.q = function.method, function.fold, 0.5
	switch _, rowByRow := functions[name]; {
	case rowByRow || !identifier.MatchString(name):
		e.failf(e.root, shape)
	case !known:
		e.failf(e.root, "unknown aggregate function %s; %s", quote(name), suggest(name, slices.Sorted(maps.Keys(aggregates))))
	case name == "count" && len(arguments) == 0:
		c.argument = e.stream.derive(func(arm *stage, _ int) value { return arm.integer(1) })
	case name == "quantile" && len(arguments) != 2:
		e.failf(e.root, "quantile takes 2 arguments, as in quantile(x, 0.95), and has %d", len(arguments))
	case name != "quantile" && len(arguments) != 1:
		e.failf(e.root, "%s takes 1 argument, and has %d", name, len(arguments))
	default:
		c.argument = e.argument(name, arguments[0])
	}
	switch {
	case e.err != nil:
	case name == "quantile":
		c.q = e.fraction(arguments[1])
	case c.function == wire.First || c.function == wire.Last:
		c.by = e.time(name)
	}
	return c
}

func (e *expression) argument(function string, node ast.Expr) column {
	x := e.evaluate(node)
	if node.Kind() == ast.IdentKind {
		x.name = node.AsIdent()
	}
	if !aggregates[function].numeric {
		return x
	}
	if x.typ() == wire.Bool {
		e.failf(e.root, "%s needs a number, and has bool; int(x) is 1 where x is true and 0 where it is false", function)
	}
	for i, v := range x.values {
		x.values[i] = e.number(e.root, v)
	}
	return x
}

// fraction reads the q of a quantile.
func (e *expression) fraction(node ast.Expr) float64 {
	if node.Kind() == ast.LiteralKind {
		if v := e.literal(node); v.typ == wire.Int64 || v.typ == wire.Float64 {
			bits, _ := e.stage.constant(e.stage.toFloat(v))
			if q := math.Float64frombits(bits); q >= 0 && q <= 1 {
				return q
			}
		}
	}
	e.failf(node, "a quantile is a plain number from 0 to 1, such as 0.95 for the 95th percentile")
	return 0
}

// time returns the column that first and last go by.
func (e *expression) time(function string) column {
	i := columnIndex(e.stream.columns, timeColumn)
	if i < 0 {
		e.failf(e.root, "%s goes by the column time, which an earlier step has dropped; keep it in select, or make one with a map or an aggregate, as in time: max(time)", function)
		return column{}
	}
	time := e.stream.columns[i]
	if v := time.values[0]; !v.is(wire.Time) && !v.is(wire.Int64) {
		e.failf(e.root, "%s goes by the column time, which must be a time or an integer, and an earlier step has made it %v", function, v.typ)
	}
	return time
}
