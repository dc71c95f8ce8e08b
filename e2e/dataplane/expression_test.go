package dataplane

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
)

// This file draws random expressions, each with its meaning in plain Go as the manual gives it.
// A value is nil, a bool, an int64, a float64, a string, rough, or overflow.

type overflow struct{}

type record map[string]any

type expression struct {
	text string
	of   func(record) any
}

type kind int

const (
	boolean kind = iota
	integer
	floating
	text
	// moment is the type time.
	moment
)

func (k kind) isNumber() bool { return k == integer || k == floating }

// A scope lists the columns that an expression may read, by kind.
type scope map[kind][]expression

func (c column) read() expression { return expression{c.name, func(r record) any { return r[c.name] }} }

func scopeOf(t *table) scope {
	in := scope{}
	for _, c := range t.exact() {
		if c.kind == moment {
			in[integer] = append(in[integer], strict("(%s %% 7)", func(v []any) any { return v[0].(int64) % 7 }, c.read()))
		} else {
			in[c.kind] = append(in[c.kind], c.read())
		}
	}
	return in
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func (d dice) value(k kind) any {
	switch k {
	case boolean:
		return d.chance(50)
	case integer:
		return d.Int64N(9) - 4
	case floating:
		return float64(d.IntN(41)-20) / 4 // sums of these are exact, in any order
	default:
		return pick(d, "", "a", "ab", "b", "é", "abcdefgh", "abcdefghi", "\x00", "a\x00", "abcdefgh\x00")
	}
}

func (d dice) leaf(k kind, in scope) expression {
	if len(in[k]) > 0 && d.chance(75) {
		return pick(d, in[k]...)
	}
	value := d.value(k)
	return expression{fmt.Sprintf([]string{"%v", "(%d)", "(%.2f)", "%q"}[k], value), func(record) any { return value }}
}

// strict builds an expression that fails if an operand does, and is otherwise null if one is.
func strict(format string, op func(operands []any) any, operands ...expression) expression {
	var texts []any
	for _, operand := range operands {
		texts = append(texts, operand.text)
	}
	return expression{fmt.Sprintf(format, texts...), func(r record) any {
		var values []any
		null := false
		for _, operand := range operands {
			value := operand.of(r)
			if value == (overflow{}) {
				return value
			}
			values, null = append(values, value), null || value == nil
		}
		if null {
			return nil
		}
		return op(values)
	}}
}

func (d dice) expression(k kind, in scope, depth int) expression {
	if depth == 0 || d.chance(20) {
		return d.leaf(k, in)
	}
	sub := func(k kind) expression { return d.expression(k, in, depth-1) }
	if k == text || d.chance(15) {
		when, then, otherwise := sub(boolean), sub(k), sub(k)
		return expression{fmt.Sprintf("(%s ? %s : %s)", when.text, then.text, otherwise.text), func(r record) any {
			switch condition := when.of(r); condition {
			case overflow{}:
				return condition
			case true:
				return then.of(r)
			}
			return otherwise.of(r)
		}}
	}
	return []func(func(kind) expression) expression{d.condition, d.integerExpression, d.floatExpression}[k](sub)
}

func fit(value *big.Int) any {
	if value.IsInt64() {
		return value.Int64()
	}
	return overflow{}
}

func (d dice) integerExpression(sub func(kind) expression) expression {
	switch sign := pick(d, "+", "-", "*", "/", "%", "abs", "int"); sign {
	case "abs":
		return strict("abs(%s)", func(v []any) any { return fit(new(big.Int).Abs(big.NewInt(v[0].(int64)))) }, sub(integer))
	case "int":
		return strict("int(%s)", func(v []any) any {
			whole, _ := big.NewFloat(v[0].(float64)).Int(nil)
			return fit(whole)
		}, sub(floating))
	default:
		return strict("(%s "+strings.ReplaceAll(sign, "%", "%%")+" %s)", func(v []any) any {
			a, b := big.NewInt(v[0].(int64)), big.NewInt(v[1].(int64))
			if (sign == "/" || sign == "%") && b.Sign() == 0 {
				return nil
			}
			return fit(map[string]func(a, b *big.Int) *big.Int{"+": a.Add, "-": a.Sub, "*": a.Mul, "/": a.Quo, "%": a.Rem}[sign](a, b))
		}, sub(integer), sub(integer))
	}
}

func widen(value any) float64 {
	if whole, ok := value.(int64); ok {
		return float64(whole)
	}
	return value.(float64)
}

func (d dice) floatExpression(sub func(kind) expression) expression {
	if name := pick(d, "abs", "sqrt", "floor", "round", "", "", "", ""); name != "" {
		op := map[string]func(float64) float64{"abs": math.Abs, "sqrt": math.Sqrt, "floor": math.Floor, "round": math.Round}[name]
		return strict(name+"(%s)", func(v []any) any { return finite(op(v[0].(float64))) }, sub(floating))
	}
	sign := pick(d, "+", "-", "*", "/")
	return strict("(%s "+sign+" %s)", func(v []any) any {
		a, b := widen(v[0]), widen(v[1])
		if sign == "/" && b == 0 {
			return nil
		}
		return finite(map[string]float64{"+": a + b, "-": a - b, "*": a * b, "/": a / b}[sign])
	}, sub(pick(d, integer, floating)), sub(floating))
}

func finite(value float64) any {
	switch {
	case math.IsNaN(value):
		return nil
	case math.IsInf(value, 0):
		return overflow{}
	}
	return value
}

func compare(a, b any) int {
	switch a := a.(type) {
	case int64:
		return cmp.Compare(a, b.(int64))
	case float64:
		return cmp.Compare(a, b.(float64))
	case string:
		return cmp.Compare(a, b.(string))
	default:
		return cmp.Compare(strconv.FormatBool(a.(bool)), strconv.FormatBool(b.(bool)))
	}
}

func compareNullsLast(a, b any) int {
	if a == nil || b == nil {
		return compare(a == nil, b == nil)
	}
	return compare(a, b)
}

func notTrue(condition expression) expression {
	return expression{"(" + condition.text + " ? false : true)", func(r record) any {
		if value := condition.of(r); value != (overflow{}) {
			return value != true
		}
		return overflow{}
	}}
}

func (d dice) condition(sub func(kind) expression) expression {
	k := pick(d, integer, floating, text)
	switch sign := pick(d, "<", "<=", ">", ">=", "==", "!=", "&&", "||", "!", "null", "in", "startsWith", "endsWith", "contains"); sign {
	case "&&", "||":
		a, b, decisive := sub(boolean), sub(boolean), sign == "||"
		rest := strict("(%s "+sign+" %s)", func([]any) any { return !decisive }, a, b)
		return expression{rest.text, func(r record) any {
			if a.of(r) == decisive || b.of(r) == decisive {
				return decisive
			}
			return rest.of(r)
		}}
	case "!":
		return strict("(!%s)", func(v []any) any { return v[0] == false }, sub(boolean))
	case "null":
		a := sub(k)
		return expression{"(" + a.text + " == null)", func(r record) any {
			if value := a.of(r); value == (overflow{}) {
				return value
			}
			return a.of(r) == nil
		}}
	case "in":
		return strict("(%s in [%s, %s])", func(v []any) any { return v[0] == v[1] || v[0] == v[2] }, sub(k), d.leaf(k, nil), d.leaf(k, nil))
	case "startsWith", "endsWith", "contains":
		op := map[string]func(a, b string) bool{"startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix, "contains": strings.Contains}[sign]
		return strict("%s."+sign+"(%s)", func(v []any) any { return op(v[0].(string), v[1].(string)) }, sub(text), sub(text))
	default:
		return strict("(%s "+sign+" %s)", func(v []any) any {
			order := compare(v[0], v[1])
			return map[string]bool{"<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0, "==": order == 0, "!=": order != 0}[sign]
		}, sub(k), sub(k))
	}
}
