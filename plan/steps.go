package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
)

const stepsPath path = "spec.steps"

// A trait is something that the compiler must know of an action.
type trait int

const (
	// needsWindow is for an action that works on all the rows of a window at once.
	needsWindow trait = 1 << iota
	// sizesByValue is for one whose output has more rows or fewer, depending on its input's values.
	// An order counts too, for it shows in which chunks a merge wants.
	sizesByValue
	// summarises is for one whose rows each stand for several.
	summarises
)

// An action is one of the things that a step can do. It uses up its input.
type action struct {
	name    string
	present bool
	traits  trait
	compile func(c *compiler, at path, step *v1alpha1.Step, in *stream) (*stream, error)
}

func actionsOf(step *v1alpha1.Step) []action {
	joinTraits := needsWindow
	if step.Join != nil && len(step.Join.By) > 0 {
		joinTraits |= sizesByValue
	}
	return []action{
		{"filter", step.Filter != nil, sizesByValue, (*compiler).filter},
		{"map", step.Map != nil, 0, (*compiler).mapColumns},
		{"select", step.Select != nil, 0, (*compiler).selectColumns},
		{"aggregate", step.Aggregate != nil, needsWindow | sizesByValue | summarises, (*compiler).aggregate},
		{"distinct", step.Distinct != nil, needsWindow | sizesByValue | summarises, (*compiler).distinct},
		{"sort", step.Sort != nil, needsWindow | sizesByValue, (*compiler).sort},
		{"top", step.Top != nil, needsWindow | sizesByValue | summarises, (*compiler).top},
		{"join", step.Join != nil, joinTraits, (*compiler).join},
		{"union", step.Union != nil, 0, (*compiler).union},
		{"smooth", step.Smooth != nil, needsWindow, (*compiler).smooth},
		{"lua", step.Lua != nil, luaTraits(step.Lua), (*compiler).lua},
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
	latest := c.named[0]
	for i := range steps {
		c.step, c.later = i, steps[i:]
		output, err := c.compileStep(&steps[i], latest)
		if err != nil {
			return err
		}
		if latest = (named{steps[i].Name, output}); latest.name != "" {
			if err := c.name(stepsPath.index(i).key("name"), latest.name, output); err != nil {
				return err
			}
		}
	}
	return c.finish(latest.stream)
}

func (c *compiler) compileStep(step *v1alpha1.Step, before named) (*stream, error) {
	at := stepsPath.index(c.step)
	action, err := c.action(at, step)
	if err != nil {
		return nil, err
	}
	c.traits = action.traits
	c.Manifest.Steps = append(c.Manifest.Steps, fmt.Sprintf("steps[%d] (%s)", c.step, strings.TrimSpace(action.name+" "+step.Name)))

	in := before.stream
	if from := cmp.Or(step.From, before.name); from == "" {
		c.label(in) // nothing else can read it, so it needs no copy
	} else if in, err = c.lookUp(at.key("from"), from); err != nil {
		return nil, err
	}
	by := in.by
	out, err := action.compile(c, at.key(action.name), step, in)
	if err != nil {
		return nil, err
	}
	if action.traits&summarises != 0 {
		out.arms[0].aggregated = true
	}
	out.keepBy(c.byAfter(step, by))
	return out, nil
}

func (c *compiler) action(at path, step *v1alpha1.Step) (action, error) {
	actions := slices.DeleteFunc(actionsOf(step), func(a action) bool { return !a.present })
	switch {
	case len(actions) == 0:
		return action{}, at.errorf("a step needs one of filter, map, select, aggregate, distinct, sort, top, join, union, smooth and lua")
	case len(actions) > 1:
		return action{}, at.errorf("a step does one thing, and this has both %s and %s; start each with its own dash", actions[0].name, actions[1].name)
	case actions[0].traits&needsWindow != 0 && !c.Program.Windowed():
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
		arm.probed = arm.probed || arm.aggregated && c.traits&sizesByValue != 0
	}
}
