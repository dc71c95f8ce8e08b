package agent

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const node = "edge"

var fleet, sender = wire.SecretFromSeed([32]byte{1}), wire.SecretFromSeed([32]byte{2})

func init() { stopGrace = time.Hour }

// A rig is a real agent and a real verifier on a real NATS server. The test plays the operator.
type rig struct {
	*testing.T
	bus                     *bus.Bus
	config                  Config
	device                  watchedDevice
	revisions, epochs       map[string]uint64
	endpoint                string
	stopAgent, stopVerifier func()
}

func newRig(t *testing.T, nodeSecureBytes int) *rig {
	t.Parallel()
	r := &rig{T: t, revisions: map[string]uint64{}, epochs: map[string]uint64{}}
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	r.check(err)
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if s.Start(); !s.ReadyForConnections(program.Patience) {
		t.Fatal("NATS did not start")
	}
	options := TEEOptions{Backend: string(wire.Simulated), Lanes: 2, SecureMemory: "2Mi"}
	r.config = Config{
		Node: node, Fleet: fleet.Public(), Device: &r.device, ResourcesFor: options.ResourcesFor, NodeSecureBytes: nodeSecureBytes,
		StateDir: t.TempDir(), Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	r.config.Resources, err = options.Resources()
	r.check(err)
	r.bus, err = bus.Connect("", "test", nats.InProcessServer(s))
	r.check(err)
	r.config.Bus = r.bus
	t.Cleanup(r.bus.Close)
	r.check(r.bus.Provision(t.Context()))

	var key wire.Public
	r.device.Device, key, err = options.Device(r.config.StateDir, fleet.Public())
	r.check(err)
	r.put(bus.Admissions, bus.NodeKey(node), wire.Sign(fleet, wire.Admission{
		Node: node, Fingerprints: []string{key.Fingerprint()}, Backends: []wire.Backend{wire.Simulated}, Timing: wire.DefaultTiming,
	}))
	log := r.config.Log
	r.stopVerifier = r.serve(func(ctx context.Context) error { return verifier.Run(ctx, r.bus, fleet, log) })
	r.startAgent()
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) serve(part func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- part(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); r.check(<-ended) })
	r.Cleanup(stop)
	return stop
}

func (r *rig) startAgent() {
	var err error
	config := r.config
	config.Router, err = ingress.Listen(cmp.Or(r.endpoint, "tcp://127.0.0.1:*"))
	r.check(err)
	r.endpoint = config.Router.Endpoint()
	r.stopAgent = r.serve(func(ctx context.Context) error { return Run(ctx, config) })
}

func (r *rig) bucket(name bus.Bucket) jetstream.KeyValue {
	bucket, err := r.bus.Bucket(r.Context(), name)
	r.check(err)
	return bucket
}

func (r *rig) put(bucket bus.Bucket, key string, value []byte) {
	_, err := r.bucket(bucket).Put(r.Context(), key, value)
	r.check(err)
}

func keyOf(name string) string { return bus.InstanceKey(wire.Instance{UID: name, Node: node}) }

// place gives the node a new revision of a pipeline, whose manifest has only these of its optional fields.
func (r *rig) place(name string, with wire.Manifest) { r.placeSteps(name, with, "") }

// placeSteps also adds to the pipeline's spec.
func (r *rig) placeSteps(name string, with wire.Manifest, spec string) {
	compiled, err := plan.CompileFile("test.yaml", fmt.Appendf(nil,
		"{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: %s}, spec: {sources: [{name: in, fields: [{name: v, type: int64}]}], %s}}", name, spec))
	r.check(err)
	compiled.Manifest.SecureBytes, compiled.Manifest.Suspended = with.SecureBytes, with.Suspended
	r.revisions[name]++
	placed := wire.Plan{Instance: wire.Instance{UID: name, Node: node}, Revision: r.revisions[name], Epoch: max(1, r.epochs[name]), Program: compiled.Program, Manifest: compiled.Manifest}
	placed.Senders = []wire.Sender{{Name: "gateway", Key: sender.Public()}}
	signed, err := placed.Sign(fleet)
	r.check(err)
	r.put(bus.Plans, keyOf(name), signed)
}

// placeEpoch begins another computation.
func (r *rig) placeEpoch(name, spec string) {
	r.epochs[name] = r.revisions[name] + 1
	r.placeSteps(name, wire.Manifest{}, spec)
}

func (r *rig) remove(name string) { r.check(r.bucket(bus.Plans).Delete(r.Context(), keyOf(name))) }

// refuseBundles has NATS store no more of any log, and returns those that it is offered.
func (r *rig) refuseBundles() *nats.Subscription {
	stream, err := r.bus.JetStream.Stream(r.Context(), bus.Stream)
	r.check(err)
	config := stream.CachedInfo().Config
	config.MaxMsgSize = 1
	_, err = r.bus.JetStream.UpdateStream(r.Context(), config)
	r.check(err)
	offered, err := r.bus.Conn.SubscribeSync(config.Subjects[0])
	r.check(err)
	return offered
}

func (r *rig) awaitReport(name, what string, holds func(wire.InstanceReport) bool) {
	r.Helper()
	program.Eventually(r, name+" "+what, func() (string, bool) {
		entry, err := r.bucket(bus.InstanceReports).Get(r.Context(), keyOf(name))
		if err != nil {
			return err.Error(), false
		}
		report, err := wire.Open[wire.InstanceReport](fleet.Public(), entry.Value())
		r.check(err)
		return fmt.Sprintf("%+v", report), holds(report)
	})
}

func (r *rig) runs(name string) {
	r.Helper()
	r.awaitReport(name, "runs", func(report wire.InstanceReport) bool {
		return report.Revision == r.revisions[name] && report.Failure == nil
	})
}

func (r *rig) fails(name, reason, message string) {
	r.Helper()
	r.awaitReport(name, "says "+message, func(report wire.InstanceReport) bool {
		return report.State == wire.Stale && report.Reason == reason && strings.Contains(report.Message, message)
	})
}

func (r *rig) hasLanes(live, ever int64) {
	r.Helper()
	program.Eventually(r, fmt.Sprintf("%d of %d lanes live", live, ever), func() (string, bool) {
		got := [2]int64{r.device.live.Load(), r.device.ever.Load()}
		return fmt.Sprint(got), got == [2]int64{live, ever}
	})
}

// A watchedDevice counts its lanes, and gives new ones an error while it has one.
type watchedDevice struct {
	tee.Device
	live, ever atomic.Int64
	fault      atomic.Pointer[error]
	// luaFault keeps the large TA from starting at all.
	luaFault atomic.Pointer[error]
}

type watchedPort struct {
	tee.Port
	device *watchedDevice
	lane   bool
}

func (d *watchedDevice) Start() (tee.Port, error) {
	port, err := d.Device.Start()
	return &watchedPort{Port: port, device: d}, err
}

func (p *watchedPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	if entry == wire.EntryOpen {
		if fault := p.device.fault.Load(); fault != nil {
			return nil, *fault
		}
		p.lane = true
		p.device.ever.Add(1)
		p.device.live.Add(1)
	}
	return p.Port.Enter(entry, size)
}

func (p *watchedPort) Close() error {
	if p.lane {
		p.device.live.Add(-1)
	}
	return p.Port.Close()
}
