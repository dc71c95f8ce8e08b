package operator

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A relayReconciler keeps a relay's instances, plans and access lists, and sums them up in its status.
type relayReconciler struct{ *centre }

func (r relayReconciler) register(mgr manager.Manager) error {
	kind := &v1alpha1.StreamRelay{}
	headline := func(relay *v1alpha1.StreamRelay) any { return relayHeadline(relay.Status) }
	// A page names no relay. If its plan is lost too, that loss wakes the relay.
	itsRelay := func(page publishedPage) []reconcile.Request {
		if published := r.plans.Get(page.instance); published != nil {
			return requestsOf(kind, published.workload.Namespace, published.workload.Name)
		}
		return nil
	}
	return watchWorkloads(mgr, r.centre, kind, &v1alpha1.StreamRelayList{}, headline).
		WatchesRawSource(r.pages.SourceOfMany(settle, itsRelay)).
		Complete(r)
}

func (r relayReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	return reconcileWorkload(ctx, r.centre, &v1alpha1.StreamRelay{ObjectMeta: metaOf(req)}, r.gatherRelay)
}
