package node

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
)

func approveCommand() *cobra.Command {
	var fingerprint, luaFingerprint string
	var all, yes, hardware bool
	var said terms
	cmd := &cobra.Command{
		Use:   "approve NAME | --all",
		Short: "Approve a node's device key",
		Long: `Approve lets a node run pipelines, and so see whatever its TEE does not hide.

Take the fingerprint from the node itself. It must be that of the key which the node showed the
verifier. Without --fingerprint, approve shows that key and asks, if there is a terminal to ask on.
Approving a revoked node takes it back.

A node is "hardware" only if you say so with --hardware, since no evidence can show that a board
has secure boot, secure memory and a secret hardware key. --hardware=false takes that word back.
If the node gives quotes, approve also pins their attestation key.

Pipelines with Lua run in a second TA, which has a device key of its own. --lua-fingerprint approves
that, with the first or alone. Without either flag, approve shows both and asks. On a simulated
node, the first approval covers both.

--all approves every node, and every TA with Lua, that is Waiting with its first key, as for a new
fleet. It leaves out those that are revoked or whose key has changed: approve those by name.`,
		Example: `  tidelock node approve edge-1 --fingerprint sha256:…
  tidelock node approve edge-1 --fingerprint sha256:… --hardware
  tidelock node approve edge-1 --lua-fingerprint sha256:…
  tidelock node approve --all`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case all && (len(args) > 0 || cmd.Flags().Changed("fingerprint") || cmd.Flags().Changed("lua-fingerprint")):
				return exit.Usagef("--all takes no name and no fingerprint")
			case all && (cmd.Flags().Changed("hardware") || said.repin):
				return exit.Usagef("--hardware and --repin are for one node at a time; an AttestationPolicy can list many")
			case all:
				return nil
			case yes:
				return exit.Usagef("--yes goes with --all; to approve one node without being asked, give --fingerprint")
			}
			return oneNode(cmd, args)
		},
	}
	flags := kube.AddFlags(cmd)
	cmd.Flags().StringVar(&fingerprint, "fingerprint", "", "The device key's `fingerprint`: sha256: and 64 hex digits")
	cmd.Flags().StringVar(&luaFingerprint, "lua-fingerprint", "", "The `fingerprint` of the device key of the TA with Lua")
	cmd.Flags().BoolVar(&all, "all", false, "Approve every node that is Waiting with its first key")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "With --all, do not ask")
	cmd.Flags().BoolVar(&hardware, "hardware", false, "Vouch that this key is secret, and on a board with secure boot")
	cmd.Flags().BoolVar(&said.repin, "repin", false, "Accept that the node's attestation key has changed or gone")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		given, luaGiven := cmd.Flags().Changed("fingerprint"), cmd.Flags().Changed("lua-fingerprint")
		if given {
			if fingerprint, err = parseFingerprint("--fingerprint", fingerprint); err != nil {
				return err
			}
		}
		if luaGiven {
			if luaFingerprint, err = parseFingerprint("--lua-fingerprint", luaFingerprint); err != nil {
				return err
			}
		}
		if cmd.Flags().Changed("hardware") {
			said.hardware = &hardware
		}
		cluster, _, err := flags.Connect()
		if err != nil {
			return err
		}
		if all {
			return approveAll(cmd, cluster, yes)
		}
		node, err := shownBy(cmd.Context(), cluster, args[0])
		if err != nil {
			return err
		}
		if given && fingerprint != node.Status.Fingerprint {
			return exit.Usagef("node %s showed the device key %s, and not %s: nothing was approved. "+
				"Check the name, and whether another machine is using it", node.Name, node.Status.Fingerprint, fingerprint)
		}
		if luaGiven {
			if err := checkLuaKey(node, luaFingerprint); err != nil {
				return err
			}
		}
		said.lua, said.luaOnly = luaGiven || !given && luaNeedsWord(node), luaGiven && !given
		if err := said.check(cmd.Context(), cluster, node); err != nil {
			return err
		}
		if !given && !luaGiven && said.spec(node) != node.Spec {
			if err := ask(cmd, node, said); err != nil {
				return err
			}
		}
		return approve(cmd, cluster, node, said)
	}
	return cmd
}

var hexDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)

func parseFingerprint(flag, text string) (string, error) {
	digest := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:")
	if !hexDigest.MatchString(digest) {
		return "", exit.Usagef("%s is sha256: and all 64 hex digits, and not %q", flag, text)
	}
	return "sha256:" + digest, nil
}

// shownBy returns a SecureNode that has shown a device key.
func shownBy(ctx context.Context, cluster client.Reader, name string) (*v1alpha1.SecureNode, error) {
	var node v1alpha1.SecureNode
	err := cluster.Get(ctx, client.ObjectKey{Name: name}, &node)
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, fmt.Errorf("reading SecureNode %s: %w", name, kube.Explain(err))
	case node.Status.Fingerprint == "":
		return nil, exit.Usagef("node %s has shown no device key: check its name and its agent. "+
			"`tidelock status` lists the nodes that have, and an AttestationPolicy can approve a key beforehand", name)
	}
	return &node, nil
}

func ask(cmd *cobra.Command, node *v1alpha1.SecureNode, said terms) error {
	shown := fmt.Sprintf("showed the device key %s (back end %s).\n%s\n", node.Status.Fingerprint, kube.Printable(node.Status.Backend), said.trust(node))
	if earlier := node.Spec.ApprovedFingerprint; earlier != "" && earlier != node.Status.Fingerprint {
		shown += fmt.Sprintf("The key has CHANGED: the one approved before is %s.\n", earlier)
	}
	if node.Spec.Revoked {
		shown += "The node is REVOKED, and approving it takes it back.\n"
	}
	args := []string{node.Name, "--fingerprint", node.Status.Fingerprint}
	if said.lua {
		shown, args = shown+luaQuestion(node), append(args, "--lua-fingerprint", luaKey(node))
	}
	if !onTerminal(cmd) {
		again := commandFor(cmd, append(args, said.flags()...)...)
		return exit.Usagef("node %s %sIf the node itself gives the same fingerprint, run:\n  %s", node.Name, shown, again)
	}
	return confirm(cmd, fmt.Sprintf("Node %s %sDoes the node itself give the same fingerprint? Approve it?", node.Name, shown))
}

// approve writes the fingerprint that the user saw, so it needs no lock: a key that changed meanwhile
// stays unapproved. The patch names revoked only if the user saw it, so a node that was revoked meanwhile stays so.
func approve(cmd *cobra.Command, cluster client.Writer, node *v1alpha1.SecureNode, said terms) error {
	approved, outcome := node.DeepCopy(), "approved"
	if approved.Spec = said.spec(node); approved.Spec == node.Spec {
		outcome = "is already approved"
	}
	if err := cluster.Patch(cmd.Context(), approved, client.MergeFrom(node)); err != nil {
		return fmt.Errorf("approving node %s: %w", node.Name, err)
	}
	text := fmt.Sprintf("Node %s %s: %s\n%s\n", node.Name, outcome, node.Status.Fingerprint, said.trust(node))
	if pinned := node.Status.AttestationKey; pinned != "" {
		text += fmt.Sprintf("Its attestation key is pinned: %s\n", pinned)
	}
	if said.luaOnly {
		text = fmt.Sprintf("Node %s's TA with Lua %s: %s\n%s\n", node.Name, outcome, luaKey(node), said.trust(node))
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), text+said.luaOutcome(approved))
	return err
}
