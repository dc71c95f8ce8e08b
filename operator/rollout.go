package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// parallelWrites is how many nodes of one pipeline are written to at once.
const parallelWrites = 8

// A rollout is one pass over a pipeline.
type rollout struct {
	*centre
	pipeline *v1alpha1.StreamPipeline
	timing   wire.Timing
	// spec is in force, and compiled is its result. Either may be nil.
	spec      *v1alpha1.StreamPipelineSpec
	compiled  *plan.Compiled
	instances []v1alpha1.PipelineInstance // as cached, of any pipeline of this name
	targets   []*target                   // by node

	mu      sync.Mutex
	raced   bool
	stall   *stall
	failure error
}

// A target is a node that is selected and approved.
type target struct {
	wire.Instance
	content  content
	instance *v1alpha1.PipelineInstance // nil until there is one
}

// inForce returns the pipeline's spec if it compiles, or else why not and the last one that did.
func inForce(p *v1alpha1.StreamPipeline) (*v1alpha1.StreamPipelineSpec, *plan.Compiled, error) {
	compiled, err := plan.Compile(p.Namespace, p.Name, &p.Spec)
	if err == nil {
		return &p.Spec, compiled, nil
	}
	last := p.Status.LastCompiledSpec
	if last == nil {
		return nil, nil, err
	}
	// Should another release's spec not compile in this one, its plans are left as they are.
	compiled, _ = plan.Compile(p.Namespace, p.Name, last)
	return last, compiled, err
}

// gather works out, from the cache, what each node should run.
func (c *centre) gather(ctx context.Context, pipeline *v1alpha1.StreamPipeline) (*rollout, error) {
	policy, err := c.policy(ctx)
	if err != nil {
		return nil, err
	}
	r := &rollout{centre: c, pipeline: pipeline, timing: policy.timing}
	if r.spec, r.compiled, err = inForce(pipeline.DeepCopy()); err != nil {
		r.note(stall{"InvalidSpec", err})
	}
	if r.instances, err = c.instancesOf(ctx, client.ObjectKeyFromObject(pipeline)); err != nil || r.spec == nil {
		return r, err
	}
	nodes, err := c.placement(ctx, r.spec, policy)
	if err != nil {
		return nil, err
	}
	existing := map[wire.Instance]*v1alpha1.PipelineInstance{}
	for i := range r.instances {
		existing[identity(&r.instances[i])] = &r.instances[i]
	}
	for _, node := range nodes {
		id := wire.Instance{UID: string(pipeline.UID), Node: node}
		if instance := existing[id]; instance != nil && instance.DeletionTimestamp != nil {
			r.note(fmt.Errorf("waiting for the finalizers of PipelineInstance %s", instance.Name))
			continue
		}
		r.targets = append(r.targets, &target{Instance: id, instance: existing[id]})
	}
	if r.compiled == nil {
		return r, nil
	}

	var clients v1alpha1.StreamClientList
	if err := c.client.List(ctx, &clients, client.InNamespace(pipeline.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing StreamClients: %w", err)
	}
	contentOn := contents(r.compiled, grantsFor(&r.compiled.Manifest, holdersOf(slices.DeleteFunc(clients.Items, func(c v1alpha1.StreamClient) bool {
		return !slices.Contains(pipelinesOf(&c), pipeline.Name)
	}))))
	for _, t := range r.targets {
		t.content = contentOn(t.Node)
	}
	return r, nil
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

// note files an error by its kind, which decides the status and the retry. It keeps the first of each.
func (r *rollout) note(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s, ok := errors.AsType[stall](err); ok {
		r.stall = cmp.Or(r.stall, &s)
	} else if isRace(err) {
		r.raced = true
	} else if r.failure == nil {
		r.failure = err
	}
}

// each runs a step for all targets, and notes what fails.
func (r *rollout) each(targets []*target, step func(*target) error) {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, t := range targets {
		group.Go(func() error {
			r.note(step(t))
			return nil
		})
	}
	r.note(group.Wait())
}

// advertise lets clients find the pipeline's UID by its name.
func (r *rollout) advertise(ctx context.Context) {
	key, uid := bus.PipelineKey(r.pipeline.Namespace, r.pipeline.Name), r.pipeline.UID
	if mirrored := r.pipelines.Get(key); mirrored != nil && mirrored.uid == uid {
		return
	}
	r.note(r.pipelines.Put(ctx, key, func(current *publishedPipeline) ([]byte, error) {
		if current != nil && current.uid == uid {
			return nil, nil
		}
		return []byte(uid), nil
	}))
}

// retire stops the pipeline on every node that is not a target.
func (r *rollout) retire(ctx context.Context) {
	wanted := map[wire.Instance]bool{}
	for _, t := range r.targets {
		wanted[t.Instance] = true
	}
	r.note(r.stopAllBut(ctx, client.ObjectKeyFromObject(r.pipeline), r.instances, func(i wire.Instance) bool { return wanted[i] }))
}

// stopAllBut deletes an instance before its plan. The other way round, a crash in between could
// leave a record from which the old epoch is published again, to a node that has dropped its state.
func (c *centre) stopAllBut(ctx context.Context, pipeline client.ObjectKey, instances []v1alpha1.PipelineInstance, keep func(wire.Instance) bool) (failure error) {
	unwanted := map[wire.Instance]bool{}
	for _, published := range c.plans.Values() {
		if published.pipeline == pipeline && !keep(published.Instance) {
			unwanted[published.Instance] = true
		}
	}
	for i := range instances {
		if id := identity(&instances[i]); !keep(id) {
			unwanted[id] = true
		}
	}
	for id := range unwanted {
		// By name, since the cache may not have seen the instance yet.
		err := client.IgnoreNotFound(c.client.Delete(ctx, &v1alpha1.PipelineInstance{ObjectMeta: instanceMeta(pipeline, id)}))
		if err == nil {
			err = c.plans.Delete(ctx, bus.InstanceKey(id))
		}
		if err != nil && failure == nil {
			failure = fmt.Errorf("stopping the pipeline on node %s: %w", id.Node, err)
		}
	}
	return failure
}
