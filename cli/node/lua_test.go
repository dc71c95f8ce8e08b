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

// testLua runs one command after another on a board with two TAs.
func testLua(t *testing.T, cluster *operatortest.Cluster) {
	keys, names := map[string]string{}, map[string]string{"": "-"}
	for _, name := range []string{"small", "large", "next"} {
		keys[name] = "sha256:" + wire.Digest{name[0]}.String()
		names[keys[name]] = name
	}
	board := &v1alpha1.SecureNode{ObjectMeta: metav1.ObjectMeta{Name: "board"}}
	must(t, cluster.Client.Create(t.Context(), board))
	defer func() { must(t, cluster.Client.Delete(t.Context(), board)) }()
	fill := strings.NewReplacer("SMALL", keys["small"], "LARGE", keys["large"], "NEXT", keys["next"])

	for _, step := range []struct {
		shows       string // the back end, and the keys of the small TA and the large
		args, typed string
		status      int
		says, after string // for each TA, the approved key and the one vouched for
	}{
		{"optee small -", "approve board --lua-fingerprint LARGE", "", 2, "has shown no TA with Lua", "- - - -"},
		{"optee small large", "approve board --fingerprint SMALL --lua-fingerprint NEXT", "", 2, "nothing was approved", "- - - -"},
		{"optee small large", "approve board", "", 2, "--fingerprint SMALL --lua-fingerprint LARGE", "- - - -"},
		{"optee large large", "approve --all --yes", "", 0, "board is left out", "- - - -"},
		{"optee small large", "approve board --fingerprint SMALL --hardware", "", 0, "still waits", "small small - -"},
		{"simulated small large", "approve --all --yes", "", 0, "No node is waiting", "small small - -"},
		{"optee small large", "approve --all", "y\n", 0, "LARGE  board  development  (TA with Lua)", "small small large -"},
		{"optee small large", "approve board --lua-fingerprint LARGE", "", 0, "does not pass", "small small large -"},
		{"optee small large", "approve board --lua-fingerprint LARGE --hardware", "", 0, "on your word", "small small large large"},
		{"optee large small", "approve board", "y\n", 2, "as that of the other", "small small large large"},
		{"optee small next", "approve --all --yes", "", 0, "No node is waiting", "small small large large"},
		{"optee small next", "approve board", "y\n", 0, "That key has CHANGED", "small small next -"},
		{"optee small next", "revoke board --lua", "", 0, "board's TA with Lua revoked", "small small next - revoked"},
		{"optee small next", "approve board --fingerprint SMALL", "", 0, "already approved", "small small next - revoked"},
		{"optee small next", "approve board --hardware", "y\n", 0, "REVOKED", "small small next next"},
		{"optee small next", "approve board --fingerprint SMALL --hardware=false", "", 0, "is not `hardware`", "small - next -"},
	} {
		shows := strings.Fields(step.shows)
		board.Status = v1alpha1.SecureNodeStatus{State: v1alpha1.NodeWaiting, Backend: shows[0], Fingerprint: keys[shows[1]]}
		if key := keys[shows[2]]; key != "" {
			board.Status.Lua = &v1alpha1.LuaStatus{State: v1alpha1.NodeWaiting, Fingerprint: key, Trust: v1alpha1.TrustDevelopment}
		}
		must(t, cluster.Client.Status().Update(t.Context(), board))
		status, output := run(t, cluster, fill.Replace(step.args), step.typed)
		must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(board), board))
		spec := board.Spec
		after := []string{names[spec.ApprovedFingerprint], names[spec.HardwareFingerprint], names[spec.Lua.ApprovedFingerprint], names[spec.Lua.HardwareFingerprint]}
		if spec.Lua.Revoked {
			after = append(after, "revoked")
		}
		if status != step.status || !strings.Contains(output, fill.Replace(step.says)) || strings.Join(after, " ") != step.after || spec.Revoked {
			t.Fatalf("%s, showing %s: got status %d, keys %q and %q", step.args, step.shows, status, after, output)
		}
	}
}
