// Package node is `tidelock node`, which enrols nodes. It runs on the user's own machine, and is trusted.
package node

import (
	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
)

// Command returns the node command and its verbs.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Enrol nodes",
		Args:  func(cmd *cobra.Command, args []string) error { return exit.Usage(cobra.NoArgs(cmd, args)) },
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(approveCommand())
	return cmd
}
