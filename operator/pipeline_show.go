package operator

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
)

func (r *pipelineRollout) show(ctx context.Context) (time.Duration, error) {
	now, before, status := time.Now(), *r.workload.Status.DeepCopy(), &r.workload.Status
	s := r.summarise(now)
	s.links = r.summariseLinks(now)
	if short, lacks := r.shortage(); lacks && len(r.targets) > 0 {
		s.shortage = &short
	}
	r.keepSpecs(r.workload)
	status.Links, status.Unsealed = s.links.statuses, s.unsealed || r.newest != nil && r.newest.compiled.Manifest.Unsealed()
	r.sumUp(s, r.updateReadiness(s, status.Rollout))

	written, again, err := r.store(ctx, before.Progress, compare(before, *status, pipelineHeadline), now)
	if written {
		r.announceUpdate(before.Rollout)
	}
	if len(r.awaited) > 0 { // nothing else wakes a pipeline when only a rolling update's clocks move
		again = sooner(again, now.Add(2*r.slowSettle()), now)
	}
	return again, err
}

// updateReadiness is readiness with what a rolling update has to say.
func (r *pipelineRollout) updateReadiness(s summary, update *v1alpha1.RolloutStatus) readiness {
	switch {
	case update != nil && update.Halted != "" && !r.suspended && r.stall == nil:
		return stalled("RolloutHalted", update.Halted)
	case len(r.awaited) > 0:
		return r.readiness(reconciling(reasonRollingOut, fmt.Sprintf("%d of %d nodes have the new spec. Waiting for %s.", update.Updated, s.counts.Total, some(r.awaited))))
	default:
		return r.readiness(s.readiness())
	}
}

// keepSpecs puts in a status all that a later pass needs to sign every instance's plan again. These fields make sense only together.
func (r *pipelineRollout) keepSpecs(pipeline *v1alpha1.StreamPipeline) {
	if r.newest == nil {
		return
	}
	status := &pipeline.Status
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
func (r *pipelineRollout) announceUpdate(before *v1alpha1.RolloutStatus) {
	pipeline := r.workload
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
