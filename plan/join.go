package plan

import (
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A side is one input of a join.
type side struct {
	*stream
	// keys are the by columns, in the type that both sides share.
	keys []column
}

func (c *compiler) join(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	spec := step.Join
	with, err := c.lookUp(at.key("with"), spec.With)
	if err != nil {
		return nil, err
	}
	left, right := side{stream: in}, side{stream: with}
	if err := matchKeys(at.key("by"), spec, &left, &right); err != nil {
		return nil, err
	}
	isKey := func(c column) bool { return slices.Contains(spec.By, v1alpha1.ColumnName(c.name)) }
	left.columns = slices.DeleteFunc(slices.Clone(left.columns), func(c column) bool { return c.name == timeColumn && !isKey(c) })
	right.columns = slices.DeleteFunc(byName(right.columns), func(c column) bool { return c.name == timeColumn || isKey(c) })
	for _, r := range right.columns {
		if columnIndex(left.columns, r.name) >= 0 {
			return nil, at.key("with").errorf("%s and this step's input both have a column %s; add it to by, or rename or drop it on one side with map and select", quote(spec.With), quote(r.name))
		}
	}

	leftTable, rightTable := c.storeSide(left), c.storeSide(right)
	pairs, lefts, rights := c.pair(leftTable, rightTable, len(spec.By))
	keys := lefts[:len(spec.By)]
	copy(rights, keys) // they are equal, and one name for both shows which columns are unique
	l := passage{leftTable.columns, lefts}.resume(left.stream, pairs.arms[0])
	r := passage{rightTable.columns, rights}.resume(right.stream, pairs.arms[0])
	pairs.columns = slices.Concat(l.columns, r.columns)
	// A row of one side fixes the keys of the other.
	for _, leftSet := range l.unique {
		for _, rightSet := range r.unique {
			pairs.addUnique(slices.Concat(leftSet, beyond(keys, rightSet)))
			pairs.addUnique(slices.Concat(rightSet, beyond(keys, leftSet)))
		}
	}
	return pairs, nil
}

func matchKeys(at path, spec *v1alpha1.JoinStep, left, right *side) (err error) {
	if left.keys, err = left.pick(at, spec.By); err != nil {
		return err
	}
	for i, l := range left.keys {
		found := columnIndex(right.columns, l.name)
		if found < 0 {
			return at.index(i).errorf("%s has no column %s; %s", quote(spec.With), quote(l.name), suggest(l.name, columnNames(right.columns)))
		}
		r := right.columns[found]
		typ, ok := commonType(l.values[0], r.values[0])
		if !ok {
			return at.index(i).errorf("%s is %v in this step's input and %v in %s, so they are never equal", l.name, l.typ(), r.typ(), quote(spec.With))
		}
		l, r = left.convert(l, typ), right.convert(r, typ)
		maxBytes := int(max(l.cell().MaxBytes, r.cell().MaxBytes))
		l.values[0].maxBytes, r.values[0].maxBytes = maxBytes, maxBytes
		left.keys[i], right.keys = l, append(right.keys, r)
	}
	return nil
}

// storeSide orders a side by its keys. It drops the rows with a null key, which the TA would pair.
func (c *compiler) storeSide(s side) *table {
	for i, arm := range s.arms {
		for _, key := range s.keys {
			arm.filter(arm.isPresent(key.values[i]))
		}
	}
	columns := slices.Concat(s.keys, beyond(s.keys, s.columns))
	return c.store(s.stream, &table{columns: columns, order: ascending(len(s.keys)), fixed: len(s.keys)})
}
