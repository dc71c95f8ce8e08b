// Package node is `tidelock node`, which approves, revokes and probes nodes. It runs on the user's own machine, and is trusted.
package node

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/cli/exit"
)

// Command returns the node command and its verbs.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Approve, revoke and probe nodes",
		Args:  func(cmd *cobra.Command, args []string) error { return exit.Usage(cobra.NoArgs(cmd, args)) },
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(approveCommand(), revokeCommand(), probeCommand())
	return cmd
}

func oneNode(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || len(validation.IsDNS1123Subdomain(args[0])) > 0 {
		return exit.Usagef("%s takes the name of one node, and got %q", cmd.Name(), args)
	}
	return nil
}
