package ledger

import (
	"fmt"
	"maps"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// maxVerdictFindings bounds a verdict's size. Those that make it Incorrect come first.
const maxVerdictFindings = 16

// A claim is a result as its lane recorded it. A window that was passed over has one with no result.
type claim struct {
	plan    *wire.Plan
	start   int64
	lineage *lineage
	result  *wire.ResultRef
	parcels *heldParcels
	// altered says that the bytes which arrived are not the ones that the lane made.
	altered bool
	// lane is the order of the one that made the result, and emittedMillis its clock when that was complete.
	lane          int
	emittedMillis int64
}

// A ruling collects what the checks find.
type ruling struct {
	incorrect, partial, stale []wire.Finding
	grade
	// noResult says that it is on windows that have none, and beforeAll that they come before the computation's first.
	noResult, beforeAll bool
}

func (r *ruling) faulted() bool { return len(r.incorrect)+len(r.partial) > 0 }

// add files a finding. One that is excused makes the result Partial, and any other Incorrect.
func (r *ruling) add(excused bool, finding wire.Finding) {
	if excused {
		r.partial = append(r.partial, finding)
	} else {
		r.incorrect = append(r.incorrect, finding)
	}
}

func (l *Ledger) judge(c claim) {
	b := l.book
	if !b.program.Windowed() {
		l.judgeFrames(c)
		return
	}
	if c.start+b.program.Size <= b.frontier {
		return // computed again after a crash: the first verdict stands
	}
	l.findDropped(c)
	// Windows come in order, so an earlier one with rows will now never have its result.
	for start, ok := b.nextWindow(); ok && start < c.start; start, ok = b.nextWindow() {
		if l.judgeWindow(claim{plan: c.plan, start: start, lineage: newLineage(0)}); l.issuedTooMany() {
			return
		}
	}
	l.judgeWindow(c)
}

// findDropped makes a hole of each frame that is unseen and before the one that closes the window.
// The lane has cited all its evidence, so the node dropped it. If it could have fed an earlier window,
// which now has no rows that the ledger knows of, that is a finding of its own.
func (l *Ledger) findDropped(c claim) {
	b, end := l.book, c.start+l.book.program.Size
	for _, sender := range c.plan.Senders {
		for _, in := range b.active[sender.Name] {
			if !in.owes(c.start, end) || in.superseded || b.closedWithout(c.plan, in.sender, end) {
				continue
			}
			for _, h := range b.skipTo(in, in.firstClosing(end), false) {
				if b.program.FirstWindow(max(h.from, b.frontier)) < c.start {
					l.notice(wire.Incorrect, c.plan, missing(c.plan, in, in.firstStage(), spans{h.frames}, false))
				}
			}
		}
	}
}

func (l *Ledger) judgeWindow(c claim) {
	b, end := l.book, c.start+l.book.program.Size
	l.beforeResult(c.start)
	var r ruling
	b.checkClaim(c, &r)
	if c.lineage.fault == nil && len(b.panes.between(c.start, end)) == 0 {
		r.add(false, wire.Finding{Reason: "OffPlan", Step: stageName(c.plan, c.lineage.stage), Message: "a result was made for a window that has no rows"})
	}
	b.checkClosed(c.plan, c.start, end, &r)
	b.checkPanes(c, b.due, &r)
	if c.result == nil && len(r.incorrect) > 0 {
		r.incorrect = slices.Insert(r.incorrect, 0, wire.Finding{Reason: "ResultWithheld", Message: "the window has rows, and the node went past it without a result"})
	}
	stamp, _ := b.closedAt(c.plan, c.start)
	due := mark{stamp: stamp, ingested: b.closedInTEE(c.plan, c.start)}
	l.checkCertified(c, stamp, &r)
	b.checkDescent(c, &r)
	b.descend(c.start, &r)
	b.noteOvertaken(c.start, end)
	b.pass(c.start)
	l.conclude(c, r, &wire.Window{Start: b.instant(c.start), End: b.instant(end)}, due)
}

// judgeFrames judges a result that has no window. It answers for every frame of its sender from the
// last result's to its own, so one that was dropped or withheld shows in the next.
func (l *Ledger) judgeFrames(c claim) {
	b, p := l.book, l.book.pane(0)
	fresh := slices.ContainsFunc(c.lineage.covers.feeds(), func(f feed) bool {
		_, after := c.lineage.covers[f].split(f.from.delivered)
		return len(after) > 0
	})
	if !fresh && c.lineage.fault == nil {
		return // emitted again after a crash
	}
	l.beforeResult(c.start)
	var r ruling
	b.checkClaim(c, &r)
	oldest := mark{stamp: wire.Dawn}
	feeds := c.lineage.covers.feeds()
	for i, first := range feeds {
		in := first.from
		if i > 0 && feeds[i-1].from == in {
			continue
		}
		// One stage's rows of a frame make those of all the others due.
		var covered spans
		for f := range in.feeds() {
			covered.addAll(c.lineage.covers[f])
			if again, _ := c.lineage.covers[f].split(in.delivered); len(again) > 0 {
				r.add(false, countedTwice(c.plan, f, again))
			}
		}
		if len(covered) == 0 {
			continue
		}
		reached := max(in.delivered, (covered[len(covered)-1].to-1).frame()+1)
		b.skipTo(in, reached, false)
		in.checkProvenance(int64(in.delivered), int64(reached), &r)
		for _, h := range in.holes {
			if h.frames.from.frame() < reached { // a later one is for the result that passes it
				r.add(h.declared, h.finding(c.plan, in))
			}
		}
		for f := range in.feeds() {
			due, _ := p.owed[f].split(reached)
			b.checkCovered(c, f, due, &r)
		}
		// The result is as late as its oldest frame.
		if own, ok := in.markAt(int64(covered[0].from.frame() + 1)); ok && (oldest.stamp == wire.Dawn || own.stamp < oldest.stamp) {
			oldest = own
		}
		b.deliver(in, reached)
	}
	l.conclude(c, r, nil, oldest)
}

// checkClaim holds a result against its own lane's records.
func (b *book) checkClaim(c claim, r *ruling) {
	if c.altered {
		r.add(false, wire.Finding{Reason: "ResultAltered", Step: stageName(c.plan, len(b.program.Stages)-1),
			Message: "the bytes that arrived are not the ones that the TA made"})
	}
	if c.plan.Revision < b.plan.Revision {
		r.add(false, rolledBack(c.plan, b.plan))
	}
	c.checkLineage(r)
}

func (c claim) checkLineage(r *ruling) {
	if c.lineage.fault != nil {
		r.add(false, *c.lineage.fault)
	}
	for _, f := range c.lineage.twice.feeds() {
		r.add(false, countedTwice(c.plan, f, c.lineage.twice[f]))
	}
}

// checkClosed asks whether any sender could still have rows for these panes that no lane has seen.
func (b *book) checkClosed(plan *wire.Plan, start, end int64, r *ruling) {
	b.checkAbsences(plan, start, end, r)
	for _, sender := range plan.Senders {
		if len(b.active[sender.Name]) == 0 && !b.closedWithout(plan, sender.Name, end) {
			r.add(false, wire.Finding{Reason: "SenderMissing", Sender: sender.Name, Message: fmt.Sprintf(
				"the window was closed before sender %q had sent anything", sender.Name)})
		}
	}
	for _, name := range b.senders() {
		for _, in := range b.active[name] {
			if listed(plan, name) || b.fed(in, start, end) {
				b.checkIncarnation(plan, in, start, end, r)
			}
		}
	}
}

// checkCertified keeps a node from running an old revision to leave out a sender that it has been certified for.
func (l *Ledger) checkCertified(c claim, closed int64, r *ruling) {
	for _, name := range slices.Sorted(maps.Keys(l.certified)) {
		if c.plan.Revision < l.certificate.Revision && !listed(c.plan, name) && l.certified[name].Before(instant(closed)) {
			r.add(true, wire.Finding{Reason: "RevisionOutdated", Sender: name, Message: fmt.Sprintf(
				"the window was closed under revision %d, without sender %q, which revision %d had added", c.plan.Revision, name, l.certificate.Revision)})
		}
	}
}

func (b *book) checkIncarnation(plan *wire.Plan, in *incarnation, start, end int64, r *ruling) {
	switch {
	case !in.owes(start, end):
	case !listed(plan, in.sender):
		r.add(true, wire.Finding{Reason: "SenderRemoved", Sender: in.sender, Message: fmt.Sprintf(
			"sender %q was removed while the window was open, so only some of its rows are in it", in.sender)})
	case in.superseded:
		r.add(true, senderRestarted(in))
	case b.closedWithout(plan, in.sender, end):
	default:
		r.add(false, wire.Finding{Reason: "ClosedEarly", Sender: in.sender, Step: stageName(plan, in.firstStage()), Frames: fmt.Sprint(in.next, "-"),
			Message: fmt.Sprintf("the window was closed before the watermark of %q had reached its end", in.sender)})
	}
	for _, h := range in.holes {
		// A hole that no frame follows has no end. A result ends it, by taking the frontier past the horizon.
		if h.from < end && start < h.until && (start < in.horizon || !r.noResult) {
			r.add(h.declared, h.finding(plan, in))
		}
	}
	if start < in.falseFloor {
		r.add(false, b.falseFloor(in))
	}
	in.checkProvenance(b.program.Instant(start), b.program.Instant(end), r)
}

// fed reports whether the incarnation gave rows to these panes.
func (b *book) fed(in *incarnation, start, end int64) bool {
	for _, pane := range b.panes.between(start, end) {
		for stage := range in.stages.All() {
			if len(b.panes.at[pane].owed[feed{pane, in, stage}]) > 0 {
				return true
			}
		}
	}
	return false
}

func listed(plan *wire.Plan, sender string) bool {
	return slices.ContainsFunc(plan.Senders, func(s wire.Sender) bool { return s.Name == sender })
}

// checkPanes asks whether a claim covers all that its window is owed by these source stages.
func (b *book) checkPanes(c claim, stages wire.StageSet, r *ruling) {
	for _, start := range b.panes.between(c.start, c.start+b.program.Size) {
		p := b.panes.at[start]
		for _, f := range p.owed.feeds() {
			if stages.Has(f.stage) {
				b.checkCovered(c, f, p.owed[f], r)
			}
		}
	}
}

// checkCovered asks whether the result holds all that the lanes saw a feed give.
func (b *book) checkCovered(c claim, f feed, owed spans, r *ruling) {
	p := b.panes.at[f.pane]
	// The sender may have sent them again since, as new rows, and the host may have kept the old frames.
	if p.carried[f.from] {
		r.add(true, wire.Finding{Reason: "ComputationChanged", Sender: f.from.sender, Message: fmt.Sprintf(
			"it holds rows that sender %q sealed for the computation before this one", f.from.sender)})
	}
	lost, dropped := owed.minus(p.empty[f]).minus(c.lineage.covers[f]).split(f.from.lostBefore)
	if f.from.superseded || !listed(c.plan, f.from.sender) {
		// After a crash, only the sender could have sent them again, and it is gone.
		lost, dropped = append(lost, dropped...), nil
	}
	switch {
	case len(dropped) == 0:
	case f.pane < b.absence(f.from.sender).until:
		r.add(true, leftOut(c.plan, f, dropped))
	default:
		r.add(false, missing(c.plan, f.from, f.stage, dropped, false))
	}
	if len(lost) > 0 {
		r.add(true, missing(c.plan, f.from, f.stage, lost, true))
	}
}

func (h hole) finding(plan *wire.Plan, in *incarnation) wire.Finding {
	return missing(plan, in, in.firstStage(), spans{h.frames}, h.declared)
}

func missing(plan *wire.Plan, in *incarnation, stage int, which spans, declared bool) wire.Finding {
	finding := wire.Finding{Reason: "FrameMissing", Sender: in.sender, Step: stageName(plan, stage), Frames: which.String()}
	finding.Message = fmt.Sprintf("frames %s of sender %q were left out", finding.Frames, in.sender)
	if declared {
		finding.Reason, finding.Message = "FramesLost", fmt.Sprintf("the node lost frames %s of sender %q", finding.Frames, in.sender)
	}
	return finding
}

func countedTwice(plan *wire.Plan, f feed, which spans) wire.Finding {
	return wire.Finding{Reason: "FrameRepeated", Sender: f.from.sender, Step: stageName(plan, f.stage), Frames: which.String(),
		Message: fmt.Sprintf("frames %s of sender %q were counted more than once", which, f.from.sender)}
}

// conclude turns a ruling into a verdict. due is the frame which made the result due.
func (l *Ledger) conclude(c claim, r ruling, window *wire.Window, due mark) {
	verdict := wire.Verdict{Window: window, Result: c.result, Findings: append(r.incorrect, r.partial...)}
	verdict.Findings = verdict.Findings[:min(len(verdict.Findings), maxVerdictFindings)]
	if due.stamp != wire.Dawn {
		verdict.Delay = max(0, l.now.Sub(instant(due.stamp)))
	}
	if c.result != nil {
		verdict.OutputDelay = due.ingested.until(c.lane, c.emittedMillis)
	}
	for _, f := range c.lineage.covers.feeds() {
		if !slices.Contains(verdict.Present, f.from.sender) {
			verdict.Present = append(verdict.Present, f.from.sender)
		}
	}
	slices.Sort(verdict.Present)

	switch freshness := c.plan.Manifest.Freshness; {
	case len(r.incorrect) > 0:
		verdict.State = wire.Incorrect
	case len(r.partial) > 0 || c.result == nil:
		verdict.State = wire.Partial
	case len(r.stale) > 0:
		verdict.State, verdict.Findings = wire.Stale, r.stale[:min(len(r.stale), maxVerdictFindings)]
	case verdict.Delay > freshness:
		verdict.State = wire.Stale
		verdict.Findings = []wire.Finding{resultLate(&verdict, freshness)}
	default:
		verdict.State = wire.Verified
	}
	l.handResult(&verdict, c, due.stamp)
	l.issueGraded(verdict, c.plan, r.grade)
}
