package ledger

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// applySender books the records that are about a sender and its frames.
func (l *Ledger) applySender(lane *lane, record *wire.Record) {
	if record.Sender >= len(lane.plan.Senders) {
		l.reject(fmt.Errorf("lane %v names a sender that its plan does not have", lane.id))
		return
	}
	if until, ok := record.TimeOut(); ok {
		l.timeOut(lane, record.Sender, until)
		return
	}
	sender := lane.plan.Senders[record.Sender]
	switch in := lane.sessions[record.Sender]; {
	case record.Kind == wire.RecordSession:
		lane.sessions[record.Sender] = l.session(lane.plan, sender, record.ID, record.Session)
	case in == nil || (record.Kind == wire.RecordGap && in.id != record.ID):
		l.reject(fmt.Errorf("lane %v speaks of an incarnation of %q that it has not admitted", lane.id, sender.Name))
	case record.Kind == wire.RecordGap:
		l.gap(lane.plan, in, record.Number)
	default:
		l.ingest(lane, in, record)
	}
}

func (l *Ledger) session(plan *wire.Plan, sender wire.Sender, id wire.ID, hello *wire.SessionRecord) *incarnation {
	b := l.book
	in := b.incarnation(sender, id)
	if !in.joined {
		source := &plan.Manifest.Sources[sender.Source]
		in.joined, in.previous, in.started, in.stamp = true, hello.Previous, hello.Started, l.now.UnixMicro()
		in.stages, in.maxDelay = b.program.Fed(sender.Source), source.Time.MaxDelay.Microseconds()
		b.drained = false
		if in.previous != (wire.ID{}) {
			b.incarnation(sender, in.previous)
		}
		l.succeed(plan, in, hello.Horizon, source)
	}
	b.admitted(hello.Floor)
	// Rows may count as late only for windows that really have closed.
	if b.program.Windowed() && hello.Floor > max(b.frontier, in.falseFloor) {
		in.falseFloor = hello.Floor
		l.notice(wire.Incorrect, plan, b.falseFloor(in))
	}
	return in
}

func (b *book) falseFloor(in *incarnation) wire.Finding {
	return wire.Finding{Reason: "RowsDiscarded", Sender: in.sender, Message: fmt.Sprintf(
		"the node had the rows of %q before %s counted as late, though their windows were open", in.sender, b.paneText(in.falseFloor))}
}

// succeed puts a new incarnation in its place among its sender's others. The sender itself signed
// that it started again, so the engine need not declare what that cost.
func (l *Ledger) succeed(plan *wire.Plan, in *incarnation, horizon int64, source *wire.Source) {
	maxAhead, linked := source.Time.MaxAhead.Microseconds(), source.Upstream != nil
	for _, other := range slices.Clone(l.book.active[in.sender]) {
		// With no link between two, only the clock bounds the rows of the earlier.
		earlier, bound := other, in.started+maxAhead+1
		switch {
		case other == in:
			continue
		case other.id == in.previous:
			bound = horizon
		case other.previous == in.id:
			continue // which bounded this one when it joined
		case other.started > in.started && linked:
			earlier, bound = in, wire.Dusk // only a cheat takes the centre's runs out of order
		case linked:
			bound = max(bound, horizon) // upstream's rows may be ahead of the centre's clock
		case other.started > in.started:
			earlier, bound = in, other.started+maxAhead+1
		}
		cut := !earlier.finished() && bound > wire.Dawn
		if earlier.supersede(gridBound(l.book.program, bound)); cut {
			l.notice(wire.Partial, plan, senderRestarted(earlier))
		}
		l.writeOff(plan, earlier)
	}
}

// writeOff reports the frames with no window that still lack a result when their sender is gone.
// A node that crashed before it emitted them cannot have them again.
func (l *Ledger) writeOff(plan *wire.Plan, in *incarnation) {
	if l.book.program.Windowed() {
		return
	}
	var owed spans
	for f := range in.feeds() {
		owed.addAll(l.book.pane(0).owed[f])
	}
	if len(owed) > 0 {
		l.notice(wire.Partial, plan, missing(plan, in, in.firstStage(), owed, true))
		l.book.deliver(in, owed[len(owed)-1].to.frame())
	}
}

