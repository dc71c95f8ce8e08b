// Tidelock-agent runs a node's pipelines in its TEE.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats.go"

	"tidelock.dev/tidelock/engine/ingress"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/keyfile"
)

type options struct {
	agent.TEEOptions
	node, url, fleet, listen, stateDir string
}

func main() {
	var o options
	flags := o.Flags()
	flags.Init("tidelock-agent", flag.ExitOnError)
	flags.StringVar(&o.node, "node", "", "the name of this Kubernetes Node (required)")
	flags.StringVar(&o.fleet, "fleet-key", "", "the fleet's public key, or a file that holds it (required)")
	flags.StringVar(&o.url, "nats-url", nats.DefaultURL, "the NATS server")
	flags.StringVar(&o.listen, "listen", "tcp://*:7447", "the ZeroMQ endpoint for senders")
	flags.StringVar(&o.stateDir, "state-dir", "/var/lib/tidelock", "the folder for checkpoints")
	_ = flags.Parse(os.Args[1:]) // it exits on an error

	config, err := o.check(flags.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "tidelock-agent:", err)
		os.Exit(2)
	}
	if err := o.run(config); err != nil {
		fmt.Fprintln(os.Stderr, "tidelock-agent:", err)
		os.Exit(1)
	}
}

func (o *options) check(arguments []string) (config agent.Config, err error) {
	config = agent.Config{Node: o.node, StateDir: o.stateDir, Log: slog.Default()}
	if o.node == "" || o.fleet == "" || len(arguments) > 0 {
		return config, errors.New("it takes --node and --fleet-key, and no arguments; see --help")
	}
	if config.Fleet, err = keyfile.Public(o.fleet); err != nil {
		return config, fmt.Errorf("--fleet-key: %w", err)
	}
	config.Resources, err = o.Resources()
	return config, err
}

func (o *options) run(config agent.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	device, key, err := o.Device(o.stateDir, config.Fleet)
	if err != nil {
		return err
	}
	config.Device = device
	if config.Bus, err = bus.Connect(o.url, "tidelock-agent "+o.node); err != nil {
		return err
	}
	defer config.Bus.Close()
	if config.Router, err = ingress.Listen(o.listen); err != nil {
		return err
	}
	config.Log.Info("started", "node", o.node, "tee", o.Backend, "fingerprint", key.Fingerprint(), "endpoint", config.Router.Endpoint())
	return agent.Run(ctx, config)
}
