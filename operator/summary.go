package operator

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A summary adds up a workload's instances.
type summary struct {
	counts   v1alpha1.InstanceCounts
	results  v1alpha1.ResultCounts
	open     v1alpha1.OpenCounts
	trust    v1alpha1.Trust
	unsealed bool
	lagging  []string                      // reachable nodes that do not run their plan yet
	nodes    map[v1alpha1.Verdict][]string // by verdict
	// full are the nodes that have no room for it, and whyFull is what the first of them says.
	full    []string
	whyFull string
	// noLua are the nodes that cannot run the pipeline's Lua, and whyNoLua is the first one's condition.
	noLua    []string
	whyNoLua metav1.Condition
	// worst is the status of the first instance with the worst verdict.
	worst v1alpha1.PipelineInstanceStatus
	// links and shortage are a pipeline's alone. The latter is set if some partition has no node, and others have.
	links    linkSummary
	shortage *wait
}

// summarise judges each instance afresh, since a stored status may be older than the verifier's silence.
func (r *rollout[W]) summarise(now time.Time) summary {
	s := summary{nodes: map[v1alpha1.Verdict][]string{}}
	for _, t := range r.targets {
		if t.instance == nil {
			continue
		}
		reachable := r.reachable(t.Node, now)
		foldInstance(t.instance, r.instanceReports.Get(bus.InstanceKey(t.Instance)), reachable, now)
		s.add(t.instance, reachable)
	}
	return s
}

func (s *summary) add(instance *v1alpha1.PipelineInstance, reachable bool) {
	node, status := instance.Spec.Node, instance.Status
	if s.counts.Total == 0 || status.Verdict.Severity() > s.worst.Verdict.Severity() {
		s.worst = status
	}
	s.nodes[status.Verdict] = append(s.nodes[status.Verdict], node)
	s.counts.Total++
	s.counts.Verified = int32(len(s.nodes[v1alpha1.VerdictVerified]))
	if reachable {
		s.counts.Reachable++
		switch readiness := condition(status.Progress, v1alpha1.ConditionReady); {
		case readiness.Reason == wire.SecureMemoryFull:
			s.full, s.whyFull = append(s.full, node), cmp.Or(s.whyFull, readiness.Message)
		case wire.BlocksLua(readiness.Reason):
			s.noLua, s.whyNoLua = append(s.noLua, node), cmp.Or(s.whyNoLua, readiness)
		case status.RunningRevision >= instance.Spec.Revision:
			s.counts.Running++
		default:
			s.lagging = append(s.lagging, node)
		}
	}
	if status.Trust != "" && (s.trust == "" || weaker(status.Trust, s.trust)) {
		s.trust = status.Trust
	}
	s.unsealed = s.unsealed || status.Unsealed
	s.open.Add(status.Open.OpenCounts)
	s.results.Verified += status.Results.Verified
	s.results.Stale += status.Results.Stale
	s.results.Partial += status.Results.Partial
	s.results.Incorrect += status.Results.Incorrect
	s.results.Pending += status.Results.Pending
}

func (s *summary) readiness() readiness {
	switch counts := s.counts; {
	case len(s.noLua) > 0:
		return reconciling(s.whyNoLua.Reason, fmt.Sprintf("No Lua on %d of %d nodes (%s). %s: %s", len(s.noLua), counts.Total, some(s.noLua), s.noLua[0], s.whyNoLua.Message))
	case len(s.full) > 0:
		return reconciling(wire.SecureMemoryFull, fmt.Sprintf("No room on %d of %d nodes (%s). %s: %s", len(s.full), counts.Total, some(s.full), s.full[0], s.whyFull))
	case len(s.lagging) > 0:
		return reconciling(reasonRollingOut, fmt.Sprintf("%d of %d reachable nodes run their plan. Waiting for %s.", counts.Running, counts.Reachable, some(s.lagging)))
	case s.links.awaited != "":
		return reconciling("Linking", s.links.awaited)
	case counts.Total == 0:
		return ready("NoNodes", "No node is both selected and approved.")
	case counts.Reachable == 0:
		return ready("NoReachableNodes", "The plans are published, and none of their nodes is Attested.")
	default:
		return ready("RolledOut", fmt.Sprintf("Every reachable node runs its plan: %d of %d nodes.%s", counts.Reachable, counts.Total, s.links.offline))
	}
}

func (s *summary) verdict(noun string) (verdict v1alpha1.Verdict, message string) {
	if s.counts.Total == 0 {
		return v1alpha1.VerdictPending, "The " + noun + " has no instance."
	}
	verdict = s.worst.Verdict
	nodes := s.nodes[verdict]
	message = fmt.Sprintf("%s on %d of %d nodes", verdict, len(nodes), s.counts.Total)
	if verdict == v1alpha1.VerdictVerified {
		return verdict, message + "."
	}
	return verdict, fmt.Sprintf("%s (%s). %s: %s", message, some(nodes), nodes[0], condition(s.worst.Progress, v1alpha1.ConditionVerified).Message)
}
