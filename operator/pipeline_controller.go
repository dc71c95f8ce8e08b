package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// A pipelineReconciler keeps a pipeline's instances and plans, and sums them up in its status.
type pipelineReconciler struct{ *centre }

func (r pipelineReconciler) register(mgr manager.Manager) error {
	every := settled(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return r.requestsFor(ctx, &v1alpha1.StreamPipelineList{})
	})
	itself := delayed(r.slowSettle, func(_ context.Context, o client.Object) []reconcile.Request {
		return []reconcile.Request{request(o.GetNamespace(), o.GetName())}
	})
	granted := settled(func(_ context.Context, o client.Object) (requests []reconcile.Request) {
		for _, name := range pipelinesOf(o.(*v1alpha1.StreamClient)) {
			requests = append(requests, request(o.GetNamespace(), name))
		}
		return requests
	})
	ownerAndReaders := delayed(r.slowSettle, func(ctx context.Context, o client.Object) []reconcile.Request {
		owner := o.(*v1alpha1.PipelineInstance).Spec.Pipeline
		return append(r.readersOf(ctx, o.GetNamespace(), owner), request(o.GetNamespace(), owner))
	})
	readers := settled(func(ctx context.Context, o client.Object) []reconcile.Request {
		return r.readersOf(ctx, o.GetNamespace(), o.GetName())
	})
	offered := func(p *v1alpha1.StreamPipeline) [3]any {
		return [...]any{p.Generation, p.Status.ObservedGeneration, digestOf(p.Status.UpstreamOutputs)}
	}
	// This leaves out status.revision: a rollout that reserves one and then fails must back off.
	pipelineView := func(p *v1alpha1.StreamPipeline) any { return pipelineHeadline(p.Status) }
	instanceView := func(i *v1alpha1.PipelineInstance) [2]any { return [...]any{i.Generation, instanceHeadline(i.Status)} }

	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.StreamPipeline{}, builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.StreamPipeline{}, itself, builder.WithPredicates(whenChanged(pipelineView))).
		Watches(&v1alpha1.StreamPipeline{}, readers, builder.WithPredicates(whenChanged(offered))).
		Watches(&v1alpha1.PipelineInstance{}, ownerAndReaders, builder.WithPredicates(whenChanged(instanceView))).
		Watches(&v1alpha1.StreamClient{}, granted, builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.SecureNode{}, every, builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.AttestationPolicy{}, every, builder.WithPredicates(specChanged)).
		WatchesMetadata(&corev1.Node{}, every, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(r.plans.Source(settle, func(p publishedPlan) reconcile.Request { return reconcile.Request{NamespacedName: p.pipeline} })).
		WatchesRawSource(r.pipelines.Source(settle, func(p publishedPipeline) reconcile.Request { return reconcile.Request{NamespacedName: p.pipeline} })).
		WatchesRawSource(r.plans.SourceOfMany(settle, readBy)).
		WatchesRawSource(r.certificates.SourceOfMany(settle, r.sealingFor)).
		WithOptions(workers(4)).
		Complete(r)
}

func (r pipelineReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pipeline := &v1alpha1.StreamPipeline{}
	switch err := r.client.Get(ctx, req.NamespacedName, pipeline); {
	case apierrors.IsNotFound(err):
		return outcome(0, r.sweep(ctx, req.NamespacedName))
	case err != nil:
		return outcome(0, err)
	case pipeline.DeletionTimestamp != nil:
		if err := r.remove(ctx, req.NamespacedName); err != nil {
			return outcome(0, err)
		}
		return outcome(0, r.patchFinalizer(ctx, pipeline, controllerutil.RemoveFinalizer))
	}
	if err := r.patchFinalizer(ctx, pipeline, controllerutil.AddFinalizer); err != nil {
		return outcome(0, err)
	}

	rollout, err := r.gather(ctx, pipeline)
	if err != nil {
		return outcome(0, err)
	}
	// Each step runs whatever became of the others: one node's trouble must not keep a removed reader on another.
	for _, step := range []func(context.Context){rollout.advertise, rollout.retire, rollout.revise, rollout.publish} {
		step(ctx)
	}
	if rollout.raced && rollout.failure == nil {
		return outcome(0, errBehind)
	}
	again, err := rollout.show(ctx)
	return outcome(again, errors.Join(rollout.failure, err))
}

// patchFinalizer patches, because an update would also rewrite the user's spelling of the spec.
func (r pipelineReconciler) patchFinalizer(ctx context.Context, pipeline *v1alpha1.StreamPipeline, edit func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(pipeline.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !edit(pipeline, finalizer) {
		return nil
	}
	if err := r.client.Patch(ctx, pipeline, patch); err != nil {
		return fmt.Errorf("changing the finalizer: %w", behindIfGone(err))
	}
	return nil
}

// sweep clears up after a pipeline that went without its finalizer.
func (r pipelineReconciler) sweep(ctx context.Context, name client.ObjectKey) error {
	// Stopping a computation loses its state, so the cache's word is not enough.
	err := r.live.Get(ctx, name, &v1alpha1.StreamPipeline{})
	if apierrors.IsNotFound(err) {
		return r.remove(ctx, name)
	}
	return cmp.Or(err, errBehind)
}

// remove deletes all that pipelines of this name have. It waits for no node: one that is offline stops when it next connects.
func (r pipelineReconciler) remove(ctx context.Context, name client.ObjectKey) error {
	r.trials.Delete(name)
	instances, err := r.instancesOf(ctx, name)
	if err != nil {
		return err
	}
	if err := r.stopAllBut(ctx, name, instances, func(wire.Instance) bool { return false }); err != nil {
		return err
	}
	return r.pipelines.Delete(ctx, bus.PipelineKey(name.Namespace, name.Name))
}

func behindIfGone(err error) error {
	if apierrors.IsNotFound(err) {
		return errBehind
	}
	return err
}
