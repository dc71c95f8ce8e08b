package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire/bus"
)

// A census is the whole fleet as cached. Its objects are the cache's own, and must not be changed.
type census struct {
	policy    policy
	exists    map[string]bool // as a Kubernetes Node
	nodes     v1alpha1.SecureNodeList
	workloads []v1alpha1.Workload
	instances v1alpha1.PipelineInstanceList
}

func (c *centre) takeCensus(ctx context.Context) (*census, error) {
	policy, err := c.policy(ctx)
	s, nodes := &census{policy: policy, exists: map[string]bool{}}, nodeMetadataList()
	var pipelines v1alpha1.StreamPipelineList
	var relays v1alpha1.StreamRelayList
	for _, list := range []client.ObjectList{nodes, &s.nodes, &pipelines, &relays, &s.instances} {
		err = errors.Join(err, c.client.List(ctx, list, client.UnsafeDisableDeepCopy))
	}
	if err != nil {
		return nil, fmt.Errorf("listing the fleet: %w", err)
	}
	for i := range nodes.Items {
		s.exists[nodes.Items[i].Name] = true
	}
	for i := range pipelines.Items {
		s.workloads = append(s.workloads, &pipelines.Items[i])
	}
	for i := range relays.Items {
		s.workloads = append(s.workloads, &relays.Items[i])
	}
	return s, nil
}

// A version is one stored state of one object.
type version struct {
	uid             types.UID
	resourceVersion string
}

// tooGood judges everything afresh, and names the stored statuses that look better than the truth. It does not ask
// what the reconcilers have done, so it finds a change that waits in a queue just as one whose write has failed.
// Good news that is late misleads nobody into trust, and is left out.
func (s *census) tooGood(reports *buckets, now time.Time) map[version]string {
	found := map[version]string{}
	add := func(o client.Object) {
		found[version{o.GetUID(), o.GetResourceVersion()}] = kindOf(o) + " " + o.GetName()
	}

	devices := map[string][]v1alpha1.Device{}
	for _, device := range s.policy.spec.Devices {
		devices[device.Node] = append(devices[device.Node], device)
	}
	for i := range s.nodes.Items {
		node, policy := &s.nodes.Items[i], s.policy
		if node.Status.State != v1alpha1.NodeAttested {
			continue
		}
		policy.spec.Devices = devices[node.Name]
		facts := nodeFacts{s.exists[node.Name], policy.admission(node.Name, node.Spec), reports.nodeReports.Get(bus.NodeKey(node.Name))}
		if state, _ := judgeNode(facts, now); state != v1alpha1.NodeAttested || weaker(trustOf(facts.report.Trust), node.Status.Trust) {
			add(node)
		}
	}

	worst := map[string]v1alpha1.Verdict{} // by workload UID, of those that are not Pending
	for i := range s.instances.Items {
		instance := &s.instances.Items[i]
		report := reports.instanceReports.Get(bus.InstanceKey(identity(instance)))
		verdict, reason, _ := judgeInstance(instance.Spec, report, now)
		// What a user's own change withdraws was true of the generation that the status names.
		asked := reason == reasonEarlierEpoch || reason == reasonSuspended
		weakened := verdict == v1alpha1.VerdictVerified && weaker(trustOf(report.Trust), instance.Status.Trust)
		if !asked && flatters(instance.Status.Verdict, verdict) || weakened {
			add(instance)
		}
		counts := verdict != v1alpha1.VerdictPending && instance.DeletionTimestamp == nil
		if uid := instance.Spec.PipelineUID; counts && verdict.Severity() > worst[uid].Severity() {
			worst[uid] = verdict
		}
	}
	for _, w := range s.workloads {
		if verdict, ok := worst[string(w.GetUID())]; ok && w.GetDeletionTimestamp() == nil && flatters(w.WorkloadStatus().Verdict, verdict) {
			add(w)
		}
	}
	return found
}

// flatters reports whether a verdict is shown as Verified and is not, or hides an Incorrect one.
func flatters(shown, truth v1alpha1.Verdict) bool {
	return shown != truth && (shown == v1alpha1.VerdictVerified || truth == v1alpha1.VerdictIncorrect)
}
