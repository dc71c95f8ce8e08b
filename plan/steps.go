package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

const stepsPath path = "spec.steps"

// An action is one of the things that a step can do. It has no compile until it is built.
type action struct {
	name    string
	present bool
	compile func(*compiler, path, *v1alpha1.Step) error
}

func actionsOf(step *v1alpha1.Step) []action {
	return []action{
		{"filter", step.Filter != nil, (*compiler).filter},
		{"map", step.Map != nil, (*compiler).mapColumns},
		{"select", step.Select != nil, (*compiler).selectColumns},
		{"aggregate", step.Aggregate != nil, (*compiler).aggregate},
		{"distinct", step.Distinct != nil, nil},
		{"sort", step.Sort != nil, nil},
		{"top", step.Top != nil, nil},
		{"join", step.Join != nil, nil},
		{"union", step.Union != nil, nil},
		{"smooth", step.Smooth != nil, nil},
		{"lua", step.Lua != nil, nil},
	}
}

// steps compiles each step into the open stage, and ends the last stage with the output.
func (c *compiler) steps(steps []v1alpha1.Step) error {
	if err := stepsPath.atMost(len(steps), maxSteps, "steps"); err != nil {
		return err
	}
	names := []string{c.Manifest.Sources[0].Name}
	for i := range steps {
		if err := checkChain(stepsPath.index(i), &steps[i], names); err != nil {
			return err
		}
		names = append(names, steps[i].Name)
		if err := c.step(i, &steps[i]); err != nil {
			return err
		}
	}
	for _, column := range c.columns {
		c.Manifest.Columns = append(c.Manifest.Columns, wire.Column{Name: column.name, Type: column.cell().Type})
	}
	return c.closeStage(false, c.columns, nil)
}

// checkChain vets a step's name and from. earlier names the source and each step before it, or holds "".
func checkChain(at path, step *v1alpha1.Step, earlier []string) error {
	switch {
	case step.From == "" || step.From == earlier[len(earlier)-1]:
	case slices.Contains(earlier, step.From):
		return at.key("from").errorf("a from that branches is not built yet; a step can only read the one just before it")
	default:
		named := slices.DeleteFunc(slices.Clone(earlier), func(name string) bool { return name == "" })
		return at.key("from").errorf("no source or earlier step is called %s; %s", quote(step.From), suggest(step.From, named))
	}
	if step.Name == "" {
		return nil
	}
	if slices.Contains(earlier, step.Name) {
		return at.key("name").errorf("there is already a source or step called %s", quote(step.Name))
	}
	return checkStreamName(at.key("name"), step.Name)
}

func (c *compiler) step(index int, step *v1alpha1.Step) error {
	at := stepsPath.index(index)
	actions := slices.DeleteFunc(actionsOf(step), func(a action) bool { return !a.present })
	if len(actions) == 0 {
		return at.errorf("a step needs one of filter, map, select and aggregate")
	}
	if len(actions) > 1 {
		return at.errorf("a step does one thing, and this has both %s and %s; start each with its own dash", actions[0].name, actions[1].name)
	}
	what := actions[0].name
	if step.Name != "" {
		what += " " + step.Name
	}
	label := fmt.Sprintf("steps[%d] (%s)", index, what)
	c.Manifest.Steps = append(c.Manifest.Steps, label)
	c.stage.labels = append(c.stage.labels, label)
	c.stage.step = index
	return actions[0].compile(c, at.key(actions[0].name), step)
}

func (c *compiler) filter(at path, step *v1alpha1.Step) error {
	e, err := c.parse(at, *step.Filter)
	if err != nil {
		return err
	}
	condition := e.checked(e.root)
	if !condition.is(wire.Bool) {
		return at.errorf("a filter must be true or false, and %s is %v; compare it with something", quote(strings.TrimSpace(e.text)), condition.typ)
	}
	c.stage.filter(condition)
	return e.err
}

func (c *compiler) mapColumns(at path, step *v1alpha1.Step) error {
	if len(step.Map) == 0 {
		return at.errorf("names no columns")
	}
	if err := at.atMost(len(step.Map), wire.MaxColumns, "columns"); err != nil {
		return err
	}
	output := slices.Clone(c.columns)
	for _, name := range slices.Sorted(maps.Keys(step.Map)) {
		if err := c.checkColumnName(at.key(name), name); err != nil {
			return err
		}
		e, err := c.parse(at.key(name), step.Map[name])
		if err != nil {
			return err
		}
		mapped := column{name, e.checked(e.root)}
		if e.err != nil {
			return e.err
		}
		if i := columnIndex(output, name); i >= 0 {
			output[i] = mapped
		} else {
			output = append(output, mapped)
		}
	}
	c.columns = output
	return nil
}

func (c *compiler) selectColumns(at path, step *v1alpha1.Step) (err error) {
	if len(step.Select) == 0 {
		return at.errorf("names no columns")
	}
	c.columns, err = c.pick(at, step.Select)
	return err
}

// pick returns the named columns, in the order listed.
func (c *compiler) pick(at path, names []v1alpha1.ColumnName) ([]column, error) {
	if err := at.atMost(len(names), wire.MaxColumns, "columns"); err != nil {
		return nil, err
	}
	var picked []column
	for i, name := range names {
		found := columnIndex(c.columns, string(name))
		if found < 0 {
			return nil, at.index(i).errorf("%s", unknownColumn(c.columns, string(name)))
		}
		if slices.Contains(names[:i], name) {
			return nil, at.index(i).errorf("%s is listed twice", name)
		}
		picked = append(picked, c.columns[found])
	}
	return picked, nil
}
