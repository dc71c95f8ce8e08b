package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// get reads an object that must exist.
func get[T any, P interface {
	*T
	client.Object
}](r *rig, namespace, name string) P {
	r.Helper()
	object := P(new(T))
	r.check(r.api.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: name}, object))
	return object
}

// patch takes a JSON merge patch.
func (r *rig) patch(object client.Object, format string, arguments ...any) {
	r.Helper()
	r.check(r.api.Patch(context.Background(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, arguments...))))
}

// label gives a node a label whose value is "true", or takes it away.
func (r *rig) label(node, key string, on bool) {
	r.Helper()
	r.patch(get[corev1.Node](r, "", node), `{"metadata": {"labels": {%q: %s}}}`, key, map[bool]string{true: `"true"`, false: "null"}[on])
}

func (r *rig) address(node string) string {
	r.Helper()
	for _, address := range get[corev1.Node](r, "", node).Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	r.Fatalf("node %s has no internal address", node)
	return ""
}

// pods returns those of one part of the release.
func (r *rig) pods(component string) []corev1.Pod {
	r.Helper()
	var pods corev1.PodList
	r.check(r.api.List(context.Background(), &pods, client.InNamespace(system), client.MatchingLabels{"app.kubernetes.io/component": component}))
	return pods.Items
}

func (r *rig) agentOn(node string) *corev1.Pod { return r.podOn("agent", node) }

func (r *rig) podOn(component, node string) *corev1.Pod {
	r.Helper()
	pods := r.pods(component)
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node && pod.DeletionTimestamp == nil })
	if i < 0 {
		r.Fatalf("node %s has no %s", node, component)
	}
	return &pods[i]
}

func (r *rig) fleetKey() string {
	return get[corev1.ConfigMap](r, system, "tidelock-fleet").Data["fleet.pub"]
}

// deviceKeys returns the fingerprints of the three nodes, once each has attested after a time.
func (r *rig) deviceKeys(after metav1.Time) (keys [3]string) {
	r.Helper()
	for i, name := range append(r.edges[:], r.centre) {
		r.await(name+" has attested", func() error {
			status := get[v1alpha1.SecureNode](r, "", name).Status
			keys[i] = status.Fingerprint
			return unless(status.State == v1alpha1.NodeAttested && !status.AttestedAt.Before(&after), "%s at %v: %v", status.State, status.AttestedAt, status.Conditions)
		})
	}
	return keys
}

// holds complains unless a condition is true of the object's present spec.
func holds(condition string, object client.Object, progress v1alpha1.Progress) error {
	return unless(progress.ObservedGeneration == object.GetGeneration() && meta.IsStatusConditionTrue(progress.Conditions, condition),
		"%s is at generation %d, and has %+v", object.GetName(), object.GetGeneration(), progress)
}
