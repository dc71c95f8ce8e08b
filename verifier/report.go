package verifier

import (
	"fmt"
	"reflect"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// settle is the least time between two reports on an instance, and so how soon a verdict shows in one.
	settle = 250 * time.Millisecond
	// maxRecounts bounds a verifier's reports each second in which only numbers have changed. The operator reads them all.
	maxRecounts = 100
)

// reported is an instance's last report, and when the follower last thought about another.
type reported struct {
	last   wire.InstanceReport
	looked time.Time
	// unreported says that something may have changed since, and that it is to look again soon.
	unreported bool
}

func (f *follower) report(now time.Time, timing wire.Timing) error {
	var held *wire.Refusal
	if why := f.ledger.Held(f.peers()); why != "" {
		held = &wire.Refusal{Message: why}
	}
	f.held.Store(held)
	next := f.current(now, timing)
	if !f.worthStoring(next, timing) {
		return nil
	}
	_, err := f.buckets[bus.InstanceReports].Put(f.ctx, bus.InstanceKey(f.instance), wire.Sign(f.fleet, next))
	if err == nil {
		f.last = next
	}
	return err
}

func (f *follower) current(now time.Time, timing wire.Timing) wire.InstanceReport {
	report := f.ledger.ReportAmong(now, f.peers())
	report.ValidUntil = now.Add(timing.QuietAfter)
	// The ledger would blame the node for a silence that is the verifier's own.
	if lag := max(f.lag, f.feed.lag(now)); lag > timing.QuietAfter/2 && report.State != wire.Incorrect {
		report.State, report.Reason, report.Peer = wire.Stale, "VerifierBehind", nil
		report.Message = fmt.Sprintf("the verifier is %v behind the instance's log", lag.Round(time.Second))
	}
	f.failure.Load().unlessDisproved(f.ledger.Heard()).applyTo(&report, now)
	// An instance is no better than its node.
	node := f.node.published.Load()
	if node != nil && node.State == wire.NodeAttested {
		f.blameLua(&report)
	}
	if node != nil && node.State != wire.NodeAttested && report.State != wire.Incorrect && report.State != wire.Stale {
		report.State, report.Reason, report.Message, report.Peer = wire.Stale, node.Reason, node.Message, nil
	}
	return report
}

// worthStoring holds at once when the state changes, up to each second while only counts do, and otherwise often
// enough that the report does not expire.
func (f *follower) worthStoring(next wire.InstanceReport, timing wire.Timing) bool {
	last := f.last
	if last.State != next.State || last.Reason != next.Reason || last.Revision != next.Revision || renewalDue(last.ValidUntil, next.ValidUntil, timing) {
		return true
	}
	age := next.ValidUntil.Sub(last.ValidUntil)
	last.ValidUntil = next.ValidUntil
	return age >= time.Second && f.recounts.Tokens() >= 1 && !reflect.DeepEqual(last, next) && f.recounts.Allow()
}
