package plan

import (
	"cmp"
	"maps"
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

func (c *compiler) distinct(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	if len(step.Distinct.By) == 0 {
		return nil, at.key("by").errorf("names no columns; %s", suggest("", columnNames(in.columns)))
	}
	keys, err := in.pick(at.key("by"), step.Distinct.By)
	if err != nil {
		return nil, err
	}
	return c.summarise(in, keys, nil)
}

func (c *compiler) aggregate(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	spec := step.Aggregate
	if len(spec.By)+len(spec.Values) == 0 {
		return nil, at.errorf("an aggregate needs by, values or both")
	}
	keys, err := in.pick(at.key("by"), spec.By)
	if err != nil {
		return nil, err
	}
	if err := stepsPath.index(c.step).atMost(len(keys)+len(spec.Values), wire.MaxColumns, "columns in its output"); err != nil {
		return nil, err
	}
	var calls []call
	for _, name := range slices.Sorted(maps.Keys(spec.Values)) {
		at := at.key("values").key(name)
		if err := c.checkColumnName(at, name); err != nil {
			return nil, err
		}
		if columnIndex(keys, name) >= 0 {
			return nil, at.errorf("%s is in by too; give this value another name", name)
		}
		e, err := c.parse(at, spec.Values[name], in)
		if err != nil {
			return nil, err
		}
		call := e.aggregateCall()
		if e.err != nil {
			return nil, e.err
		}
		call.name, call.argument.name = name, cmp.Or(call.argument.name, "the argument of "+name)
		calls = append(calls, call)
	}
	return c.summarise(in, keys, calls)
}

// A summary is an aggregate under way. It begins with the TA's own folds. Each argument of a
// countDistinct or a quantile then takes a pass, which gives a new table of all the values so far.
type summary struct {
	*compiler
	in   *stream
	keys []column
	// groups has the keys, and then the values. A value keeps its place from one table to the next.
	groups *table
	// results make each call's column from the outputs of the last table.
	results map[string]result
}

type result func(reader *stage, outputs []column) value

func outputAt(place int) result {
	return func(_ *stage, outputs []column) value { return outputs[place].values[0] }
}

// summarise gives one row for each value of the keys.
func (c *compiler) summarise(in *stream, keys []column, calls []call) (*stream, error) {
	s := &summary{compiler: c, in: in, keys: keys, results: map[string]result{}}
	var folds []fold
	for _, call := range calls {
		if call.method == byFold {
			s.results[call.name] = outputAt(len(keys) + len(folds))
			folds = append(folds, call.fold)
		}
	}
	counted, ranked, counts := byArgument(calls, byDistinct), byArgument(calls, byRank), len(keys)+len(folds)
	for _, calls := range ranked {
		folds = append(folds, fold{function: wire.Count, argument: calls[0].argument})
	}
	if len(folds) > 0 || len(counted) == 0 {
		// A table only reads its writers, so the passes can still copy them.
		s.groups = c.group(in, keys, folds)
		s.groups.fixed = s.groups.width()
	}
	for _, calls := range counted {
		if err := s.countDistinct(calls); err != nil {
			return nil, err
		}
	}
	for i, calls := range ranked {
		if err := s.quantiles(calls, counts+i); err != nil {
			return nil, err
		}
	}

	out := c.read(s.groups)
	outputs := out.columns
	out.columns = slices.Clone(outputs[:len(keys)])
	out.addUnique(outputs[:len(keys)])
	for _, call := range calls {
		out.columns = append(out.columns, single(call.name, s.results[call.name](out.arms[0], outputs)))
	}
	return out, nil
}

// byArgument gathers the calls of one method that can share a pass.
func byArgument(calls []call, m method) (passes [][]call) {
	for _, c := range calls {
		if c.method != m {
			continue
		}
		if i := slices.IndexFunc(passes, func(pass []call) bool { return pass[0].argument.same(c.argument) }); i >= 0 {
			passes[i] = append(passes[i], c)
		} else {
			passes = append(passes, []call{c})
		}
	}
	return passes
}

// pass stores the keys and an argument as the table says. It begins a stage that sees each of
// those rows as x, and has the keys and the values so far as its columns.
func (s *summary) pass(argument column, t *table) (_ *stream, x value, _ error) {
	in, err := s.fork(s.in)
	if err != nil {
		return nil, x, err
	}
	n := len(s.keys)
	t.columns, t.fixed = append(slices.Clone(s.keys), argument), n+1
	if s.store(in, t); s.groups == nil {
		rows := s.read(t)
		s.label(rows)
		x, rows.columns = rows.columns[n].values[0], rows.columns[:n]
		return rows, x, nil
	}
	rows, lefts, rights := s.pair(t, s.groups, n)
	rows.columns = slices.Concat(lefts[:n], rights[n:])
	return rows, lefts[n].values[0], nil
}

// extend ends a pass, and returns the place of the first value that it adds.
func (s *summary) extend(rows *stream, folds ...fold) int {
	n := len(s.keys)
	s.groups = s.group(rows, rows.columns[:n], append(carryAll(rows.columns[n:]), folds...))
	return len(rows.columns)
}

func (s *summary) countDistinct(calls []call) error {
	rows, x, err := s.pass(calls[0].argument, &table{grouped: true})
	if err != nil {
		return err
	}
	place := s.extend(rows, fold{name: calls[0].name, function: wire.Count, argument: single("", x)})
	for _, call := range calls {
		s.results[call.name] = outputAt(place)
	}
	return nil
}
