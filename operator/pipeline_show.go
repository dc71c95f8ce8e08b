package operator

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// show is the one place that writes a pipeline's conditions.
func (r *rollout) show(ctx context.Context) (time.Duration, error) {
	now, before, status := time.Now(), *r.pipeline.Status.DeepCopy(), &r.pipeline.Status
	s := r.summarise(now)
	r.keepSpecs(status)
	status.Links = s.links.statuses

	readiness := r.readiness(s, status.Rollout)
	readiness.applyTo(&status.Progress, r.pipeline.Generation)
	verdict, message := s.verdict()
	reason := string(verdict)
	if r.suspended && verdict == v1alpha1.VerdictPending {
		reason, message = reasonSuspended, suspendedMessage
	}
	if short, lacks := r.shortage(); lacks && len(r.targets) > 0 && verdict.Severity() < v1alpha1.VerdictPartial.Severity() && !r.suspended {
		verdict, reason, message = v1alpha1.VerdictPartial, short.reason, short.Error()
	}
	setVerified(&status.Progress, verdict, reason, message)
	status.Verdict, status.Trust, status.Instances, status.Results, status.Open = verdict, s.trust, s.counts, s.results, s.open
	status.Unsealed = s.unsealed || r.newest != nil && r.newest.compiled.Manifest.Unsealed()

	write, again := r.pipelinePacer.stamp(r.pipeline.UID, &status.Validity, compare(before, *status, pipelineHeadline), verdictClaims(verdict), r.timing, now)
	// Nothing else wakes a pipeline when only its counters move, or only a rolling update's clocks.
	again = sooner(again, now.Add(r.timing.Heartbeat()), now)
	if len(r.awaited) > 0 {
		again = sooner(again, now.Add(2*r.slowSettle()), now)
	}
	if r.unfinished {
		again = settle
	}
	if !write {
		return again, nil
	}
	if err := r.writeStatus(ctx, r.pipeline); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	if condition(before.Progress, v1alpha1.ConditionReady).Reason == reasonSuspended && !r.suspended {
		r.event(r.pipeline, corev1.EventTypeNormal, "Resumed", "Resume", "The pipeline is no longer suspended.")
	}
	r.announceUpdate(r.pipeline, before.Rollout)
	r.announce(r.pipeline, v1alpha1.ConditionReady, before.Progress, status.Progress, isStalled(status.Progress) || r.failure != nil)
	r.announceVerdict(r.pipeline, verdict, before.Progress, status.Progress)
	return again, nil
}

func (r *rollout) readiness(s summary, update *v1alpha1.RolloutStatus) readiness {
	switch {
	case r.stall != nil:
		return stalled(r.stall.reason, r.stall.Error())
	case update != nil && update.Halted != "" && !r.suspended:
		return stalled("RolloutHalted", update.Halted)
	case r.failure != nil:
		return reconciling("RolloutFailed", r.failure.Error())
	case r.wait != nil:
		return reconciling(r.wait.reason, r.wait.Error())
	case r.unfinished:
		return reconciling(reasonRollingOut, "The nodes' plans are being published.")
	case r.suspended:
		return ready(reasonSuspended, suspendedMessage)
	case len(r.awaited) > 0:
		return reconciling(reasonRollingOut, fmt.Sprintf("%d of %d nodes have the new spec. Waiting for %s.", update.Updated, s.counts.Total, some(r.awaited)))
	default:
		return s.readiness()
	}
}

// keepSpecs puts in a status all that a later pass needs to sign every instance's plan again. These fields make sense only together.
func (r *rollout) keepSpecs(status *v1alpha1.StreamPipelineStatus) {
	if r.newest == nil {
		return
	}
	status.LastCompiledSpec, status.EarlierSpecs, status.Rollout = r.spec.DeepCopy(), r.earlierSpecs(), r.update.DeepCopy()
	status.UpstreamOutputs = r.newest.upstreams
	if update := status.Rollout; update != nil {
		update.Updated = 0
		for _, t := range r.targets {
			if t.edition == r.newest {
				update.Updated++
			}
		}
	}
}

// announceUpdate records the start and the end of a rolling update, once they are stored. Its halt is a condition.
func (r *rollout) announceUpdate(pipeline *v1alpha1.StreamPipeline, before *v1alpha1.RolloutStatus) {
	switch after := pipeline.Status.Rollout; {
	case before != nil && after == nil:
		r.event(pipeline, corev1.EventTypeNormal, "RolloutComplete", "RollOut", "Every node has been given the new spec.")
	case after == nil:
	case before == nil || before.FirstRevision != after.FirstRevision || before.Halted != "" && after.Halted == "":
		r.event(pipeline, corev1.EventTypeNormal, "RolloutStarted", "RollOut", fmt.Sprintf("Rolling out generation %d.", pipeline.Generation))
	}
}

func pipelineHeadline(s v1alpha1.StreamPipelineStatus) [9]any {
	var update v1alpha1.RolloutStatus
	if s.Rollout != nil {
		update = *s.Rollout
	}
	return [...]any{gist(s.Progress), s.Verdict, s.Trust, s.Unsealed, s.Instances, update, len(s.EarlierSpecs), openHeadline(s.Open), digestOf(s.Links, s.UpstreamOutputs)}
}
