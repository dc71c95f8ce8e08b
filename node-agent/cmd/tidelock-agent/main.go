// Tidelock-agent runs a node's pipelines in its TEE.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/internal/service"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/keyfile"
)

const program = "tidelock-agent"

type options struct {
	agent.TEEOptions
	service.Service
	node, fleet, listen, stateDir, brokersDir, nodeMemory, spoolSize string
	started                                                          atomic.Bool
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "probe" {
		os.Exit(probeMain(os.Args[2:]))
	}
	var o options
	flags := o.Flags()
	flags.Init(program, flag.ExitOnError)
	o.AddFlags(flags)
	flags.StringVar(&o.node, "node", "", "the name of this Kubernetes Node (required)")
	flags.StringVar(&o.fleet, "fleet-key", "", "the fleet's public key, or a file that holds it (required)")
	flags.StringVar(&o.Access.TokenFile, "token-file", "", "`file` with the service account token that logs this node in to NATS")
	flags.StringVar(&o.listen, "listen", "tcp://*:7447", "the ZeroMQ endpoint for senders")
	flags.StringVar(&o.stateDir, "state-dir", "/var/lib/tidelock", "the folder for plans, checkpoints and spools")
	flags.StringVar(&o.brokersDir, "brokers-dir", "", "the folder of logins to MQTT brokers, each in NAMESPACE/SCHEME/HOST:PORT (default: brokers, in --state-dir)")
	flags.StringVar(&o.spoolSize, "spool-size", "1Gi", "how much of each pipeline's results and evidence may wait on disk for the centre; with 0, senders wait instead")
	flags.StringVar(&o.nodeMemory, "node-secure-memory", "", "the secure memory that all pipelines share; 0 is no limit (default: "+
		wire.SizeText(tee.OPTEEBytes)+" under OP-TEE, and otherwise no limit)")
	_ = flags.Parse(os.Args[1:]) // it exits on an error

	config, err := o.check(flags.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, program+":", err)
		os.Exit(2)
	}
	// It is ready once it has been let in, so that an update with a wrong address or key stops at one node.
	// An outage after that is not this pod's fault.
	o.Ready = o.started.Load
	o.Main(program, func(ctx context.Context) error { return o.run(ctx, config) })
}

func (o *options) check(arguments []string) (config agent.Config, err error) {
	config = agent.Config{Node: o.node, StateDir: o.stateDir, BrokersDir: o.brokersDir, Log: slog.Default()}
	if o.node == "" || o.fleet == "" || len(arguments) > 0 {
		return config, errors.New("it takes --node and --fleet-key, and no arguments; see --help")
	}
	if config.Fleet, err = keyfile.Public(o.fleet); err != nil {
		return config, fmt.Errorf("--fleet-key: %w", err)
	}
	if o.nodeMemory != "" {
		if config.NodeSecureBytes, err = agent.ParseSize(o.nodeMemory); err != nil {
			return config, fmt.Errorf("--node-secure-memory %w", err)
		}
	} else if wire.Backend(o.Backend) == wire.OPTEE {
		config.NodeSecureBytes = tee.OPTEEBytes
	}
	spoolBytes, err := agent.ParseSize(o.spoolSize)
	if err != nil {
		return config, fmt.Errorf("--spool-size %w", err)
	}
	config.SpoolBytes = int64(spoolBytes)
	config.ResourcesFor = o.ResourcesFor
	config.Resources, err = o.Resources()
	return config, err
}

func (o *options) run(ctx context.Context, config agent.Config) error {
	if err := o.awaitStateDir(ctx); err != nil {
		return err
	}
	device, key, err := o.Device(o.stateDir, config.Fleet)
	if err != nil {
		return err
	}
	config.Device = device
	o.Access.Name, o.Access.Node, o.Access.Fleet = program+" "+o.node, o.node, config.Fleet
	var dialled *bus.Bus
	defer func() {
		if dialled != nil {
			dialled.Close()
		}
	}()
	config.Dial = func(ctx context.Context) (_ *bus.Bus, err error) {
		dialled, err = o.Dial(ctx)
		o.started.Store(err == nil)
		return dialled, err
	}
	if config.Router, err = ingress.Listen(o.listen); err != nil {
		return err
	}
	if lua, err := agent.DeviceKey(device, wire.Lua, config.Fleet); err != nil {
		config.Log.Info("pipelines with Lua cannot run yet", "cause", err)
	} else {
		config.Log.Info("found the TA with Lua", "luaFingerprint", lua.Fingerprint())
	}
	config.Log.Info("started", "node", o.node, "tee", o.Backend, "fingerprint", key.Fingerprint(), "endpoint", config.Router.Endpoint())
	return agent.Run(ctx, config)
}

// awaitStateDir waits while the folder is another user's: the kubelet makes it as root, and tidelock-host then hands it over.
func (o *options) awaitStateDir(ctx context.Context) error {
	complain := service.Complainer(slog.Default(), "waiting for the right to write in "+o.stateDir)
	for {
		err := unix.Access(o.stateDir, unix.W_OK)
		if !errors.Is(err, unix.EACCES) {
			return nil
		}
		complain(err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
	}
}
