// Package local runs a small fleet in this process: NATS, the verifier and the agents are the
// very ones that a cluster runs. Only the operator's part is played here, with a fleet key of its own.
package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/engine/tee"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const nodeName = "local"

// A Sender is to be listed in the plan.
type Sender struct {
	Name   string
	Source int
}

// Options say how the node runs.
type Options struct {
	agent.TEEOptions
	// NoHints is engine.Trial's.
	NoHints bool
	// Downstream are pipelines that read the first one, or each other. Each of their instances gets a node of its own.
	Downstream []*plan.Compiled
	// Through, if it is set, gives what the agent uses in place of its TEE.
	Through func(tee.Device) tee.Device
}

// A Fleet runs one pipeline on one node, and any that read it on others.
type Fleet struct {
	Key *wire.Secret
	Bus *bus.Bus
	wire.Instance
	// Plan is signed.
	Plan []byte
	// Senders are ready to dial, in the order in which Start was given them.
	Senders []client.SenderConfig
	Reader  client.ReaderConfig
	// Context ends, with the cause, as soon as any part of the fleet fails.
	Context context.Context

	fail    context.CancelCauseFunc
	running sync.WaitGroup
	nats    *server.Server
	folder  string
	meter   engine.Meter
	workers []*worker
	// read counts the rows that all instances have taken, as of the last second.
	read atomic.Int64
}

// Start brings the fleet up, and places the pipeline. The caller must Stop it.
func Start(ctx context.Context, compiled *plan.Compiled, senders []Sender, options Options, log *slog.Logger) (*Fleet, error) {
	serve := func(f *Fleet, node agent.Config) error { return f.serveAll(node, compiled.Program.Flavour(), options) }
	return StartWith(ctx, compiled, senders, options, log, serve)
}

// StartWith is Start, but leaves it to serve to run the pipeline that is placed. It gets all that an agent needs but a device.
func StartWith(ctx context.Context, compiled *plan.Compiled, senders []Sender, options Options, log *slog.Logger, serve func(*Fleet, agent.Config) error) (*Fleet, error) {
	keepFreedFrames()
	ballast()
	f := newFleet(ctx, wire.NewSecret(), rand.Text())
	node, err := f.prepare(options, log)
	if err == nil {
		leaveRoomForLua(&node, compiled, options)
		f.Reader = client.ReaderConfig{Bus: f.Bus, Pipeline: compiled.Manifest.Pipeline(), Fleet: f.Key.Public(), Key: wire.NewSecret()}
		err = f.hire(node, options)
	}
	if err == nil {
		err = f.place(compiled, senders)
	}
	if err == nil {
		err = serve(f, node)
	}
	if err != nil {
		return nil, errors.Join(err, f.Stop())
	}
	return f, nil
}

func newFleet(ctx context.Context, key *wire.Secret, uid string) *Fleet {
	f := &Fleet{Key: key, Instance: wire.Instance{UID: uid, Node: nodeName}}
	f.Context, f.fail = context.WithCancelCause(ctx)
	return f
}

// prepare starts NATS, and returns all that an agent needs but a device and a router.
func (f *Fleet) prepare(options Options, log *slog.Logger) (node agent.Config, err error) {
	if f.folder, err = os.MkdirTemp("", "tidelock-"); err != nil {
		return node, err
	}
	node = agent.Config{Node: nodeName, Fleet: f.Key.Public(), StateDir: f.folder, Log: log, Failed: func(_ string, err error) { f.fail(err) }}
	node.Trial = engine.Trial{NoHints: options.NoHints, Meter: &f.meter}
	if node.Resources, err = options.Resources(); err != nil {
		return node, err
	}
	err = f.startNATS()
	node.Bus, node.LuaOnDemand = f.Bus, true
	return node, err
}

// Listen opens the node's port, and tells the senders of it. The caller must Serve the router.
func (f *Fleet) Listen() (*ingress.Router, error) {
	router, err := ingress.Listen("tcp://127.0.0.1:*")
	if err != nil {
		return nil, err
	}
	for i := range f.Senders {
		f.Senders[i].Endpoint = router.Endpoint()
	}
	return router, nil
}

// serveAll runs a pipeline's agents and the verifier.
func (f *Fleet) serveAll(node agent.Config, flavour wire.Flavour, options Options) error {
	if err := f.serveCentre(&node, f.folder, flavour, options); err != nil {
		return err
	}
	f.Go(f.guardVerifier)
	f.Go(func() error { return agent.Run(f.Context, node) })
	return node.Router.Await(f.Context, f.UID) // a sender that knocked sooner would back off
}

// serveCentre runs all but the first node's agent, and completes that one's Config. A simulated device keeps its secret in deviceDir.
func (f *Fleet) serveCentre(node *agent.Config, deviceDir string, flavour wire.Flavour, options Options) (err error) {
	var device wire.Public
	if node.Device, device, err = options.Device(deviceDir, node.Fleet); err != nil {
		return err
	}
	if err := errors.Join(f.admit(*node, device, options.Backend, flavour), f.serveWorkers(options.Backend)); err != nil {
		return err
	}
	if options.Through != nil {
		node.Device = tee.Through(node.Device, options.Through)
	}
	if node.Router, err = f.Listen(); err != nil {
		return err
	}
	f.Go(func() error { return verifier.Run(f.Context, f.Bus, f.Key, node.Log) })
	return nil
}

