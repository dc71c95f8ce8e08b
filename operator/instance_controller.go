package operator

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// The cache's indexes of PipelineInstances.
const (
	byPipeline = "spec.pipeline"
	byNode     = "spec.node"
)

var instanceIndexes = map[string]client.IndexerFunc{
	byPipeline: func(o client.Object) []string { return []string{o.(*v1alpha1.PipelineInstance).Spec.Pipeline} },
	byNode:     func(o client.Object) []string { return []string{o.(*v1alpha1.PipelineInstance).Spec.Node} },
}

func identity(instance *v1alpha1.PipelineInstance) wire.Instance {
	return wire.Instance{UID: instance.Spec.PipelineUID, Node: instance.Spec.Node}
}

// An instanceReconciler shows the verifier's reports in the PipelineInstances of one node. It writes
// statuses only. Its requests name a node, since a report knows nothing of namespaces.
type instanceReconciler struct{ *centre }

func (r instanceReconciler) register(mgr manager.Manager) error {
	itsNode := func(_ context.Context, o client.Object) []reconcile.Request {
		return []reconcile.Request{request("", o.(*v1alpha1.PipelineInstance).Spec.Node)}
	}
	state := func(node *v1alpha1.SecureNode) v1alpha1.NodeState { return node.Status.State }
	return builder.ControllerManagedBy(mgr).
		Named("pipelineinstance").
		Watches(&v1alpha1.PipelineInstance{}, settled(itsNode)).
		Watches(&v1alpha1.SecureNode{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(whenChanged(state))).
		WatchesRawSource(r.instanceReports.Source(settle, func(i wire.InstanceReport) reconcile.Request { return request("", i.Node) })).
		WithOptions(workers(8)).
		Complete(r)
}

func (r instanceReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var instances v1alpha1.PipelineInstanceList
	policy, err := r.policy(ctx)
	if err = errors.Join(err, r.client.List(ctx, &instances, client.MatchingFields{byNode: req.Name})); err != nil {
		return outcome(0, err)
	}
	var again time.Duration
	for i := range instances.Items {
		wait, showErr := r.show(ctx, &instances.Items[i], policy.timing)
		if wait != 0 && (again == 0 || wait < again) {
			again = wait
		}
		err = errors.Join(err, showErr)
	}
	return outcome(again, err)
}

func (r instanceReconciler) show(ctx context.Context, instance *v1alpha1.PipelineInstance, timing wire.Timing) (time.Duration, error) {
	now, before, status := time.Now(), *instance.Status.DeepCopy(), &instance.Status
	report := r.instanceReports.Get(bus.InstanceKey(identity(instance)))
	foldInstance(instance, report, r.reachable(instance.Spec.Node, now), now)
	extendHistory(status, now)

	// When thousands are made at once, most will have started before their turn would have come.
	unstarted := status.RunningRevision == 0 && status.Verdict == v1alpha1.VerdictPending && before.Verdict == ""
	if young := instance.CreationTimestamp.Add(timing.QuietAfter); unstarted && now.Before(young) && !r.firstStatuses.AllowN(now, 1) {
		return sooner(0, young, now), nil
	}
	write, again := r.fleetPacer.stamp(instance.UID, &status.Validity, compare(before, *status, instanceHeadline), verdictClaims(status.Verdict), timing, now)
	if report != nil {
		again = sooner(again, report.ValidUntil, now)
	}
	if !write {
		return again, nil
	}
	if err := r.writeStatus(ctx, instance); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	r.announceVerdict(instance, status.Verdict, before.Progress, status.Progress)
	return again, nil
}
