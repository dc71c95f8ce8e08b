package ledger

import (
	"cmp"
	"maps"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A feed is what one incarnation gave to one pane.
type feed struct {
	pane int64
	from *incarnation
}

// coverage is a set of positions for each feed.
type coverage map[feed]spans

func (c coverage) add(f feed, more spans) (overlap spans) {
	set := c[f]
	overlap = set.addAll(more)
	c[f] = set
	return overlap
}

func (c coverage) clone() coverage {
	cloned := make(coverage, len(c))
	for f, set := range c {
		cloned[f] = slices.Clone(set)
	}
	return cloned
}

// feeds returns the keys in a fixed order, so that a replay gives the same verdicts.
func (c coverage) feeds() []feed {
	return slices.SortedFunc(maps.Keys(c), func(a, b feed) int {
		return cmp.Or(cmp.Compare(a.pane, b.pane), cmp.Compare(a.from.order, b.from.order))
	})
}

// A lineage is all that the verifier knows of an array: which rows went into it, and through which stage.
type lineage struct {
	stage int
	// window is set once the array has been through a stage that reads a whole window.
	window *int64
	// covers are the rows that went in, and twice those that went in again.
	covers, twice coverage
	// fault is the first step off the plan. It stays with everything that is made from this array.
	fault *wire.Finding
}

func newLineage(stage int) *lineage {
	return &lineage{stage: stage, covers: coverage{}, twice: coverage{}}
}

func faulty(reason, message string) *lineage {
	l := newLineage(0)
	l.fault = &wire.Finding{Reason: reason, Message: message}
	return l
}

func (l *lineage) clone() *lineage {
	return &lineage{stage: l.stage, window: l.window, covers: l.covers.clone(), twice: l.twice.clone(), fault: l.fault}
}

// require records a fault unless the array's use follows the plan.
func (l *lineage) require(follows bool, plan *wire.Plan, stage int, message string) {
	if !follows && l.fault == nil {
		l.fault = &wire.Finding{Reason: "OffPlan", Step: stageName(plan, stage), Message: message}
	}
}

func stageName(plan *wire.Plan, stage int) string {
	if stage < len(plan.Manifest.Stages) {
		return plan.Manifest.Stages[stage]
	}
	return ""
}

func (l *lineage) cover(f feed, rows spans) {
	if overlap := l.covers.add(f, rows); len(overlap) > 0 {
		l.twice.add(f, overlap)
	}
}

// absorb adds another array's rows. Only arrays that come straight from frames add up.
func (l *lineage) absorb(other *lineage, plan *wire.Plan) {
	if l.fault == nil {
		l.fault = other.fault
	}
	l.require(l.stage == other.stage && l.window == nil && other.window == nil, plan, other.stage,
		"arrays were put together that are not parts of one stage's input")
	for f, rows := range other.covers {
		l.cover(f, rows)
	}
	for f, rows := range other.twice {
		l.twice.add(f, rows)
	}
}

// requireWithin records a fault if the array holds anything but rows of this window.
func (l *lineage) requireWithin(start int64, plan *wire.Plan) {
	within := plan.Program.Floor(start) == start && (l.window == nil || *l.window == start)
	for f := range l.covers {
		within = within && start <= f.pane && f.pane+plan.Program.Every <= start+plan.Program.Size
	}
	l.require(within, plan, l.stage, "an array was used for a window that it does not belong to")
}

// lastPane returns the latest pane that the array has rows of.
func (l *lineage) lastPane() int64 {
	last := wire.Dawn
	for f := range l.covers {
		last = max(last, f.pane)
	}
	return last
}

// follows reports whether none of the array's rows come before the last of the earlier one's.
func (l *lineage) follows(earlier *lineage) bool {
	for f, rows := range l.covers {
		if had := earlier.covers[f]; len(rows) > 0 && len(had) > 0 && rows[len(rows)-1].to < had[len(had)-1].to {
			return false
		}
	}
	return true
}