// startNATS opens no port: its one client is in this process.
func (f *Fleet) startNATS() (err error) {
	f.nats, err = server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: filepath.Join(f.folder, "nats")})
	if err != nil {
		return fmt.Errorf("starting NATS: %w", err)
	}
	f.nats.SetLogger(diskGuard{f.fail}, false, false)
	if f.nats.Start(); !f.nats.ReadyForConnections(30 * time.Second) {
		return errors.New("the embedded NATS server did not start")
	}
	if f.Bus, err = bus.Connect("", "tidelock", nats.InProcessServer(f.nats)); err != nil {
		return err
	}
	return f.Bus.Provision(f.Context)
}

func (f *Fleet) newPlan(instance wire.Instance, compiled *plan.Compiled) *wire.Plan {
	return &wire.Plan{
		Instance: instance, Revision: 1, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest,
		Readers: []wire.Reader{{Name: "reader", Key: f.Reader.Key.Public()}},
	}
}

func (f *Fleet) place(compiled *plan.Compiled, senders []Sender) (err error) {
	placed := f.newPlan(f.Instance, compiled)
	placed.Manifest.Subscriptions = nil // the senders stand in for any broker
	for _, sender := range senders {
		key := wire.NewSecret()
		placed.Senders = append(placed.Senders, wire.Sender{Name: sender.Name, Source: uint16(sender.Source), Key: key.Public()})
		f.Senders = append(f.Senders, client.SenderConfig{Pipeline: f.Reader.Pipeline, Fleet: f.Key.Public(), Key: key})
	}
	plans := []*wire.Plan{placed}
	for _, w := range f.workers {
		plans = append(plans, w.plan)
	}
	if err := Link(plans, f.Key.Public(), f.keyOf); err != nil {
		return err
	}
	for _, w := range f.workers {
		if _, err := f.publish(w.plan); err != nil {
			return err
		}
	}
	f.Plan, err = f.publish(placed)
	return err
}

func (f *Fleet) publish(p *wire.Plan) ([]byte, error) {
	signed, err := p.Sign(f.Key)
	if err != nil {
		return nil, err
	}
	return signed, errors.Join(
		f.put(bus.Pipelines, bus.PipelineKey(p.Manifest.Namespace, p.Manifest.Name), []byte(p.UID)),
		f.put(bus.Plans, bus.InstanceKey(p.Instance), signed),
	)
}

// admit approves the TAs that a node needs for its plan.
func (f *Fleet) admit(node agent.Config, device wire.Public, backend string, flavour wire.Flavour) error {
	lua, err := admitLua(node, flavour)
	if err != nil {
		return err
	}
	return f.put(bus.Admissions, bus.NodeKey(node.Node), wire.Sign(f.Key, wire.Admission{
		Node: node.Node, Fingerprints: []string{device.Fingerprint()}, Backends: []wire.Backend{wire.Backend(backend)}, Timing: wire.DefaultTiming, Lua: lua,
	}))
}

func (f *Fleet) put(bucket bus.Bucket, key string, value []byte) error {
	store, err := f.Bus.Bucket(f.Context, bucket)
	if err == nil {
		_, err = store.Put(f.Context, key, value)
	}
	return err
}

// Go runs a part until Context ends. Its error fails the fleet, and Stop waits for it.
func (f *Fleet) Go(part func() error) {
	f.running.Go(func() {
		if err := part(); err != nil {
			f.fail(err)
		}
	})
}

// Report returns the verifier's latest report on the instance.
func (f *Fleet) Report(ctx context.Context) (wire.InstanceReport, error) {
	return f.reportOn(ctx, f.Instance)
}

func (f *Fleet) reportOn(ctx context.Context, instance wire.Instance) (wire.InstanceReport, error) {
	reports, err := f.Bus.Bucket(ctx, bus.InstanceReports)
	if err != nil {
		return wire.InstanceReport{}, err
	}
	entry, err := reports.Get(ctx, bus.InstanceKey(instance))
	if err != nil {
		return wire.InstanceReport{}, err
	}
	return wire.Open[wire.InstanceReport](f.Key.Public(), entry.Value())
}

// Usage returns what the results so far have cost the node in memory.
func (f *Fleet) Usage() engine.Usage { return f.meter.Usage() }

// Stop ends the fleet, and removes all that it stored.
func (f *Fleet) Stop() error {
	f.fail(context.Canceled)
	f.running.Wait()
	if f.Bus != nil {
		f.Bus.Close()
	}
	if f.nats != nil {
		f.nats.Shutdown()
		f.nats.WaitForShutdown()
	}
	return os.RemoveAll(f.folder)
}
