package verifier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/verifier/courier"
	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/verifier/snapshot"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A follower feeds one instance's log to its ledger, and stores the verdicts, the report and snapshots. It has one goroutine.
type follower struct {
	*service
	instance wire.Instance
	pipeline string
	node     *node
	failure  atomic.Pointer[failure]
	// needsLua is about the newest plan, which the ledger learns of only once it is certified.
	needsLua atomic.Bool
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	inbox *inbox
	seat  *seat
	// due is the first message that was not judged when the follower started, or 0.
	due uint64

	// ledger is nil until the snapshot is loaded. It has had the log from first up to position.
	ledger          *ledger.Ledger
	first, position uint64
	// caughtUp is false until the log has been replayed, so that no report tells of the past as if it were now.
	caughtUp bool
	// lag is how long the last message had waited, while there may be more.
	lag time.Duration
	published
	reported
	saved
	links
}

func (s *service) newFollower(plan *wire.Plan, n *node) *follower {
	f := &follower{service: s, instance: plan.Instance, pipeline: plan.Manifest.Pipeline(), node: n, inbox: s.feed.open(bus.LogSubject(plan.Instance))}
	f.ctx, f.cancel = context.WithCancel(n.ctx)
	f.courier, f.watches = courier.New(f.ctx, s.bus, s.fleet, f.warn), map[string]*reportWatch{}
	return f
}

func (f *follower) stop() {
	f.cancel()
	f.running.Wait()
	f.courier.Wait()
	f.feed.close(bus.LogSubject(f.instance))
}

func (f *follower) warn(err error) {
	if err != nil && f.ctx.Err() == nil {
		f.complain(fmt.Errorf("following pipeline %s on node %s: %w", f.pipeline, f.instance.Node, err))
	}
}

// persist tries until it succeeds, or the follower is stopped.
func (f *follower) persist(try func() error) error {
	for err := try(); err != nil; err = try() {
		if f.warn(err); !pause(f.ctx) {
			return f.ctx.Err()
		}
	}
	return nil
}

func (f *follower) load() error {
	keys := func(start wire.LaneStart) (wire.Key, error) { return start.AuditKey(f.fleet) }
	l := ledger.New(f.fleet.Public(), f.instance, keys)
	from, err := f.snapshots.Latest(f.ctx, f.instance)
	if from != nil {
		l, err = ledger.Restore(f.fleet.Public(), f.instance, keys, from.Ledger)
	} else {
		from = &snapshot.Snapshot{Snapshot: wire.Snapshot{Taken: time.Now()}}
	}
	if err != nil {
		return err
	}
	f.first, f.position, f.number, f.saved = from.First, from.Sequence, from.Verdicts, savedAs(from)
	next, err := f.bus.Next(f.ctx, bus.LogSubject(f.instance), f.position)
	if err = errors.Join(err, f.findLastVerdict()); err == nil {
		f.ledger, f.due = l, next.Sequence
	}
	if f.cause.Sequence >= f.sequence { // that verdict was meant for a stream which has been lost
		f.cause = wire.LogPosition{}
	}
	return err
}

func (f *follower) run() {
	if f.catchUp() != nil {
		return
	}
	f.caughtUp, f.unreported = true, true
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-f.ctx.Done():
			return
		case <-f.inbox.ready:
		case <-timer.C:
		}
		if f.readInbox() != nil {
			return
		}
		f.lag = 0
		timer.Reset(f.rest())
	}
}

func (f *follower) catchUp() error {
	for {
		select {
		case <-f.ctx.Done():
			return f.ctx.Err()
		case message, open := <-f.seat.messages:
			switch {
			case !open && f.seat.whole:
				return nil
			case !open:
				return f.persist(f.readLog)
			}
			if err := f.judge(message); err != nil {
				return err
			}
		}
	}
}

// readLog reads from the stream what the feed has not brought.
func (f *follower) readLog() error {
	if f.ledger == nil {
		if err := f.load(); err != nil {
			return err
		}
	}
	return f.bus.Replay(f.ctx, bus.LogSubject(f.instance), f.position, f.judge)
}

func (f *follower) readInbox() error {
	messages, missed := f.feed.take(f.inbox)
	if missed {
		return f.persist(f.readLog)
	}
	if len(messages) == 0 {
		f.tend(time.Now())
	}
	for _, message := range messages {
		if err := f.judge(message); err != nil {
			return err
		}
	}
	return nil
}

// judge fails only when the follower is stopped.
func (f *follower) judge(message bus.Message) error {
	if message.Sequence <= f.position || f.ctx.Err() != nil {
		return f.ctx.Err()
	}
	var verdicts []wire.Verdict
	if err := f.queues.do(f.ctx, f.node.budget, func() { verdicts = f.ledger.AppendAt(message.Sequence, message.Data, message.Arrived) }); err != nil {
		return err
	}
	for i, verdict := range verdicts {
		verdict.Cause = wire.LogPosition{Sequence: message.Sequence, Index: i}
		if err := f.publish(verdict); err != nil {
			return err
		}
	}
	now := time.Now()
	f.first, f.position, f.lag = cmp.Or(f.first, message.Sequence), message.Sequence, now.Sub(message.Arrived)
	f.grow(len(message.Data), now)
	logBytesTotal.Add(float64(len(message.Data)))
	if f.caughtUp {
		lagSeconds.Observe(f.lag.Seconds())
	}
	f.tend(now)
	return nil
}

// tend stores the report and a snapshot if they are due. It does nothing so soon after the last time.
func (f *follower) tend(now time.Time) {
	if f.caughtUp {
		f.followPlan()
	}
	if f.unreported = now.Sub(f.looked) < settle; f.unreported {
		return
	}
	if f.looked = now; f.caughtUp && f.peersKnown() {
		f.warn(f.report(now, *f.node.timing.Load()))
	}
	f.warn(f.save(now))
}

// rest says how long the follower may sleep.
func (f *follower) rest() time.Duration {
	if f.unreported {
		return settle
	}
	return tick(*f.node.timing.Load())
}
