// Tidelock-verifier attests a fleet's nodes and judges their results.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/verifier"
	"tidelock.dev/tidelock/wire/keyfile"
)

const program = "tidelock-verifier"

func main() {
	var s service.Service
	s.AddFlags(flag.CommandLine)
	secret := flag.String("fleet-secret", "", "`file` with the private fleet key, from the Secret tidelock-fleet-key (required)")
	login := flag.String("nats-key", "", "`file` with the centre's login to NATS: centre.nk in the Secret tidelock-nats")
	if flag.Parse(); *secret == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	s.Ready = s.Connected
	s.Main(program, func(ctx context.Context) error { return run(ctx, &s, *secret, *login) })
}

func run(ctx context.Context, s *service.Service, secret, login string) error {
	fleet, err := keyfile.Secret(secret)
	if err != nil {
		return fmt.Errorf("--fleet-secret: %w", err)
	}
	s.Access.Name, s.Access.Fleet = program, fleet.Public()
	if login != "" {
		if s.Access.Centre, err = keyfile.NKey(login); err != nil {
			return fmt.Errorf("--nats-key: %w", err)
		}
	}
	b, err := s.Dial(ctx)
	if err != nil {
		return err
	}
	defer b.Close()
	return verifier.Run(ctx, b, fleet, slog.Default())
}
