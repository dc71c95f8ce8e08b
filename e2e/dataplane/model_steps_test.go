package dataplane

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// This file gives each step its YAML, its columns and its meaning.

func listed(names []string) string { return "[" + strings.Join(names, ", ") + "]" }

// byClause leaves an empty list out, as a user would.
func byClause(by []string) string {
	if len(by) == 0 {
		return ""
	}
	return "by: " + listed(by) + ", "
}

// rowByRow adds a step that changes each row on its own. change returns nil to drop it.
func (m *model) rowByRow(in *table, yaml string, columns []column, change func(record) (out record, failed bool)) *table {
	apply := func(_ *evaluation, from, _ []record) (out []record, failed bool) {
		for _, r := range from {
			if changed, overflowed := change(r); overflowed {
				failed = true
			} else if changed != nil {
				out = append(out, changed)
			}
		}
		return out, failed
	}
	return m.add(&table{from: in, yaml: yaml, columns: columns, ordered: in.ordered, keyed: in.keyed, key: in.key, apply: apply})
}

func (m *model) filter(in *table, condition expression) *table {
	return m.rowByRow(in, fmt.Sprintf("filter: '%s'", condition.text), in.columns, func(r record) (record, bool) {
		if value := condition.of(r); value != true {
			return nil, value == overflow{}
		}
		return r, false
	})
}

// An assignment is one entry of a map.
type assignment struct {
	column
	value expression
}

func (m *model) assign(in *table, assignments ...assignment) *table {
	var texts []string
	var added []column
	columns, keyed := slices.Clone(in.columns), in.keyed
	for _, a := range assignments {
		texts, keyed = append(texts, fmt.Sprintf("%s: '%s'", a.name, a.value.text)), keyed && !slices.Contains(in.key, a.name)
		if at := slices.Index(columnNames(columns), a.name); at >= 0 {
			columns[at] = a.column
		} else {
			added = append(added, a.column)
		}
	}
	out := m.rowByRow(in, "map: {"+strings.Join(texts, ", ")+"}", append(columns, byName(added)...), func(r record) (record, bool) {
		changed := maps.Clone(r)
		for _, a := range assignments {
			if changed[a.name] = a.value.of(r); changed[a.name] == (overflow{}) {
				return nil, true
			}
		}
		return changed, false
	})
	out.keyed = keyed
	return out
}

func byName(columns []column) []column {
	return slices.SortedFunc(slices.Values(columns), func(a, b column) int { return strings.Compare(a.name, b.name) })
}

func (r record) only(names []string) record {
	out := make(record, len(names))
	for _, name := range names {
		out[name] = r[name]
	}
	return out
}

func (m *model) project(in *table, names ...string) *table {
	out := m.rowByRow(in, "select: "+listed(names), in.only(names), func(r record) (record, bool) { return r.only(names), false })
	out.keyed = in.keyed && !slices.ContainsFunc(in.key, func(name string) bool { return !out.has(name) })
	return out
}

// key is the same for two rows exactly when they are equal in these columns, or both null.
func (r record) key(by []string) string {
	var key []byte
	for _, name := range by {
		switch value := r[name].(type) {
		case bool:
			key = strconv.AppendBool(key, value)
		case int64:
			key = strconv.AppendInt(key, value, 10)
		case float64:
			if value == 0 {
				value = 0 // and not -0.0
			}
			key = strconv.AppendUint(key, math.Float64bits(value), 16)
		case string:
			key = append(append(strconv.AppendInt(key, int64(len(value)), 10), ':'), value...)
		}
		key = append(key, ',')
	}
	return string(key)
}

func grouped(records []record, by []string) map[string][]record {
	groups := map[string][]record{}
	for _, r := range records {
		key := r.key(by)
		groups[key] = append(groups[key], r)
	}
	return groups
}

func (m *model) aggregate(in *table, by []string, calls ...call) *table {
	var texts []string
	var added []column
	for _, c := range calls {
		texts, added = append(texts, fmt.Sprintf("%s: '%s'", c.name, c.text())), append(added, c.column)
	}
	apply := func(_ *evaluation, from, _ []record) (out []record, failed bool) {
		for _, members := range grouped(from, by) {
			r := members[0].only(by)
			for _, c := range calls {
				r[c.name] = c.over(members)
				failed = failed || r[c.name] == overflow{}
			}
			out = append(out, r)
		}
		return out, failed
	}
	yaml := fmt.Sprintf("aggregate: {%svalues: {%s}}", byClause(by), strings.Join(texts, ", "))
	return m.add(&table{from: in, yaml: yaml, columns: append(in.only(by), byName(added)...), keyed: true, key: by, apply: apply})
}

func (m *model) distinct(in *table, by ...string) *table {
	out := m.aggregate(in, by)
	out.yaml = "distinct: {by: " + listed(by) + "}"
	return out
}

