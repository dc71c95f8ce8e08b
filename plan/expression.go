package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"tidelock.dev/tidelock/wire"
)

// An expression is a parsed tree on its way to becoming ops of a stage. After its first fault
// it yields bare nulls, which fit everywhere, so callers check err once at the end.
type expression struct {
	at        path
	text      string
	root      ast.Expr
	positions *ast.SourceInfo
	stream    *stream
	// stage is the arm of the stream that the ops go to.
	stage *stage
	arm   int
	err   error
}

func (e *expression) failf(node ast.Expr, format string, args ...any) value {
	if e.err == nil {
		span, _ := e.positions.GetOffsetRange(node.ID())
		position := int(span.Start)
		if node.Kind() == ast.CallKind && identifier.MatchString(node.AsCall().FunctionName()) {
			position -= len(node.AsCall().FunctionName()) // the parser points at the bracket
		}
		e.err = e.errorAt(max(position, 0), fmt.Sprintf(format, args...))
	}
	return e.stage.null()
}

// evaluate compiles a whole expression in each arm. Its parts get no checks of their own, because
// one that overflows does no harm where &&, || or ?: has no use for it.
func (e *expression) evaluate(node ast.Expr) column {
	return e.stream.derive(func(arm *stage, index int) value {
		e.stage, e.arm = arm, index
		v := e.compile(node)
		arm.check(v)
		return v
	})
}

func (e *expression) compile(node ast.Expr) value {
	switch node.Kind() {
	case ast.LiteralKind:
		return e.literal(node)
	case ast.IdentKind:
		if i := columnIndex(e.stream.columns, node.AsIdent()); i >= 0 {
			return e.stream.columns[i].values[e.arm]
		}
		if word := strings.ToLower(node.AsIdent()); word == "true" || word == "false" || word == "null" {
			return e.failf(node, "write %s in lower case", word)
		}
		return e.failf(node, "%s", unknownColumn(e.stream.columns, node.AsIdent()))
	case ast.CallKind:
		return e.call(node)
	case ast.SelectKind:
		return e.failf(node, "columns have no members; to read nested JSON, give the source a field whose from is the dotted path")
	case ast.ListKind:
		return e.failf(node, "a list can only follow in")
	default:
		return e.failf(node, "expressions have no maps or objects")
	}
}

func (e *expression) literal(node ast.Expr) value {
	switch literal := node.AsLiteral().(type) {
	case types.Null:
		return e.stage.null()
	case types.Bool:
		return e.stage.boolean(bool(literal))
	case types.Int:
		return e.stage.integer(int64(literal))
	case types.Double:
		return e.stage.float(float64(literal))
	case types.String:
		return e.stage.text(string(literal))
	case types.Uint:
		return e.failf(node, "there are no unsigned integers; leave out the u")
	default:
		return e.failf(node, "there are no byte strings; leave out the b")
	}
}

func (e *expression) call(node ast.Expr) value {
	call := node.AsCall()
	name, arguments := call.FunctionName(), call.Args()
	switch name {
	case operators.In:
		return e.in(node, arguments[0], arguments[1])
	case operators.Index:
		return e.failf(node, "columns cannot be indexed")
	case operators.Equals, operators.NotEquals:
		if i := slices.IndexFunc(arguments, isNullLiteral); i >= 0 {
			isNull := e.stage.apply(wire.OpIsNull, wire.Bool, e.compile(arguments[1-i]))
			if name == operators.NotEquals {
				return e.stage.apply(wire.OpNot, wire.Bool, isNull)
			}
			return isNull
		}
	}

	f, known := operations[name]
	if !known {
		f, known = functions[name]
	}
	if !known {
		return e.unknownFunction(node, name)
	}
	if call.IsMemberFunction() {
		if !f.method {
			return e.failf(node, "write %s(x), not x.%[1]s()", name)
		}
		arguments = append([]ast.Expr{call.Target()}, arguments...)
	}
	if len(arguments) != f.arity {
		return e.failf(node, "%s takes %s, and has %d", name, [...]string{1: "1 argument", 2: "2 arguments"}[f.arity], len(arguments))
	}
	values := make([]value, len(arguments))
	for i, argument := range arguments {
		values[i] = e.compile(argument)
	}
	return f.compile(e, node, values)
}

func isNullLiteral(node ast.Expr) bool {
	return node.Kind() == ast.LiteralKind && node.AsLiteral() == types.NullValue
}

func (e *expression) unknownFunction(node ast.Expr, name string) value {
	if _, ok := aggregates[name]; ok {
		return e.failf(node, "%s is an aggregate function, so it can only be the whole of a value in an aggregate step", name)
	}
	hint := map[string]string{"not": "write ! for not", "has": "write x != null", "float": "write double(x)"}[name]
	return e.failf(node, "unknown function %s; %s", quote(name), cmp.Or(hint, suggest(name, slices.Sorted(maps.Keys(functions)))))
}

// in is a chain of equalities, so a null on either side gives null unless another item matches.
func (e *expression) in(node, needle, list ast.Expr) value {
	x := e.compile(needle)
	if list.Kind() != ast.ListKind {
		return e.failf(node, "in needs a list, as in x in [1, 2]; to search a string, write s.contains(x)")
	}
	found := e.stage.boolean(false)
	for i, item := range list.AsList().Elements() {
		match := equal.compile(e, item, []value{x, e.compile(item)})
		if i == 0 {
			found = match
		} else {
			found = e.stage.apply(wire.OpOr, wire.Bool, found, match)
		}
	}
	return found
}
