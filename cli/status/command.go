// Package status is `tidelock status`, the fleet's attestation view. It runs on the user's own
// machine and is trusted. It believes a status only until it expires by that machine's clock.
package status

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
)

// Command returns the status command.
func Command() *cobra.Command {
	var everywhere bool
	var output string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which nodes are attested and which instances are verified",
		Long: `Status lists the cluster's nodes, and the pipelines and instances of a namespace, worst first.
A status that the operator has stopped renewing shows as Stale.`,
		Example: `  tidelock status
  tidelock status -A -o json`,
		Args: func(cmd *cobra.Command, args []string) error { return exit.Usage(cobra.NoArgs(cmd, args)) },
	}
	flags := kube.AddFlags(cmd)
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "Show the pipelines of every namespace")
	cmd.Flags().StringVarP(&output, "output", "o", "", "Output `format`: json or wide")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if output != "" && output != "json" && output != "wide" {
			return exit.Usagef("--output is json or wide, and not %q", output)
		}
		cluster, namespace, err := flags.Connect()
		if err != nil {
			return err
		}
		if everywhere {
			namespace = ""
		}
		// Someone who may list only a namespace still gets that much.
		view, listErr := collect(cmd.Context(), cluster, namespace, time.Now)
		if view == nil {
			return listErr
		}
		if output == "json" {
			err = view.printJSON(cmd.OutOrStdout())
		} else {
			err = view.printText(cmd.OutOrStdout(), namespace, output == "wide")
		}
		if err != nil {
			err = fmt.Errorf("printing the status: %w", err)
		}
		return errors.Join(listErr, err)
	}
	return cmd
}
