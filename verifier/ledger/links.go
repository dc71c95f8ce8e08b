package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// Peers is how the instances at the other ends of an instance's links stand. It bears on reports, and never on a verdict.
type Peers struct {
	// Report returns an instance's latest, or nil.
	Report func(wire.Instance) *wire.InstanceReport
	// BacklogBytes is how far an outlet may fall behind before the instance is held back.
	BacklogBytes uint64
}

// Held says why the instance is to take no frames until a downstream one has caught up. It is empty if it need not wait.
func (l *Ledger) Held(peers Peers) string {
	if l.book == nil {
		return ""
	}
	return cmp.Or(l.heldBack(peers), &trouble{}).message
}

// Certified returns the instance's plan and key, as the verifier last certified them. The plan is nil if it has not, or no longer does.
func (l *Ledger) Certified() (*wire.Plan, wire.Public) {
	if l.certificate == nil || l.certificate.Revoked {
		return nil, wire.Public{}
	}
	return l.plan(l.certificate.Plan), l.certificate.Key
}

func (l *Ledger) gave(now time.Time) (flows []wire.Flow) {
	d := &l.dispatcher
	for _, run := range d.Runs {
		flow := wire.Flow{Address: run.Address, Bytes: d.Bytes}
		if due := d.givenBy(now.Add(-l.certificate.QuietAfter)); due > run.Opened {
			flow.Due = min(due, run.Latest)
		}
		flows = append(flows, flow)
	}
	return flows
}

func (l *Ledger) took() (flows []wire.Flow) {
	plan := l.book.plan
	for _, sender := range plan.Senders {
		if upstream, linked := plan.Behind(sender); linked {
			flows = append(flows, wire.Flow{Address: plan.Address(int(sender.Source), l.certificate.Key), Node: upstream.Node, Bytes: l.intakes[sender.Name].Bytes})
		}
	}
	return flows
}

func (l *Ledger) heldBack(peers Peers) *trouble {
	d := &l.dispatcher
	for i, outlet := range l.book.plan.Outlets[:min(len(l.book.plan.Outlets), len(d.Runs))] {
		taken := d.Runs[i].Opened
		if report := peers.Report(outlet.To.Instance); report != nil {
			ours := func(flow wire.Flow) bool { return flow.Address == outlet.Address && flow.Node == l.instance.Node }
			if at := slices.IndexFunc(report.Took, ours); at >= 0 {
				taken = max(taken, report.Took[at].Bytes)
			}
		}
		if d.Bytes > taken+peers.BacklogBytes {
			return &trouble{state: wire.Stale, reason: "HeldBack", peer: &outlet.To, message: fmt.Sprintf(
				"%v has yet to take %s of results, so senders wait", outlet.To, wire.SizeText(int(d.Bytes-taken)>>10<<10))}
		}
	}
	return nil
}

// upstreamTrouble returns the gravest of the troubles of the instances that this one reads.
func (l *Ledger) upstreamTrouble(now time.Time, peers Peers) *trouble {
	var troubles []*trouble
	plan := l.book.plan
	for _, sender := range plan.Senders {
		if upstream, linked := plan.Behind(sender); linked {
			if found := l.linkTrouble(now, sender, upstream, peers.Report(upstream.Instance)); found != nil {
				found.peer, troubles = &upstream, append(troubles, found)
			}
		}
	}
	if len(troubles) == 0 {
		return nil
	}
	gravity := func(t *trouble) int {
		return slices.Index([]wire.State{wire.Incorrect, wire.Stale, wire.Pending}, t.state)
	}
	gravest := slices.MinFunc(troubles, func(a, b *trouble) int { return cmp.Compare(gravity(a), gravity(b)) })
	if len(troubles) > 1 {
		gravest.message += fmt.Sprintf(" (and %d more upstream instances have trouble)", len(troubles)-1)
	}
	return gravest
}

func (l *Ledger) linkTrouble(now time.Time, sender wire.Sender, upstream wire.Peer, report *wire.InstanceReport) *trouble {
	var gave []wire.Flow
	if report != nil {
		gave = report.Gave
	}
	address := l.book.plan.Address(int(sender.Source), l.certificate.Key)
	ours := slices.IndexFunc(gave, func(flow wire.Flow) bool { return flow.Address == address })
	// If it waits for this instance, the trouble is here.
	waitsForUs := report != nil && report.Reason == "HeldBack" && report.Peer != nil && report.Peer.Instance == l.instance
	switch {
	case report != nil && report.State == wire.Incorrect:
		return &trouble{state: wire.Incorrect, reason: "UpstreamIncorrect", message: fmt.Sprintf("%v is Incorrect: %s", upstream, report.Message)}
	case report != nil && now.After(report.ValidUntil):
		return &trouble{state: wire.Stale, reason: "UpstreamStale", message: fmt.Sprintf("no verifier has reported on %v lately", upstream)}
	case report != nil && report.State == wire.Stale && !waitsForUs:
		return &trouble{state: wire.Stale, reason: "UpstreamStale", message: fmt.Sprintf("%v is Stale: %s", upstream, report.Message)}
	case ours < 0:
		found := &trouble{state: wire.Pending, reason: "NotLinked", message: fmt.Sprintf("%v does not seal its results for this instance yet", upstream)}
		if now.Sub(l.book.since) > l.certificate.QuietAfter {
			found.state = wire.Stale
		}
		return found
	case waitsForUs || l.intakes[sender.Name].Bytes < gave[ours].Due:
		return &trouble{state: wire.Stale, reason: "FallingBehind", message: fmt.Sprintf("results of %v wait at the centre for this instance", upstream)}
	}
	return nil
}
