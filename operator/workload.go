package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const finalizer = "tidelock.dev/plans"

// workloadKey tells a relay from a pipeline of the same name. It prints as wire.Manifest.Pipeline does.
func workloadKey(w v1alpha1.Workload) client.ObjectKey {
	return client.ObjectKey{Namespace: w.GetNamespace(), Name: w.WorkloadName()}
}

// nounOf takes a WorkloadName.
func nounOf(workload string) string {
	if _, isRelay := v1alpha1.RelayOf(workload); isRelay {
		return "relay"
	}
	return "pipeline"
}

// requestsOf returns a request for each of these WorkloadNames that is of one kind.
func requestsOf(kind v1alpha1.Workload, namespace string, workloads ...string) (requests []reconcile.Request) {
	_, wantsRelays := kind.(*v1alpha1.StreamRelay)
	for _, workload := range workloads {
		if name, isRelay := v1alpha1.RelayOf(workload); isRelay == wantsRelays {
			requests = append(requests, request(namespace, name))
		}
	}
	return requests
}

var instanceChanged = whenChanged(func(i *v1alpha1.PipelineInstance) [2]any { return [...]any{i.Generation, instanceHeadline(i.Status)} })

// watchWorkloads begins a controller that hears of all that concerns a workload of either kind.
// The headline must leave out status.revision: a rollout that reserves one and then fails must back off.
func watchWorkloads[W v1alpha1.Workload](mgr manager.Manager, c *centre, kind W, list client.ObjectList, headline func(W) any) *builder.Builder {
	every := settled(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return c.requestsFor(ctx, list.DeepCopyObject().(client.ObjectList))
	})
	itself := delayed(c.slowSettle, func(_ context.Context, o client.Object) []reconcile.Request {
		return []reconcile.Request{request(o.GetNamespace(), o.GetName())}
	})
	owner := delayed(c.slowSettle, func(_ context.Context, o client.Object) []reconcile.Request {
		return requestsOf(kind, o.GetNamespace(), o.(*v1alpha1.PipelineInstance).Spec.Pipeline)
	})
	granted := settled(func(_ context.Context, o client.Object) []reconcile.Request {
		return requestsOf(kind, o.GetNamespace(), workloadsOf(o)...)
	})
	planned := func(p publishedPlan) []reconcile.Request {
		return requestsOf(kind, p.workload.Namespace, p.workload.Name)
	}

	return builder.ControllerManagedBy(mgr).
		For(kind, builder.WithPredicates(specChanged)).
		Watches(kind, itself, builder.WithPredicates(whenChanged(headline))).
		Watches(&v1alpha1.PipelineInstance{}, owner, builder.WithPredicates(instanceChanged)).
		Watches(&v1alpha1.StreamClient{}, granted, builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.SecureNode{}, every, builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.AttestationPolicy{}, every, builder.WithPredicates(specChanged)).
		WatchesMetadata(&corev1.Node{}, every, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(c.plans.SourceOfMany(settle, planned)).
		WithOptions(workers(4))
}

// A pass is a rollout of either kind, with its targets and their contents.
type pass interface {
	steps() []func(context.Context)
	trouble() (raced bool, failure error)
	// show writes the status, and says when the next pass is due.
	show(context.Context) (time.Duration, error)
}

func metaOf(req reconcile.Request) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}
}

// reconcileWorkload takes a workload that has only its name.
func reconcileWorkload[W v1alpha1.Workload](ctx context.Context, c *centre, workload W, gather func(context.Context, W) (pass, error)) (reconcile.Result, error) {
	switch err := c.client.Get(ctx, client.ObjectKeyFromObject(workload), workload); {
	case apierrors.IsNotFound(err):
		return outcome(0, c.sweep(ctx, workload))
	case err != nil:
		return outcome(0, err)
	case workload.GetDeletionTimestamp() != nil:
		if err := c.remove(ctx, workloadKey(workload)); err != nil {
			return outcome(0, err)
		}
		return outcome(0, c.patchFinalizer(ctx, workload, controllerutil.RemoveFinalizer))
	}
	if err := c.patchFinalizer(ctx, workload, controllerutil.AddFinalizer); err != nil {
		return outcome(0, err)
	}

	pass, err := gather(ctx, workload)
	if err != nil {
		return outcome(0, err)
	}
	// Each step runs whatever became of the others: one node's trouble must not keep a removed client on another.
	for _, step := range pass.steps() {
		step(ctx)
	}
	raced, failure := pass.trouble()
	if raced && failure == nil {
		return outcome(0, errBehind)
	}
	again, err := pass.show(ctx)
	return outcome(again, errors.Join(failure, err))
}

// patchFinalizer patches, because an update would also rewrite the user's spelling of the spec.
func (c *centre) patchFinalizer(ctx context.Context, workload client.Object, edit func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(workload.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	if !edit(workload, finalizer) {
		return nil
	}
	if err := c.client.Patch(ctx, workload, patch); err != nil {
		return fmt.Errorf("changing the finalizer: %w", behindIfGone(err))
	}
	return nil
}

// sweep clears up after a workload that went without its finalizer.
func (c *centre) sweep(ctx context.Context, workload v1alpha1.Workload) error {
	// Stopping a computation loses its state, so the cache's word is not enough.
	err := c.live.Get(ctx, client.ObjectKeyFromObject(workload), workload)
	if apierrors.IsNotFound(err) {
		return c.remove(ctx, workloadKey(workload))
	}
	return cmp.Or(err, errBehind)
}

// remove deletes all that workloads with this key have. It waits for no node: one that is offline stops when it next connects.
func (c *centre) remove(ctx context.Context, workload client.ObjectKey) error {
	c.trials.Delete(workload)
	instances, err := c.instancesOf(ctx, workload)
	if err != nil {
		return err
	}
	if err := c.stopAllBut(ctx, workload, instances, func(wire.Instance) bool { return false }); err != nil {
		return err
	}
	if _, isRelay := v1alpha1.RelayOf(workload.Name); isRelay {
		return nil // the pageSweeper sees its plans go
	}
	return c.pipelines.Delete(ctx, bus.PipelineKey(workload.Namespace, workload.Name))
}

func behindIfGone(err error) error {
	if apierrors.IsNotFound(err) {
		return errBehind
	}
	return err
}
