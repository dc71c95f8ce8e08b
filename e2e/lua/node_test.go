package lua

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/centre"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A node is an agent in a process of its own, with its centre in this one. One key sends to all its pipelines, and reads them.
type node struct {
	*testing.T
	centre        *centre.Centre
	folder        string
	fleet, client *wire.Secret
	agent         *program.Process
	endpoint      string
}

func newNode(t *testing.T) *node {
	t.Parallel()
	n := &node{T: t, folder: t.TempDir(), fleet: wire.NewSecret(), client: wire.NewSecret(), endpoint: "tcp://127.0.0.1:*"}
	write(t, n.folder, "fleet.pub", n.fleet.Public().String())
	n.centre = centre.Start(t, filepath.Join(n.folder, "nats"), n.fleet)
	n.start()
	return n
}

func (n *node) start() {
	n.agent = program.Start(n.T, program.Command(n.T, n.folder, "tidelock-agent", "--node", "edge", "--nats-url", n.centre.URL,
		"--fleet-key", "fleet.pub", "--listen", n.endpoint, "--state-dir", "node", "--lanes", "2"))
	var started []string
	program.Eventually(n.T, "the agent starts", func() (string, bool) {
		started = regexp.MustCompile(`fingerprint=(\S+) endpoint=(\S+)\n`).FindStringSubmatch(n.agent.Stderr())
		return n.agent.Stderr(), started != nil
	})
	n.endpoint = started[2]
	n.centre.Put(bus.Admissions, bus.NodeKey("edge"), wire.Sign(n.fleet, wire.Admission{
		Node: "edge", Fingerprints: started[1:2], Backends: []wire.Backend{wire.Simulated}, Timing: wire.DefaultTiming,
	}))
}

func (n *node) deadline() context.Context {
	ctx, cancel := context.WithTimeout(n.Context(), 10*time.Minute)
	n.Cleanup(cancel)
	return ctx
}

// place runs a pipeline, and returns its sender.
func (n *node) place(name, window string, steps ...string) *client.Sender {
	compiled, err := plan.CompileFile("p.yaml", []byte(Pipeline(name, window, steps...)))
	check(n, err)
	placed := wire.Plan{
		Instance: wire.Instance{UID: name, Node: "edge"}, Revision: 1, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest,
		Senders: []wire.Sender{{Name: "client", Key: n.client.Public()}}, Readers: []wire.Reader{{Name: "client", Key: n.client.Public()}},
	}
	signed, err := placed.Sign(n.fleet)
	check(n, err)
	n.centre.Put(bus.Pipelines, bus.PipelineKey("default", name), []byte(name))
	n.centre.Put(bus.Plans, bus.InstanceKey(placed.Instance), signed)
	sender, err := client.Dial(n.deadline(), client.SenderConfig{Endpoint: n.endpoint, Pipeline: "default/" + name, Fleet: n.fleet.Public(), Key: n.client})
	check(n, err)
	return sender
}

func (n *node) send(sender *client.Sender, from, to int64) {
	for i := from; i < to; i++ {
		check(n, sender.Send(1, []wire.Value{wire.IntValue(i), {}}))
	}
}

// first returns a pipeline's first result, which must be Verified.
func (n *node) first(name string) (first *client.Result) {
	found := errors.New("found")
	config := client.ReaderConfig{Bus: n.centre.Bus, Pipeline: "default/" + name, Fleet: n.fleet.Public(), Key: n.client}
	err := client.Read(n.deadline(), config, func(result *client.Result) error {
		first = result
		return found
	})
	if !errors.Is(err, found) || first.State != wire.Verified {
		n.Fatalf("reading %s: %v, %+v", name, err, first)
	}
	return first
}

func (n *node) expectFailure(name string, want wire.ScriptFailure) {
	err := n.first(name).Err
	got, ok := errors.AsType[*client.ScriptError](err)
	if !ok || got.Kind != want.Kind || got.Line != want.Line || got.Message != want.Message {
		n.Errorf("%s failed with %v, want %+v", name, err, want)
	}
}

func TestAFailureOutlastsAKillAndStaysSealed(t *testing.T) {
	n := newNode(t)
	sender := n.place("p", "1h", Step("filter", "\nassert(row.n ~= 7, ('terces a'):reverse())"), "{aggregate: {values: {rows: count()}}}")
	n.send(sender, 0, 10)
	check(t, sender.Flush(n.deadline()))
	n.agent.Signal(syscall.SIGKILL)
	n.agent.Wait()
	n.start()
	n.send(sender, 10, 20)
	check(t, sender.Close(n.deadline()))
	n.expectFailure("p", wire.ScriptFailure{Kind: wire.FaultError, Line: 2, Message: "a secret"})
	if files := program.Holding(t, n.folder, "a secret"); len(files) > 0 {
		t.Errorf("the message is in the clear in %v", files)
	}
}

func TestOtherPipelinesGoOnBesideEndlessLoops(t *testing.T) {
	n := newNode(t)
	// Without a window, every row runs to its limit.
	looping := n.place("loops", "", Step("filter", "while true do end"))
	others := map[string]*client.Sender{
		"plain":    n.place("plain", "1h", "{aggregate: {values: {total: 'sum(n)'}}}"),
		"scripted": n.place("scripted", "1h", Step("reduce", "return {total = row.n + (acc and acc.total or 0)}", "fields: [{name: total, type: int64}]")),
	}
	rows := int64(500)
	if *full {
		rows = wire.MaxFrameRows
	}
	n.send(looping, 0, rows)
	for name, sender := range others {
		n.send(sender, 0, 101)
		check(t, sender.Close(n.deadline()))
		if result := n.first(name); result.Err != nil || len(result.Rows) != 1 || result.Rows[0][0].Int() != 5050 {
			t.Errorf("%s gave %v, %v", name, result.Rows, result.Err)
		}
	}
	check(t, looping.Close(n.deadline()))
	n.expectFailure("loops", wire.ScriptFailure{Kind: wire.FaultInstructions, Line: 1})
}
