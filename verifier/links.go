package verifier

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/verifier/courier"
	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// DefaultBacklogBytes is Options.BacklogBytes unless that is set.
const DefaultBacklogBytes = 256 << 20

// links is a follower's dealings with the instances that its own reads, and that read it. Any verifier may have those.
type links struct {
	courier *courier.Courier
	// certified and held are for the node's requests, which come on another goroutine.
	certified atomic.Pointer[certified]
	held      atomic.Pointer[wire.Refusal]
	// watches are on the reports of each linked pipeline, by its UID.
	watches map[string]*reportWatch
}

type certified struct {
	plan *wire.Plan
	key  wire.Public
}

type reportWatch struct {
	stop context.CancelFunc
	// current is closed once it has the reports that were there when it began.
	current chan struct{}
	reports sync.Map // by bus.InstanceKey
}

// followPlan keeps up with the plan that is certified.
func (f *follower) followPlan() {
	plan, key := f.ledger.Certified()
	if last := f.certified.Load(); last != nil && *last == (certified{plan, key}) {
		return
	}
	if f.certified.Store(&certified{plan, key}); plan == nil {
		return
	}
	linked := map[string]bool{}
	for _, uid := range plan.Manifest.Upstreams {
		linked[uid] = true
	}
	for _, outlet := range plan.Outlets {
		linked[outlet.To.UID] = true
	}
	maps.DeleteFunc(f.watches, func(uid string, w *reportWatch) bool {
		if !linked[uid] {
			w.stop()
		}
		return !linked[uid]
	})
	for uid := range linked {
		if f.watches[uid] == nil {
			f.watches[uid] = f.watchReports(uid)
		}
	}
}

func (f *follower) watchReports(uid string) *reportWatch {
	ctx, stop := context.WithCancel(f.ctx)
	w := &reportWatch{stop: stop, current: make(chan struct{})}
	caughtUp := sync.OnceFunc(func() { close(w.current) })
	f.running.Go(func() {
		for ok := true; ok; ok = pause(ctx) {
			entries, err := f.bus.Watch(ctx, bus.InstanceReports, bus.PipelineInstances(uid))
			if err != nil {
				f.warn(err)
				continue
			}
			for entry := range entries {
				if entry == nil {
					caughtUp()
				} else {
					w.take(f.fleet.Public(), entry)
				}
				f.inbox.wake()
			}
		}
	})
	return w
}

func (w *reportWatch) take(fleet wire.Public, entry jetstream.KeyValueEntry) {
	if report, err := wire.Open[wire.InstanceReport](fleet, entry.Value()); err == nil && bus.InstanceKey(report.Instance) == entry.Key() {
		w.reports.Store(entry.Key(), &report)
	} else {
		w.reports.Delete(entry.Key())
	}
}

// peersKnown is false while a report would take a peer that has not been looked up for one that is missing.
func (f *follower) peersKnown() bool {
	for _, w := range f.watches {
		select {
		case <-w.current:
		default:
			return false
		}
	}
	return true
}

func (f *follower) peers() ledger.Peers {
	return ledger.Peers{BacklogBytes: cmp.Or(f.BacklogBytes, DefaultBacklogBytes), Report: func(of wire.Instance) *wire.InstanceReport {
		if w := f.watches[of.UID]; w != nil {
			if report, ok := w.reports.Load(bus.InstanceKey(of)); ok {
				return report.(*wire.InstanceReport)
			}
		}
		return nil
	}}
}

// takeFetch never waits. A node that gets no answer asks again.
func (s *service) takeFetch(n *node, request *nats.Msg) error {
	fetch, err := wire.DecodeFetch(request.Data)
	if err != nil {
		return fmt.Errorf("node %s: %w", n.name, err)
	}
	f := s.followers[bus.InstanceKey(wire.Instance{UID: fetch.UID, Node: n.name})]
	var documents [][]byte
	switch {
	case f != nil && fetch.Sender == "":
		if why := f.held.Load(); why != nil {
			documents = append(documents, wire.Control{Refusal: why}.Encode())
		}
	case f == nil || !f.carry(fetch, request):
		documents = append(documents, wire.Control{Refusal: &wire.Refusal{Message: "the centre has certified no such revision and sender"}}.Encode())
	default:
		return nil
	}
	bundle, _ := wire.EncodeBundle(documents)
	return request.Respond(bundle)
}

// carry reports whether the courier will answer. Like any sender, it seals only to a node whose evidence is accepted.
func (f *follower) carry(fetch wire.Fetch, request *nats.Msg) bool {
	now, node := f.certified.Load(), f.node.published.Load()
	if now == nil || now.plan == nil || node == nil || node.State != wire.NodeAttested {
		return false
	}
	return f.courier.Fetch(now.plan, now.key, fetch, func(bundle []byte) { f.warn(request.Respond(bundle)) })
}
