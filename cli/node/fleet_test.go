//go:build linux

package node

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/operator/operatortest"
)

// testAFleet runs one command after another on the same nodes.
func testAFleet(t *testing.T, cluster *operatortest.Cluster) {
	shown, other := "sha256:"+strings.Repeat("ab", 32), "sha256:"+strings.Repeat("cd", 32)
	must(t, cluster.Client.Create(t.Context(), &v1alpha1.AttestationPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.PolicyName},
		Spec:       v1alpha1.AttestationPolicySpec{Devices: []v1alpha1.Device{{Node: "listed", Fingerprint: other}, {Node: "unseen", Fingerprint: other}}},
	}))
	must(t, cluster.Client.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "silent"}}))
	for name, spec := range map[string]v1alpha1.SecureNodeSpec{
		"a": {}, "b": {}, "changed": {ApprovedFingerprint: other}, "listed": {}, "refused": {}, "thief": {Revoked: true},
	} {
		node := &v1alpha1.SecureNode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
		node.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: "1"}}
		must(t, cluster.Client.Create(t.Context(), node))
		node.Status = v1alpha1.SecureNodeStatus{State: v1alpha1.NodeWaiting, Fingerprint: shown, Trust: v1alpha1.TrustSimulated}
		if name == "refused" {
			node.Status.State = v1alpha1.NodeRefused
		}
		must(t, cluster.Client.Status().Update(t.Context(), node))
	}

	for _, step := range []struct {
		args, typed string
		status      int
		says, after string // + is approved with the key shown, and - is revoked
	}{
		{"approve --all a", "", 2, "takes no name", "-thief"},
		{"approve a --yes", "", 2, "goes with --all", "-thief"},
		{"approve --all", "", 2, shown + "  b  simulated\nIf the nodes themselves give the same fingerprints, run:\n  node approve --all --yes --kubeconfig", "-thief"},
		{"approve --all", "\n", 1, "listed is left out: its device key has CHANGED", "-thief"},
		{"approve --all", "y\n", 0, "Node b approved: " + shown, "+a +b -thief"},
		{"approve --all --yes", "", 0, "No node is waiting", "+a +b -thief"},
		{"revoke", "", 2, "the name of one node", "+a +b -thief"},
		{"revoke typo", "", 2, "has that name", "+a +b -thief"},
		{"revoke a", "", 0, "Node a revoked", "-a +b -thief"},
		{"revoke a", "", 0, "already revoked", "-a +b -thief"},
		{"approve a", "", 2, "REVOKED", "-a +b -thief"},
		{"approve a --fingerprint " + shown, "", 0, "Node a approved", "+a +b -thief"},
		{"revoke unseen", "", 0, "revoked", "+a +b -thief -unseen"},
		{"revoke silent", "", 0, "revoked", "+a +b -silent -thief -unseen"},
	} {
		status, output := run(t, cluster, step.args, step.typed)
		var nodes v1alpha1.SecureNodeList
		must(t, cluster.Client.List(t.Context(), &nodes))
		var after []string
		for _, node := range nodes.Items {
			if node.Spec.Revoked {
				after = append(after, "-"+node.Name)
			} else if node.Spec.ApprovedFingerprint == shown {
				after = append(after, "+"+node.Name)
			}
		}
		if status != step.status || !strings.Contains(output, step.says) || strings.Join(after, " ") != step.after {
			t.Fatalf("%s: got status %d, nodes %v and %q", step.args, status, after, output)
		}
	}
	var once v1alpha1.SecureNode
	must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: "a"}, &once))
	if len(once.OwnerReferences) > 0 {
		t.Error("deleting the Node would have undone the revocation")
	}
}
