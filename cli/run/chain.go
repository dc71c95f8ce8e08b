package run

import (
	"slices"
	"strings"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// chooseEnds takes the pipelines of a file, upstream first. The first gets the inputs, and the last is printed.
func (j *job) chooseEnds(pipelines []*plan.Compiled) error {
	j.compiled, j.downstream = pipelines[0], pipelines[1:]
	last := pipelines[len(pipelines)-1]
	var unread []string
	for i, p := range pipelines {
		if i > 0 && slices.ContainsFunc(p.Manifest.Sources, func(s wire.Source) bool { return s.Upstream == nil }) {
			return exit.Usagef("pipelines %s and %s both need input, and run feeds only one; check takes them as they are", j.compiled.Manifest.Name, p.Manifest.Name)
		}
		reads := func(s wire.Source) bool { return s.Upstream != nil && s.Upstream.Name == p.Manifest.Name }
		if !slices.ContainsFunc(pipelines, func(other *plan.Compiled) bool { return slices.ContainsFunc(other.Manifest.Sources, reads) }) {
			unread = append(unread, p.Manifest.Name)
		}
	}
	if len(unread) > 1 {
		return exit.Usagef("run prints one pipeline's rows, and nothing reads %s; leave one of them in the file", strings.Join(unread, " or "))
	}
	j.printed = last.Manifest.Pipeline()
	// A worker with no rows would hold the others' back, which a live run cannot have.
	if len(pipelines) > 1 && last.Program.Windowed() && !j.live {
		j.merger.workers = local.Workers(last)
	}
	return nil
}

// shareOf returns each instance's budget, if all are to fit in one TEE what a single instance has there.
func (j *job) shareOf(all engine.Resources) int {
	instances, free, lua := 0, all.SecureBytes+tee.AttesterBytes, 0
	for _, p := range append(slices.Clip(j.downstream), j.compiled) {
		count := 1
		if p != j.compiled {
			count = local.Workers(p)
		}
		if p.Program.Flavour() == wire.Lua {
			lua = tee.LuaBytes
		}
		instances, free = instances+count, free-count*(tee.AttesterBytes+max(1, j.Lanes)*tee.LaneOverhead(p.Program.Flavour()))
	}
	return max(0, free-lua) / instances
}

// A merger puts the results of several workers in window order. The zero value passes them on as they come.
type merger struct {
	workers int
	// waiting has each worker's results that are not yet due. The notice that it is drained stays.
	waiting map[string][]*client.Result
}

// add returns the results that no earlier one can follow now.
func (m *merger) add(result *client.Result) (due []*client.Result) {
	if m.workers < 2 || result.Window == nil && !result.Drained {
		return []*client.Result{result}
	}
	if m.waiting == nil {
		m.waiting = map[string][]*client.Result{}
	}
	m.waiting[result.Node] = append(m.waiting[result.Node], result)
	for len(m.waiting) == m.workers {
		var first *client.Result
		for _, results := range m.waiting {
			if next := results[0]; !next.Drained && (first == nil || precedes(next, first)) {
				first = next
			}
		}
		if first == nil {
			break
		}
		due = append(due, first)
		if m.waiting[first.Node] = m.waiting[first.Node][1:]; len(m.waiting[first.Node]) == 0 {
			delete(m.waiting, first.Node)
		}
	}
	return due
}

func precedes(a, b *client.Result) bool {
	order := a.Window.Start.Compare(b.Window.Start)
	return order < 0 || order == 0 && a.Node < b.Node
}
