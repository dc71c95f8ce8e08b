package operator

// A revision never goes back and never stands for two plans, because it passes through three
// writes in order, each of which fails if what it read has changed since:
//
//  1. reserve raises the counter in the workload's status. Only the pass that raised it uses the number.
//  2. record puts the number in a PipelineInstance, with a digest of the content that it stands for.
//  3. publish signs what the instance records, and only if the content still has that digest.
//
// A crash between two of them wastes a number at most. The bucket is not needed for any of this,
// so a lost one is filled again with the same revisions.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// access is nil unless the plan is a relay's.
	access *accessList
	digest string
}

func digestOf(parts ...any) string {
	text, err := json.Marshal(parts)
	if err != nil {
		panic(err) // wire's types hold nothing that JSON cannot express
	}
	return wire.Digest(sha256.Sum256(text)).String()
}

// instanceMeta names an instance. The hash tells a-b on c from a on b-c, and from an earlier workload of the same name.
func instanceMeta(workload client.ObjectKey, id wire.Instance) metav1.ObjectMeta {
	const maxReadable, hashDigits = 240, 10
	readable := strings.ReplaceAll(workload.Name, "/", "-") + "-" + id.Node
	readable = strings.TrimRight(readable[:min(len(readable), maxReadable)], "-.")
	return metav1.ObjectMeta{Namespace: workload.Namespace, Name: readable + "-" + digestOf(id.UID, id.Node)[:hashDigits]}
}

// recorded reports whether the instance stands for the content that the node should run.
func (t *target) recorded() bool {
	return t.instance != nil && t.instance.Spec.ContentDigest == t.content.digest
}

// overtaken reports whether a later plan is out than the instance knows of, as after a restore of etcd.
func (r *rollout[W]) overtaken(t *target) bool {
	published := r.plans.Get(bus.InstanceKey(t.Instance))
	return published != nil && t.instance != nil && published.revision > t.instance.Spec.Revision
}

// revise gives one new revision to every node whose plan has changed.
// keep puts in a workload's status all that a later pass needs to sign those plans again.
func (r *rollout[W]) revise(ctx context.Context, keep func(W)) {
	var changed, stranded []*target
	highest := r.workload.WorkloadStatus().Revision
	for _, t := range r.targets {
		published := r.plans.Get(bus.InstanceKey(t.Instance))
		if published != nil {
			highest = max(highest, published.revision)
		}
		if t.instance != nil {
			highest = max(highest, t.instance.Spec.Revision)
		} else if err := r.checkRoom(ctx, t.Node); err != nil {
			if r.note(err); published != nil {
				stranded = append(stranded, t)
			}
			continue
		}
		if !t.recorded() || r.overtaken(t) {
			changed = append(changed, t)
		}
	}
	if len(changed)+len(stranded) == 0 {
		return
	}
	if err := r.reserve(ctx, highest+1, keep); err != nil {
		r.note(err)
		return
	}
	newcomers := slices.DeleteFunc(slices.Clone(changed), func(t *target) bool { return t.instance != nil })
	r.each(changed, func(t *target) error {
		err := r.record(ctx, t, highest+1)
		if err != nil && t.instance == nil {
			r.note(r.withdraw(ctx, t))
		}
		return err
	})
	r.each(stranded, func(t *target) error { return r.withdraw(ctx, t) })
	var added []string
	for _, t := range newcomers {
		if t.instance != nil {
			added = append(added, t.Node)
		}
	}
	r.announceNodes("InstancesAdded", "now has an instance on", added)
}

// withdraw deletes any plan of a target whose instance is gone, and cannot be made anew. No removal of a client could reach it.
func (r *rollout[W]) withdraw(ctx context.Context, t *target) error {
	key := bus.InstanceKey(t.Instance)
	if r.plans.Get(key) == nil {
		return nil
	}
	instance := &v1alpha1.PipelineInstance{ObjectMeta: instanceMeta(workloadKey(r.workload), t.Instance)}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(instance), instance); !apierrors.IsNotFound(err) {
		return cmp.Or(err, errBehind)
	}
	return r.plans.Delete(ctx, key)
}

