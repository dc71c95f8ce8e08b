package operator

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A scribe holds the limits on what the operator writes unasked, and knows how its writes have fared.
// When nothing changes but counters, the pacers' rates add up to all that is written: seven statuses a second.
type scribe struct {
	// Pipelines and relays have a pacer of their own, or thousands of instances would crowd out the few statuses that sum them up.
	workloadPacer, fleetPacer *pacer
	// firstStatuses limits those that say only that a new instance has yet to start.
	firstStatuses *rate.Limiter
	// routineEvents limits, by type, the events of which there could be one for each node or client.
	routineEvents map[string]*rate.Limiter
	nodes         atomic.Int64

	mu       sync.Mutex
	failures map[string]failingWrites // by kind
}

// failingWrites is a run of failures with no success between them.
type failingWrites struct {
	first, last time.Time
	cause       error
}

func newScribe() *scribe {
	const eventsPerSecond, burst = 0.5, 100
	return &scribe{
		workloadPacer: newPacer(1, 1),
		fleetPacer:    newPacer(3, 2),
		firstStatuses: rate.NewLimiter(5, burst),
		routineEvents: map[string]*rate.Limiter{
			corev1.EventTypeNormal:  rate.NewLimiter(eventsPerSecond, burst),
			corev1.EventTypeWarning: rate.NewLimiter(eventsPerSecond, burst),
		},
		failures: map[string]failingWrites{},
	}
}

// slowSettle is settle for a change to one node that leads to a pass over all of them. It is a second with 1,000 nodes.
func (s *scribe) slowSettle() time.Duration {
	return min(max(settle, time.Duration(s.nodes.Load())*time.Millisecond), maxBackoff)
}

// kindOf does not ask the object, whose TypeMeta a client may have left empty.
func kindOf(object client.Object) string { return reflect.TypeOf(object).Elem().Name() }

// writeStatus is the one way in which a status is written.
func (c *centre) writeStatus(ctx context.Context, object client.Object) error {
	kind := kindOf(object)
	err := c.client.Status().Update(ctx, object)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		statusWrites.WithLabelValues(kind).Inc()
		delete(c.failures, kind)
		return nil
	}
	err = fmt.Errorf("writing the status of %s %s: %w", kind, object.GetName(), err)
	if client.IgnoreNotFound(err) != nil && !isRace(err) {
		now, run := time.Now(), c.failures[kind]
		if !run.goesOn(now) {
			run.first = now
		}
		c.failures[kind] = failingWrites{run.first, now, err}
	}
	return err
}

// goesOn is false once nobody tries any more, as when the object has been deleted.
func (f failingWrites) goesOn(now time.Time) bool { return now.Sub(f.last) < 2*maxBackoff }

// keepsFailing returns the latest error of a kind whose writes have all failed for this long, or nil.
func (s *scribe) keepsFailing(patience time.Duration, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, run := range s.failures {
		if run.goesOn(now) && run.last.Sub(run.first) >= patience {
			return run.cause
		}
	}
	return nil
}

// event records an event that is never left out.
func (c *centre) event(object client.Object, eventType, reason, action, message string) {
	c.events.Eventf(object, nil, eventType, reason, action, "%s", clean(message, maxMessageBytes))
}

// routineEvent records an event unless there is a flood of them, as when a whole fleet turns Stale.
func (c *centre) routineEvent(object client.Object, eventType, reason, action, message string) {
	if c.routineEvents[eventType].Allow() {
		c.event(object, eventType, reason, action, message)
	}
}

// announce records an event if a condition has changed its status or its reason, or a new spec has another fault.
func (c *centre) announce(object client.Object, kind string, before, after v1alpha1.Progress, warn bool) {
	was, is := condition(before, kind), condition(after, kind)
	newStall := warn && kind == v1alpha1.ConditionReady && was.Message != is.Message && was.ObservedGeneration != is.ObservedGeneration
	if was.Status == is.Status && was.Reason == is.Reason && !newStall {
		return
	}
	eventType := corev1.EventTypeNormal
	if warn {
		eventType = corev1.EventTypeWarning
	}
	record := c.event
	switch o := object.(type) {
	case *v1alpha1.SecureNode:
		if o.Status.State != v1alpha1.NodeRefused {
			record = c.routineEvent
		}
	case *v1alpha1.PipelineInstance:
		if o.Status.Verdict != v1alpha1.VerdictIncorrect {
			record = c.routineEvent
		}
	case *v1alpha1.StreamClient: // one change to a relay can stall thousands
		record = c.routineEvent
	}
	record(object, eventType, is.Reason, "Update"+kind, is.Message)
}

// announceVerdict leaves out Pending, with which everything starts.
func (c *centre) announceVerdict(object client.Object, verdict v1alpha1.Verdict, before, after v1alpha1.Progress) {
	if verdict != v1alpha1.VerdictPending {
		c.announce(object, v1alpha1.ConditionVerified, before, after, verdict != v1alpha1.VerdictVerified)
	}
}
