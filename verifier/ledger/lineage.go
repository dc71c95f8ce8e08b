package ledger

import (
	"cmp"
	"maps"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A feed is what one incarnation gave to one pane, through one stage that reads its source.
type feed struct {
	pane  int64
	from  *incarnation
	stage int
}

// coverage is a set of positions for each feed.
type coverage map[feed]spans

func (c coverage) add(f feed, more spans) (overlap spans) {
	set := c[f]
	// Frames mostly come in order, and this spares them a second look-up.
	if last := len(set) - 1; last >= 0 && len(more) == 1 && more[0].from == set[last].to && more[0].to > more[0].from {
		set[last].to = more[0].to
		return nil
	}
	overlap = set.addAll(more)
	c[f] = set
	return overlap
}

func (c coverage) addAll(other coverage) {
	for f, rows := range other {
		c.add(f, rows)
	}
}

// differs returns the first feed of these stages that the two do not cover alike, and the rows that only one has.
func (c coverage) differs(other coverage, stages wire.StageSet) (first feed, apart spans) {
	if stages == 0 {
		return first, nil
	}
	for _, side := range []coverage{c, other} {
		for f := range side {
			if stages.Has(f.stage) && !slices.Equal(c[f], other[f]) && (apart == nil || compareFeeds(f, first) < 0) {
				first, apart = f, c[f].minus(other[f])
				apart.addAll(other[f].minus(c[f]))
			}
		}
	}
	return first, apart
}

func (c coverage) clone() coverage {
	cloned := make(coverage, len(c))
	for f, set := range c {
		cloned[f] = slices.Clone(set)
	}
	return cloned
}

// feeds returns the keys in a fixed order, so that a replay gives the same verdicts.
func (c coverage) feeds() []feed { return slices.SortedFunc(maps.Keys(c), compareFeeds) }

func compareFeeds(a, b feed) int {
	return cmp.Or(cmp.Compare(a.pane, b.pane), cmp.Compare(a.from.order, b.from.order), cmp.Compare(a.stage, b.stage))
}

// A lineage is all that the verifier knows of an array: which rows went into it, and through which stage.
type lineage struct {
	stage int
	// covers are the rows that went in, and twice those that went in again.
	covers, twice coverage
	// job is set if a later stage made the array, which then holds these parts of its output.
	// All the arrays of a job share its coverage, so a run that spills often costs little.
	job   *job
	parts spans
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
	cloned := *l
	if cloned.parts = slices.Clone(l.parts); l.job == nil {
		cloned.covers, cloned.twice = l.covers.clone(), l.twice.clone()
	}
	return &cloned
}

// leaveJob lets the coverage be changed. The caller has recorded a fault if there was a job.
func (l *lineage) leaveJob() {
	if l.job != nil {
		l.covers, l.twice, l.job, l.parts = l.covers.clone(), l.twice.clone(), nil, nil
	}
}

func (l *lineage) blame(reason string, plan *wire.Plan, stage int, message string) {
	if l.fault == nil {
		l.fault = &wire.Finding{Reason: reason, Step: stageName(plan, stage), Message: message}
	}
}

func (l *lineage) inherit(other *lineage) { l.fault = cmp.Or(l.fault, other.fault) }

// require records a fault unless the array's use follows the plan.
func (l *lineage) require(follows bool, plan *wire.Plan, stage int, message string) {
	if !follows {
		l.blame("OffPlan", plan, stage, message)
	}
}

func (l *lineage) cover(f feed, rows spans) {
	l.leaveJob()
	if overlap := l.covers.add(f, rows); len(overlap) > 0 {
		l.twice.add(f, overlap)
	}
}

// absorb adds another array's rows. Only arrays that come straight from frames add up.
// Without a window every stage is an output, so theirs add up too.
func (l *lineage) absorb(other *lineage, plan *wire.Plan) {
	l.inherit(other)
	l.require((l.stage == other.stage || !plan.Program.Windowed()) && l.job == nil && other.job == nil, plan, other.stage,
		"arrays were put together that are not parts of one stage's input")
	l.leaveJob()
	for f, rows := range other.covers {
		l.cover(f, rows)
	}
	l.twice.addAll(other.twice)
}

// requireWithin records a fault if the array holds anything but rows of this window.
func (l *lineage) requireWithin(start int64, plan *wire.Plan) {
	within := plan.Program.Floor(start) == start && (l.job == nil || l.job.window == start)
	for f := range l.covers {
		within = within && start <= f.pane && f.pane+plan.Program.Every <= start+plan.Program.Size
	}
	l.require(within, plan, l.stage, "an array was used for a window that it does not belong to")
}

// lastWindow returns the start of the latest window that the array can belong to, or Dawn if there is none.
func (l *lineage) lastWindow() int64 {
	if l.job != nil {
		return l.job.window
	}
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
