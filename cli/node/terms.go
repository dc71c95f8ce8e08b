package node

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/wire"
)

// terms are what a user may say beside approving a device key.
type terms struct {
	// hardware is nil to leave the user's earlier word on this key as it is.
	hardware *bool
	repin    bool
	// lua approves the key of the TA with Lua too, and luaOnly leaves all that was said of the small one as it is.
	lua, luaOnly bool
}

func (t terms) vouches() bool { return t.hardware != nil && *t.hardware }

// spec approves the keys that the node showed. Nothing that was said of an earlier device key passes to this one.
func (t terms) spec(node *v1alpha1.SecureNode) v1alpha1.SecureNodeSpec {
	spec, shown := node.Spec, node.Status.Fingerprint
	if !t.luaOnly {
		spec.ApprovedFingerprint, spec.Revoked, spec.AttestationKey = shown, false, node.Status.AttestationKey
		spec.HardwareFingerprint = t.vouchedFor(shown, spec.HardwareFingerprint)
	}
	if t.lua {
		spec.Lua = v1alpha1.LuaApproval{ApprovedFingerprint: luaKey(node), HardwareFingerprint: t.vouchedFor(luaKey(node), spec.Lua.HardwareFingerprint)}
	} else if t.hardware != nil && !t.vouches() { // a doubt about the board is one about both of its TAs
		spec.Lua.HardwareFingerprint = ""
	}
	return spec
}

// vouchedFor returns the key that is shown if the user vouches for it, now or before, and otherwise none.
func (t terms) vouchedFor(shown, before string) string {
	if t.vouches() || t.hardware == nil && before == shown {
		return shown
	}
	return ""
}

// flags gives the terms as they were typed.
func (t terms) flags() (flags []string) {
	if t.vouches() {
		flags = append(flags, "--hardware")
	} else if t.hardware != nil {
		flags = append(flags, "--hardware=false")
	}
	if t.repin {
		flags = append(flags, "--repin")
	}
	return flags
}

func (t terms) check(ctx context.Context, cluster client.Reader, node *v1alpha1.SecureNode) error {
	if err := t.checkApart(node); err != nil {
		return err
	}
	pinned, approved := node.Spec.AttestationKey, node.Spec.ApprovedFingerprint
	sameDevice := approved == "" || approved == node.Status.Fingerprint
	if pinned != "" && pinned != node.Status.AttestationKey && sameDevice && (!t.repin || t.luaOnly) {
		return exit.Usagef("node %s no longer shows its pinned attestation key %s: nothing was approved. "+
			"A board that has lost its secure storage makes a new one. Find out why, and then add --repin", node.Name, pinned)
	}
	if !t.vouches() {
		return nil
	}
	doubt, err := doubtHardware(ctx, cluster, node)
	if doubt != "" {
		return exit.Usagef("node %s cannot be `hardware`: %s. Nothing was approved; docs/boards.md says what a board needs", node.Name, doubt)
	}
	return err
}

// doubtHardware finds what shows that a node's key is no secret. Finding nothing proves nothing.
func doubtHardware(ctx context.Context, cluster client.Reader, node *v1alpha1.SecureNode) (string, error) {
	if node.Status.Backend != string(wire.OPTEE) {
		return "its back end is " + kube.Printable(node.Status.Backend), nil
	}
	if wire.PubliclyKnown(node.Status.Fingerprint) {
		return "its hardware unique key is all zeros, so anybody can work out its device key", nil
	}
	var nodes v1alpha1.SecureNodeList
	if err := cluster.List(ctx, &nodes); err != nil {
		return "", fmt.Errorf("comparing the device key with the other nodes': %w", kube.Explain(err))
	}
	for _, other := range nodes.Items {
		if other.Name != node.Name && other.Status.Fingerprint == node.Status.Fingerprint {
			return fmt.Sprintf("node %s showed the same device key. Either their hardware key is not unique, "+
				"or the board was renamed and that SecureNode should be deleted", other.Name), nil
		}
	}
	return "", nil
}

// trust says what the node is worth once it is approved.
func (t terms) trust(node *v1alpha1.SecureNode) string {
	trust := node.Status.Trust
	if t.luaOnly {
		trust = node.Status.Lua.Trust
	}
	switch {
	case t.vouches():
		return "Its trust becomes `hardware`, on your word that it has secure boot, secure memory and a secret hardware key."
	case t.hardware != nil:
		return "It is not `hardware`, unless the AttestationPolicy vouches for it."
	case trust == v1alpha1.TrustHardware:
		return "Its trust is `hardware`."
	default:
		return fmt.Sprintf("Its trust is `%s`, and only `hardware` protects anything.", cmp.Or(trust, "unknown"))
	}
}
