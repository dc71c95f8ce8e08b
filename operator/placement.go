package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// newRollout begins a pass that has no targets yet. Suspension holds even if the rest of the spec is wrong: it is the brake.
func newRollout[W v1alpha1.Workload](ctx context.Context, c *centre, workload W, suspended bool) (*rollout[W], policy, error) {
	policy, policyErr := c.policy(ctx)
	instances, err := c.instancesOf(ctx, workloadKey(workload))
	r := &rollout[W]{centre: c, workload: workload, timing: policy.timing, suspended: suspended, instances: instances}
	return r, policy, errors.Join(policyErr, err)
}

// place makes a target of each node that is selected and approved.
func (r *rollout[W]) place(ctx context.Context, nodeSelector map[string]string, policy policy) error {
	nodes, err := r.placement(ctx, nodeSelector, policy)
	if err != nil {
		return err
	}
	existing := map[wire.Instance]*v1alpha1.PipelineInstance{}
	for i := range r.instances {
		existing[identity(&r.instances[i])] = &r.instances[i]
	}
	for _, node := range nodes {
		id := wire.Instance{UID: string(r.workload.GetUID()), Node: node}
		if instance := existing[id]; instance != nil && instance.DeletionTimestamp != nil {
			r.note(fmt.Errorf("waiting for the finalizers of PipelineInstance %s", instance.Name))
			continue
		}
		r.targets = append(r.targets, &target{Instance: id, instance: existing[id]})
	}
	return nil
}

// placement names the nodes that are selected and approved, in order.
func (c *centre) placement(ctx context.Context, nodeSelector map[string]string, policy policy) (names []string, err error) {
	selector := client.MatchingLabelsSelector{Selector: labels.SelectorFromValidatedSet(nodeSelector)}
	nodes, secure := nodeMetadataList(), &v1alpha1.SecureNodeList{}
	err = errors.Join(c.client.List(ctx, nodes, selector, client.UnsafeDisableDeepCopy), c.client.List(ctx, secure, client.UnsafeDisableDeepCopy))
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	approved := map[string]bool{}
	for _, device := range policy.spec.Devices {
		approved[device.Node] = true
	}
	for i := range secure.Items {
		node := &secure.Items[i]
		approved[node.Name] = !node.Spec.Revoked && (approved[node.Name] || node.Spec.ApprovedFingerprint != "")
	}
	for i := range nodes.Items {
		if name := nodes.Items[i].Name; approved[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (c *centre) instancesOf(ctx context.Context, workload client.ObjectKey) ([]v1alpha1.PipelineInstance, error) {
	var list v1alpha1.PipelineInstanceList
	if err := c.client.List(ctx, &list, client.InNamespace(workload.Namespace), client.MatchingFields{byPipeline: workload.Name}); err != nil {
		return nil, fmt.Errorf("listing PipelineInstances: %w", err)
	}
	return list.Items, nil
}
