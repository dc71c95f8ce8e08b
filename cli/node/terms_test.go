//go:build linux

package node

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/operator/operatortest"
	"tidelock.dev/tidelock/wire"
)

// testTerms runs one command after another on a board that shows various things.
func testTerms(t *testing.T, cluster *operatortest.Cluster) {
	keys := map[string]string{"zero": wire.PublicDeviceKeys()[0].Public().Fingerprint()}
	names := map[string]string{"": "-"}
	for _, name := range []string{"key", "next", "twin", "quotes", "lost"} {
		keys[name] = "sha256:" + wire.Digest{name[0]}.String()
		names[keys[name]] = name
	}
	board, twin := &v1alpha1.SecureNode{ObjectMeta: metav1.ObjectMeta{Name: "board"}}, &v1alpha1.SecureNode{ObjectMeta: metav1.ObjectMeta{Name: "twin"}}
	for _, node := range []*v1alpha1.SecureNode{board, twin} {
		must(t, cluster.Client.Create(t.Context(), node))
		defer func() { must(t, cluster.Client.Delete(t.Context(), node)) }()
	}
	twin.Status.Fingerprint = keys["twin"]
	must(t, cluster.Client.Status().Update(t.Context(), twin))

	for _, step := range []struct {
		shows       string // the back end, the device key and the attestation key
		args, typed string
		status      int
		says, after string // the approved key, the one vouched for and the pinned one
	}{
		{"optee key -", "--all --hardware", "", 2, "one node at a time", "- - -"},
		{"simulated key -", "board --hardware", "y\n", 2, "its back end is simulated", "- - -"},
		{"optee zero -", "board --hardware", "y\n", 2, "all zeros", "- - -"},
		{"optee twin -", "board --hardware", "y\n", 2, "node twin showed the same device key", "- - -"},
		{"optee key -", "board", "y\n", 0, "only `hardware` protects", "key - -"},
		{"optee key -", "board --hardware", "", 2, keys["key"] + " --hardware --kubeconfig", "key - -"},
		{"optee key -", "board --hardware --fingerprint " + keys["key"], "", 0, "on your word", "key key -"},
		{"optee key -", "board", "", 0, "already approved", "key key -"},
		{"optee key -", "board --hardware=false", "y\n", 0, "is not `hardware`", "key - -"},
		{"optee key quotes", "board --hardware", "y\n", 0, "pinned: " + keys["quotes"], "key key quotes"},
		{"optee key lost", "board --fingerprint " + keys["key"], "", 2, "add --repin", "key key quotes"},
		{"optee key -", "board", "y\n", 2, "add --repin", "key key quotes"},
		{"optee key lost", "board --repin", "y\n", 0, "pinned: " + keys["lost"], "key key lost"},
		{"optee next -", "board", "y\n", 0, "CHANGED", "next - -"},
	} {
		shows := strings.Fields(step.shows)
		board.Status = v1alpha1.SecureNodeStatus{Backend: shows[0], Fingerprint: keys[shows[1]], AttestationKey: keys[shows[2]], Trust: v1alpha1.TrustDevelopment}
		must(t, cluster.Client.Status().Update(t.Context(), board))
		status, output := run(t, cluster, "approve "+step.args, step.typed)
		must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(board), board))
		after := names[board.Spec.ApprovedFingerprint] + " " + names[board.Spec.HardwareFingerprint] + " " + names[board.Spec.AttestationKey]
		if status != step.status || !strings.Contains(output, step.says) || after != step.after {
			t.Fatalf("%s, showing %s: got status %d, keys %q and %q", step.args, step.shows, status, after, output)
		}
	}
}
