package cluster

import (
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
)

func installByTheGuide(r *rig) {
	r.follow("Install the chart", "Approve the nodes", "Add a pipeline and its clients", "Send rows", "Read results",
		"See what can be trusted", "Let readers in without kubectl", "Remove the example", "Back up the fleet key")
	// The upgrade starts every pod anew, and so shows that the backup was good.
	r.check(r.api.Delete(r.Context(), get[corev1.Secret](r, system, "tidelock-fleet-key")))
	r.follow("Restore it")
}

// values replace every pod, and set what the later steps need.
const values = `
podAnnotations: {e2e.tidelock.dev/upgraded: "true"}
policy: {quietAfter: ` + quietAfter + `}
agent:
  lanes: 1
  secureMemory: 2Mi
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: ` + noAgent + `, operator: DoesNotExist}]}]
`

func upgradeLosesNothing(r *rig) {
	f := r.newFlow("upgraded")
	r.expectTheSameFleetAfter(f, func() {
		r.follow("Upgrade")
		r.check(os.WriteFile(r.path("e2e.yaml"), []byte(values), 0o600))
		r.run("helm", "upgrade", "tidelock", "charts/tidelock", "-n", system, "--reset-then-reuse-values", "-f", "e2e.yaml", "--wait")
	})
	if got := get[v1alpha1.AttestationPolicy](r, "", v1alpha1.PolicyName).Spec.QuietAfter; got != quietAfter {
		r.Fatalf("the policy's quietAfter is %s after the upgrade", got)
	}
}

func uninstallKeepsTheFleet(r *rig) {
	f := r.newFlow("reinstalled")
	r.expectTheSameFleetAfter(f, func() {
		secret := get[corev1.Secret](r, system, "tidelock-fleet-key").UID
		r.follow("Uninstall")
		r.await("the pods are gone", func() error { return unless(len(r.podUIDs()) == 0, "%d are left", len(r.podUIDs())) })
		if get[corev1.Secret](r, system, "tidelock-fleet-key").UID != secret || f.object().DeletionTimestamp != nil {
			r.Fatal("the fleet key or the pipeline has not stayed")
		}
		r.follow("Install it again")
	})
}

func removeByTheGuide(r *rig) {
	r.follow("Remove everything")
	r.expectWholeGuideFollowed()
}

// expectTheSameFleetAfter checks that a change replaces every pod, and no key, and that no row is lost over it.
func (r *rig) expectTheSameFleetAfter(f *flow, change func()) {
	fleetKey, deviceKeys, pods := r.fleetKey(), r.deviceKeys(metav1.Time{}), r.podUIDs()
	start := metav1.Now()
	change()
	r.await("every pod is a new one", func() error {
		return unless(!slices.ContainsFunc(r.podUIDs(), func(uid types.UID) bool { return slices.Contains(pods, uid) }), "an old one is left")
	})
	f.tick(0, 1)
	f.expectNoLoss()
	if now := r.deviceKeys(start); now != deviceKeys || r.fleetKey() != fleetKey {
		r.Fatalf("the keys were %s and %v, and are now %s and %v", fleetKey, deviceKeys, r.fleetKey(), now)
	}
	r.awaitGreen()
}

func (r *rig) podUIDs() (uids []types.UID) {
	var pods corev1.PodList
	r.check(r.api.List(r.Context(), &pods, client.InNamespace(system)))
	for _, pod := range pods.Items {
		uids = append(uids, pod.UID)
	}
	return uids
}
