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
}

func (t terms) vouches() bool { return t.hardware != nil && *t.hardware }

// spec approves the keys that the node showed. Nothing that was said of an earlier device key passes to this one.
func (t terms) spec(node *v1alpha1.SecureNode) v1alpha1.SecureNodeSpec {
	spec, shown := node.Spec, node.Status.Fingerprint
	spec.ApprovedFingerprint, spec.Revoked, spec.AttestationKey = shown, false, node.Status.AttestationKey
	if t.vouches() {
		spec.HardwareFingerprint = shown
	} else if t.hardware != nil || spec.HardwareFingerprint != shown {
		spec.HardwareFingerprint = ""
	}
	return spec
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
	pinned, approved := node.Spec.AttestationKey, node.Spec.ApprovedFingerprint
	sameDevice := approved == "" || approved == node.Status.Fingerprint
	if pinned != "" && pinned != node.Status.AttestationKey && sameDevice && !t.repin {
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
	switch trust := node.Status.Trust; {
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
