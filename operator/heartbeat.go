package operator

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

const (
	censusEvery = time.Second
	// maxBacklog is how many statuses may look too good at once, each for a moment. More than that take seconds to write.
	maxBacklog = 100
	// minPatience leaves time for an instance's write and then its pipeline's when quietAfter is very short.
	minPatience = 3 * time.Second
)

// A heartbeat keeps the FleetStatus, by which the leader vouches for all other statuses. It also feeds the pacers and the metrics.
type heartbeat struct {
	*centre
	// owed says since when each status has looked too good. It is nil until the first census has been judged.
	owed map[version]time.Time
	// stored is the FleetStatus as last written, or nil.
	stored *v1alpha1.FleetStatus
	// tried is what the latest write said, whether or not it succeeded, and triedAt is when.
	tried   readiness
	triedAt time.Time
	// covers is whether there is a FleetStatus that this operator can write.
	covers bool
	logged string
}

// Start implements manager.Runnable, and so runs only in the leader.
func (h *heartbeat) Start(ctx context.Context) error {
	defer fleetGauges.clear()
	ticker := time.NewTicker(censusEvery)
	defer ticker.Stop()
	h.beat(ctx, starting, wire.DefaultTiming, time.Now())
	for {
		h.check(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

var starting = reconciling("Starting", "The operator has just taken over, and has yet to check every status against the verifier's reports.")

func (h *heartbeat) check(ctx context.Context) {
	now := time.Now()
	s, err := h.takeCensus(ctx)
	if err != nil {
		h.beat(ctx, reconciling("CheckFailed", err.Error()), wire.DefaultTiming, now)
		return
	}
	h.nodes.Store(int64(len(s.exists)))
	var fleet, workloads int
	if h.covers {
		// Nodes that have yet to attest count, or the first of a new fleet would all be renewed early.
		fleet, workloads = max(len(s.exists), len(s.nodes.Items))+len(s.instances.Items), len(s.workloads)
	}
	h.fleetPacer.covered.Store(int64(fleet))
	h.workloadPacer.covered.Store(int64(workloads))

	state := starting
	if h.nodeReports.Loaded() && h.instanceReports.Loaded() {
		state = h.judge(s.tooGood(h.buckets, now), s.policy.timing, now)
	}
	fleetGauges.set(s, state.kind == v1alpha1.ConditionReady)
	h.beat(ctx, state, s.policy.timing, now)
}

// judge gives a status that looks too good a little time to be written. Any write starts that time
// afresh, so a node that flaps never runs out of it.
func (h *heartbeat) judge(tooGood map[version]string, timing wire.Timing, now time.Time) readiness {
	patience := max(timing.Heartbeat(), minPatience)
	owed, late := make(map[version]time.Time, len(tooGood)), ""
	for v, name := range tooGood {
		since, known := h.owed[v]
		if !known && h.owed != nil { // what an earlier leader left may be of any age
			since = now
		}
		if len(tooGood) > maxBacklog {
			since = time.Time{} // the end of a backlog is as old as its start
		}
		if owed[v] = since; now.Sub(since) >= patience {
			late = max(late, name)
		}
	}
	h.owed = owed

	if err := h.keepsFailing(patience, now); err != nil {
		return reconciling("WritesFailing", err.Error())
	}
	if late != "" {
		return reconciling("Backlog", fmt.Sprintf("Statuses that look better than they are have yet to be written: %d, such as that of %s.", len(tooGood), late))
	}
	return ready("Current", "No status looks better than the verifier's reports allow.")
}

// beat writes the FleetStatus if it is due, or would give another reason.
func (h *heartbeat) beat(ctx context.Context, state readiness, timing wire.Timing, now time.Time) {
	validFor := max(timing.QuietAfter, minRenewalMargin+censusEvery)
	due := now.Sub(h.triedAt) >= timing.Heartbeat()-censusEvery/2
	retry := h.covers && h.stored == nil
	if !due && !retry && state.reason == h.tried.reason {
		return
	}
	h.tried, h.triedAt = state, now
	limited, cancel := context.WithTimeout(ctx, validFor)
	defer cancel()
	err := h.write(limited, state, now, validFor)

	switch {
	case err == nil:
		h.covers, h.logged = true, ""
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		h.covers = false
	}
	if err != nil && ctx.Err() == nil && err.Error() != h.logged {
		h.logged = err.Error()
		log.FromContext(ctx).Error(err, "Writing the FleetStatus; check that its CRD and the operator's rights are those of this release")
	}
}

func (h *heartbeat) write(ctx context.Context, state readiness, now time.Time, validFor time.Duration) error {
	fleet := h.stored
	if h.stored = nil; fleet == nil {
		fleet = &v1alpha1.FleetStatus{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.FleetStatusName}}
		err := h.live.Get(ctx, client.ObjectKeyFromObject(fleet), fleet)
		if apierrors.IsNotFound(err) {
			err = h.client.Create(ctx, fleet)
		}
		if err != nil {
			return err
		}
	}
	before := *fleet.Status.Progress.DeepCopy()
	state.applyTo(&fleet.Status.Progress, fleet.Generation)
	fleet.Status.Validity = v1alpha1.Validity{UpdatedAt: timeOf(now)}
	if state.kind == v1alpha1.ConditionReady {
		fleet.Status.ValidUntil = timeOf(now.Add(validFor))
	}
	// Not through writeStatus: a failure here says nothing about the statuses for which this one vouches.
	if err := h.client.Status().Update(ctx, fleet); err != nil {
		return behindIfGone(err)
	}
	statusWrites.WithLabelValues("FleetStatus").Inc()
	h.stored = fleet
	h.announce(fleet, v1alpha1.ConditionReady, before, fleet.Status.Progress, state.kind != v1alpha1.ConditionReady && state != starting)
	return nil
}
