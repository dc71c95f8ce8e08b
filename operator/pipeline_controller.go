package operator

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A pipelineReconciler keeps a pipeline's instances and plans, and sums them up in its status.
type pipelineReconciler struct{ *centre }

func (r pipelineReconciler) register(mgr manager.Manager) error {
	readersOfOwner := delayed(r.slowSettle, func(ctx context.Context, o client.Object) []reconcile.Request {
		return r.readersOf(ctx, o.GetNamespace(), o.(*v1alpha1.PipelineInstance).Spec.Pipeline)
	})
	readers := settled(func(ctx context.Context, o client.Object) []reconcile.Request {
		return r.readersOf(ctx, o.GetNamespace(), o.GetName())
	})
	offered := func(p *v1alpha1.StreamPipeline) [3]any {
		return [...]any{p.Generation, p.Status.ObservedGeneration, digestOf(p.Status.UpstreamOutputs)}
	}
	headline := func(p *v1alpha1.StreamPipeline) any { return pipelineHeadline(p.Status) }

	return watchWorkloads(mgr, r.centre, &v1alpha1.StreamPipeline{}, &v1alpha1.StreamPipelineList{}, headline).
		Watches(&v1alpha1.StreamPipeline{}, readers, builder.WithPredicates(whenChanged(offered))).
		Watches(&v1alpha1.PipelineInstance{}, readersOfOwner, builder.WithPredicates(instanceChanged)).
		WatchesRawSource(r.pipelines.Source(settle, func(p publishedPipeline) reconcile.Request { return reconcile.Request{NamespacedName: p.pipeline} })).
		WatchesRawSource(r.plans.SourceOfMany(settle, readBy)).
		WatchesRawSource(r.certificates.SourceOfMany(settle, r.sealingFor)).
		Complete(r)
}

func (r pipelineReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	return reconcileWorkload(ctx, r.centre, &v1alpha1.StreamPipeline{ObjectMeta: metaOf(req)}, r.gatherPipeline)
}
