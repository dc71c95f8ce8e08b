package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
)

// approveAll approves exactly the keys that it showed, whatever the nodes show by the time that the user has answered.
func approveAll(cmd *cobra.Command, cluster client.Client, yes bool) error {
	waiting, err := firstKeys(cmd, cluster)
	if err != nil {
		return err
	}
	if len(waiting) == 0 {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "No node is waiting for its first approval.")
		return err
	}
	if !yes {
		var shown strings.Builder
		for _, node := range waiting {
			if !node.luaOnly {
				fmt.Fprintf(&shown, "  %s  %s  %s\n", node.Status.Fingerprint, node.Name, node.Status.Trust)
			}
			if node.lua {
				fmt.Fprintf(&shown, "  %s  %s  %s  (TA with Lua)\n", node.Status.Lua.Fingerprint, node.Name, node.Status.Lua.Trust)
			}
		}
		if !onTerminal(cmd) {
			return exit.Usagef("these nodes are waiting:\n%sIf the nodes themselves give the same fingerprints, run:\n  %s", &shown, commandFor(cmd, "--all", "--yes"))
		}
		if err := confirm(cmd, fmt.Sprintf("These nodes are waiting:\n%sDo the nodes themselves give the same fingerprints? Approve them all?", &shown)); err != nil {
			return err
		}
	}
	for _, node := range waiting {
		if err := approve(cmd, cluster, node.SecureNode, node.terms); err != nil {
			return err
		}
	}
	return nil
}

// A candidate is a node, and which of its keys wait.
type candidate struct {
	*v1alpha1.SecureNode
	terms
}

// firstKeys returns the nodes with a TA that waits and has never had a key approved. It says which it leaves out for the user to look at.
func firstKeys(cmd *cobra.Command, cluster client.Reader) (waiting []candidate, err error) {
	var nodes v1alpha1.SecureNodeList
	listed, err := listedKeys(cmd.Context(), cluster)
	if err = errors.Join(err, cluster.List(cmd.Context(), &nodes)); err != nil {
		return nil, fmt.Errorf("finding the nodes that wait: %w", kube.Explain(err))
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		approved := listed[node.Name]
		if node.Spec.ApprovedFingerprint != "" {
			approved = append(approved, node.Spec.ApprovedFingerprint)
		}
		said := terms{lua: luaWaits(node), luaOnly: slices.Contains(approved, node.Status.Fingerprint)}
		switch {
		case node.Spec.Revoked:
			cmd.PrintErrf("Node %s is left out: it is revoked.\n", node.Name)
		case node.Status.Fingerprint == "" || said.luaOnly && !said.lua:
		case said.checkApart(node) != nil:
			cmd.PrintErrf("Node %s is left out: it shows the device key of one TA as that of the other.\n", node.Name)
		case len(approved) > 0 && !said.luaOnly:
			cmd.PrintErrf("Node %s is left out: its device key has CHANGED. Find out why, and then approve it by name.\n", node.Name)
		case node.Spec.AttestationKey != "" && node.Spec.AttestationKey != node.Status.AttestationKey:
			cmd.PrintErrf("Node %s is left out: it does not show its pinned attestation key.\n", node.Name)
		case node.Status.State == v1alpha1.NodeWaiting || said.luaOnly:
			waiting = append(waiting, candidate{node, said})
		}
	}
	return waiting, nil
}

// listedKeys returns the keys that the AttestationPolicy approves, by node.
func listedKeys(ctx context.Context, cluster client.Reader) (map[string][]string, error) {
	var policy v1alpha1.AttestationPolicy
	if err := cluster.Get(ctx, client.ObjectKey{Name: v1alpha1.PolicyName}, &policy); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the AttestationPolicy: %w", err)
	}
	keys := map[string][]string{}
	for _, device := range policy.Spec.Devices {
		keys[device.Node] = append(keys[device.Node], device.Fingerprint)
	}
	return keys, nil
}
