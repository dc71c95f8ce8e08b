// Package watch is `tidelock watch`, a reader that prints rows with their node and verdict.
package watch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/identity"
	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

type options struct {
	identity.Flags
	url, ca, output string
	since           time.Duration
	count           int
}

// Command returns the watch command.
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "watch PIPELINE --key FILE",
		Short: "Print a pipeline's results from all nodes, with their verdicts",
		Long: `Watch opens each result once the verifier has judged it, and prints its rows with their node,
verdict and trust. It starts with the results that the centre holds, and goes on until it is interrupted.
Findings go to standard error.`,
		Example: `  tidelock watch room-temperature --key dashboard.key --fleet-key fleet.pub --nats-url tls://centre:4222`,
		Args:    exit.Args(1, "one pipeline name"),
		RunE:    func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := command.Flags()
	o.Add(flags)
	flags.StringVar(&o.url, "nats-url", "", "the centre's NATS server (default $NATS_URL, or "+nats.DefaultURL+")")
	flags.StringVar(&o.ca, "nats-ca", "", "a `file` of roots for a NATS certificate that the fleet key did not sign (default: the system's)")
	flags.StringVarP(&o.output, "output", "o", "table", rows.Usage)
	flags.DurationVar(&o.since, "since", 0, "skip results that reached the centre longer ago than this")
	flags.IntVar(&o.count, "count", 0, "exit after this many results")
	return command
}

func (o *options) dial(cmd *cobra.Command, config *client.ReaderConfig) (*bus.Bus, error) {
	var last atomic.Value
	b, err := bus.Dial(cmd.Context(), bus.Access{
		URL: cmp.Or(o.url, os.Getenv("NATS_URL"), nats.DefaultURL), Name: "tidelock watch", CAFile: o.ca, Fleet: config.Fleet, Reader: config.Key,
		Trouble: func(err error) {
			if line := "waiting for NATS: " + rows.Printable(err.Error()); last.Swap(line) != line {
				fmt.Fprintln(cmd.ErrOrStderr(), line)
			}
		},
	})
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("%w; a StreamClient must let the key %s read, this machine's clock must be within %v, and the gate must be running",
			err, config.Key.Public().Fingerprint(), wire.MaxLoginSkew)
	case err != nil:
		return nil, fmt.Errorf("%w; see --nats-url", err)
	}
	return b, nil
}

var errEnough = errors.New("enough results")

func (o *options) run(cmd *cobra.Command, pipeline string) (err error) {
	config := client.ReaderConfig{Pipeline: o.Pipeline(pipeline), Lazy: true}
	if config.Key, config.Fleet, err = o.Keys(); err != nil {
		return err
	}
	printer, err := rows.NewPrinter(cmd.OutOrStdout(), o.output, rows.Node, rows.Verdict, rows.Trust)
	if err != nil {
		return exit.Usage(err)
	}
	if o.since < 0 || o.count < 0 {
		return exit.Usagef("--since and --count cannot be negative")
	}
	if cmd.Flags().Changed("since") {
		config.Since = time.Now().Add(-o.since)
	}
	if config.Bus, err = o.dial(cmd, &config); err != nil {
		return err
	}
	defer config.Bus.Close()

	seen, told := 0, map[string]bool{}
	err = client.Read(cmd.Context(), config, func(result *client.Result) error {
		if result.Drained {
			return nil
		}
		lines := rows.Troubles(result)
		if note := rows.TrustNote(result.Trust); !told[note] {
			told[note], lines = true, append(lines, note)
		}
		for _, line := range lines {
			fmt.Fprintln(cmd.ErrOrStderr(), line)
		}
		if err := printer.Print(result); err != nil {
			return err
		}
		if seen++; seen == o.count {
			return errEnough
		}
		return nil
	})
	switch {
	case errors.Is(err, errEnough) || cmd.Context().Err() != nil:
		return nil
	case errors.Is(err, client.ErrNoPipeline) || errors.Is(err, bus.ErrRefused):
		return exit.Usage(err)
	}
	return err
}
