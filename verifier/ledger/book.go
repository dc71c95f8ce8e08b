package ledger

import (
	"maps"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// A book holds what is owed under one computation. It forgets all that lies behind its frontier.
type book struct {
	// plan is the newest revision that a lane has run, since that time.
	plan    *wire.Plan
	since   time.Time
	program *wire.Program
	// frontier is the end of the last window that was judged.
	frontier int64
	panes    map[int64]*pane
	// times are the keys of panes, in order.
	times []int64
	// incarnations holds all that were ever met, so that none can be replayed as new.
	// active lists, for each sender, those that can still bear on a verdict.
	incarnations map[incarnationKey]*incarnation
	active       map[string][]*incarnation
	exports      map[wire.ExportID]*lineage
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
	exports map[wire.ExportID]bool
}

func newBook(plan *wire.Plan, now time.Time) *book {
	return &book{
		plan: plan, since: now, program: &plan.Program, frontier: wire.Dawn, panes: map[int64]*pane{},
		incarnations: map[incarnationKey]*incarnation{}, active: map[string][]*incarnation{}, exports: map[wire.ExportID]*lineage{},
	}
}

func (b *book) incarnation(sender string, id wire.ID) *incarnation {
	key := incarnationKey{sender, id}
	if b.incarnations[key] == nil {
		in := &incarnation{
			sender: sender, id: id, order: len(b.incarnations), started: wire.Dawn,
			watermark: wire.Dawn, horizon: wire.Dusk, falseFloor: wire.Dawn, ahead: map[uint64]frameFacts{},
		}
		b.incarnations[key], b.active[sender] = in, append(b.active[sender], in)
	}
	return b.incarnations[key]
}

// pane returns a pane's account, or nil if every window that holds the pane has been judged.
func (b *book) pane(start int64) *pane {
	if b.program.Windowed() && start+b.program.Size <= b.frontier {
		return nil
	}
	if b.panes[start] == nil {
		b.panes[start] = &pane{owed: coverage{}, empty: coverage{}, carried: map[*incarnation]bool{}, exports: map[wire.ExportID]bool{}}
		place, _ := slices.BinarySearch(b.times, start)
		b.times = slices.Insert(b.times, place, start)
	}
	return b.panes[start]
}

// advance moves an incarnation past the frames that are now in order.
func (b *book) advance(in *incarnation) {
	in.advance(func(frame uint64, facts frameFacts) (int64, bool) {
		if b.program.Windowed() {
			return facts.watermark, facts.watermark > in.watermark
		}
		whole := spans{frames(frame, frame+1)}
		return int64(frame + 1), len(whole.minus(b.pane(0).owed[feed{0, in}])) == 0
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
	first, _ := slices.BinarySearch(b.times, b.program.FirstWindow(frontier))
	if first == len(b.times) || !b.program.Windowed() {
		return 0, false
	}
	return b.program.FirstWindow(max(b.times[first], frontier)), true
}

// pass moves the frontier to the end of a window, and forgets what no later window needs.
func (b *book) pass(start int64) {
	b.frontier = start + b.program.Size
	for len(b.times) > 0 && b.times[0] <= start {
		for export := range b.panes[b.times[0]].exports {
			delete(b.exports, export)
		}
		delete(b.panes, b.times[0])
		b.times = b.times[1:]
	}
	next := start + b.program.Every
	for sender, active := range b.active {
		b.active[sender] = slices.DeleteFunc(active, func(in *incarnation) bool {
			for len(in.marks) > 0 && in.marks[0].reaches <= b.frontier {
				in.marks = in.marks[1:]
			}
			in.holes = slices.DeleteFunc(in.holes, func(h hole) bool { return h.until <= next })
			return in.superseded && in.horizon <= next
		})
	}
}

// deliver moves an incarnation with no window past the frames before this one.
func (b *book) deliver(in *incarnation, frame uint64) {
	p, f := b.pane(0), feed{0, in}
	in.delivered, in.holes = frame, nil
	in.marks = slices.DeleteFunc(in.marks, func(m mark) bool { return m.reaches <= int64(frame) })
	_, p.empty[f] = p.empty[f].split(frame)
	if _, p.owed[f] = p.owed[f].split(frame); len(p.owed[f]) == 0 {
		delete(p.owed, f)
		delete(p.empty, f)
		delete(p.carried, in)
	}
}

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
			if own, ok := in.stampAt(end); ok {
				stamp = max(stamp, own)
			}
		}
	}
	return stamp, closed
}

// settled reports whether every sender has ended, and nothing that they sent awaits a verdict.
func (b *book) settled() bool {
	for _, sender := range b.plan.Senders {
		active := b.active[sender.Name]
		if len(active) == 0 || slices.ContainsFunc(active, func(in *incarnation) bool { return !in.finished() }) {
			return false
		}
	}
	for _, p := range b.panes {
		if len(p.owed) > 0 {
			return false
		}
	}
	return len(b.plan.Senders) > 0
}
