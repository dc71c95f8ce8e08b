package stages

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/tell"
	"tidelock.dev/tidelock/engine/ingress"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

var fleet, gateway, reader = wire.SecretFromSeed([32]byte{1}), wire.SecretFromSeed([32]byte{2}), wire.SecretFromSeed([32]byte{3})

// A rig is a fleet. The test plays the operator and the senders.
type rig struct {
	*testing.T
	server       *server.Server
	bus          *bus.Bus
	options      verifier.Options
	timing       wire.Timing
	stopVerifier func()
	nodes        map[string]*node
	plans        []*wire.Plan
	published    map[wire.Instance][]byte

	lock    sync.Mutex
	results map[string][]*client.Result
}

func newRig(t *testing.T, settings ...func(*rig)) *rig {
	t.Parallel()
	r := &rig{T: t, timing: wire.DefaultTiming, nodes: map[string]*node{}, published: map[wire.Instance][]byte{}, results: map[string][]*client.Result{}}
	for _, set := range settings {
		set(r)
	}
	var err error
	r.server, err = server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	r.check(err)
	t.Cleanup(func() { r.server.Shutdown(); r.server.WaitForShutdown() })
	if r.server.Start(); !r.server.ReadyForConnections(program.Patience) {
		t.Fatal("NATS did not start")
	}
	r.bus = r.connect()
	r.check(r.bus.Provision(t.Context()))
	r.startVerifier()
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) connect() *bus.Bus {
	b, err := bus.Connect("", "test", nats.InProcessServer(r.server))
	r.check(err)
	r.Cleanup(b.Close)
	return b
}

func (r *rig) log(part string) *slog.Logger {
	return slog.New(slog.NewTextHandler(r.Output(), nil)).With("part", part)
}

func (r *rig) serve(part func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := part(ctx); err != nil && ctx.Err() == nil {
			r.Error(err)
		}
	}()
	stop = func() { cancel(); <-ended }
	r.Cleanup(stop)
	return stop
}

func (r *rig) startVerifier() {
	r.stopVerifier = r.serve(func(ctx context.Context) error { return r.options.Run(ctx, r.bus, fleet, r.log("verifier")) })
}

func (r *rig) put(bucket bus.Bucket, key string, value []byte) {
	store, err := r.bus.Bucket(r.Context(), bucket)
	r.check(err)
	_, err = store.Put(r.Context(), key, value)
	r.check(err)
}

// A node is an agent with a TEE of its own.
type node struct {
	*rig
	name, folder, endpoint string
	host                   *host
	stop                   func()
}

var teeOptions = agent.TEEOptions{Backend: string(wire.Simulated), Lanes: 2, SecureMemory: "4Mi"}

func (r *rig) node(name string) *node {
	if r.nodes[name] == nil {
		// A port could go to another test while the node is down.
		n := &node{rig: r, name: name, folder: r.TempDir(), endpoint: "ipc://@tidelock-" + rand.Text(), host: &host{}}
		var key wire.Public
		var err error
		n.host.Device, key, err = teeOptions.Device(r.TempDir(), fleet.Public())
		r.check(err)
		r.put(bus.Admissions, bus.NodeKey(name), wire.Sign(fleet, wire.Admission{
			Node: name, Fingerprints: []string{key.Fingerprint()}, Backends: []wire.Backend{wire.Simulated}, Timing: r.timing,
		}))
		r.nodes[name] = n
		n.start()
	}
	return r.nodes[name]
}

func (n *node) start() {
	config := agent.Config{Node: n.name, Bus: n.connect(), Fleet: fleet.Public(), Device: n.host, StateDir: n.folder, Log: n.log(n.name)}
	var err error
	config.Resources, err = teeOptions.Resources()
	n.check(err)
	// A TA that another test is starting holds the old socket from its fork until its exec.
	program.Eventually(n, "the node's socket is free", func() (string, bool) {
		config.Router, err = ingress.Listen(n.endpoint)
		return fmt.Sprint(err), err == nil
	})
	n.host.dead.Store(false)
	n.stop = n.serve(func(ctx context.Context) error { return agent.Run(ctx, config) })
}

