package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire/bus"
)

// byUpstream is the cache's index of StreamPipelines, by the names of those that they read.
const byUpstream = "upstream"

const reasonUpstreamMissing = "UpstreamMissing"

// upstreamNames covers the spec, and those that may still be in force.
func upstreamNames(o client.Object) []string {
	p := o.(*v1alpha1.StreamPipeline)
	names := p.Spec.Reads()
	if p.Status.LastCompiledSpec != nil {
		names = append(names, p.Status.LastCompiledSpec.Reads()...)
	}
	for i := range p.Status.EarlierSpecs {
		names = append(names, p.Status.EarlierSpecs[i].Spec.Reads()...)
	}
	return names
}

// readersOf returns a request for each pipeline that reads this one, or wants to.
func (c *centre) readersOf(ctx context.Context, namespace, name string) []reconcile.Request {
	return c.requestsFor(ctx, &v1alpha1.StreamPipelineList{}, client.InNamespace(namespace), client.MatchingFields{byUpstream: name})
}

// readBy returns a request for each pipeline that a plan reads.
func readBy(p publishedPlan) (requests []reconcile.Request) {
	if p.reader == nil {
		return nil
	}
	for _, source := range p.reader.Manifest.Sources {
		if source.Upstream != nil {
			requests = append(requests, request(p.workload.Namespace, source.Upstream.Name))
		}
	}
	return requests
}

// sealingFor returns a request for each pipeline at either end of the links to a certified instance. Most have none.
func (c *centre) sealingFor(certified certifiedKey) []reconcile.Request {
	published := c.plans.Get(bus.InstanceKey(certified.Instance))
	if published == nil || published.reader == nil {
		return nil
	}
	return append(readBy(*published), reconcile.Request{NamespacedName: published.workload})
}

// neighbours are the pipelines of one namespace, by name, but for those being deleted. They are the cache's own, and nobody may change them.
type neighbours map[string]*v1alpha1.StreamPipeline

func neighboursIn(pipelines []v1alpha1.StreamPipeline) neighbours {
	n := neighbours{}
	for i := range pipelines {
		if pipelines[i].DeletionTimestamp == nil {
			n[pipelines[i].Name] = &pipelines[i]
		}
	}
	return n
}

// neighboursOf spares a pipeline that has no links the list.
func (c *centre) neighboursOf(ctx context.Context, p *v1alpha1.StreamPipeline) (neighbours, error) {
	if len(p.Spec.ReadBy)+len(upstreamNames(p)) == 0 {
		return nil, nil
	}
	var list v1alpha1.StreamPipelineList
	if err := c.client.List(ctx, &list, client.InNamespace(p.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing StreamPipelines: %w", err)
	}
	return neighboursIn(list.Items), nil
}

// spec is a plan.Lookup of what is in force. Consent is that of the newest spec, even if the rest of it is wrong: it is a brake.
func (n neighbours) spec(name string) *v1alpha1.StreamPipelineSpec {
	p := n[name]
	switch {
	case p == nil:
		return nil
	case p.Status.LastCompiledSpec == nil:
		return &p.Spec
	}
	spec := *p.Status.LastCompiledSpec
	spec.ReadBy = p.Spec.ReadBy
	return &spec
}

// outputsFor returns what a pipeline's spec is to be compiled against, or why it may not read that.
func (n neighbours) outputsFor(p *v1alpha1.StreamPipeline) (outputs []v1alpha1.PipelineOutput, _ error) {
	if refusal, ok := errors.AsType[*plan.LinkError](plan.CheckLinks(p.Name, &p.Spec, n.spec)); ok && refusal.Reason != reasonUpstreamMissing {
		return nil, stall{refusal.Reason, refusal}
	}
	for _, name := range p.Spec.Reads() {
		if n[name] == nil {
			return nil, wait{reasonUpstreamMissing, fmt.Errorf("there is no pipeline %q in this namespace to read", name)}
		}
		// A new reader waits for the status that follows the first instances, so that its workers can keep away from those.
		last, status := lastEdition(n[name]), &n[name].Status
		if last == nil || p.Status.LastCompiledSpec == nil && (status.ObservedGeneration < 1 || len(status.Links) < len(status.UpstreamOutputs)) {
			return nil, wait{reasonUpstreamMissing, fmt.Errorf("pipeline %s, which this one reads, has yet to compile: see its status", name)}
		}
		outputs = append(outputs, last.compiled.Output())
	}
	return outputs, nil
}

// inRing holds if two changes that each passed by itself have put a ring in force.
func (n neighbours) inRing(name string) bool {
	refusal, ok := errors.AsType[*plan.LinkError](plan.CheckLinks(name, n.spec(name), n.spec))
	return ok && refusal.Reason == "Cycle"
}

// chain returns the UIDs of the pipelines that sources join to this spec's, either way and over any number of hops.
func (n neighbours) chain(name string, spec *v1alpha1.StreamPipelineSpec) map[string]bool {
	uids := map[string]bool{}
	for queue := append(spec.Reads(), name); len(queue) > 0; queue = queue[1:] {
		p := n[queue[0]]
		if p == nil || uids[string(p.UID)] {
			continue
		}
		uids[string(p.UID)] = true
		queue = append(queue, p.Spec.Reads()...)
		for _, reader := range p.Spec.ReadBy {
			if other := n[string(reader)]; other != nil && slices.Contains(other.Spec.Reads(), p.Name) {
				queue = append(queue, other.Name)
			}
		}
	}
	return uids
}

// placed returns a pipeline's instances by node, without those of an earlier one of its name. They are the cache's own.
func (c *centre) placed(ctx context.Context, p *v1alpha1.StreamPipeline) ([]*v1alpha1.PipelineInstance, error) {
	var list v1alpha1.PipelineInstanceList
	if err := c.client.List(ctx, &list, client.InNamespace(p.Namespace), client.MatchingFields{byPipeline: p.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing the instances of pipeline %s: %w", p.Name, err)
	}
	var instances []*v1alpha1.PipelineInstance
	for i := range list.Items {
		if instance := &list.Items[i]; instance.Spec.PipelineUID == string(p.UID) && instance.DeletionTimestamp == nil {
			instances = append(instances, instance)
		}
	}
	slices.SortFunc(instances, func(a, b *v1alpha1.PipelineInstance) int { return cmp.Compare(a.Spec.Node, b.Spec.Node) })
	return instances, nil
}