func senderRestarted(in *incarnation) wire.Finding {
	return wire.Finding{Reason: "SenderRestarted", Sender: in.sender, Frames: fmt.Sprint(in.next, "-"), Message: fmt.Sprintf(
		"sender %q started again before it had ended; whatever it had taken from frame %d on is lost", in.sender, in.next)}
}

// gap books the engine's word that frames are lost. That can make a result Partial, and never Verified.
func (l *Ledger) gap(plan *wire.Plan, in *incarnation, before uint64) {
	before = min(before, maxFrame)
	in.lostBefore, l.book.lost = max(in.lostBefore, before), true
	for _, h := range l.book.skipTo(in, before, true) {
		l.notice(wire.Partial, plan, h.finding(plan, in))
	}
}

func (l *Ledger) ingest(lane *lane, in *incarnation, record *wire.Record) {
	b, plan, frame, ingest := l.book, lane.plan, record.Number, record.Ingest
	whole := frames(frame, frame+1)
	rows := span{at(frame, ingest.FromRow), at(frame, ingest.ToRow)}
	if ingest.Finished {
		rows.to = whole.to
	}
	if ingest.FromRow == 0 {
		lane.split = nil
	}
	if rows != whole && lane.split == nil {
		lane.split = coverage{}
	}

	stage := ingest.Stage
	for _, output := range ingest.Outputs {
		f := feed{output.Pane, in, stage}
		if lane.arrays[output.Array] == nil {
			lane.arrays[output.Array] = newLineage(stage)
		}
		array := lane.arrays[output.Array]
		array.require(in.stages.Has(stage) && array.stage == stage && array.job == nil, plan, stage, "a frame went into an array of another stage")
		array.cover(f, spans{rows})
		if lane.split != nil {
			lane.split.add(f, spans{rows})
		}
		closed := b.program.Windowed() && output.Pane < b.frontier
		// A frame that is ingested again, under a lower floor, can give rows that were late before.
		unforeseen := !in.seen(frame)
		if p := b.pane(output.Pane); p != nil && frame >= in.delivered {
			if unforeseen = len(p.owed.add(f, spans{whole})) == 0; ingest.Carried {
				p.carried[in] = true
			}
		}
		if closed && unforeseen {
			b.spoil(fmt.Sprintf("rows of %q came for the pane at %s after it had been judged", in.sender, b.paneText(output.Pane)))
		}
		if closed && !in.seen(frame) && !in.tooLate {
			in.tooLate = true
			l.notice(wire.Partial, plan, wire.Finding{Reason: "RowsAfterClose", Sender: in.sender, Frames: fmt.Sprint(frame), Message: fmt.Sprintf(
				"rows of %q came for the pane at %s, after a window that holds it had its verdict", in.sender, b.paneText(output.Pane))})
		}
	}
	if ingest.Finished {
		l.finishStage(lane, in, record)
	}
}

// finishStage books a frame that one stage is done with. Once the last is, the frame has been seen.
func (l *Ledger) finishStage(lane *lane, in *incarnation, record *wire.Record) {
	frame, ingest := record.Number, record.Ingest
	// Each go at this frame is on record, so the rows of it that a pane did not get are none of that pane's.
	for f, got := range lane.split {
		if p := l.book.pane(f.pane); p != nil && frame >= in.delivered {
			p.empty.add(f, spans{frames(frame, frame+1)}.minus(got))
		}
	}
	if lane.split = nil; ingest.Late > 0 {
		l.book.countedLate(in)
	}
	if ingest.Stage != in.lastStage() || in.seen(frame) {
		return
	}
	if ingest.Late > 0 && in.provenance != nil {
		l.cameLate(lane.plan, record.Sender, in)
	}
	l.rows.Read += ingest.Rows + ingest.Rejected
	l.rows.Rejected += ingest.Rejected
	l.rows.Late += ingest.Late
	in.ahead[frame] = frameFacts{watermark: ingest.Watermark, stamp: ingest.Stamp, ingested: l.read(lane, record), end: ingest.End}
	l.book.advance(in)
}
