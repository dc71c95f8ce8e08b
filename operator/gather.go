package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// gather works out, from the cache, what each node should run.
func (c *centre) gather(ctx context.Context, pipeline *v1alpha1.StreamPipeline) (*rollout, error) {
	policy, err := c.policy(ctx)
	if err != nil {
		return nil, err
	}
	// Suspension holds even if the rest of the spec is wrong: it is the brake.
	r := &rollout{centre: c, pipeline: pipeline, timing: policy.timing, suspended: pipeline.Spec.Suspend}
	if r.instances, err = c.instancesOf(ctx, client.ObjectKeyFromObject(pipeline)); err != nil {
		return nil, err
	}
	if r.neighbours, err = c.neighboursOf(ctx, pipeline); err != nil {
		return nil, err
	}
	newest, err := inForce(pipeline.DeepCopy(), r.neighbours)
	r.note(err)
	if err := r.aim(ctx, newest, policy); err != nil || newest == nil {
		return r, err
	}
	if refusal := checkEarlierSpecs(r.earlierSpecs()); refusal != nil {
		r.note(refusal)
		if err := r.aim(ctx, lastEdition(pipeline.DeepCopy()), policy); err != nil || r.newest == nil {
			return r, err
		}
	}
	if err := r.advance(time.Now()); err != nil {
		return nil, err
	}
	if err := r.confirmInstances(ctx); err != nil {
		return nil, err
	}
	return r, r.fill(ctx)
}

// aim puts an edition in force, and finds its nodes. With none, what is published stays where the last spec placed it.
func (r *rollout) aim(ctx context.Context, newest *edition, policy policy) error {
	r.newest, r.spec, r.targets = newest, r.pipeline.Status.LastCompiledSpec.DeepCopy(), nil
	if newest != nil {
		r.spec = newest.spec
	} else if r.spec == nil {
		return nil
	}
	nodes, err := r.placement(ctx, r.spec, policy)
	if err != nil {
		return err
	}
	existing := map[wire.Instance]*v1alpha1.PipelineInstance{}
	for i := range r.instances {
		existing[identity(&r.instances[i])] = &r.instances[i]
	}
	for _, node := range nodes {
		id := wire.Instance{UID: string(r.pipeline.UID), Node: node}
		if instance := existing[id]; instance != nil && instance.DeletionTimestamp != nil {
			r.note(fmt.Errorf("waiting for the finalizers of PipelineInstance %s", instance.Name))
			continue
		}
		r.targets = append(r.targets, &target{Instance: id, instance: existing[id]})
	}
	if err := r.chooseWorkers(ctx); err != nil {
		return err
	}
	if newest != nil {
		r.recall()
	}
	return nil
}

// fill gives every node today's clients and links, whichever edition it is to run.
func (r *rollout) fill(ctx context.Context) error {
	var clients v1alpha1.StreamClientList
	if err := r.client.List(ctx, &clients, client.InNamespace(r.pipeline.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing StreamClients: %w", err)
	}
	unrelated := func(c v1alpha1.StreamClient) bool { return !slices.Contains(pipelinesOf(&c), r.pipeline.Name) }
	holders := holdersOf(slices.DeleteFunc(clients.Items, unrelated))
	inlets, _, err := r.inletsOf(ctx, r.pipeline)
	if err = errors.Join(err, r.findUpstreams(ctx)); err != nil {
		return err
	}
	contentOn := map[*edition]func(*target) content{}
	for _, t := range r.targets {
		if contentOn[t.edition] == nil {
			contentOn[t.edition] = r.contents(t.edition, holders, inlets)
		}
		t.content = contentOn[t.edition](t)
	}
	return nil
}

// placement names the nodes that are selected and approved, in order.
func (c *centre) placement(ctx context.Context, spec *v1alpha1.StreamPipelineSpec, policy policy) (names []string, err error) {
	selector := client.MatchingLabelsSelector{Selector: labels.Everything()}
	if spec.Placement != nil {
		selector.Selector = labels.SelectorFromValidatedSet(spec.Placement.NodeSelector)
	}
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

func (c *centre) instancesOf(ctx context.Context, pipeline client.ObjectKey) ([]v1alpha1.PipelineInstance, error) {
	var list v1alpha1.PipelineInstanceList
	if err := c.client.List(ctx, &list, client.InNamespace(pipeline.Namespace), client.MatchingFields{byPipeline: pipeline.Name}); err != nil {
		return nil, fmt.Errorf("listing PipelineInstances: %w", err)
	}
	return list.Items, nil
}
