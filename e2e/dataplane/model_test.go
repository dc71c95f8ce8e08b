package dataplane

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"time"
)

// A model is a pipeline: as YAML, and as plain Go that follows the manual and shares nothing with the product.
type model struct {
	// size and every are in microseconds, and 0 without a window. With a zone they are whole days.
	size, every int64
	zone        *time.Location
	// The last step is the output.
	sources, steps []*table
	named          int
}

const day = 86400 * second

// A table is a source, or what a step gives.
type table struct {
	name    string
	columns []column
	// ordered says that the rows' order is defined.
	ordered bool
	// If keyed, no two rows of a window agree in all of key.
	keyed bool
	key   []string

	yaml string
	// delay is a source's maxDelay. Only a step has the rest.
	delay      int64
	from, with *table
	apply      step
}

// A step returns its rows, and whether a value overflowed in one that it left out.
type step func(e *evaluation, from, with []record) (out []record, failed bool)

type column struct {
	name string
	kind kind
	// tame numbers are small and have few bits, so that their sums and halves are exact in any order.
	tame bool
	// declared is the type of a source's field.
	declared string
}

// isRough reports whether the last bits of the column's floats depend on how they were computed. No step
// may branch on one. Such names come last, so that a tie is broken by every other column first.
func (c column) isRough() bool { return c.name[0] == 'z' }

func columnNames(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	return names
}

func (t *table) has(name string) bool { return slices.Contains(columnNames(t.columns), name) }

func (t *table) column(name string) column {
	return t.columns[slices.Index(columnNames(t.columns), name)]
}

func (t *table) only(names []string) (columns []column) {
	for _, name := range names {
		columns = append(columns, t.column(name))
	}
	return columns
}

func (t *table) where(keep func(column) bool) []column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return !keep(c) })
}

func (t *table) exact() []column { return t.where(func(c column) bool { return !c.isRough() }) }

// fresh returns a name that nothing has yet.
func (m *model) fresh(prefix string) string {
	m.named++
	return fmt.Sprint(prefix, m.named)
}

func (m *model) source(delay int64, fields ...column) *table {
	var declared []string
	for _, field := range fields {
		declared = append(declared, fmt.Sprintf("{name: %s, type: %s}", field.name, field.declared))
	}
	source := &table{name: m.fresh("in"), columns: append([]column{{name: "time", kind: moment}}, fields...), delay: delay}
	source.yaml = fmt.Sprintf("time: {from: [t], maxDelay: %dms}, fields: [%s]", delay/1000, strings.Join(declared, ", "))
	m.sources = append(m.sources, source)
	return source
}

func (m *model) add(t *table) *table {
	t.name, m.steps = m.fresh("step"), append(m.steps, t)
	return t
}

func (m *model) output() *table {
	if len(m.steps) == 0 {
		return m.sources[0]
	}
	return m.steps[len(m.steps)-1]
}

// spec writes a name or a from only where the pipeline needs one.
func (m *model) spec() string {
	spec := "\n  sources:"
	for _, source := range m.sources {
		spec += fmt.Sprintf("\n    - {name: %s, %s}", source.name, source.yaml)
	}
	if m.zone != nil {
		spec += fmt.Sprintf("\n  window: {size: %dd, every: %dd, zone: %s}", m.size/day, m.every/day, m.zone)
	} else if m.size > 0 {
		spec += fmt.Sprintf("\n  window: {size: %dms, every: %dms}", m.size/1000, m.every/1000)
	}
	if len(m.steps) > 0 {
		spec += "\n  steps:"
	}
	before := append([]*table{m.sources[0]}, m.steps...)
	for i, t := range m.steps {
		spec += "\n    - " + t.yaml
		if t.from != before[i] {
			spec += "\n      from: " + t.from.name
		}
		for j, later := range m.steps {
			if later.with == t || (later.from == t && j != i+1) {
				spec += "\n      name: " + t.name
				break
			}
		}
	}
	return spec
}

func floorDivide(a, b int64) int64 { return (a - (a%b+b)%b) / b }

// pane numbers the pane that holds an instant, from the one that holds 1970-01-01.
func (m *model) pane(instant int64) int64 {
	if m.zone != nil {
		year, month, date := time.UnixMicro(instant).In(m.zone).Date()
		instant = time.Date(year, month, date, 0, 0, 0, 0, time.UTC).UnixMicro()
	}
	return floorDivide(instant, m.every)
}

// start returns a pane's first instant. It searches, as some days have no midnight and some have two.
func (m *model) start(pane int64) int64 {
	if m.zone == nil {
		return pane * m.every
	}
	early := pane*m.every - day
	return early + second*int64(sort.Search(2*day/second, func(i int) bool { return m.pane(early+int64(i)*second) >= pane }))
}

// A feed is all that one sender sends.
type feed struct {
	source  *table
	records []record
}

// bounds are a window's. They are zero without one.
type bounds struct{ start, end int64 }

type answer struct {
	rows   []record
	failed bool
}

// An evaluation is what a model gives for some feeds.
type evaluation struct {
	*model
	feeds []feed
	// answers has every window that holds a row of any source.
	answers    map[bounds]answer
	read, late int64
	// smoothed is the state of every smooth, by step and key.
	smoothed map[string]rough
	// room is how many more rows the steps may give. If it is negative, the answers are not whole.
	room int
}

func (m *model) evaluate(room int, feeds ...feed) *evaluation {
	e := &evaluation{model: m, feeds: feeds, answers: map[bounds]answer{}, smoothed: map[string]rough{}, room: room}
	windows := e.windows()
	for _, first := range slices.Sorted(maps.Keys(windows)) {
		var window bounds
		if m.size > 0 {
			window = bounds{m.start(first), m.start(first + m.size/m.every)}
		}
		e.answers[window] = e.answer(m.output(), windows[first])
	}
	return e
}

// windows sorts the rows into the windows that hold them, by first pane. Without a window there is one.
func (e *evaluation) windows() map[int64]map[*table]answer {
	windows := map[int64]map[*table]answer{}
	put := func(first int64, source *table, r record) {
		if windows[first] == nil {
			windows[first] = map[*table]answer{}
		}
		windows[first][source] = answer{rows: append(windows[first][source].rows, r)}
	}
	for _, f := range e.feeds {
		// A pane has ended by the watermark when the watermark is in a later one.
		open := int64(math.MinInt64)
		for _, r := range f.records {
			if e.read++; e.size == 0 {
				put(0, f.source, r)
				continue
			}
			instant := r["time"].(int64)
			if pane := e.pane(instant); pane < open {
				e.late++
			} else {
				for first := pane; first > pane-e.size/e.every; first-- {
					put(first, f.source, r)
				}
			}
			open = max(open, e.pane(instant-f.source.delay))
		}
	}
	return windows
}

// answer works out one table of a window, and only the tables that it reads. known holds those that are done.
func (e *evaluation) answer(t *table, known map[*table]answer) answer {
	if done, ok := known[t]; ok || t == nil || t.apply == nil || e.room < 0 {
		return done
	}
	from, with := e.answer(t.from, known), e.answer(t.with, known)
	out := answer{failed: from.failed || with.failed}
	if !out.failed || e.size == 0 {
		rows, failed := t.apply(e, from.rows, with.rows)
		out, e.room = answer{rows, out.failed || failed}, e.room-len(rows)
	}
	if out.failed && e.size > 0 {
		out.rows = nil
	}
	known[t] = out
	return out
}
