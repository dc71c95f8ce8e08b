package operator

// A revision never goes back and never stands for two plans, because it passes through three
// writes in order, each of which fails if what it read has changed since:
//
//  1. reserve raises the counter in the pipeline's status. Only the pass that raised it uses the number.
//  2. record puts the number in a PipelineInstance, with a digest of the content that it stands for.
//  3. publish signs what the instance records, and only if the content still has that digest.
//
// A crash between two of them wastes a number at most. The bucket is not needed for any of this,
// so a lost one is filled again with the same revisions.

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// content is what one node's plan holds besides the program, and a digest of the whole.
type content struct {
	manifest *wire.Manifest
	senders  []wire.Sender
	readers  []wire.Reader
	outlets  []wire.Outlet
	digest   string
}

// contents hashes once what all nodes share. Stored instances hold these digests, so a release that
// computed them otherwise would give every instance a new revision.
func (r *rollout) contents(e *edition, holders []holder, inlets []inlet) func(*target) content {
	manifest := e.compiled.Manifest
	manifest.Suspended = r.suspended
	g := grantsFor(&manifest, holders)
	everywhere := slices.Concat(manifest.Subscribers(), r.upstreamSenders(&manifest, wire.MaxSenders-g.mostSenders()))
	outlets := outletsTo(inlets, e)
	shared := digestOf(e.programDigest, manifest, g.readers)
	if len(outlets) > 0 {
		shared = digestOf(shared, outlets)
	}
	return func(t *target) content {
		c := content{manifest: &manifest, senders: slices.Concat(g.senders[t.Node], everywhere), readers: g.readers, outlets: outlets}
		c.digest = digestOf(shared, c.senders)
		if t.worker.Partition > 0 {
			own := manifest
			own.Partition = int(t.worker.Partition)
			c.manifest, c.digest = &own, digestOf(c.digest, own.Partition)
		}
		return c
	}
}

func digestOf(parts ...any) string {
	text, err := json.Marshal(parts)
	if err != nil {
		panic(err) // wire's types hold nothing that JSON cannot express
	}
	return wire.Digest(sha256.Sum256(text)).String()
}

// instanceMeta names an instance. The hash tells a-b on c from a on b-c, and from an earlier pipeline of the same name.
func instanceMeta(pipeline client.ObjectKey, id wire.Instance) metav1.ObjectMeta {
	const maxReadable, hashDigits = 240, 10
	readable := pipeline.Name + "-" + id.Node
	readable = strings.TrimRight(readable[:min(len(readable), maxReadable)], "-.")
	return metav1.ObjectMeta{Namespace: pipeline.Namespace, Name: readable + "-" + digestOf(id.UID, id.Node)[:hashDigits]}
}

// recorded reports whether the instance stands for the content that the node should run.
func (t *target) recorded() bool {
	return t.instance != nil && t.instance.Spec.ContentDigest == t.content.digest
}

// overtaken reports whether a later plan is out than the instance knows of, as after a restore of etcd.
func (r *rollout) overtaken(t *target) bool {
	published := r.plans.Get(bus.InstanceKey(t.Instance))
	return published != nil && t.instance != nil && published.revision > t.instance.Spec.Revision
}

// revise gives one new revision to every node whose plan has changed.
func (r *rollout) revise(ctx context.Context) {
	if r.newest == nil {
		return
	}
	var changed []*target
	highest := r.pipeline.Status.Revision
	for _, t := range r.targets {
		if t.instance != nil {
			highest = max(highest, t.instance.Spec.Revision)
		} else if err := r.checkRoom(ctx, t.Node); err != nil {
			r.note(err)
			continue
		}
		if published := r.plans.Get(bus.InstanceKey(t.Instance)); published != nil {
			highest = max(highest, published.revision)
		}
		if !t.recorded() || r.overtaken(t) {
			changed = append(changed, t)
		}
	}
	if len(changed) == 0 {
		return
	}
	if err := r.reserve(ctx, highest+1); err != nil {
		r.note(err)
		return
	}
	newcomers := slices.DeleteFunc(slices.Clone(changed), func(t *target) bool { return t.instance != nil })
	r.each(changed, func(t *target) error { return r.record(ctx, t, highest+1) })
	var added []string
	for _, t := range newcomers {
		if t.instance != nil {
			added = append(added, t.Node)
		}
	}
	r.announceNodes("InstancesAdded", "The pipeline now has an instance on ", added)
}

