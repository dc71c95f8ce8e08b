package ledger

import (
	"maps"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// A book holds what is owed under one computation. It forgets all that no window can need.
type book struct {
	// plan is the newest revision that a lane has run, since that time.
	plan    *wire.Plan
	since   time.Time
	program *wire.Program
	graph
	// frontier is the end of the last window that was judged. Like all panes and windows here, it is on the program's grid.
	frontier int64
	// kept is the start of the earliest window that has its accounts. It lags the frontier only while states are followed.
	kept  int64
	panes timeline[*pane]
	descent
	// incarnations holds all that were ever met, so that none can be replayed as new.
	// active lists, for each sender, those that can still bear on a verdict.
	incarnations map[incarnationKey]*incarnation
	active       map[string][]*incarnation
	exports      exports
	// absent holds, by sender, the time-outs that can still bear on a verdict.
	absent map[string]absence
	// incorrect is the first such finding. Good windows after it do not hide it.
	incorrect *wire.Finding
	drained   bool
}

type incarnationKey struct {
	sender string
	id     wire.ID
}

type pane struct {
	// owed are the frames that gave rows to the pane. Of a frame that was ingested in several
	// goes, empty are the rows that are known to have given it none.
	owed, empty coverage
	// carried are the incarnations that gave it rows which were sealed for an earlier computation.
	carried map[*incarnation]bool
}

func newBook(plan *wire.Plan, now time.Time) *book {
	return &book{
		plan: plan, since: now, program: &plan.Program, graph: newGraph(&plan.Program), frontier: wire.Dawn, kept: wire.Dawn,
		incarnations: map[incarnationKey]*incarnation{}, active: map[string][]*incarnation{},
		exports: exports{byID: map[wire.ExportID]*lineage{}}, absent: map[string]absence{},
	}
}

func (b *book) incarnation(sender wire.Sender, id wire.ID) *incarnation {
	key := incarnationKey{sender.Name, id}
	if b.incarnations[key] == nil {
		in := &incarnation{
			sender: sender.Name, id: id, stages: b.program.Fed(sender.Source), order: len(b.incarnations), started: wire.Dawn,
			watermark: wire.Dawn, horizon: wire.Dusk, falseFloor: wire.Dawn, ahead: map[uint64]frameFacts{},
		}
		b.incarnations[key], b.active[sender.Name] = in, append(b.active[sender.Name], in)
	}
	return b.incarnations[key]
}

// pane returns a pane's account, or nil if no window can need it.
func (b *book) pane(start int64) *pane {
	if start < b.kept {
		return nil
	}
	if b.panes.at[start] == nil {
		b.panes.put(start, &pane{owed: coverage{}, empty: coverage{}, carried: map[*incarnation]bool{}})
	}
	return b.panes.at[start]
}

// advance moves an incarnation past the frames that are now in order.
func (b *book) advance(in *incarnation) {
	in.advance(b.program, func(frame uint64, facts frameFacts) (int64, bool) {
		if b.program.Windowed() {
			return facts.watermark, facts.watermark > in.watermark
		}
		for f := range in.feeds() {
			if len(spans{frames(frame, frame+1)}.minus(b.pane(0).owed[f])) == 0 {
				return int64(frame + 1), true
			}
		}
		return 0, false
	})
}

// skipTo accounts for every frame before this one, with a hole for each run that no lane has seen.
func (b *book) skipTo(in *incarnation, frame uint64, declared bool) (holes []hole) {
	for in.next < frame && !in.ended {
		holes = append(holes, in.skip(frame, declared))
		b.advance(in)
	}
	return holes
}

// nextWindow returns the start of the earliest window that has rows and no verdict.
func (b *book) nextWindow() (int64, bool) { return b.windowAfter(b.frontier) }

// windowAfter returns the start of the earliest window that has rows and ends after frontier.
func (b *book) windowAfter(frontier int64) (int64, bool) {
	first := b.panes.before(b.program.FirstWindow(frontier))
	if first == len(b.panes.times) || !b.program.Windowed() {
		return 0, false
	}
	return b.program.FirstWindow(max(b.panes.times[first], frontier)), true
}

// forgetBefore drops what only windows that start earlier can need.
func (b *book) forgetBefore(start int64) {
	b.kept = max(b.kept, start)
	b.panes.takeBefore(start)
	b.exports.forgetBefore(start)
	maps.DeleteFunc(b.absent, func(_ string, gone absence) bool { return max(gone.until, gone.lateUntil) <= start })
}

// pass moves the frontier to the end of a window, and forgets what no later window needs.
func (b *book) pass(start int64) {
	b.frontier = start + b.program.Size
	next := start + b.program.Every
	if !b.followsState() {
		b.forgetBefore(next)
	}
	for sender, active := range b.active {
		b.active[sender] = slices.DeleteFunc(active, func(in *incarnation) bool {
			for len(in.marks) > 0 && in.marks[0].reaches <= b.frontier {
				in.marks = in.marks[1:]
			}
			in.holes = slices.DeleteFunc(in.holes, func(h hole) bool { return h.until <= next })
			in.forgetFlaws(b.program.Instant(next))
			return in.superseded && in.horizon <= next
		})
	}
}

// deliver moves an incarnation with no window past the frames before this one.
func (b *book) deliver(in *incarnation, frame uint64) {
	p := b.pane(0)
	in.delivered = frame
	in.forgetFlaws(int64(frame))
	in.holes = slices.DeleteFunc(in.holes, func(h hole) bool { return h.frames.to <= at(frame, 0) })
	in.marks = slices.DeleteFunc(in.marks, func(m mark) bool { return m.reaches <= int64(frame) })
	owing := false
	for f := range in.feeds() {
		_, p.empty[f] = p.empty[f].split(frame)
		if _, p.owed[f] = p.owed[f].split(frame); len(p.owed[f]) > 0 {
			owing = true
		} else {
			delete(p.owed, f)
			delete(p.empty, f)
		}
	}
	if !owing {
		delete(p.carried, in)
	}
}

// instant returns when a pane or a window begins.
func (b *book) instant(pane int64) time.Time { return instant(b.program.Instant(pane)) }

func (b *book) paneText(pane int64) string { return b.instant(pane).Format(time.RFC3339Nano) }

// senders returns the names that have incarnations, in a fixed order.
func (b *book) senders() []string { return slices.Sorted(maps.Keys(b.active)) }

// closedAt returns the stamp of the frame that closed the window, if every sender of the plan has closed it.
func (b *book) closedAt(plan *wire.Plan, start int64) (stamp int64, closed bool) {
	end := start + b.program.Size
	stamp, closed = wire.Dawn, true
	for _, sender := range plan.Senders {
		closed = closed && len(b.active[sender.Name]) > 0
		for _, in := range b.active[sender.Name] {
			closed = closed && (in.superseded || !in.owes(start, end))
			if own, ok := in.markAt(end); ok {
				stamp = max(stamp, own.stamp)
			}
		}
	}
	return stamp, closed
}

// closedInTEE returns when the TEE had taken the last of the frames that closed the window.
func (b *book) closedInTEE(plan *wire.Plan, start int64) (last reading) {
	for _, sender := range plan.Senders {
		for _, in := range b.active[sender.Name] {
			own, _ := in.markAt(start + b.program.Size)
			last = later(last, own.ingested)
		}
	}
	return last
}

// done reports whether every sender has ended, and nothing that they sent awaits a verdict.
func (b *book) done() bool {
	for _, sender := range b.plan.Senders {
		active := b.active[sender.Name]
		if len(active) == 0 || slices.ContainsFunc(active, func(in *incarnation) bool { return !in.finished() }) {
			return false
		}
	}
	if _, open := b.nextWindow(); open || (!b.program.Windowed() && len(b.pane(0).owed) > 0) {
		return false
	}
	return len(b.plan.Senders) > 0
}
