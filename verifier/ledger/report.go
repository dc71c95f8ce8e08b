package ledger

import (
	"fmt"
	"math"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// A trouble is a reason for an instance not to be Verified.
type trouble struct {
	state           wire.State
	reason, message string
	// peer is the instance that it lies with, if that is another.
	peer *wire.Peer
}

// Report says how the instance stands at a time. It changes nothing. The caller sets ValidUntil.
func (l *Ledger) Report(now time.Time) wire.InstanceReport {
	return l.ReportAmong(now, Peers{Report: func(wire.Instance) *wire.InstanceReport { return nil }, BacklogBytes: math.MaxInt64})
}

// ReportAmong is Report for an instance that may read other pipelines, or be read by them.
func (l *Ledger) ReportAmong(now time.Time, peers Peers) wire.InstanceReport {
	report := wire.InstanceReport{
		Instance: l.instance, State: wire.Verified, Results: l.results, Rows: l.rows,
		Frontier: l.frontier(), Findings: slices.Clone(l.findings), Open: l.open.report(), Publishers: l.relay.publishers(),
	}
	if l.certificate != nil {
		report.Trust = l.certificate.Trust
	}
	if l.book != nil {
		inputs := l.book.standing()
		report.Revision, report.Unsealed = l.book.plan.Revision, l.book.plan.Manifest.Unsealed() || inputs.unsealed
		report.Trust, report.Gave, report.Took = inputs.lower(report.Trust), l.gave(now), l.took()
		report.Results.Pending, _ = l.due()
	}
	// In order of gravity. Each check may count on those before it having passed.
	for _, check := range []func(time.Time) *trouble{
		l.everIncorrect, l.notFollowed, l.notStarted, l.nodeQuiet, l.resultOverdue,
		func(time.Time) *trouble { return l.heldBack(peers) }, func(now time.Time) *trouble { return l.upstreamTrouble(now, peers) },
		l.senderQuiet, l.lastVerdict,
	} {
		if found := check(now); found != nil {
			report.State, report.Reason, report.Message, report.Peer = found.state, found.reason, found.message, found.peer
			break
		}
	}
	return report
}

// Heard returns when the last new lane start or audit segment arrived.
func (l *Ledger) Heard() time.Time { return l.heard }

// due counts the results that are owed or that wait for evidence, and returns the stamp of the oldest.
func (l *Ledger) due() (count, oldest int64) {
	b, oldest := l.book, wire.Dusk
	for start, ok := b.nextWindow(); ok && count < wire.MaxWindowPanes; start, ok = b.windowAfter(start + b.program.Size) {
		stamp, closed := b.closedAt(b.plan, start)
		if !closed {
			break
		}
		count, oldest = count+1, min(oldest, stamp)
	}
	if !b.program.Windowed() {
		for _, in := range b.incarnations {
			if len(in.marks) > 0 {
				count, oldest = count+int64(len(in.marks)), min(oldest, in.marks[0].stamp)
			}
		}
	}
	if l.relay != nil && !l.relay.Tally.empty() {
		count = 1
	}
	if count == 0 && l.backlog > 0 {
		count = max(1, int64(len(l.parts.results)))
	}
	return count, oldest
}

func (l *Ledger) everIncorrect(time.Time) *trouble {
	if l.book == nil || l.book.incorrect == nil {
		return nil
	}
	return &trouble{state: wire.Incorrect, reason: l.book.incorrect.Reason, message: l.book.incorrect.Message, peer: l.book.incorrect.Upstream}
}

func (l *Ledger) notFollowed(time.Time) *trouble {
	switch {
	case l.overloaded != "":
		return &trouble{state: wire.Stale, reason: "Overloaded", message: l.overloaded}
	case l.certificate == nil:
		return &trouble{state: wire.Pending, reason: "NotCertified", message: "the node has not yet attested to this pipeline"}
	case l.certificate.Revoked:
		return &trouble{state: wire.Stale, reason: "CertificateRevoked", message: "the node's evidence is no longer accepted"}
	}
	return nil
}

func (l *Ledger) notStarted(time.Time) *trouble {
	if l.book != nil {
		return nil
	}
	return &trouble{state: wire.Pending, reason: "NotStarted", message: "the node has not yet started this pipeline"}
}

func (l *Ledger) nodeQuiet(now time.Time) *trouble {
	if now.Sub(l.heard) <= l.certificate.QuietAfter {
		return nil
	}
	return &trouble{state: wire.Stale, reason: "NodeQuiet", message: "the node has sent no audit segment since " + l.heard.Format(time.RFC3339)}
}

func (l *Ledger) resultOverdue(now time.Time) *trouble {
	for _, lane := range l.live {
		if len(lane.backlog) > 0 && now.Sub(lane.waiting) > l.certificate.QuietAfter {
			return &trouble{state: wire.Stale, reason: "EvidenceOverdue", message: "the verifier still waits for " + l.blocks(lane)}
		}
	}
	if _, oldest := l.due(); oldest == wire.Dusk || now.Sub(instant(oldest)) <= l.book.plan.Manifest.Freshness+l.certificate.QuietAfter {
		return nil
	}
	message := "frames with rows have no result"
	if start, ok := l.book.nextWindow(); ok {
		message = fmt.Sprintf("the window at %s has rows and has closed, and it has no result", l.book.paneText(start))
	}
	return &trouble{state: wire.Stale, reason: "ResultOverdue", message: message}
}

func (l *Ledger) senderQuiet(now time.Time) *trouble {
	for i, sender := range l.book.plan.Senders {
		if _, linked := l.book.plan.Behind(sender); linked {
			continue // it sends only when upstream has a verdict
		}
		active := l.book.active[sender.Name]
		if len(active) == 0 && now.Sub(l.book.since) > l.certificate.QuietAfter {
			message := fmt.Sprintf("sender %q has never connected, and windows wait for it", sender.Name)
			if l.book.plan.IdleTimeout(i) > 0 {
				message += " until its idleTimeout"
			}
			return &trouble{state: wire.Stale, reason: "SenderQuiet", message: message}
		}
		for _, in := range active {
			if last := instant(in.stamp); !in.finished() && now.Sub(last) > l.certificate.QuietAfter {
				return &trouble{state: wire.Stale, reason: "SenderQuiet", message: fmt.Sprintf("sender %q has sent nothing since %s", sender.Name, last.Format(time.RFC3339))}
			}
		}
	}
	return nil
}

func (l *Ledger) lastVerdict(time.Time) *trouble {
	switch {
	case l.latest == nil && l.book.plan.Manifest.Relay != nil:
		return &trouble{state: wire.Pending, reason: "NoResults", message: "no message has come yet"}
	case l.latest == nil && !l.book.drained:
		return &trouble{state: wire.Pending, reason: "NoResults", message: "no result is due yet"}
	case l.latest == nil || len(l.latest.Findings) == 0:
		return nil
	case !l.latest.State.Correct() && len(l.open.listed) == 0:
		// A person's word verifies nothing.
		return &trouble{state: wire.Pending, reason: "Acknowledged", message: "the findings of the latest verdict are acknowledged, and there has been none since"}
	}
	return &trouble{state: l.latest.State, reason: l.latest.Findings[0].Reason, message: l.latest.Findings[0].Message, peer: l.latest.Findings[0].Upstream}
}
