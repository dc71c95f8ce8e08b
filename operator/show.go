package operator

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// readiness returns what the pass itself has to say, or else what the instances do.
func (r *rollout[W]) readiness(ofInstances readiness) readiness {
	switch {
	case r.stall != nil:
		return stalled(r.stall.reason, r.stall.Error())
	case r.failure != nil:
		return reconciling("RolloutFailed", r.failure.Error())
	case r.wait != nil:
		return reconciling(r.wait.reason, r.wait.Error())
	case r.unfinished:
		return reconciling(reasonRollingOut, "The nodes' plans are being published.")
	case r.suspended:
		return ready(reasonSuspended, suspendedMessage(r.workload.WorkloadName()))
	default:
		return ofInstances
	}
}

// sumUp is the one place that sets a workload's conditions.
func (r *rollout[W]) sumUp(s summary, readiness readiness) {
	status := r.workload.WorkloadStatus()
	readiness.applyTo(&status.Progress, r.workload.GetGeneration())
	verdict, message := s.verdict(r.noun())
	reason := string(verdict)
	if r.suspended && verdict == v1alpha1.VerdictPending {
		reason, message = reasonSuspended, suspendedMessage(r.workload.WorkloadName())
	}
	if s.shortage != nil && verdict.Severity() < v1alpha1.VerdictPartial.Severity() && !r.suspended {
		verdict, reason, message = v1alpha1.VerdictPartial, s.shortage.reason, s.shortage.Error()
	}
	setVerified(&status.Progress, verdict, reason, message)
	status.Verdict, status.Trust, status.Instances, status.Results, status.Open = verdict, s.trust, s.counts, s.results, s.open
	r.workload.SetWorkloadStatus(status)
}

// store writes the workload's status if the change is worth it, and says when the next pass is due.
func (r *rollout[W]) store(ctx context.Context, before v1alpha1.Progress, change change, now time.Time) (written bool, again time.Duration, _ error) {
	status := r.workload.WorkloadStatus()
	write, again := r.workloadPacer.stamp(r.workload.GetUID(), &status.Validity, change, verdictClaims(status.Verdict), r.timing, now)
	r.workload.SetWorkloadStatus(status)
	// Nothing else wakes a workload when only its counters move.
	again = sooner(again, now.Add(r.timing.Heartbeat()), now)
	if r.unfinished {
		again = settle
	}
	if !write {
		return false, again, nil
	}
	if err := r.writeStatus(ctx, r.workload); err != nil {
		return false, 0, client.IgnoreNotFound(err)
	}
	if condition(before, v1alpha1.ConditionReady).Reason == reasonSuspended && !r.suspended {
		r.event(r.workload, corev1.EventTypeNormal, "Resumed", "Resume", "The "+r.noun()+" is no longer suspended.")
	}
	r.announce(r.workload, v1alpha1.ConditionReady, before, status.Progress, isStalled(status.Progress) || r.failure != nil)
	r.announceVerdict(r.workload, status.Verdict, before, status.Progress)
	return true, again, nil
}
