package plan_test

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"tidelock.dev/tidelock/wire"
)

// A machine runs one window after another. It panics if the program breaks a rule of the format.
type machine struct {
	*wire.Program
	// now and before hold, for each stage, the registers of each row that reached its sink.
	now, before [][][]datum
	// failures holds the first failed check in each stage or in what it read.
	failures []error
}

// runWindow runs the rows of one window through a program that has one source.
func runWindow(program *wire.Program, input ...[]any) ([][]any, error) {
	return (&machine{Program: program}).window(input)
}

// window takes the rows of each source.
func (m *machine) window(sources ...[][]any) (output [][]any, failure error) {
	for source := range m.Sources {
		require(m.Fed(uint16(source)) != 0, "no stage reads a source")
	}
	m.before, m.now, m.failures = m.now, make([][][]datum, len(m.Stages)), make([]error, len(m.Stages))
	var outputs wire.StageSet
	for i := range m.Stages {
		m.run(i, sources)
		if m.IsOutput(i) {
			require(m.Stages[i].Sink.Plain() && (m.Windowed() || m.Stages[i].FromSource), "a stage cannot be an output")
			outputs |= 1 << i
			failure = cmp.Or(failure, m.failures[i])
		}
	}
	if failure != nil {
		return nil, failure
	}
	rows, sink := m.read(outputs, m.now)
	return mapped(rows, func(row []datum) (values []any) {
		for i, cell := range sink.Columns {
			values = append(values, row[i].as(cell.Type))
		}
		return values
	}), nil
}

func require(ok bool, fault string) {
	if !ok {
		panic(fault)
	}
}

func (m *machine) run(index int, sources [][][]any) {
	stage := &m.Stages[index]
	var input [][]datum
	switch {
	case stage.FromSource:
		input = mapped(sources[stage.From], func(row []any) []datum { return mapped(row, datumOf) })
	case stage.Previous:
		require(int(stage.From) > index && m.Stages[stage.From].Sink.Plain(), "the state is not a later, plain stage")
		if m.before != nil {
			input, _ = m.read(stage.Left(), m.before)
		}
	default:
		for earlier := range (stage.Left() | stage.Join).All() {
			require(earlier < index, "a stage reads a later one")
			m.failures[index] = cmp.Or(m.failures[index], m.failures[earlier])
		}
		input = m.pairs(stage)
	}
	intact := m.failures[index] == nil
rows:
	for _, row := range input {
		var r []datum
		for _, op := range stage.Ops {
			switch {
			case op.Code == wire.OpIntact:
				r = append(r, truth(intact))
				continue
			case op.Code == wire.OpFilter && !r[op.A].is(true):
				continue rows
			case op.Code == wire.OpCheck && r[op.A].failed:
				m.failures[index] = cmp.Or[error](m.failures[index], overflow(op.Value))
				continue rows
			}
			r = append(r, execute(m.Program, op, row, r))
		}
		m.now[index] = append(m.now[index], r)
	}
}

func (m *machine) pairs(stage *wire.Stage) (pairs [][]datum) {
	lefts, left := m.read(stage.Left(), m.now)
	if stage.Join == 0 {
		return lefts
	}
	rights, right := m.read(stage.Join, m.now)
	n := stage.Keys
	for _, sink := range []wire.Sink{left, right} {
		require(sink.Grouped || len(sink.Order) >= n && !slices.Contains(sink.Order[:n], wire.Descending), "a side is not ordered by the keys")
	}
	require(slices.Equal(left.Columns[:n], right.Columns[:n]), "the keys differ in type")
	require(right.Limit == 0 && (!right.Grouped || len(right.Columns) == n), "the right side has a limit, or other columns")
	if left.Grouped {
		sortRows(lefts, left.Columns, make([]wire.Direction, len(left.Columns)))
	}
	for i, l := range lefts {
		for _, r := range rights {
			if slices.Equal(l[:n], r[:n]) {
				pairs = append(pairs, slices.Concat(l, r, []datum{datumOf(rank(lefts, i, n))}))
			}
		}
	}
	return pairs
}

// rank counts the rows before one that are equal to it in the first columns.
func rank(rows [][]datum, index, columns int) int {
	return index - slices.IndexFunc(rows, func(row []datum) bool { return slices.Equal(row[:columns], rows[index][:columns]) })
}

