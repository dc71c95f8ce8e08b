package operator

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// A clientReconciler tells each StreamClient whether its grants are honoured. It writes statuses only.
// Its requests name a namespace, since at a limit one client's standing depends on the others.
type clientReconciler struct{ *centre }

func (r clientReconciler) register(mgr manager.Manager) error {
	itsNamespace := func(_ context.Context, o client.Object) []reconcile.Request {
		return []reconcile.Request{request("", o.GetNamespace())}
	}
	progress := func(p *v1alpha1.StreamPipeline) [3]int64 {
		return [...]int64{p.Generation, p.Status.ObservedGeneration, int64(len(p.Status.UpstreamOutputs))}
	}
	return builder.ControllerManagedBy(mgr).
		Named("streamclient").
		Watches(&v1alpha1.StreamClient{}, delayed(r.slowSettle, itsNamespace)).
		Watches(&v1alpha1.StreamPipeline{}, settled(itsNamespace), builder.WithPredicates(whenChanged(progress))).
		Watches(&v1alpha1.PipelineInstance{}, delayed(r.slowSettle, itsNamespace), builder.WithPredicates(whenChanged(client.Object.GetUID))).
		WithOptions(workers(1)).
		Complete(r)
}

// offer is what one pipeline has for its clients.
type offer struct {
	grants
	nodes map[string]bool // that have an instance
}

func (r clientReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var clients v1alpha1.StreamClientList
	if err := r.client.List(ctx, &clients, client.InNamespace(req.Name)); err != nil || len(clients.Items) == 0 {
		return outcome(0, err)
	}
	offers, err := r.offers(ctx, req.Name, holdersOf(clients.Items))
	if err != nil {
		return outcome(0, err)
	}
	for i := range clients.Items {
		err = errors.Join(err, r.show(ctx, &clients.Items[i], offers))
	}
	return outcome(0, err)
}

// offers has an entry for each pipeline with a plan in force.
func (r clientReconciler) offers(ctx context.Context, namespace string, holders []holder) (map[string]offer, error) {
	var pipelines v1alpha1.StreamPipelineList
	var instances v1alpha1.PipelineInstanceList
	err := errors.Join(
		r.client.List(ctx, &pipelines, client.InNamespace(namespace)),
		r.client.List(ctx, &instances, client.InNamespace(namespace), client.UnsafeDisableDeepCopy))
	offers, others := map[string]offer{}, neighboursIn(pipelines.Items)
	for i := range pipelines.Items {
		pipeline := &pipelines.Items[i]
		if newest, _ := inForce(pipeline, others); newest != nil && pipeline.DeletionTimestamp == nil {
			offers[pipeline.Name] = offer{grantsFor(&newest.compiled.Manifest, holders), map[string]bool{}}
		}
	}
	for i := range instances.Items {
		if offer, ok := offers[instances.Items[i].Spec.Pipeline]; ok {
			offer.nodes[instances.Items[i].Spec.Node] = true
		}
	}
	return offers, err
}

func (r clientReconciler) show(ctx context.Context, c *v1alpha1.StreamClient, offers map[string]offer) error {
	before := *c.Status.DeepCopy()
	if key, err := wire.ParsePublic(c.Spec.PublicKey); err != nil {
		c.Status.Fingerprint = ""
		stalled("InvalidKey", "spec.publicKey: "+err.Error()).applyTo(&c.Status.Progress, c.Generation)
	} else {
		c.Status.Fingerprint = key.Fingerprint()
		judgeGrants(c, offers).applyTo(&c.Status.Progress, c.Generation)
	}
	if c.DeletionTimestamp != nil || equality.Semantic.DeepEqual(before, c.Status) {
		return nil
	}
	if err := r.writeStatus(ctx, c); err != nil {
		return client.IgnoreNotFound(err)
	}
	if isStalled(c.Status.Progress) {
		r.announce(c, v1alpha1.ConditionReady, before.Progress, c.Status.Progress, true)
	}
	return nil
}

// judgeGrants names one fault, and prefers one that only the user can mend.
func judgeGrants(c *v1alpha1.StreamClient, offers map[string]offer) readiness {
	pipelines := pipelinesOf(c)
	for _, name := range pipelines {
		if refusal, ok := offers[name].refused[c.Name]; ok {
			return stalled(refusal.reason, refusal.Error())
		}
	}
	for _, name := range pipelines {
		if _, ok := offers[name]; !ok {
			return reconciling("NoPipeline", fmt.Sprintf("Pipeline %s is not in this namespace, or has never compiled.", name))
		}
	}
	for _, grant := range c.Spec.Send {
		if !offers[grant.Pipeline].nodes[grant.Node] {
			return reconciling("NoInstance", fmt.Sprintf("Pipeline %s has no instance on node %s, which must exist, be selected and be approved.", grant.Pipeline, grant.Node))
		}
	}
	return ready("Granted", "Every grant is honoured.")
}
