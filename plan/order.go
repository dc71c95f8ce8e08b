package plan

import (
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// An ordering is the columns that rows are sorted by, each with its direction.
type ordering struct {
	columns    []column
	directions []wire.Direction
}

// then breaks the ties that remain. A column that is already in the order breaks none.
func (o *ordering) then(direction wire.Direction, columns ...column) {
	for _, c := range beyond(o.columns, columns) {
		o.columns, o.directions = append(o.columns, c), append(o.directions, direction)
	}
}

func byName(columns []column) []column {
	return slices.SortedFunc(slices.Values(columns), func(a, b column) int { return strings.Compare(a.name, b.name) })
}

func (c *compiler) sort(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	var order ordering
	if err := order.parse(at.key("orderBy"), step.Sort.OrderBy, in); err != nil {
		return nil, err
	}
	return c.arrange(in, order, 0, 0), nil
}

func (c *compiler) top(at path, step *v1alpha1.Step, in *stream) (*stream, error) {
	spec := step.Top
	if spec.K < 1 {
		return nil, at.key("k").errorf("must be 1 or more: it is how many rows to keep of each group")
	}
	keys, err := in.pick(at.key("by"), spec.By)
	if err != nil {
		return nil, err
	}
	var order ordering
	order.then(wire.Ascending, keys...)
	per := len(order.columns)
	if err := order.parse(at.key("orderBy"), spec.OrderBy, in); err != nil {
		return nil, err
	}
	if spec.K == 1 {
		in.addUnique(keys)
	}
	return c.arrange(in, order, uint32(spec.K), per), nil
}

// arrange stores a stream in order, with ties going by its other columns, and begins the stage that reads it.
func (c *compiler) arrange(in *stream, order ordering, limit uint32, per int) *stream {
	asked := len(order.columns)
	order.then(wire.Ascending, byName(in.columns)...)
	sorted := c.read(c.store(in, &table{columns: order.columns, order: order.directions, limit: limit, per: per, fixed: asked}))
	out := passage{order.columns, sorted.columns}.resume(in, sorted.arms[0])
	out.order = ordering{sorted.columns, order.directions}
	return out
}

// parse adds the entries of an orderBy.
func (o *ordering) parse(at path, entries []string, in *stream) error {
	if len(entries) == 0 {
		return at.errorf("names no columns; write one such as orderBy: [load desc, plug]")
	}
	names := make([]v1alpha1.ColumnName, len(entries))
	directions := make([]wire.Direction, len(entries))
	for i, entry := range entries {
		name, direction, _ := strings.Cut(strings.Join(strings.Fields(entry), " "), " ")
		direction = strings.ToLower(direction)
		if !identifier.MatchString(name) || !slices.Contains([]string{"", "asc", "desc"}, direction) {
			return at.index(i).errorf("%s is not a column, which asc or desc may follow, as in load desc; to order by an expression, make it a column with a map first", quote(entry))
		}
		names[i], directions[i] = v1alpha1.ColumnName(name), direction == "desc"
	}
	columns, err := in.pick(at, names)
	for i, c := range columns {
		o.then(directions[i], c)
	}
	return err
}
