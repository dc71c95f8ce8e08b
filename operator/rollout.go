package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// parallelWrites is how many nodes of one workload are written to at once.
	parallelWrites = 8
	// maxStepTime cuts a change to a large fleet into passes, so that the workload's status goes on
	// following its instances meanwhile, and a later change need not wait for the end.
	maxStepTime = 2 * time.Second
)

var errOutOfTime = errors.New("the step has run out of time")

// A rollout is one pass over a pipeline or a relay. It gives each target its revision and its plan, and sums up their instances.
// What a plan holds is for a pipelineRollout or a relayRollout to say.
type rollout[W v1alpha1.Workload] struct {
	*centre
	workload  W
	timing    wire.Timing
	suspended bool
	instances []v1alpha1.PipelineInstance // as cached, of any workload of this name
	targets   []*target                   // by node

	// unfinished is set if a step ran out of time, and left nodes to the next pass.
	unfinished bool

	mu      sync.Mutex
	raced   bool
	stall   *stall
	wait    *wait
	failure error
}

// A target is a node that is selected and approved.
type target struct {
	wire.Instance
	instance *v1alpha1.PipelineInstance // nil until there is one
	// holds is the edition that the instance has, or would be made with, and edition the one that it is to have.
	holds, edition *edition
	worker         v1alpha1.Worker
	content        content
	seen           sighting // during a rolling update
}

func (r *rollout[W]) noun() string { return nounOf(r.workload.WorkloadName()) }

// trouble says how the steps have gone.
func (r *rollout[W]) trouble() (raced bool, failure error) { return r.raced, r.failure }

// note files an error by its kind, which decides the status and the retry. It keeps the first of each.
func (r *rollout[W]) note(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s, ok := errors.AsType[stall](err); ok {
		r.stall = cmp.Or(r.stall, &s)
	} else if w, ok := errors.AsType[wait](err); ok {
		r.wait = cmp.Or(r.wait, &w)
	} else if isRace(err) {
		r.raced = true
	} else if r.failure == nil {
		r.failure = err
	}
}

// oldestPlanFirst orders the targets of a step that may run out of time, or a stream of changes would never reach the last nodes.
func (b *buckets) oldestPlanFirst(targets []*target) []*target {
	revisions := make(map[*target]int64, len(targets))
	for _, t := range targets {
		if published := b.plans.Get(bus.InstanceKey(t.Instance)); published != nil {
			revisions[t] = published.revision
		}
	}
	return slices.SortedStableFunc(slices.Values(targets), func(x, y *target) int { return cmp.Compare(revisions[x], revisions[y]) })
}

// each runs a step for as many targets as there is time for, and notes what fails.
func (r *rollout[W]) each(targets []*target, step func(*target) error) {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	began := time.Now()
	for _, t := range r.oldestPlanFirst(targets) {
		group.Go(func() error {
			if time.Since(began) > maxStepTime { // here, since the wait for a turn can be as long as a write's time-out
				return errOutOfTime
			}
			r.note(step(t))
			return nil
		})
	}
	if group.Wait() != nil {
		r.unfinished = true
	}
}

// retire stops the workload on every node that is not a target.
func (r *rollout[W]) retire(ctx context.Context) {
	wanted := map[wire.Instance]bool{}
	for _, t := range r.targets {
		wanted[t.Instance] = true
	}
	if err := r.stopAllBut(ctx, workloadKey(r.workload), r.instances, func(i wire.Instance) bool { return wanted[i] }); err != nil {
		r.note(err)
		return
	}
	var left []string
	for i := range r.instances {
		if instance := &r.instances[i]; !wanted[identity(instance)] && instance.Spec.PipelineUID == string(r.workload.GetUID()) {
			left = append(left, instance.Spec.Node)
		}
	}
	r.announceNodes("InstancesRemoved", "no longer has an instance on", left)
}

// announceNodes records one event for all the nodes of a pass.
func (r *rollout[W]) announceNodes(reason, text string, nodes []string) {
	if len(nodes) > 0 {
		r.routineEvent(r.workload, corev1.EventTypeNormal, reason, "Place", fmt.Sprintf("The %s %s %s.", r.noun(), text, some(slices.Sorted(slices.Values(nodes)))))
	}
}

// stopAllBut deletes an instance before its plan. The other way round, a crash in between could
// leave a record from which the old epoch is published again, to a node that has dropped its state.
func (c *centre) stopAllBut(ctx context.Context, workload client.ObjectKey, instances []v1alpha1.PipelineInstance, keep func(wire.Instance) bool) error {
	unwanted := map[wire.Instance]bool{}
	for _, published := range c.plans.Values() {
		if published.workload == workload && !keep(published.Instance) {
			unwanted[published.Instance] = true
		}
	}
	for i := range instances {
		if id := identity(&instances[i]); !keep(id) {
			unwanted[id] = true
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for id := range unwanted {
		group.Go(func() error {
			// By name, since the cache may not have seen the instance yet.
			err := client.IgnoreNotFound(c.client.Delete(ctx, &v1alpha1.PipelineInstance{ObjectMeta: instanceMeta(workload, id)}))
			if err == nil {
				err = c.plans.Delete(ctx, bus.InstanceKey(id))
			}
			if err != nil {
				return fmt.Errorf("stopping the %s on node %s: %w", nounOf(workload.Name), id.Node, err)
			}
			return nil
		})
	}
	return group.Wait()
}
