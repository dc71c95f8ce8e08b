package plan

import (
	"maps"
	"slices"

	"cel.dev/cel-go/common/ast"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

var aggregates = map[string]wire.Function{
	"count": wire.Count, "sum": wire.Sum, "avg": wire.Avg, "min": wire.Min, "max": wire.Max,
}

// A fold is an aggregate function of a value, and the name of its result.
type fold struct {
	name     string
	function wire.Function
	argument value
}

// aggregate ends the open stage with a grouped sink, and opens the stage that reads the groups.
func (c *compiler) aggregate(at path, step *v1alpha1.Step) error {
	spec := step.Aggregate
	if !c.Program.Windowed() {
		return at.errorf("an aggregate needs a window; add one to the spec, such as window: {size: 1m}")
	}
	if len(spec.By)+len(spec.Values) == 0 {
		return at.errorf("an aggregate needs by, values or both")
	}
	keys, err := c.pick(at.key("by"), spec.By)
	if err != nil {
		return err
	}
	var folds []fold
	for _, name := range slices.Sorted(maps.Keys(spec.Values)) {
		at := at.key("values").key(name)
		if err := c.checkColumnName(at, name); err != nil {
			return err
		}
		if columnIndex(keys, name) >= 0 {
			return at.errorf("%s is in by too; give this value another name", name)
		}
		e, err := c.parse(at, spec.Values[name])
		if err != nil {
			return err
		}
		function, argument := e.aggregateCall()
		if e.err != nil {
			return e.err
		}
		folds = append(folds, fold{name, function, argument})
	}
	if err := c.closeStage(true, keys, folds); err != nil {
		return err
	}
	c.readGroups(keys, folds)
	return nil
}

func (c *compiler) readGroups(keys []column, folds []fold) {
	next := newStage()
	next.step = c.stage.step
	c.stage, c.columns = next, nil
	for i, key := range keys {
		c.columns = append(c.columns, column{key.name, next.input(i, key.cell().Type, key.maxBytes)})
	}
	for i, fold := range folds {
		typ, maxBytes := fold.result()
		result := next.input(len(keys)+i, typ, maxBytes)
		if fold.function == wire.Sum || fold.function == wire.Avg {
			// Only the whole window's total must fit, and this is the first stage to see it.
			next.ops[result.register].mayFail = true
			next.check(result)
		}
		c.columns = append(c.columns, column{fold.name, result})
	}
}

func (f fold) result() (typ wire.Type, maxBytes int) {
	switch f.function {
	case wire.Count:
		return wire.Int64, 0
	case wire.Avg:
		return wire.Float64, 0
	default:
		return f.argument.cell().Type, f.argument.maxBytes
	}
}

// aggregateCall compiles an expression that must be one call of an aggregate function.
func (e *expression) aggregateCall() (wire.Function, value) {
	const shape = "a value must be one call of count, sum, avg, min or max; calculate with the results in a map step after this one"
	if e.root.Kind() != ast.CallKind || e.root.AsCall().IsMemberFunction() {
		return 0, e.failf(e.root, shape)
	}
	name, arguments := e.root.AsCall().FunctionName(), e.root.AsCall().Args()
	function, known := aggregates[name]
	_, rowByRow := functions[name]
	switch {
	case slices.Contains(unbuiltAggregates, name):
		return 0, e.failf(e.root, "the aggregate function %s is not built yet; count, sum, avg, min and max are", name)
	case rowByRow || !identifier.MatchString(name):
		return 0, e.failf(e.root, shape)
	case !known:
		return 0, e.failf(e.root, "unknown aggregate function %s; %s", quote(name), suggest(name, slices.Sorted(maps.Keys(aggregates))))
	case function == wire.Count && len(arguments) == 0:
		return function, e.stage.integer(1)
	case len(arguments) != 1:
		return 0, e.failf(e.root, "%s takes 1 argument, and has %d", name, len(arguments))
	}
	argument := e.checked(arguments[0])
	if function == wire.Sum || function == wire.Avg {
		if argument.typ == wire.Bool {
			return 0, e.failf(e.root, "%s needs a number, and has bool; int(x) is 1 where x is true and 0 where it is false", name)
		}
		argument = e.number(e.root, argument)
	}
	return function, argument
}
