package operator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A survey sorts a pipeline's instances by where they stand in a rolling update.
type survey struct {
	// queued and absent hold an earlier edition, on a node that is reachable and one that is not.
	queued, absent []*target
	// The others hold the newest edition. Those that are stranded went offline before they had run it.
	changing, stranded []*target
	passed             int
	// doubtful is set if the verifier is silent about some node, which may then be anything.
	doubtful bool
}

// advance decides which nodes get the newest edition now, and whether the rolling update has halted or is over.
func (r *pipelineRollout) advance(now time.Time) error {
	name := client.ObjectKeyFromObject(r.workload)
	if r.update == nil || r.suspended { // nothing can be proved while suspended
		r.trials.Delete(name)
		return nil
	}
	pace, err := plan.PaceOf(*r.spec.Rollout)
	if err != nil {
		return err
	}
	s := r.survey(r.trial(name), pace, now)
	for _, t := range s.stranded {
		t.edition = r.base
	}
	if r.update.Halted != "" {
		return nil
	}

	slices.SortStableFunc(s.queued, func(a, b *target) int { return cmp.Compare(r.turn(a), r.turn(b)) })
	next := s.queued[:min(len(s.queued), max(0, pace.MaxUnavailable(len(r.targets))-len(s.changing)))]
	for _, t := range slices.Concat(s.changing, next) {
		r.awaited = append(r.awaited, t.Node)
	}
	calm := len(s.queued)+len(s.changing) == 0
	proven := r.base == r.newest || calm && s.passed > 0 && !s.doubtful
	if proven {
		next = slices.Concat(next, s.absent, s.stranded)
	}
	for _, t := range next {
		t.edition = r.newest
	}

	if calm && len(s.absent) == 0 && proven || !slices.ContainsFunc(r.targets, func(t *target) bool { return t.instance != nil }) {
		r.update = nil
		for _, t := range r.targets {
			t.edition = r.newest
		}
	}
	return nil
}

func (r *pipelineRollout) trial(name client.ObjectKey) *trial {
	of := digestOf(r.workload.UID, r.update.FirstRevision, settings(*r.spec))
	if kept, ok := r.trials.Load(name); ok && kept.(*trial).of == of {
		return kept.(*trial)
	}
	fresh := &trial{of: of, nodes: map[string]*probation{}}
	r.trials.Store(name, fresh)
	return fresh
}

func (r *pipelineRollout) survey(trial *trial, pace plan.Pace, now time.Time) (s survey) {
	for _, t := range r.targets {
		if t.instance == nil {
			continue
		}
		t.seen = r.sight(t.Instance, now)
		s.doubtful = s.doubtful || !t.seen.reachable && !t.seen.offline
		switch {
		case t.holds != r.newest && t.seen.reachable:
			s.queued = append(s.queued, t)
		case t.holds != r.newest:
			s.absent = append(s.absent, t)
		case r.base == r.newest && specRevision(t.instance) < r.update.FirstRevision:
			// It never left the spec that the user is going back to, so its troubles must not hold up the way back.
		default:
			standing, cause := trial.judge(t.instance, t.seen, pace, now)
			s.file(t, standing)
			if standing == failed && trial.halted == "" {
				trial.halted = fmt.Sprintf("The rollout has halted: node %s %s. Mend the spec, or go back to the one before.", t.Node, cause)
			}
		}
	}
	r.update.Halted = cmp.Or(r.update.Halted, trial.halted)
	return s
}

func (s *survey) file(t *target, standing standing) {
	switch {
	case standing == passed:
		s.passed++
	case standing == changing:
		s.changing = append(s.changing, t)
	// Taking a spec back costs the node its open windows, so it takes the verifier's word, and not its silence.
	case standing == away && t.seen.report != nil && !t.seen.proves(specRevision(t.instance)):
		s.stranded = append(s.stranded, t)
	}
}

func (r *pipelineRollout) sight(id wire.Instance, now time.Time) sighting {
	node := r.nodeReports.Get(bus.NodeKey(id.Node))
	s := sighting{reachable: r.reachable(id.Node, now), report: r.instanceReports.Get(bus.InstanceKey(id))}
	s.offline = !s.reachable && (node == nil || !now.After(node.ValidUntil))
	if s.report != nil && now.After(s.report.ValidUntil) {
		s.report, s.expired = nil, true
	}
	return s
}

// turn orders the nodes that wait. Those with least to lose go first, and last those that may be on their way offline.
func (r *pipelineRollout) turn(t *target) int {
	broken := t.seen.fault(0) != "" || !t.seen.proves(specRevision(t.instance))
	switch unproven := t.holds.digest != r.base.digest; {
	case unproven && broken:
		return 0
	case unproven:
		return 1
	case t.seen.quiet():
		return 4
	case broken:
		return 2
	default:
		return 3
	}
}

// confirmInstances asks the API server before a rolling update takes a step. A cache that had yet
// to see the last step would let too many nodes change, or have a spec forgotten that one still runs.
func (r *pipelineRollout) confirmInstances(ctx context.Context) error {
	stored := &r.workload.Status
	sameKey := func(a, b v1alpha1.EarlierSpec) bool { return a.Digest == b.Digest }
	steps := (r.update == nil) != (stored.Rollout == nil) || !slices.EqualFunc(r.earlierSpecs(), stored.EarlierSpecs, sameKey) ||
		slices.ContainsFunc(r.targets, func(t *target) bool { return t.edition != t.holds })
	if !steps || r.spec.Rollout == nil {
		return nil
	}
	return r.confirmCache(ctx)
}

// confirmCache returns errBehind unless the cache has seen each of the pipeline's instances as it is now.
func (r *pipelineRollout) confirmCache(ctx context.Context) error {
	live := &metav1.PartialObjectMetadataList{}
	live.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("PipelineInstanceList"))
	if err := r.live.List(ctx, live, client.InNamespace(r.workload.Namespace), client.MatchingFields{byPipeline: r.workload.Name}); err != nil {
		return fmt.Errorf("confirming the instances: %w", err)
	}
	cached := map[string]*v1alpha1.PipelineInstance{}
	for i := range r.instances {
		cached[r.instances[i].Name] = &r.instances[i]
	}
	for i := range live.Items {
		if is, was := &live.Items[i], cached[live.Items[i].Name]; was == nil || was.UID != is.UID || was.Generation != is.Generation {
			return errBehind
		}
	}
	return nil
}
