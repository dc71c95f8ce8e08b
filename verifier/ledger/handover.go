package ledger

import (
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// A dispatcher numbers the frames that an instance's verdicts give to its outlets.
//
// A downstream window rests on upstream's results, and as much on there being no others. So every stretch of time
// that the watermark passes has a verdict: a result's own, or one that only says how sure it is that there were no rows.
type dispatcher struct {
	// Runs are those of the book's plan. All are under way, or all have ended.
	Runs  []outletRun
	Ended bool
	// Watermark is the instant that they have reached.
	Watermark      int64
	Results, Bytes uint64
	// Judged is later than the time of every result so far, and Horizon than all that frames have been about but the end.
	Judged, Horizon int64
	// Changed says that the computation has, since the runs ended.
	Changed bool
	// Started is when the latest run did.
	Started int64
	// Given has Bytes as of a few recent times, oldest first.
	Given []given
}

type outletRun struct {
	wire.Run
	// Opened is Bytes as of the outlet's first run, and Latest as of its latest frame.
	Opened, Latest uint64
}

type given struct {
	At    time.Time
	Bytes uint64
}

// frameBytes is what a frame counts for beside its parcel, so that Bytes rises with each.
const frameBytes = 1 << 10

// handOn tells the outlets how far the instance has got, where no result has.
func (l *Ledger) handOn() {
	b := l.book
	if b == nil || l.overloaded != "" || l.certificate.Revoked {
		return
	}
	// Under an old revision, windows could pass without a sender that the new one adds.
	current := l.certificate.Revision <= b.plan.Revision
	over := current && l.backlog == 0 && b.over()
	l.openRuns(!over)
	switch {
	case len(l.dispatcher.Runs) == 0 || l.dispatcher.Ended || !current:
	case over:
		l.skipTo(b.pastDoubts())
		l.skipTo(wire.Dusk)
	case b.program.Windowed():
		l.skipTo(b.emptyUntil())
	}
}

// over reports whether no result is to come, until a sender joins.
func (b *book) over() bool {
	_, open := b.nextWindow()
	return b.done() || len(b.plan.Senders) == 0 && !open
}

// emptyUntil returns the start of the first window that has rows, or that a sender may still give some.
func (b *book) emptyUntil() int64 {
	watermark := wire.Dusk
	for _, sender := range b.plan.Senders {
		if len(b.active[sender.Name]) == 0 {
			return wire.Dawn
		}
		for _, in := range b.active[sender.Name] {
			if !in.finished() {
				watermark = min(watermark, in.watermark)
			}
		}
	}
	start, open := b.nextWindow()
	switch {
	case watermark == wire.Dawn || watermark == wire.Dusk && !open:
		return wire.Dawn
	case open:
		return min(start, b.program.FirstWindow(watermark))
	}
	return b.program.FirstWindow(watermark)
}

// pastDoubts returns a window from which on nothing that was lost could have given rows, so that the end of time is not in doubt.
func (b *book) pastDoubts() int64 {
	last := wire.Dawn
	for sender, active := range b.active {
		gone := b.absence(sender)
		last = max(last, gone.until, gone.lateUntil)
		for _, in := range active {
			if in.superseded && !in.ended {
				last = max(last, in.horizon)
			}
			for _, h := range in.holes {
				last = max(last, min(h.until, in.horizon))
			}
			last = max(last, b.program.Grid(in.lastFlaw()))
		}
	}
	if last == wire.Dawn || last >= wire.MaxTime || !b.program.Windowed() {
		return wire.Dawn
	}
	return b.program.Floor(last) + b.program.Every
}

// openRuns begins a run for each outlet that has had none, and with more to come, for all whose run has ended.
func (l *Ledger) openRuns(moreToCome bool) {
	d, outlets := &l.dispatcher, l.book.plan.Outlets
	same := func(run outletRun, outlet wire.Outlet) bool { return run.Address == outlet.Address }
	if slices.EqualFunc(d.Runs, outlets, same) && (!d.Ended || !moreToCome) {
		return
	}
	earlier, started := d.Runs, max(l.now.UnixMicro(), d.Started+1)
	d.Runs = nil
	var fresh, again []wire.ID
	for _, outlet := range outlets {
		run := outletRun{Run: wire.Run{Address: outlet.Address, Started: started, Since: started}, Opened: d.Bytes}
		if d.Horizon > started {
			run.Horizon = d.Horizon
		}
		switch i := slices.IndexFunc(earlier, func(run outletRun) bool { return same(run, outlet) }); {
		case i < 0:
			fresh = append(fresh, run.Address)
		case d.Ended:
			run.Previous, run.Since, run.Opened, again = earlier[i].Started, earlier[i].Since, earlier[i].Opened, append(again, run.Address)
		default:
			run = earlier[i]
		}
		d.Runs = append(d.Runs, run)
	}
	if d.Started = started; d.Ended || len(earlier) == 0 {
		d.Ended, d.Watermark = false, wire.Dawn
	}
	opening := wire.Handover{From: wire.Dawn, Until: wire.Dawn, After: d.Watermark}
	if d.Changed {
		l.passOn(wire.Partial, ruling{}, d.lastResult(), again)
	} else {
		l.passOn(wire.Verified, ruling{}, opening, again)
	}
	d.Changed = false
	// A new outlet lacks the results so far, and nothing has been said to it of the time that the others have passed.
	state := wire.Verified
	if b := l.book; d.Results > 0 || b.skippedFrom(d.Watermark) > wire.Dawn {
		state, opening.Until = wire.Partial, max(b.skippedFrom(d.Watermark), d.Judged)
	}
	l.passOn(state, ruling{}, opening, fresh)
}

// lastResult is about the time of the latest result, and leaves the watermark where it is.
func (d *dispatcher) lastResult() wire.Handover {
	return wire.Handover{From: d.Judged - 1, Until: d.Judged, After: d.Watermark}
}

// handChange tells the outlets that the book's computation is over. Its open windows will have no result. And the next one may give
// any window again, so one downstream must not be Verified with results of both. If it is still open, it then holds the last of this one's.
func (l *Ledger) handChange(next *wire.Plan) {
	b, d := l.book, &l.dispatcher
	start, open := b.nextWindow()
	if len(d.Runs) == 0 || !open && d.Judged == wire.Dawn {
		return
	}
	if l.openRuns(open); d.Ended {
		d.Changed = true // the frame that opens their next runs says so
		return
	}
	h := d.lastResult()
	if open {
		first, last := b.program.Instant(start), b.program.Instant(b.panes.times[len(b.panes.times)-1])
		if h.From, h.Until = min(h.From, first), max(h.Until, last+1); d.Judged == wire.Dawn {
			h.From = first
		}
	}
	why := wire.Finding{Reason: "ComputationChanged", Message: fmt.Sprintf(
		"revision %d computes something else, and its results do not go on from those of revision %d", next.Revision, b.plan.Revision)}
	l.passOn(wire.Partial, ruling{partial: []wire.Finding{why}}, h, d.addresses())
}

// skipTo moves the watermark to the start of a window, over windows that have no verdict.
func (l *Ledger) skipTo(start int64) {
	b, d := l.book, &l.dispatcher
	until := b.program.Instant(start)
	if until <= d.Watermark {
		return
	}
	r, state := b.doubts(d.Watermark, start), wire.Verified
	// What is this node's own fault, its next result will say.
	if slices.ContainsFunc(r.incorrect, func(f wire.Finding) bool { return f.Upstream != nil }) {
		state = wire.Incorrect
	} else if r.faulted() {
		state = wire.Partial
	}
	l.passOn(state, r, wire.Handover{From: b.skippedFrom(d.Watermark), Until: until, After: until}, d.addresses())
	d.Ended = start == wire.Dusk
}

// skippedFrom returns the instant from which windows have had no verdict, and the outlets no word.
func (b *book) skippedFrom(watermark int64) int64 {
	if b.frontier == wire.Dawn {
		return watermark
	}
	return max(watermark, b.program.Instant(b.program.FirstWindow(b.frontier)))
}

// doubts says why the windows from a watermark up to the one at start may have had rows after all.
func (b *book) doubts(watermark, start int64) ruling {
	r := ruling{noResult: true}
	from := max(b.program.Floor(b.program.Grid(b.skippedFrom(watermark))), wire.MinTime-wire.MaxDuration)
	if b.program.Windowed() && from < start {
		b.checkClosed(b.plan, from, min(start-b.program.Every+b.program.Size, wire.Dusk), &r)
	}
	return r
}

// beforeResult sees to it that the outlets have runs, and know of any doubt about the windows before this one, or lesser trust in them.
func (l *Ledger) beforeResult(start int64) {
	if l.openRuns(true); len(l.dispatcher.Runs) == 0 {
		return
	}
	if r := l.book.doubts(l.dispatcher.Watermark, start); r.faulted() || r.grade != (grade{}) {
		l.skipTo(start)
	}
}

// handResult gives the outlets a result's verdict, and its parcels unless it is Incorrect. Whoever made such a
// result chose its values, and could learn about the true ones from what they then do downstream.
func (l *Ledger) handResult(verdict *wire.Verdict, c claim, stamp int64) {
	b, d := l.book, &l.dispatcher
	d.Results++
	h := wire.Handover{From: l.now.UnixMicro(), Before: d.Watermark, After: d.Watermark, Stamp: stamp}
	if b.program.Windowed() {
		h.From, d.Judged = b.program.Instant(c.start), max(d.Judged, b.program.Instant(c.start)+1)
		h.Before, h.After = max(d.Watermark, h.From), max(d.Watermark, b.program.Instant(c.start+b.program.Every))
	}
	if len(d.Runs) == 0 {
		return
	}
	frames := uint64(1)
	if h.Until = h.From + 1; c.parcels != nil && verdict.State != wire.Incorrect {
		outlets := uint64(len(c.plan.Outlets))
		h.Parcels, frames = &c.parcels.Dispatch, uint64(c.parcels.Count)/outlets
		d.Bytes += c.parcels.bytes / outlets
	}
	verdict.Handover = l.hand(h, frames, d.addresses())
}

func (d *dispatcher) addresses() (all []wire.ID) {
	for _, run := range d.Runs {
		all = append(all, run.Address)
	}
	return all
}

// passOn issues a verdict that is for the outlets alone, and gives one frame to those at these addresses.
func (l *Ledger) passOn(state wire.State, r ruling, h wire.Handover, to []wire.ID) {
	if len(to) == 0 {
		return
	}
	h.Before = l.dispatcher.Watermark
	findings := slices.Concat(r.incorrect, r.partial)
	verdict := wire.Verdict{State: state, Passed: true, Findings: findings[:min(len(findings), maxVerdictFindings)], Handover: l.hand(h, 1, to)}
	l.issueGraded(verdict, l.book.plan, r.and(l.book.standing()))
}

func (l *Ledger) hand(h wire.Handover, frames uint64, to []wire.ID) *wire.Handover {
	d := &l.dispatcher
	d.Watermark, d.Bytes = h.After, d.Bytes+frames*frameBytes
	if h.Results, h.Bytes = d.Results, d.Bytes; h.Stamp == wire.Dawn || h.Stamp == 0 {
		h.Stamp = l.now.UnixMicro()
	}
	if h.Until < wire.Dusk {
		d.Horizon = max(d.Horizon, h.Until)
	}
	for i := range d.Runs {
		run := d.Runs[i].Run
		if slices.Contains(to, run.Address) {
			run.Frames, d.Runs[i].Latest = frames, d.Bytes
		}
		h.Runs, d.Runs[i].First = append(h.Runs, run), run.First+run.Frames
	}
	d.note(l.now, l.certificate.QuietAfter/4)
	return &h
}

// note keeps Given at times that are about so far apart.
func (d *dispatcher) note(now time.Time, apart time.Duration) {
	const most = 8
	if n := len(d.Given); n > 1 && d.Given[n-1].At.Sub(d.Given[n-2].At) < apart {
		d.Given = d.Given[:n-1]
	}
	d.Given = append(d.Given[max(0, len(d.Given)+1-most):], given{now, d.Bytes})
}

// givenBy returns what the outlets had been given by a time, or a little less.
func (d *dispatcher) givenBy(at time.Time) (bytes uint64) {
	for _, then := range d.Given {
		if !then.At.After(at) {
			bytes = then.Bytes
		}
	}
	return bytes
}
