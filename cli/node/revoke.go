package node

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
)

func revokeCommand() *cobra.Command {
	var lua bool
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Refuse a node, whatever key it shows",
		Long: `Revoke refuses a node, even one that the AttestationPolicy lists, and removes its instances.
The node need not be online. From then on nothing that it computes is Verified.

A sender that the node keeps from hearing of this goes on sealing rows to it until the instance's
certificate runs out: see the policy's certificateLifetime. "node approve" takes the node back.

--lua refuses only the node's TA with Lua. Its pipelines without Lua go on.`,
		Example: `  tidelock node revoke edge-1
  tidelock node revoke edge-1 --lua`,
		Args: oneNode,
	}
	flags := kube.AddFlags(cmd)
	cmd.Flags().BoolVar(&lua, "lua", false, "Refuse only the node's TA with Lua")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cluster, _, err := flags.Connect()
		if err != nil {
			return err
		}
		outcome, err := revoke(cmd.Context(), cluster, args[0], lua)
		if err != nil {
			return fmt.Errorf("revoking node %s: %w", args[0], kube.Explain(err))
		}
		what := args[0]
		if lua {
			what += "'s TA with Lua"
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Node %s %s.\n", what, outcome)
		return err
	}
	return cmd
}

// refusing returns a spec that revokes the node, or its TA with Lua alone.
func refusing(spec v1alpha1.SecureNodeSpec, lua bool) v1alpha1.SecureNodeSpec {
	if lua {
		spec.Lua.Revoked = true
	} else {
		spec.Revoked = true
	}
	return spec
}

func revoke(ctx context.Context, cluster client.Client, name string, lua bool) (outcome string, err error) {
	node := &v1alpha1.SecureNode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	switch err := cluster.Get(ctx, client.ObjectKeyFromObject(node), node); {
	case apierrors.IsNotFound(err):
		node.Spec = refusing(node.Spec, lua)
		return "revoked", revokeUnseen(ctx, cluster, node)
	case err != nil:
		return "", err
	}
	revoked, outcome := node.DeepCopy(), "revoked"
	if revoked.Spec = refusing(node.Spec, lua); revoked.Spec == node.Spec {
		outcome = "is already revoked"
	}
	// If the SecureNode went with its Node, a machine that the policy lists could join again and be approved.
	revoked.OwnerReferences = slices.DeleteFunc(revoked.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Node" })
	return outcome, cluster.Patch(ctx, revoked, client.MergeFrom(node))
}

// revokeUnseen revokes a node that has never attested. Its name must be known, so that a slip does not pass for a revocation.
func revokeUnseen(ctx context.Context, cluster client.Client, node *v1alpha1.SecureNode) error {
	listed, err := listedKeys(ctx, cluster)
	if err == nil && listed[node.Name] == nil {
		machine := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}}
		err = cluster.Get(ctx, client.ObjectKeyFromObject(node), machine)
	}
	if apierrors.IsNotFound(err) {
		return exit.Usagef("no Node, SecureNode or device of the AttestationPolicy has that name; `tidelock status` lists the nodes")
	} else if err != nil {
		return err
	}
	return cluster.Create(ctx, node)
}