func layoutOf(sink wire.Sink) wire.Sink {
	sink.Columns = mapped(sink.Columns, func(cell wire.Cell) wire.Cell { cell.Register = 0; return cell })
	sink.Folds = mapped(sink.Folds, func(fold wire.Fold) wire.Fold { fold.Register, fold.By = 0, 0; return fold })
	return sink
}

// read returns the rows of some stages as if they had filled one sink, and its layout.
func (m *machine) read(stages wire.StageSet, registers [][][]datum) (rows [][]datum, layout wire.Sink) {
	var arguments [][][]argument // of each fold of each row
	layout = layoutOf(m.Stages[slices.Collect(stages.All())[0]].Sink)
	for index := range stages.All() {
		sink := m.Stages[index].Sink
		require(reflect.DeepEqual(layoutOf(sink), layout), "the stages differ in layout")
		for _, r := range registers[index] {
			columns := mapped(sink.Columns, func(cell wire.Cell) datum { return store(cell, r) })
			group := slices.IndexFunc(rows, func(other []datum) bool { return slices.Equal(other, columns) })
			if group < 0 || !sink.Grouped {
				group, rows, arguments = len(rows), append(rows, columns), append(arguments, make([][]argument, len(sink.Folds)))
			}
			for i, fold := range sink.Folds {
				a := argument{datum: store(fold.Cell, r)}
				if fold.Function == wire.First || fold.Function == wire.Last {
					a.by = r[fold.By]
				}
				if !a.null && !a.by.null {
					arguments[group][i] = append(arguments[group][i], a)
				}
			}
		}
	}
	for group := range rows {
		for i, fold := range layout.Folds {
			rows[group] = append(rows[group], reduce(fold, arguments[group][i]))
		}
	}
	sortRows(rows, layout.Columns, layout.Order)
	var kept [][]datum
	for i, row := range rows {
		if layout.Limit == 0 || rank(rows, i, layout.Per) < int(layout.Limit) {
			kept = append(kept, row)
		}
	}
	return kept, layout
}

func store(cell wire.Cell, registers []datum) datum {
	d := registers[cell.Register]
	require(!d.failed && len(d.text) <= int(cell.MaxBytes), fmt.Sprintf("%+v reached the cell %+v", d, cell))
	return d
}

func sortRows(rows [][]datum, cells []wire.Cell, order []wire.Direction) {
	slices.SortStableFunc(rows, func(a, b []datum) (sign int) {
		for i, direction := range order {
			x, y := a[i], b[i]
			if direction == wire.Descending {
				x, y = y, x
			}
			sign = cmp.Or(sign, int(truth(a[i].null).int()-truth(b[i].null).int()), compare(cells[i].Type, x, y))
		}
		return sign
	})
}

func compare(typ wire.Type, a, b datum) int {
	if typ == wire.Float64 {
		return cmp.Compare(a.float(), b.float())
	}
	return cmp.Or(cmp.Compare(a.int(), b.int()), strings.Compare(a.text, b.text))
}

type argument struct {
	datum
	by datum
}

func reduce(fold wire.Fold, values []argument) datum {
	if fold.Function == wire.Count {
		return datumOf(len(values))
	}
	if len(values) == 0 || len(values) == 1 && fold.Function == wire.Stddev {
		return datum{null: true}
	}
	order := func(a, b argument) int {
		return cmp.Or(cmp.Compare(a.by.int(), b.by.int()), compare(fold.Type, a.datum, b.datum))
	}
	least, most := slices.MinFunc(values, order).datum, slices.MaxFunc(values, order).datum
	ints, floats, squares, n := new(big.Int), 0.0, 0.0, float64(len(values))
	for _, v := range values {
		x := v.float()
		if fold.Type == wire.Int64 {
			x = float64(v.int())
		}
		ints.Add(ints, big.NewInt(v.int()))
		floats, squares = floats+x, squares+x*x
	}
	sum := finite(floats)
	if fold.Type == wire.Int64 {
		sum = exact(ints)
	}
	return map[wire.Function]datum{
		wire.Sum: sum, wire.Avg: finite(floats / n), wire.Stddev: finite(math.Sqrt((squares - floats*floats/n) / (n - 1))),
		wire.Min: least, wire.Max: most, wire.First: least, wire.Last: most,
	}[fold.Function]
}
