package plan

import (
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// byAfter returns the names of the columns that tell a step's rows apart, given those of its input.
func (c *compiler) byAfter(step *v1alpha1.Step, by []v1alpha1.ColumnName) []v1alpha1.ColumnName {
	of := func(name string) []v1alpha1.ColumnName {
		return c.named[slices.IndexFunc(c.named, func(n named) bool { return n.name == name })].stream.by
	}
	switch {
	case step.Aggregate != nil:
		return step.Aggregate.By
	case step.Distinct != nil:
		return step.Distinct.By
	case step.Lua != nil && step.Lua.Reduce != "":
		return step.Lua.By
	case step.Top != nil:
		return slices.Concat(by, step.Top.By)
	case step.Join != nil:
		return slices.Concat(by, step.Join.By, of(step.Join.With))
	case step.Union != nil:
		return slices.Concat(by, of(step.Union.With))
	}
	return by
}

// keepBy records those of the names that the stream still has, each once.
func (s *stream) keepBy(names []v1alpha1.ColumnName) {
	s.by = nil
	for _, column := range s.columns {
		if name := v1alpha1.ColumnName(column.name); slices.Contains(names, name) {
			s.by = append(s.by, name)
		}
	}
}

// numericBy leaves out strings, which no reader takes for measurements. Most manifests so have no such field.
func (s *stream) numericBy() (names []string) {
	for _, name := range s.by {
		if s.columns[columnIndex(s.columns, string(name))].typ() != wire.String {
			names = append(names, string(name))
		}
	}
	return names
}
