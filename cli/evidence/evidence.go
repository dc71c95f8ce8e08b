// Package evidence is `tidelock evidence`, which saves evidence from a cluster for an auditor.
// It runs on the user's own machine, and never holds the fleet's private key.
package evidence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/cli/verify"
	"tidelock.dev/tidelock/verifier/archive"
	"tidelock.dev/tidelock/wire"
)

// Command returns the evidence command and its verb.
func Command() *cobra.Command {
	return exit.Group("evidence", "Save evidence from the cluster, for an auditor", exportCommand())
}

type options struct {
	selection
	cluster                  *kube.Flags
	systemNamespace, address string
}

func exportCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "export DIR",
		Short: "Save a time range's evidence in a new folder, for tidelock verify",
		Long: `Export has the verifier sign the evidence that reached the centre in a range of time, and saves it.
An auditor checks the folder offline with tidelock verify and the fleet's public key, and sees no row.

A time is a date or a date and time, in UTC unless it has an offset, or how long ago, such as 90m or 7d.
The range includes --since and leaves out --until.

It takes kubectl, and the rights of the Role tidelock-exporter.`,
		Example: `  kubectl tidelock evidence export today --since 24h
  kubectl tidelock evidence export march --pipeline room-temperature --node edge-1 --since 2026-03-01 --until 2026-04-01`,
		Args: exit.Args(1, "one new folder"),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.pipeline, "pipeline", "", "only the pipeline of this `name`, or the relay of relay/NAME (default: all in the namespace)")
	flags.StringVar(&o.node, "node", "", "only the node of this `name` (default: all)")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "the pipelines of every namespace")
	flags.StringVar(&o.since, "since", "", "the `time` at which the range starts (default: as early as the centre has evidence)")
	flags.StringVar(&o.until, "until", "", "the `time` at which it ends (default: now)")
	flags.StringVar(&o.systemNamespace, "system-namespace", "tidelock-system", "the `namespace` that the chart is installed in")
	flags.StringVar(&o.address, "verifier", "", "ask the verifier at this `HOST:PORT`, such as a port-forward of your own, and not the cluster's")
	o.cluster = kube.AddFlags(cmd)
	return cmd
}

func (o *options) run(cmd *cobra.Command, folder string) error {
	namespace, err := o.cluster.Namespace()
	if err != nil {
		return err
	}
	r, err := o.parse(namespace, time.Now())
	if err != nil {
		return exit.Usage(err)
	}
	if _, _, err := net.SplitHostPort(o.address); err != nil && o.address != "" {
		return exit.Usagef("--verifier is a host and a port, such as 127.0.0.1:8082, and not %q", o.address)
	}
	_, absent := os.Lstat(folder)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return exit.Usage(err)
	}
	if entries, err := os.ReadDir(folder); err != nil || len(entries) > 0 {
		return exit.Usage(errors.Join(fmt.Errorf("%s: the folder must be new or empty, so that no evidence is overwritten", folder), err))
	}
	index, err := o.fetch(cmd.Context(), r, folder)
	if err != nil {
		if absent != nil {
			_ = os.Remove(folder) // it stays if something else has put a file there
		}
		return err
	}
	summarise(cmd.OutOrStdout(), cmd.ErrOrStderr(), folder, index)
	return nil
}

func (o *options) fetch(ctx context.Context, r wire.Range, folder string) (wire.Archive, error) {
	address := o.address
	if address == "" {
		tunnel, err := forward(ctx, o.cluster, o.systemNamespace)
		if err != nil {
			return wire.Archive{}, err
		}
		defer tunnel.close()
		address = tunnel.address
	}
	return archive.Fetch(ctx, address, r, folder)
}

func summarise(out, warnings io.Writer, folder string, index wire.Archive) {
	for _, archived := range index.Instances {
		if taken := archived.Snapshot; taken != nil && taken.At.After(index.Range.Since) {
			fmt.Fprintf(warnings, "%s on node %s: because of retention, its evidence starts only at %s\n",
				kube.Printable(archived.Pipeline), kube.Printable(archived.Node), taken.At.Format(time.RFC3339))
		}
	}
	fmt.Fprintf(out, "Saved the evidence of %d instance(s) in %s\nfleet key: %s\n", len(index.Instances), folder, index.Fleet.Fingerprint())
	verify.PrintRange(out, *index.Range, index.Trimmed)
}
