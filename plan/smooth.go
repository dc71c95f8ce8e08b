package plan

import (
	"slices"
	"strconv"

	"cel.dev/cel-go/common/ast"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// smooth puts each key's row and its average from the window before into one group. The stage
// that reads the groups gives the new averages, both to the next step and to the next window.
func (c *compiler) smooth(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	spec := step.Smooth
	keys, err := in.pick(at.key("by"), spec.By)
	if err != nil {
		return nil, err
	}
	x, err := c.smoothed(at, spec, in)
	if err != nil {
		return nil, err
	}
	alpha, err := strconv.ParseFloat(string(spec.Alpha), 64)
	if err != nil || !(alpha > 0 && alpha <= 1) {
		return nil, at.key("alpha").errorf("must be a number above 0 and at most 1, such as 0.3, and is %s", quote(string(spec.Alpha)))
	}
	if !in.uniqueIn(keys) {
		each := "each window"
		if len(keys) > 0 {
			each = "each " + listed(columnNames(keys)) + " in a window"
		}
		return nil, at.errorf("smooth needs one row for %s, and its input may have more; put an aggregate with the same by before it", each)
	}

	carried := beyond(keys, slices.Concat(in.columns, in.order.columns))
	state := &table{}
	groups := c.read(c.meet(in, state, keys, x, carried))
	c.label(groups)
	arm, n := groups.arms[0], len(keys)
	before, now := groups.columns[n].values[0], groups.columns[n+1].values[0]
	state.columns = slices.Concat(groups.columns[:n], []column{single(x.name, arm.blend(alpha, now, before))}, groups.columns[n+2:])
	rows := c.read(c.store(groups, state))
	average, present := rows.columns[n], rows.columns[n+1]
	rows.arms[0].filter(present.values[0])

	through := passage{slices.Concat(keys, carried), slices.Delete(rows.columns, n, n+2)}
	out := through.resume(in, rows.arms[0])
	out.columns = withColumn(out.columns, average)
	if len(in.order.columns) == 0 {
		return out, nil
	}
	c.label(out)
	order, _ := through.follow(in.order.columns)
	return c.arrange(out, ordering{order, slices.Clone(in.order.directions)}, 0, 0), nil
}

// smoothed returns x as a float, under the name that its average will have.
func (c *compiler) smoothed(at path, spec *v1alpha1.SmoothStep, in *stream) (column, error) {
	if spec.Value == "" {
		return column{}, at.key("value").errorf("smooth needs a value: the column or expression to average")
	}
	e, err := c.parse(at.key("value"), spec.Value, in)
	if err != nil {
		return column{}, err
	}
	x := e.evaluate(e.root)
	if e.err != nil {
		return x, e.err
	}
	if !x.values[0].numeric() {
		return x, at.key("value").errorf("smooth needs a number, and %s is %v", quote(e.text), x.typ())
	}
	if x.name = string(spec.As); x.name == "" {
		if e.root.Kind() != ast.IdentKind {
			return x, at.key("as").errorf("the average of an expression needs a name; add one, such as as: trend")
		}
		x.name = e.root.AsIdent()
	}
	if slices.Contains(spec.By, v1alpha1.ColumnName(x.name)) {
		return x, at.key("as").errorf("%s is in by too; give the average another name", x.name)
	}
	return in.convert(x, wire.Float64), c.checkColumnName(at.key("as"), x.name)
}

// meet groups this window's rows with the state of the window before, whose columns begin with the keys and the average.
// A group has that average, x, whether the key has a row, and the carried columns.
func (c *compiler) meet(in *stream, state *table, keys []column, x column, carried []column) *table {
	previous := c.open(input{left: state, previous: true})
	c.label(previous)
	now, then := in.arms[0], previous.arms[0]
	both := func(c column, earlier value) column { return column{c.name, []value{c.values[0], earlier}} }
	absent := func(c column) fold { return carry(both(c, then.null().as(c.typ()))) }

	var shared []column
	for i, key := range keys {
		shared = append(shared, both(key, then.column(i, key.cell())))
	}
	// A key with no average yet stays too. Otherwise the state's size would show a null or an overflow.
	average := then.column(len(keys), x.cell())
	folds := []fold{carry(both(single("", now.null().as(wire.Float64)), average)), absent(x), absent(single("", now.boolean(true)))}
	for _, c := range carried {
		folds = append(folds, absent(c))
	}
	return c.group(&stream{arms: []*stage{now, then}}, shared, folds)
}

// blend returns the next average. A window in which a value overflowed has lost rows, so it changes none.
func (s *stage) blend(alpha float64, x, before value) value {
	mixed := s.choose(s.isPresent(before), s.weigh(before, s.float(1-alpha), x, s.float(alpha)), x)
	usable := s.apply(wire.OpAnd, wire.Bool, s.apply(wire.OpIntact, wire.Bool), s.isPresent(x))
	after := s.choose(usable, mixed, before)
	s.check(after)
	return after
}
