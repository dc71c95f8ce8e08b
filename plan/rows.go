package plan

import (
	"maps"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// These steps work row by row, so they join the stages that their input has open.

func (c *compiler) filter(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	e, err := c.parse(at, *step.Filter, in)
	if err != nil {
		return nil, err
	}
	condition := e.evaluate(e.root)
	if v := condition.values[0]; !v.is(wire.Bool) {
		return nil, at.errorf("a filter must be true or false, and %s is %v; compare it with something", quote(strings.TrimSpace(e.text)), v.typ)
	}
	for i, arm := range in.arms {
		arm.filter(condition.values[i])
	}
	return in, e.err
}

func (c *compiler) mapColumns(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	if len(step.Map) == 0 {
		return nil, at.errorf("names no columns")
	}
	if err := at.atMost(len(step.Map), wire.MaxColumns, "columns"); err != nil {
		return nil, err
	}
	output := in.columns
	for _, name := range slices.Sorted(maps.Keys(step.Map)) {
		if err := c.checkColumnName(at.key(name), name); err != nil {
			return nil, err
		}
		e, err := c.parse(at.key(name), step.Map[name], in)
		if err != nil {
			return nil, err
		}
		if output = withColumn(output, column{name, e.evaluate(e.root).values}); e.err != nil {
			return nil, e.err
		}
	}
	in.columns = output
	return in, nil
}

func (c *compiler) selectColumns(at path, step *v1alpha1.Step, in *stream) (_ *stream, err error) {
	if len(step.Select) == 0 {
		return nil, at.errorf("names no columns")
	}
	in.columns, err = in.pick(at, step.Select)
	return in, err
}

func (c *compiler) union(at path, step *v1alpha1.Step, left *stream) (*stream, error) {
	at, with := at.key("with"), step.Union.With
	right, err := c.lookUp(at, with)
	if err != nil {
		return nil, err
	}
	united := &stream{arms: slices.Concat(left.arms, right.arms)}
	if len(united.arms) > wire.MaxStages {
		return nil, tooManyStages(at)
	}
	const advice = "a union needs the same columns on both sides, so use select or map first"
	for _, l := range left.columns {
		i := columnIndex(right.columns, l.name)
		if i < 0 {
			return nil, at.errorf("%s has no column %s%s; %s", quote(with), quote(l.name), nearMiss(l.name, right, left), advice)
		}
		r := right.columns[i]
		typ, ok := commonType(l.values[0], r.values[0])
		if !ok {
			return nil, at.errorf("the column %s is %v in this step's input and %v in %s; give it one type with a map first", l.name, l.typ(), r.typ(), quote(with))
		}
		united.columns = append(united.columns, column{l.name, slices.Concat(left.convert(l, typ).values, right.convert(r, typ).values)})
	}
	for _, r := range right.columns {
		if columnIndex(left.columns, r.name) < 0 {
			return nil, at.errorf("%s has a column %s, and this step's input has none; %s", quote(with), quote(r.name), advice)
		}
	}
	return united, nil
}

// nearMiss points out a column that only one stream has, if its name is nearly the one wanted.
func nearMiss(name string, in, other *stream) string {
	spare := slices.DeleteFunc(columnNames(in.columns), func(name string) bool { return columnIndex(other.columns, name) >= 0 })
	if near := nearest(name, spare); near != "" {
		return ", though it has " + quote(near)
	}
	return ""
}
