package dataplane

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"

	"tidelock.dev/tidelock/wire"
)

// A model is a random pipeline: as YAML, and as plain Go that shares nothing with the product.
type model struct {
	spec               string
	size, every, delay int64
	steps              []step
}

// A step returns its rows, and whether a value overflowed in one that it left out.
type step func(in []record) (out []record, failed bool)

var fields = []struct {
	name, typeName string
	kind           kind
}{{"ok", "bool", boolean}, {"i", "int32", integer}, {"big", "int64", integer}, {"f", "float32", floating}, {"x", "float64", floating}, {"s", "string", text}}

func (d dice) model() *model {
	m := &model{delay: pick[int64](d, 0, 1, 5, 1000) * second}
	in := scope{}
	var declared, steps []string
	for _, field := range fields {
		in[field.kind], declared = append(in[field.kind], field.name), append(declared, fmt.Sprintf("{name: %s, type: %s}", field.name, field.typeName))
	}
	m.spec = fmt.Sprintf("\n  sources: [{name: in, time: {from: [t], maxDelay: %ds}, fields: [%s]}]", m.delay/second, strings.Join(declared, ", "))
	if d.chance(85) {
		m.every = pick[int64](d, 1, 4, 50) * second
		m.size = m.every * pick[int64](d, 1, 1, 3)
		m.spec += fmt.Sprintf("\n  window: {size: %ds, every: %ds}", m.size/second, m.every/second)
	}
	for i := range d.IntN(5) {
		var yaml string
		var next step
		switch choice := d.IntN(3); {
		case choice == 0 && m.size > 0:
			yaml, next, in = d.aggregate(in)
		case choice == 1:
			yaml, next = d.filter(in)
		default:
			yaml, next = d.extend(in, fmt.Sprint("m", i))
		}
		steps, m.steps = append(steps, "\n    - "+yaml), append(m.steps, next)
	}
	if len(steps) > 0 {
		m.spec += "\n  steps:" + strings.Join(steps, "")
	}
	return m
}

// rowByRow makes a step that hands each row, with an expression's value, to keep.
func rowByRow(e expression, keep func(r record, value any) record) step {
	return func(in []record) (out []record, failed bool) {
		for _, r := range in {
			if value := e.of(r); value == (overflow{}) {
				failed = true
			} else if kept := keep(r, value); kept != nil {
				out = append(out, kept)
			}
		}
		return out, failed
	}
}

func (d dice) filter(in scope) (string, step) {
	e := d.expression(boolean, in, 3)
	return fmt.Sprintf("filter: '%s'", e.text), rowByRow(e, func(r record, value any) record {
		if value != true {
			return nil
		}
		return r
	})
}

func (d dice) extend(in scope, name string) (string, step) {
	k := pick(d, boolean, integer, floating, text)
	e := d.expression(k, in, 3)
	in[k] = append(in[k], name)
	return fmt.Sprintf("map: {%s: '%s'}", name, e.text), rowByRow(e, func(r record, value any) record {
		r = maps.Clone(r)
		r[name] = value
		return r
	})
}

func (d dice) aggregate(in scope) (string, step, scope) {
	out, values := scope{}, map[string]func([]record) any{}
	var by, texts []string
	for _, k := range []kind{boolean, integer, floating, text} {
		if len(in[k]) > 0 && d.chance(35) {
			name := pick(d, in[k]...)
			by, out[k] = append(by, name), append(out[k], name)
		}
	}
	for i := range 1 + d.IntN(3) {
		function, k := pick(d, "count", "sum", "avg", "min", "max"), pick(d, boolean, integer, floating, text)
		if function == "sum" || function == "avg" {
			k = pick(d, integer, floating)
		}
		name, e := fmt.Sprintf("a%d_%d", i, d.IntN(1e6)), d.expression(k, in, 2)
		texts, values[name] = append(texts, fmt.Sprintf("%s: '%s(%s)'", name, function, e.text)), fold(function, e)
		switch function {
		case "count":
			k = integer
		case "avg":
			k = floating
		}
		// The last bit of a float total may differ from the model's, so no later step may branch on one.
		if k != floating || function == "min" || function == "max" {
			out[k] = append(out[k], name)
		}
	}
	return fmt.Sprintf("aggregate: {by: [%s], values: {%s}}", strings.Join(by, ", "), strings.Join(texts, ", ")), group(by, values), out
}

