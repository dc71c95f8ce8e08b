// Tidelock-verifier attests a fleet's nodes and judges their results.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats.go"

	"tidelock.dev/tidelock/verifier"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/keyfile"
)

func main() {
	url := flag.String("nats-url", nats.DefaultURL, "the NATS server")
	secret := flag.String("fleet-secret", "", "`file` with the private fleet key, from the Secret tidelock-fleet-key (required)")
	if flag.Parse(); *secret == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*url, *secret); err != nil {
		fmt.Fprintln(os.Stderr, "tidelock-verifier:", err)
		os.Exit(1)
	}
}

func run(url, secret string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fleet, err := keyfile.Secret(secret)
	if err != nil {
		return fmt.Errorf("--fleet-secret: %w", err)
	}
	b, err := bus.Connect(url, "tidelock-verifier")
	if err != nil {
		return err
	}
	defer b.Close()
	return verifier.Run(ctx, b, fleet, slog.Default())
}
