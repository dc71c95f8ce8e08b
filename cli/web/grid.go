package web

import (
	"cmp"
	"slices"
	"strings"

	"tidelock.dev/tidelock/cli/view"
)

// worstFirst are the states of a cell. A node that runs nothing is at best Attested.
var worstFirst = []string{"Incorrect", "Refused", "Partial", "Stale", "Waiting", "Pending", "Revoked", "Verified", "Attested"}

// A band is the cells that have one state, by name.
type band struct {
	State string `json:"state"`
	Cells []cell `json:"cells"`
}

// A cell is a node, with the reason for the worst of its own state and its instances' verdicts.
type cell struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`

	state string
	// found and wrong hold if they do of the node or of one of its instances.
	found, wrong bool
}

// gridOf has, under a pipeline's filter, only that pipeline's nodes and verdicts.
// The nodes come from the instances too, for someone who may not list SecureNodes.
func gridOf(v *view.View, f filter) (grid []band) {
	cells := map[string]*cell{}
	add := func(node, pipeline, state string, s view.Standing) {
		c := cells[node]
		if c == nil {
			c = &cell{Node: node}
			cells[node] = c
		}
		if c.state == "" || slices.Index(worstFirst, state) < slices.Index(worstFirst, c.state) {
			c.state, c.Reason = state, s.Reason
		}
		c.found = c.found || f.finds(s, view.Subject{Pipeline: pipeline, Node: node})
		c.wrong = c.wrong || s.Wrong
	}
	for index := range v.Instances {
		if i := &v.Instances[index]; f.covers(i) {
			add(i.Node, i.Pipeline, string(i.Verdict), i.Standing)
		}
	}
	for _, n := range v.Nodes {
		switch {
		case f.pipeline != "" && cells[n.Name] == nil:
		case n.Revoked:
			add(n.Name, "", "Revoked", n.Standing)
		default:
			add(n.Name, "", string(n.State), n.Standing)
		}
	}

	bands := map[string][]cell{}
	for _, c := range cells {
		if c.found && f.wants(c.state, c.wrong) {
			bands[c.state] = append(bands[c.state], *c)
		}
	}
	for state, cells := range bands {
		slices.SortFunc(cells, func(a, b cell) int { return byName(a.Node, b.Node) })
		grid = append(grid, band{state, cells})
	}
	slices.SortFunc(grid, func(a, b band) int { return slices.Index(worstFirst, a.State) - slices.Index(worstFirst, b.State) })
	return grid
}

// byName puts edge-9 before edge-10.
func byName(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), len(a)-len(b), cmp.Compare(a, b))
}
