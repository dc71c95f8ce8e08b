//go:build unprotected

// Unprotected is `tidelock bench` without security: the gap between the two is what security costs.
//
// It has the same senders, ZeroMQ ingress, engine, kernels, memory budget, checkpoints, uplink and NATS. It seals
// no frame, chunk or result, has no audit and no verifier, and calls the core in its own process.
// It runs only the benchmark's workloads, and is built only with the tag "unprotected", after `make unprotected`.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/bench"
	"tidelock.dev/tidelock/cli/exit"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	os.Exit(exit.Status(err))
}

func command() *cobra.Command {
	c := bench.CommandFor(&variant{})
	c.Use, c.Example, c.SilenceUsage = "unprotected [WORKLOAD...]", "", true
	c.Long = "Unprotected is `tidelock bench` with no sealing, audit, verifier or process boundary."
	c.PreRunE = func(c *cobra.Command, _ []string) error {
		if c.Flags().Changed("tee") || c.Flags().Changed("rate") {
			return exit.Usage(errors.New("--tee and --rate do not apply: there is no TEE, and no verdict to wait for"))
		}
		return nil
	}
	return c
}
