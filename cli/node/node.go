// Package node is `tidelock node`, which approves, revokes and probes nodes. It runs on the user's own machine, and is trusted.
package node

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/cli/exit"
)

// Command returns the node command and its verbs.
func Command() *cobra.Command {
	return exit.Group("node", "Approve, revoke and probe nodes", approveCommand(), revokeCommand(), probeCommand())
}

func oneNode(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || len(validation.IsDNS1123Subdomain(args[0])) > 0 {
		return exit.Usagef("%s takes the name of one node, and got %q", cmd.Name(), args)
	}
	return nil
}