// ordering compares rows by terms such as "load desc", and then by all columns in name order. Nulls come last.
func ordering(in *table, terms []string) func(a, b record) int {
	terms = slices.Concat(terms, columnNames(byName(in.exact())))
	return func(a, b record) int {
		for _, term := range terms {
			name, descending := strings.CutSuffix(term, " desc")
			x, y := a[name], b[name]
			if order := compareNullsLast(x, y); order != 0 && descending && x != nil && y != nil {
				return -order
			} else if order != 0 {
				return order
			}
		}
		return 0
	}
}

func (m *model) top(in *table, k int, by []string, orderBy ...string) *table {
	order := ordering(in, slices.Concat(by, orderBy))
	apply := func(_ *evaluation, from, _ []record) (out []record, _ bool) {
		taken := map[string]int{}
		for _, r := range slices.SortedFunc(slices.Values(from), order) {
			if key := r.key(by); taken[key] < k {
				out, taken[key] = append(out, r), taken[key]+1
			}
		}
		return out, false
	}
	yaml := fmt.Sprintf("top: {k: %d, %sorderBy: %s}", k, byClause(by), listed(orderBy))
	out := m.add(&table{from: in, yaml: yaml, columns: in.columns, ordered: true, keyed: in.keyed, key: in.key, apply: apply})
	if k == 1 {
		out.keyed, out.key = true, by
	}
	return out
}

func (m *model) sort(in *table, orderBy ...string) *table {
	out := m.top(in, math.MaxInt, nil, orderBy...)
	out.yaml = "sort: {orderBy: " + listed(orderBy) + "}"
	return out
}

// mix returns the column in which two tables' values meet. Integers meet floats as floats.
func mix(left, right *table, name string) column {
	a, b := left.column(name), right.column(name)
	if a.tame = a.tame && b.tame; a.kind != b.kind {
		a.kind = floating
	}
	return a
}

func converted(records []record, columns []column) (out []record) {
	for _, r := range records {
		for _, c := range columns {
			if whole, ok := r[c.name].(int64); ok && c.kind == floating {
				r = maps.Clone(r)
				r[c.name] = float64(whole)
			}
		}
		out = append(out, r)
	}
	return out
}

func (m *model) join(left, right *table, by ...string) *table {
	kept := func(name string) bool { return name != "time" || slices.Contains(by, name) }
	out := &table{from: left, with: right, yaml: fmt.Sprintf("join: {%swith: %s}", byClause(by), right.name)}
	out.key = slices.Compact(slices.Sorted(slices.Values(slices.Concat(left.key, right.key))))
	out.keyed = left.keyed && right.keyed && (kept("time") || !slices.Contains(out.key, "time"))
	var keys []column
	for _, name := range by {
		keys, out.keyed = append(keys, mix(left, right, name)), out.keyed && right.fits(left.column(name))
	}
	added := byName(right.where(func(c column) bool { return c.name != "time" && !slices.Contains(by, c.name) }))
	out.columns = append(left.where(func(c column) bool { return kept(c.name) }), added...)
	out.apply = func(e *evaluation, from, with []record) (pairs []record, _ bool) {
		partners := grouped(converted(with, keys), by)
		for i, a := range converted(from, keys) {
			if len(pairs) > e.room || slices.ContainsFunc(by, func(name string) bool { return a[name] == nil }) {
				continue
			}
			for _, b := range partners[a.key(by)] {
				pair := maps.Clone(b)
				if maps.Copy(pair, from[i]); !kept("time") {
					delete(pair, "time")
				}
				pairs = append(pairs, pair)
			}
		}
		return pairs, false
	}
	return m.add(out)
}

func (m *model) union(left, right *table) *table {
	var columns []column
	for _, c := range left.columns {
		columns = append(columns, mix(left, right, c.name))
	}
	apply := func(_ *evaluation, from, with []record) ([]record, bool) {
		return converted(slices.Concat(from, with), columns), false
	}
	return m.add(&table{from: left, with: right, yaml: "union: {with: " + right.name + "}", columns: columns, apply: apply})
}

func (m *model) smooth(in *table, by []string, value expression, alpha float64) *table {
	as := m.fresh("z")
	apply := func(e *evaluation, from, _ []record) (out []record, _ bool) {
		if slices.ContainsFunc(from, func(r record) bool { return value.of(r) == overflow{} }) {
			return nil, true
		}
		for _, r := range from {
			key := as + "," + r.key(by)
			s, begun := e.smoothed[key]
			if r = maps.Clone(r); value.of(r) != nil {
				x := roughly(value.of(r))
				if !begun {
					s, begun = x, true
				}
				s = about(alpha*x.value+(1-alpha)*s.value, alpha*x.slack+(1-alpha)*s.slack+1e-15*(math.Abs(x.value)+math.Abs(s.value)))
			}
			if out = append(out, r); begun {
				r[as], e.smoothed[key] = s, s
			}
		}
		return out, false
	}
	yaml := fmt.Sprintf("smooth: {%svalue: '%s', alpha: %v, as: %s}", byClause(by), value.text, alpha, as)
	columns := append(slices.Clone(in.columns), column{name: as, kind: floating})
	return m.add(&table{from: in, yaml: yaml, columns: columns, ordered: in.ordered, keyed: true, key: by, apply: apply})
}
