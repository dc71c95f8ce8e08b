package verifier

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A follower feeds one instance's log to its ledger, and publishes the verdicts and the report.
type follower struct {
	*service
	instance wire.Instance
	pipeline string
	node     *node
	failure  atomic.Pointer[failure]
	cancel   context.CancelFunc
	running  sync.WaitGroup

	lock sync.Mutex
	// ledger is nil until the log has been replayed, so that no report tells of the past as if it were now.
	ledger *ledger.Ledger
}

func (s *service) follow(ctx context.Context, plan *wire.Plan, n *node) *follower {
	ctx, cancel := context.WithCancel(ctx)
	f := &follower{service: s, instance: plan.Instance, pipeline: plan.Manifest.Pipeline(), node: n, cancel: cancel}
	f.running.Go(func() { f.report(ctx) })
	f.running.Go(func() {
		for ctx.Err() == nil {
			f.warn(ctx, f.replay(ctx))
			f.expose(nil)
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	})
	return f
}

func (f *follower) stop() {
	f.cancel()
	f.running.Wait()
}

func (f *follower) warn(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		f.log.Warn("following an instance", "node", f.instance.Node, "uid", f.instance.UID, "error", err)
	}
}

func (f *follower) expose(l *ledger.Ledger) {
	f.lock.Lock()
	defer f.lock.Unlock()
	f.ledger = l
}

// replay judges the log from its start, and publishes from where the last published verdict fell due.
// Numbers go on from that verdict's, as another release may have counted those before it differently.
func (f *follower) replay(ctx context.Context) error {
	last, err := f.lastVerdict(ctx)
	if err != nil {
		return err
	}
	l := ledger.New(f.fleet.Public(), f.instance, func(start wire.LaneStart) (wire.Key, error) { return start.AuditKey(f.fleet) })
	if newest, err := f.bus.Last(ctx, bus.LogSubject(f.instance)); err != nil {
		return err
	} else if newest == nil {
		f.expose(l)
	}
	return f.bus.Follow(ctx, bus.LogSubject(f.instance), time.Time{}, func(message bus.Message) error {
		logBytesTotal.Add(float64(len(message.Data)))
		f.lock.Lock()
		verdicts := l.Append(message.Data, message.Arrived)
		if message.Behind == 0 {
			f.ledger = l
		}
		f.lock.Unlock()
		for i, verdict := range verdicts {
			verdict.Number, verdict.Cause = last.Number+1, wire.LogPosition{Sequence: message.Sequence, Index: i}
			if !verdict.Cause.After(last.Cause) {
				continue
			}
			last = verdict
			err := f.bus.Append(ctx, bus.VerdictSubject(f.instance), wire.Sign(f.fleet, verdict), func(err error) { f.warn(ctx, err) })
			if err != nil {
				return err
			}
			count(&verdict)
		}
		return nil
	})
}

func (f *follower) lastVerdict(ctx context.Context) (wire.Verdict, error) {
	document, err := f.bus.Last(ctx, bus.VerdictSubject(f.instance))
	if document == nil {
		return wire.Verdict{}, err
	}
	verdict, err := wire.Open[wire.Verdict](f.fleet.Public(), document)
	if err != nil || verdict.Instance != f.instance {
		return wire.Verdict{}, nil // publishing all again is safe, as readers skip numbers that they have had
	}
	return verdict, nil
}

// report stores the instance's report at once when its state changes, each second while only its
// counts do, and otherwise often enough that it does not expire.
func (f *follower) report(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var last wire.InstanceReport
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		timing := *f.node.timing.Load()
		next, ok := f.current(time.Now(), timing)
		if !ok || !worthStoring(last, next, timing) {
			continue
		}
		_, err := f.buckets[bus.InstanceReports].Put(ctx, bus.InstanceKey(f.instance), wire.Sign(f.fleet, next))
		if f.warn(ctx, err); err == nil {
			last = next
		}
	}
}

func (f *follower) current(now time.Time, timing wire.Timing) (wire.InstanceReport, bool) {
	f.lock.Lock()
	defer f.lock.Unlock()
	if f.ledger == nil {
		return wire.InstanceReport{}, false
	}
	report := f.ledger.Report(now)
	report.ValidUntil = now.Add(timing.QuietAfter)
	f.failure.Load().unlessDisproved(f.ledger.Heard()).applyTo(&report, now)
	// An instance is no better than its node.
	node := f.node.published.Load()
	if node != nil && node.State != wire.NodeAttested && report.State != wire.Incorrect && report.State != wire.Stale {
		report.State, report.Reason, report.Message = wire.Stale, node.Reason, node.Message
	}
	return report, true
}

func worthStoring(last, next wire.InstanceReport, timing wire.Timing) bool {
	if last.State != next.State || last.Reason != next.Reason || last.Revision != next.Revision || renewalDue(last.ValidUntil, next.ValidUntil, timing) {
		return true
	}
	age := next.ValidUntil.Sub(last.ValidUntil)
	last.ValidUntil = next.ValidUntil
	return age >= time.Second && !reflect.DeepEqual(last, next)
}
