package plan

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
)

const stepsPath path = "spec.steps"

// An action is one of the things that a step can do. It uses up its input.
type action struct {
	name    string
	present bool
	// whole is set if it needs all the rows of a window.
	whole   bool
	compile func(c *compiler, at path, step *v1alpha1.Step, in *stream) (*stream, error)
}

func actionsOf(step *v1alpha1.Step) []action {
	return []action{
		{"filter", step.Filter != nil, false, (*compiler).filter},
		{"map", step.Map != nil, false, (*compiler).mapColumns},
		{"select", step.Select != nil, false, (*compiler).selectColumns},
		{"aggregate", step.Aggregate != nil, true, (*compiler).aggregate},
		{"distinct", step.Distinct != nil, true, (*compiler).distinct},
		{"sort", step.Sort != nil, true, (*compiler).sort},
		{"top", step.Top != nil, true, (*compiler).top},
		{"join", step.Join != nil, true, (*compiler).join},
		{"union", step.Union != nil, false, (*compiler).union},
		{"smooth", step.Smooth != nil, true, (*compiler).smooth},
	}
}

// A named stream is one that a from or a with can read.
type named struct {
	name   string
	stream *stream
}

// steps compiles each step, and makes the last one the output.
func (c *compiler) steps(steps []v1alpha1.Step) error {
	if err := stepsPath.atMost(len(steps), maxSteps, "steps"); err != nil {
		return err
	}
	latest, latestName := c.named[0].stream, c.named[0].name
	for i := range steps {
		step, at := &steps[i], stepsPath.index(i)
		c.step, c.later = i, steps[i:]
		action, err := c.action(at, step)
		if err != nil {
			return err
		}
		what := action.name
		if step.Name != "" {
			what += " " + step.Name
		}
		c.Manifest.Steps = append(c.Manifest.Steps, fmt.Sprintf("steps[%d] (%s)", i, what))

		in := latest
		switch {
		case step.From != "":
			in, err = c.lookUp(at.key("from"), step.From)
		case latestName != "":
			in, err = c.lookUp(at, latestName)
		default:
			c.label(in)
		}
		if err != nil {
			return err
		}
		if latest, err = action.compile(c, at.key(action.name), step, in); err != nil {
			return err
		}
		if latestName = step.Name; step.Name != "" {
			if err := c.name(at.key("name"), step.Name, latest); err != nil {
				return err
			}
		}
	}
	return c.finish(latest)
}

func (c *compiler) action(at path, step *v1alpha1.Step) (action, error) {
	actions := slices.DeleteFunc(actionsOf(step), func(a action) bool { return !a.present })
	switch {
	case len(actions) == 0:
		return action{}, at.errorf("a step needs one of filter, map, select, aggregate, distinct, sort, top, join, union and smooth")
	case len(actions) > 1:
		return action{}, at.errorf("a step does one thing, and this has both %s and %s; start each with its own dash", actions[0].name, actions[1].name)
	case actions[0].whole && !c.Program.Windowed():
		return action{}, at.key(actions[0].name).errorf("the %s step needs a window; add one to the spec, such as window: {size: 1m}", actions[0].name)
	}
	return actions[0], nil
}

// name lets later steps read a stream.
func (c *compiler) name(at path, name string, s *stream) error {
	if slices.ContainsFunc(c.named, func(n named) bool { return n.name == name }) {
		return at.errorf("there is already a source or step called %s", quote(name))
	}
	c.named = append(c.named, named{name, s})
	return checkStreamName(at, name)
}

// lookUp gives the current step its own copy of a source or an earlier step.
func (c *compiler) lookUp(at path, name string) (*stream, error) {
	var names []string
	for _, n := range c.named {
		if n.name != name {
			names = append(names, n.name)
			continue
		}
		s, err := c.fork(n.stream)
		if err == nil {
			c.label(s)
		}
		return s, err
	}
	switch {
	case name == "":
		return nil, at.errorf("must name a source or an earlier step; %s", suggest("", names))
	case slices.ContainsFunc(c.later, func(step v1alpha1.Step) bool { return step.Name == name }):
		return nil, at.errorf("the step %s does not come before this one; a step can only read a source or an earlier step", quote(name))
	default:
		return nil, at.errorf("no source or earlier step is called %s; %s", quote(name), suggest(name, names))
	}
}

// label records that a stream's stages serve the current step.
func (c *compiler) label(s *stream) {
	for _, arm := range s.arms {
		arm.labels, arm.step = append(arm.labels, c.Manifest.Steps[c.step]), c.step
	}
}
