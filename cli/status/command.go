// Package status is `tidelock status`, the fleet's attestation view. It runs on the user's own
// machine and is trusted.
package status

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/cli/view"
)

type options struct {
	everywhere, watch, check bool
	output                   string
}

// Command returns the status command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which nodes are attested and which instances are verified",
		Long: `Status lists the cluster's nodes, and the pipelines, relays and instances of a namespace, worst first.
A status that the operator has stopped renewing shows as Stale.

--check fails for a node that is Refused or Stale, a pipeline or relay that is stalled or runs nowhere,
and an instance that is not Verified. It passes what is revoked or suspended, nodes that wait for
approval, and instances whose first result is not due yet. Open findings are listed, and fail no check.`,
		Example: `  tidelock status
  tidelock status -A -o json
  tidelock status --watch
  tidelock status --check >/dev/null`,
		Args: exit.NoArgs,
	}
	flags := kube.AddFlags(cmd)
	cmd.Flags().BoolVarP(&o.everywhere, "all-namespaces", "A", false, "Show the pipelines and relays of every namespace")
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "Output `format`: json or wide")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Keep showing the status as it changes")
	cmd.Flags().BoolVar(&o.check, "check", false, "Exit with 1 if something is wrong; with --watch, as soon as it is")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.output != "" && o.output != "json" && o.output != "wide" {
			return exit.Usagef("--output is json or wide, and not %q", o.output)
		}
		cluster, namespace, err := flags.ConnectToView()
		if err != nil {
			return err
		}
		if o.everywhere {
			namespace = ""
		}
		if o.watch {
			return o.follow(cmd.Context(), cmd.OutOrStdout(), cluster, namespace)
		}
		objects := view.List(cmd.Context(), cluster, namespace)
		if objects.Empty() {
			return objects.Err
		}
		now := time.Now()
		v := objects.View(now)
		if o.output == "json" {
			err = printJSON(cmd.OutOrStdout(), v)
		} else {
			_, err = fmt.Fprint(cmd.OutOrStdout(), o.layout(now).text(v))
		}
		if err != nil {
			err = fmt.Errorf("printing the status: %w", err)
		}
		return errors.Join(objects.Err, err, o.verdict(v))
	}
	return cmd
}

// verdict is the outcome of --check.
func (o options) verdict(v *view.View) error {
	switch {
	case !o.check || v.OK:
		return nil
	case v.Outage != nil:
		return fmt.Errorf("the check failed. %s", v.Outage.Message)
	case v.Worst() == nil:
		return errors.New("the check failed, since not everything could be listed")
	}
	return fmt.Errorf("the check failed. %s", v.Summary)
}