func group(by []string, values map[string]func([]record) any) step {
	return func(in []record) (out []record, failed bool) {
		groups := map[string][]record{}
		for _, r := range in {
			key := ""
			for _, name := range by {
				key += fmt.Sprintf("%#v,", r[name])
			}
			groups[key] = append(groups[key], r)
		}
		for _, members := range groups {
			r := record{}
			for _, name := range by {
				r[name] = members[0][name]
			}
			for name, value := range values {
				r[name] = value(members)
				failed = failed || r[name] == (overflow{})
			}
			out = append(out, r)
		}
		if failed {
			return nil, true
		}
		return out, false
	}
}

func fold(function string, e expression) func([]record) any {
	return func(members []record) any {
		var values []any
		for _, r := range members {
			if value := e.of(r); value == (overflow{}) {
				return value
			} else if value != nil {
				values = append(values, value)
			}
		}
		switch {
		case function == "count":
			return int64(len(values))
		case len(values) == 0:
			return nil
		case function == "min":
			return slices.MinFunc(values, compare)
		case function == "max":
			return slices.MaxFunc(values, compare)
		}
		total := new(big.Float).SetPrec(2200)
		for _, value := range values {
			if whole, ok := value.(int64); ok {
				total.Add(total, new(big.Float).SetInt64(whole))
			} else {
				total.Add(total, big.NewFloat(value.(float64)))
			}
		}
		if _, whole := values[0].(int64); whole && function == "sum" {
			exact, _ := total.Int(nil)
			return fit(exact)
		}
		rounded, _ := total.Float64()
		if function == "avg" {
			rounded /= float64(len(values))
		}
		return finite(rounded)
	}
}

// record draws a row. spread is how many different values i takes, and so how much memory groups need.
func (d dice) record(time int64, spread int, extremes bool) (record, row) {
	r, sent := record{"time": time}, row{time: time, values: make([]wire.Value, len(fields))}
	for i, field := range fields {
		if d.chance(10) {
			continue
		}
		value := d.value(field.kind)
		if field.name == "i" {
			value = d.Int64N(int64(spread)) - 2
		} else if field.name == "big" && extremes && d.chance(2) {
			value = pick[int64](d, math.MinInt64, math.MaxInt64, 1<<53+1)
		}
		switch r[field.name] = value; value := value.(type) {
		case bool:
			sent.values[i] = wire.BoolValue(value)
		case int64:
			sent.values[i] = wire.IntValue(value)
		case float64:
			sent.values[i] = wire.FloatValue(value)
		case string:
			sent.values[i] = wire.TextValue([]byte(value))
		}
	}
	return r, sent
}

// windows sorts each sender's rows into the windows that hold them, by start. Without a window there is one, at 0.
func (m *model) windows(senders [][]record) (windows map[int64][]record, late int64) {
	windows = map[int64][]record{}
	for _, records := range senders {
		watermark := int64(math.MinInt64)
		for _, r := range records {
			time := r["time"].(int64)
			if m.size == 0 {
				windows[0] = append(windows[0], r)
				continue
			}
			pane := int64(math.Floor(float64(time)/float64(m.every))) * m.every
			if pane+m.every <= watermark {
				late++
			} else {
				for start := pane; start > pane-m.size; start -= m.every {
					windows[start] = append(windows[start], r)
				}
			}
			watermark = max(watermark, time-m.delay)
		}
	}
	return windows, late
}

func (m *model) answer(in []record) (out []record, failed bool) {
	for _, next := range m.steps {
		var here bool
		in, here = next(in)
		failed = failed || here
	}
	if failed && m.size > 0 {
		return nil, true
	}
	return in, failed
}
