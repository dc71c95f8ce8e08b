package operator

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A nodeReconciler tells the verifier what to accept from a node, and shows in its SecureNode what the verifier found.
type nodeReconciler struct{ *centre }

func (r nodeReconciler) register(mgr manager.Manager) error {
	everyNode := func(ctx context.Context, _ client.Object) []reconcile.Request {
		return r.requestsFor(ctx, nodeMetadataList())
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.SecureNode{}).
		WatchesMetadata(&corev1.Node{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(whenChanged(client.Object.GetUID))).
		Watches(&v1alpha1.AttestationPolicy{}, handler.EnqueueRequestsFromMapFunc(everyNode), builder.WithPredicates(specChanged)).
		WatchesRawSource(r.admissions.Source(settle, func(a wire.Admission) reconcile.Request { return request("", a.Node) })).
		WatchesRawSource(r.nodeReports.Source(settle, func(n wire.NodeReport) reconcile.Request { return request("", n.Node) })).
		WithOptions(workers(4)).
		Complete(r)
}

func (r nodeReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	node, secure := nodeMetadata(), &v1alpha1.SecureNode{}
	policy, err := r.policy(ctx)
	err = errors.Join(err,
		client.IgnoreNotFound(r.client.Get(ctx, req.NamespacedName, node)),
		client.IgnoreNotFound(r.client.Get(ctx, req.NamespacedName, secure)))
	if err != nil {
		return outcome(0, err)
	}
	facts := nodeFacts{
		exists:    node.UID != "",
		admission: policy.admission(req.Name, secure.Spec),
		report:    r.nodeReports.Get(bus.NodeKey(req.Name)),
	}

	// A status must go on expiring while NATS refuses the admission.
	admitErr := r.admit(ctx, facts)
	var again time.Duration
	switch {
	case secure.UID != "":
		again, err = r.show(ctx, secure, facts)
	case facts.exists && facts.report != nil:
		err = r.enrol(ctx, node)
	}
	return outcome(again, errors.Join(admitErr, err))
}

// admit compares content and not bytes: signatures differ each time, and each write makes the node attest.
func (r nodeReconciler) admit(ctx context.Context, facts nodeFacts) error {
	key := bus.NodeKey(facts.admission.Node)
	mirrored := r.admissions.Get(key)
	switch {
	case !facts.exists && mirrored != nil:
		return r.admissions.Delete(ctx, key)
	case !facts.exists, reflect.DeepEqual(mirrored, &facts.admission):
		return nil
	}
	return r.admissions.Put(ctx, key, func(current *wire.Admission) ([]byte, error) {
		if reflect.DeepEqual(current, &facts.admission) {
			return nil, nil
		}
		return wire.Sign(r.fleet, facts.admission), nil
	})
}

// enrol makes a SecureNode, which goes with its Node: a machine that joins again is approved again.
func (r nodeReconciler) enrol(ctx context.Context, node *metav1.PartialObjectMetadata) error {
	err := r.client.Create(ctx, &v1alpha1.SecureNode{ObjectMeta: metav1.ObjectMeta{
		Name:            node.Name,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
	}})
	if err != nil {
		return fmt.Errorf("creating the SecureNode: %w", err)
	}
	return nil
}

func (r nodeReconciler) show(ctx context.Context, secure *v1alpha1.SecureNode, facts nodeFacts) (time.Duration, error) {
	now, before, status := time.Now(), *secure.Status.DeepCopy(), &secure.Status
	foldNode(secure, facts, now)

	claims := status.State != v1alpha1.NodeStale && status.State != v1alpha1.NodePending
	write, again := r.fleetPacer.stamp(secure.UID, &status.Validity, compare(before, *status, nodeHeadline), claims, facts.admission.Timing, now)
	if facts.report != nil {
		again = sooner(again, facts.report.ValidUntil, now)
	}
	if !write {
		return again, nil
	}
	if err := r.writeStatus(ctx, secure); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	// A node that attests again quickly never shows the reason Approved.
	edited := before.ObservedGeneration > 0 && before.ObservedGeneration != secure.Generation
	if key := secure.Spec.ApprovedFingerprint; edited && key != "" && !secure.Spec.Revoked && condition(status.Progress, v1alpha1.ConditionReady).Reason != reasonApproved {
		r.routineEvent(secure, corev1.EventTypeNormal, reasonApproved, "Approve", "The device key "+key+" is approved.")
	}
	r.announce(secure, v1alpha1.ConditionReady, before.Progress, status.Progress,
		status.State == v1alpha1.NodeRefused || status.State == v1alpha1.NodeStale)
	if before.Fingerprint != "" && before.Fingerprint != status.Fingerprint {
		r.events.Eventf(secure, nil, corev1.EventTypeWarning, "DeviceKeyChanged", "Attest",
			"The node's device key was %s, and is now %s.", before.Fingerprint, status.Fingerprint)
	}
	if before.Lua != nil && status.Lua != nil && before.Lua.Fingerprint != status.Lua.Fingerprint {
		r.events.Eventf(secure, nil, corev1.EventTypeWarning, "DeviceKeyChanged", "AttestLua",
			"The device key of the node's TA with Lua was %s, and is now %s.", before.Lua.Fingerprint, status.Lua.Fingerprint)
	}
	return again, nil
}