func (r *rollout) checkRoom(ctx context.Context, node string) error {
	others, err := r.instancesOn(ctx, node)
	if len(others) >= wire.MaxInstances {
		return stall{"NodeFull", fmt.Errorf("node %s already runs %d pipelines, which is the limit", node, wire.MaxInstances)}
	}
	return err
}

// instancesOn returns the cache's own objects, which nobody may change.
func (c *centre) instancesOn(ctx context.Context, node string) ([]v1alpha1.PipelineInstance, error) {
	var list v1alpha1.PipelineInstanceList
	if err := c.client.List(ctx, &list, client.MatchingFields{byNode: node}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing the instances of node %s: %w", node, err)
	}
	return list.Items, nil
}

// reserve saves the specs along with the number, so that no plan is ever ahead of lastCompiledSpec.
func (r *rollout) reserve(ctx context.Context, revision int64) error {
	next := r.pipeline.DeepCopy()
	next.Status.Revision = revision
	r.keepSpecs(&next.Status)
	if err := r.writeStatus(ctx, next); err != nil {
		return fmt.Errorf("reserving a revision: %w", behindIfGone(err))
	}
	r.announceUpdate(next, r.pipeline.Status.Rollout)
	r.pipeline = next
	return nil
}

func (r *rollout) record(ctx context.Context, t *target, revision int64) (err error) {
	spec := v1alpha1.PipelineInstanceSpec{
		Pipeline: r.pipeline.Name, PipelineUID: t.UID, Node: t.Node,
		Revision: revision, Epoch: revision, ProgramDigest: t.edition.programDigest, ContentDigest: t.content.digest,
		SpecDigest: t.edition.key, SpecRevision: revision, Suspended: r.suspended, Worker: t.worker,
	}
	next := t.instance.DeepCopy()
	if next == nil {
		next = &v1alpha1.PipelineInstance{ObjectMeta: instanceMeta(client.ObjectKeyFromObject(r.pipeline), t.Instance), Spec: spec}
		next.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(r.pipeline, v1alpha1.GroupVersion.WithKind("StreamPipeline"))}
		err = r.client.Create(ctx, next)
	} else {
		if next.Spec.ProgramDigest == spec.ProgramDigest && next.Spec.Worker == spec.Worker && !r.overtaken(t) {
			spec.Epoch = next.Spec.Epoch
		}
		if next.Spec.SpecDigest == spec.SpecDigest {
			spec.SpecRevision = next.Spec.SpecRevision
		}
		next.Spec = spec
		err = behindIfGone(r.client.Update(ctx, next))
	}
	if err != nil {
		return fmt.Errorf("recording the plan of node %s: %w", t.Node, err)
	}
	t.instance = next
	return nil
}

// publish puts out each recorded plan that the bucket lacks.
func (r *rollout) publish(ctx context.Context) {
	r.each(r.targets, func(t *target) error {
		key := bus.InstanceKey(t.Instance)
		out := func(p *publishedPlan) bool { return p != nil && p.revision >= t.instance.Spec.Revision }
		if !t.recorded() || out(r.plans.Get(key)) {
			return nil
		}
		return r.plans.Put(ctx, key, func(current *publishedPlan) ([]byte, error) {
			if out(current) {
				return nil, nil
			}
			if err := r.confirm(ctx, t.instance); err != nil {
				return nil, err
			}
			return r.sign(t)
		})
	})
}

// confirm asks the API server, because a stale cache over an empty bucket would bring back an old plan.
func (r *rollout) confirm(ctx context.Context, cached *v1alpha1.PipelineInstance) error {
	var live v1alpha1.PipelineInstance
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(cached), &live); err != nil {
		return fmt.Errorf("confirming the plan of node %s: %w", cached.Spec.Node, behindIfGone(err))
	}
	if live.Spec != cached.Spec {
		return errBehind
	}
	return nil
}

func (r *rollout) sign(t *target) ([]byte, error) {
	document, err := (&wire.Plan{
		Instance: t.Instance, Revision: uint64(t.instance.Spec.Revision), Epoch: uint64(t.instance.Spec.Epoch),
		Program: t.edition.compiled.Program, Manifest: *t.content.manifest, Senders: t.content.senders, Readers: t.content.readers, Outlets: t.content.outlets,
	}).Sign(r.fleet)
	if err != nil {
		return nil, stall{"PlanTooLarge", fmt.Errorf("signing the plan of node %s: %w", t.Node, err)}
	}
	return document, nil
}