// kill takes its TAs away first, so that it gets no last checkpoint.
func (n *node) kill() {
	n.host.dead.Store(true)
	n.stop()
}

func (n *node) wipe() {
	n.check(os.RemoveAll(n.folder))
	n.check(os.Mkdir(n.folder, 0o700))
}

// A stage is a pipeline, and the nodes that it runs on. Those of a first stage have a sender, but for one called "empty".
type stage struct{ name, nodes, spec string }

func (r *rig) apply(stages ...stage) {
	r.Helper()
	r.place(stages...)
	r.settle()
}

// place revises only the plans that have changed.
func (r *rig) place(stages ...stage) {
	r.Helper()
	var file bytes.Buffer
	for _, s := range stages {
		fmt.Fprintf(&file, "{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: %s}, spec: {%s}}\n---\n", s.name, s.spec)
	}
	all, err := plan.CompileLinkedFile("test.yaml", file.Bytes())
	r.check(err)
	earlier := r.plans
	r.plans = nil
	for _, compiled := range all {
		s := stages[slices.IndexFunc(stages, func(s stage) bool { return s.name == compiled.Manifest.Name })]
		for partition, name := range strings.Fields(s.nodes) {
			r.plans = append(r.plans, newPlan(compiled, r.node(name).name, partition, earlier))
		}
		r.read(s.name)
	}
	r.check(local.Link(r.plans, fleet.Public(), func(p *wire.Plan) (wire.Public, error) {
		return local.InstanceKey(r.nodes[p.Node].host.Device, fleet.Public(), p)
	}))
	for _, p := range r.plans {
		if last := r.published[p.Instance]; !bytes.Equal(last, p.Encode()) {
			p.Revision++
			signed, err := p.Sign(fleet)
			r.check(err)
			r.published[p.Instance] = p.Encode()
			r.put(bus.Plans, bus.InstanceKey(p.Instance), signed)
		}
	}
}

// settle returns once each node runs its plans.
func (r *rig) settle() {
	r.Helper()
	for _, p := range r.plans {
		r.awaitReport(p.UID, p.Node, "runs its plan", func(report wire.InstanceReport) bool { return report.Revision == p.Revision })
	}
}

func newPlan(compiled *plan.Compiled, node string, partition int, earlier []*wire.Plan) *wire.Plan {
	p := &wire.Plan{
		Instance: wire.Instance{UID: compiled.Manifest.Name, Node: node}, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest,
		Readers: []wire.Reader{{Name: "reader", Key: reader.Public()}},
	}
	if p.Manifest.Freshness == 10*time.Second {
		p.Manifest.Freshness = time.Hour // however slow the machine is
	}
	for i, source := range p.Manifest.Sources {
		if source.Upstream != nil && source.Upstream.Workers > 0 {
			p.Manifest.Partition = partition
		} else if source.Upstream == nil && node != "empty" {
			p.Senders = append(p.Senders, wire.Sender{Name: "gateway", Source: uint16(i), Key: gateway.Public()})
		}
	}
	if i := slices.IndexFunc(earlier, func(e *wire.Plan) bool { return e.Instance == p.Instance }); i >= 0 {
		if p.Revision, p.Epoch = earlier[i].Revision, earlier[i].Epoch; !bytes.Equal(p.Program.Encode(), earlier[i].Program.Encode()) {
			p.Epoch = p.Revision + 1
		}
	}
	return p
}

func (r *rig) read(pipeline string) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if _, reading := r.results[pipeline]; reading {
		return
	}
	r.results[pipeline] = nil
	r.put(bus.Pipelines, bus.PipelineKey("default", pipeline), []byte(pipeline))
	r.serve(func(ctx context.Context) error {
		return client.Read(ctx, client.ReaderConfig{Bus: r.bus, Pipeline: "default/" + pipeline, Fleet: fleet.Public(), Key: reader}, func(result *client.Result) error {
			r.lock.Lock()
			defer r.lock.Unlock()
			r.results[pipeline] = append(r.results[pipeline], result)
			return nil
		})
	})
}