func (r *rollout[W]) checkRoom(ctx context.Context, node string) error {
	others, err := r.instancesOn(ctx, node)
	if len(others) >= wire.MaxInstances {
		return stall{"NodeFull", fmt.Errorf("node %s already runs %d pipelines and relays, which is the limit", node, wire.MaxInstances)}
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
func (r *rollout[W]) reserve(ctx context.Context, revision int64, keep func(W)) error {
	next := r.workload.DeepCopyObject().(W)
	status := next.WorkloadStatus()
	status.Revision = revision
	next.SetWorkloadStatus(status)
	keep(next)
	if err := r.writeStatus(ctx, next); err != nil {
		return fmt.Errorf("reserving a revision: %w", behindIfGone(err))
	}
	r.workload = next
	return nil
}

func (r *rollout[W]) record(ctx context.Context, t *target, revision int64) (err error) {
	spec := v1alpha1.PipelineInstanceSpec{
		Pipeline: r.workload.WorkloadName(), PipelineUID: t.UID, Node: t.Node,
		Revision: revision, Epoch: revision, ProgramDigest: t.edition.programDigest, ContentDigest: t.content.digest,
		SpecDigest: t.edition.key, SpecRevision: revision, Suspended: r.suspended, Worker: t.worker,
	}
	next := t.instance.DeepCopy()
	if next == nil {
		next = &v1alpha1.PipelineInstance{ObjectMeta: instanceMeta(workloadKey(r.workload), t.Instance), Spec: spec}
		next.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(r.workload, v1alpha1.GroupVersion.WithKind(kindOf(r.workload)))}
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

// publish puts out each recorded plan that the bucket lacks, after the pages of its access list.
func (r *rollout[W]) publish(ctx context.Context) {
	recorded := slices.DeleteFunc(slices.Clone(r.targets), func(t *target) bool { return !t.recorded() })
	var pagesFail atomic.Bool
	r.each(recorded, func(t *target) error {
		// A page that cannot be written must not hold the plan back: only the plan ends the old revision's certificates.
		if err := r.putPages(ctx, t); err != nil {
			r.note(err)
			pagesFail.Store(true)
		}
		if err := r.putPlan(ctx, t); err != nil {
			return err
		}
		return r.dropSparePages(ctx, t)
	})
	if pagesFail.Load() && r.unfinished { // or each node's plan would wait for the time-outs of all before it
		r.each(recorded, func(t *target) error { return r.putPlan(ctx, t) })
	}
}

func (r *rollout[W]) putPlan(ctx context.Context, t *target) error {
	key := bus.InstanceKey(t.Instance)
	out := func(p *publishedPlan) bool { return p != nil && p.revision >= t.instance.Spec.Revision }
	if out(r.plans.Get(key)) {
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
}

// confirm asks the API server, because a stale cache over an empty bucket would bring back an old plan.
func (r *rollout[W]) confirm(ctx context.Context, cached *v1alpha1.PipelineInstance) error {
	var live v1alpha1.PipelineInstance
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(cached), &live); err != nil {
		return fmt.Errorf("confirming the plan of node %s: %w", cached.Spec.Node, behindIfGone(err))
	}
	if live.Spec != cached.Spec {
		return errBehind
	}
	return nil
}

func (r *rollout[W]) sign(t *target) ([]byte, error) {
	plan := &wire.Plan{
		Instance: t.Instance, Revision: uint64(t.instance.Spec.Revision), Epoch: uint64(t.instance.Spec.Epoch),
		Program: t.edition.compiled.Program, Manifest: *t.content.manifest, Senders: t.content.senders, Readers: t.content.readers, Outlets: t.content.outlets,
	}
	if t.content.access != nil {
		plan.Access = t.content.access.List.Root()
	}
	document, err := plan.Sign(r.fleet)
	if err != nil {
		return nil, stall{"PlanTooLarge", fmt.Errorf("signing the plan of node %s: %w", t.Node, err)}
	}
	return document, nil
}
