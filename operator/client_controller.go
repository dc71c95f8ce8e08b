package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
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
	relayProgress := func(r *v1alpha1.StreamRelay) [2]int64 { return [...]int64{r.Generation, r.Status.ObservedGeneration} }
	return builder.ControllerManagedBy(mgr).
		Named("streamclient").
		Watches(&v1alpha1.StreamClient{}, delayed(r.slowSettle, itsNamespace)).
		Watches(&v1alpha1.StreamPipeline{}, settled(itsNamespace), builder.WithPredicates(whenChanged(progress))).
		Watches(&v1alpha1.StreamRelay{}, settled(itsNamespace), builder.WithPredicates(whenChanged(relayProgress))).
		Watches(&v1alpha1.PipelineInstance{}, delayed(r.slowSettle, itsNamespace), builder.WithPredicates(whenChanged(client.Object.GetUID))).
		WithOptions(workers(1)).
		Complete(r)
}

// offer is what one pipeline or relay has for its clients.
type offer struct {
	refused map[string]stall // by client
	nodes   map[string]bool  // that have an instance
}

func (r clientReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var clients v1alpha1.StreamClientList
	if err := r.client.List(ctx, &clients, client.InNamespace(req.Name), client.UnsafeDisableDeepCopy); err != nil || len(clients.Items) == 0 {
		return outcome(0, err)
	}
	offers, err := r.offers(ctx, req.Name, holdersOf(clients.Items))
	if err != nil {
		return outcome(0, err)
	}
	// Thousands of statuses take many passes, so that other namespaces get their turn.
	began := time.Now()
	for i := range clients.Items {
		cached := &clients.Items[i]
		status := clientStatus(cached, offers)
		if cached.DeletionTimestamp != nil || equality.Semantic.DeepEqual(status, cached.Status) {
			continue
		}
		if err = errors.Join(err, r.show(ctx, cached, status)); time.Since(began) > maxStepTime {
			return outcome(settle, err)
		}
	}
	return outcome(0, err)
}

// offers has an entry for each workload with a plan in force, by its WorkloadName.
func (r clientReconciler) offers(ctx context.Context, namespace string, all []holder) (map[string]offer, error) {
	var pipelines v1alpha1.StreamPipelineList
	var relays v1alpha1.StreamRelayList
	var instances v1alpha1.PipelineInstanceList
	err := errors.Join(
		r.client.List(ctx, &pipelines, client.InNamespace(namespace)),
		r.client.List(ctx, &relays, client.InNamespace(namespace), client.UnsafeDisableDeepCopy),
		r.client.List(ctx, &instances, client.InNamespace(namespace), client.UnsafeDisableDeepCopy))
	holders := map[string][]holder{}
	for _, h := range all {
		for _, name := range workloadsOf(h.StreamClient) {
			holders[name] = append(holders[name], h)
		}
	}
	offers, others := map[string]offer{}, neighboursIn(pipelines.Items)
	for i := range pipelines.Items {
		pipeline := &pipelines.Items[i]
		if newest, _ := inForce(pipeline, others); newest != nil && pipeline.DeletionTimestamp == nil {
			offers[pipeline.Name] = offer{grantsFor(&newest.compiled.Manifest, holders[pipeline.Name]).refused, map[string]bool{}}
		}
	}
	for i := range relays.Items {
		relay := &relays.Items[i]
		if _, newest, _ := relayInForce(relay); newest != nil && relay.DeletionTimestamp == nil {
			offers[relay.WorkloadName()] = offer{refusals(accessTo(newest, holders[relay.WorkloadName()])), map[string]bool{}}
		}
	}
	for i := range instances.Items {
		if offer, ok := offers[instances.Items[i].Spec.Pipeline]; ok {
			offer.nodes[instances.Items[i].Spec.Node] = true
		}
	}
	return offers, err
}

func (r clientReconciler) show(ctx context.Context, cached *v1alpha1.StreamClient, status v1alpha1.StreamClientStatus) error {
	c := cached.DeepCopy()
	c.Status = status
	if err := r.writeStatus(ctx, c); err != nil {
		return client.IgnoreNotFound(err)
	}
	if isStalled(c.Status.Progress) {
		r.announce(c, v1alpha1.ConditionReady, cached.Status.Progress, c.Status.Progress, true)
	}
	return nil
}

// clientStatus holds nothing that another client's coming or going changes, short of a limit.
func clientStatus(c *v1alpha1.StreamClient, offers map[string]offer) v1alpha1.StreamClientStatus {
	status := v1alpha1.StreamClientStatus{Progress: *c.Status.Progress.DeepCopy()}
	if key, err := keyOfClient(c); err != nil {
		stalled("InvalidKey", "spec.publicKey: "+err.Error()).applyTo(&status.Progress, c.Generation)
	} else {
		status.Fingerprint = key.Fingerprint()
		judgeGrants(c, offers).applyTo(&status.Progress, c.Generation)
	}
	return status
}

// judgeGrants names one fault, and prefers one that only the user can mend.
func judgeGrants(c *v1alpha1.StreamClient, offers map[string]offer) readiness {
	workloads := workloadsOf(c)
	for _, workload := range workloads {
		if refusal, ok := offers[workload].refused[c.Name]; ok {
			return stalled(refusal.reason, refusal.Error())
		}
	}
	for _, workload := range workloads {
		if _, ok := offers[workload]; ok {
			continue
		}
		if name, isRelay := v1alpha1.RelayOf(workload); isRelay {
			return reconciling("NoRelay", fmt.Sprintf("Relay %s is not in this namespace, or has never compiled.", name))
		}
		return reconciling("NoPipeline", fmt.Sprintf("Pipeline %s is not in this namespace, or has never compiled.", workload))
	}
	for _, grant := range c.Spec.Send {
		if !offers[grant.Pipeline].nodes[grant.Node] {
			return reconciling("NoInstance", fmt.Sprintf("Pipeline %s has no instance on node %s, which must exist, be selected and be approved.", grant.Pipeline, grant.Node))
		}
	}
	return ready("Granted", "Every grant is honoured.")
}