func (r *rig) awaitReport(pipeline, node, what string, holds func(wire.InstanceReport) bool) (report wire.InstanceReport) {
	r.Helper()
	reports, err := r.bus.Bucket(r.Context(), bus.InstanceReports)
	r.check(err)
	program.Eventually(r, fmt.Sprintf("%s on %s %s", pipeline, node, what), func() (string, bool) {
		entry, err := reports.Get(r.Context(), bus.InstanceKey(wire.Instance{UID: pipeline, Node: node}))
		if err != nil {
			return err.Error(), false
		}
		report, err = wire.Open[wire.InstanceReport](fleet.Public(), entry.Value())
		return fmt.Sprintf("%+v", report), err == nil && holds(report)
	})
	return report
}

func (r *rig) awaitReason(pipeline, node, reason string) wire.InstanceReport {
	r.Helper()
	return r.awaitReport(pipeline, node, "has the reason "+reason, func(report wire.InstanceReport) bool { return report.Reason == reason })
}

// await returns a pipeline's results once they pass a test.
func (r *rig) await(pipeline, what string, holds func([]*client.Result) bool) (results []*client.Result) {
	r.Helper()
	program.Eventually(r, pipeline+" "+what, func() (string, bool) {
		r.lock.Lock()
		defer r.lock.Unlock()
		results = slices.Clone(r.results[pipeline])
		small := slices.DeleteFunc(slices.Clone(results), func(result *client.Result) bool { return len(result.Rows) > 100 })
		return fmt.Sprintf("%q", story(small)), holds(results)
	})
	return results
}

// drained returns a pipeline's results once all of its nodes have had all of their input.
func (r *rig) drained(pipeline string) []*client.Result {
	r.Helper()
	return r.await(pipeline, "is drained", func(results []*client.Result) bool {
		done := map[string]bool{}
		for _, result := range results {
			done[result.Node] = result.Drained
		}
		return !slices.ContainsFunc(r.plans, func(p *wire.Plan) bool { return p.UID == pipeline && len(p.Senders) > 0 && !done[p.Node] })
	})
}

func (r *rig) expect(pipeline string, want ...string) {
	r.Helper()
	r.await(pipeline, fmt.Sprintf("has the verdicts %q", want), func(results []*client.Result) bool { return slices.Equal(story(results), want) })
}

// story tells each verdict in a line, with its error if it has one.
func story(results []*client.Result) (lines []string) {
	for _, result := range results {
		switch {
		case result.Drained:
		case result.Err != nil && result.State != wire.Incorrect:
			lines = append(lines, tell.Verdict(result, result.Err.Error()))
		default:
			lines = append(lines, tell.Verdict(result))
		}
	}
	return lines
}

// A sender is a site's gateway.
type sender struct {
	*rig
	*client.Sender
}

// dial connects to the pipeline "sites".
func (r *rig) dial(node string) sender {
	r.Helper()
	s, err := client.Dial(r.Context(), client.SenderConfig{
		Endpoint: r.nodes[node].endpoint, Pipeline: "default/sites", Fleet: fleet.Public(), Key: gateway, StateDir: r.nodes[node].folder + "-sender",
	})
	r.check(err)
	r.Cleanup(s.Abort)
	return sender{r, s}
}

// send gives a row of a source with a key and a value.
func (s sender) send(second int64, key string, value int64) sender {
	s.Helper()
	s.check(s.Send(second*1e6, []wire.Value{wire.TextValue([]byte(key)), wire.IntValue(value)}))
	return s
}

func (s sender) flush() sender {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), program.Patience)
	defer cancel()
	s.check(s.Flush(ctx))
	return s
}

func (s sender) end() {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), program.Patience)
	defer cancel()
	s.check(s.Close(ctx))
}
