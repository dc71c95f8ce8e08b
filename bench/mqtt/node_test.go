package mqtt

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/centre"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const pipeline = `
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: plugs}
spec:
  sources:
    - name: plugs
      mqtt: {url: "mqtt://%s", topic: "tele/{device}/SENSOR"}
      time: {from: [Time], maxAhead: 1d}
      fields:
        - {name: plug, type: string, from: $device}
        - {name: watts, type: float64, from: ENERGY.Power}
  window: {size: 1s}
  steps:
    - aggregate: {by: [plug], values: {mean: avg(watts), samples: count(watts)}}
  freshness: 10m
`

// A node is an agent's process, which has subscribed. NATS, the verifier and the reader are in this one.
type node struct {
	b       *testing.B
	agent   *program.Process
	results chan *client.Result
}

func newNode(b *testing.B, broker *broker) *node {
	folder, fleet, reader, instance := b.TempDir(), wire.NewSecret(), wire.NewSecret(), wire.Instance{UID: "uid", Node: "edge"}
	check(b, os.WriteFile(filepath.Join(folder, "fleet.pub"), []byte(fleet.Public().String()), 0o600))
	c := centre.Start(b, filepath.Join(folder, "nats"), fleet)
	n := &node{b: b, results: make(chan *client.Result, 2*windows)}
	n.agent = program.Start(b, program.Command(b, folder, "tidelock-agent", "--node", instance.Node, "--nats-url", c.URL, "--fleet-key", "fleet.pub",
		"--listen", "tcp://127.0.0.1:*", "--state-dir", "node", "--metrics-bind-address", program.FreeAddress(b)))
	c.Put(bus.Admissions, bus.NodeKey(instance.Node), wire.Sign(fleet, wire.Admission{
		Node: instance.Node, Fingerprints: n.says(`fingerprint=(\S+) `)[1:], Backends: []wire.Backend{wire.Simulated}, Timing: wire.DefaultTiming,
	}))

	compiled, err := plan.CompileFile("pipeline.yaml", fmt.Appendf(nil, pipeline, broker.Address))
	check(b, err)
	placed := wire.Plan{
		Instance: instance, Revision: 1, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest,
		Senders: compiled.Manifest.Subscribers(), Readers: []wire.Reader{{Name: "reader", Key: reader.Public()}},
	}
	signed, err := placed.Sign(fleet)
	check(b, err)
	c.Put(bus.Pipelines, bus.PipelineKey("default", "plugs"), []byte(instance.UID))
	c.Put(bus.Plans, bus.InstanceKey(instance), signed)
	c.Go(func(ctx context.Context) error {
		return client.Read(ctx, client.ReaderConfig{Bus: c.Bus, Pipeline: "default/plugs", Fleet: fleet.Public(), Key: reader}, func(result *client.Result) error {
			select {
			case n.results <- result:
			case <-ctx.Done():
			}
			return nil
		})
	})
	n.says("subscribed")
	return n
}

func (n *node) says(pattern string) (match []string) {
	program.Eventually(n.b, "the agent says "+pattern, func() (string, bool) {
		match = regexp.MustCompile(pattern).FindStringSubmatch(n.agent.Stderr())
		return n.agent.Stderr(), match != nil
	})
	return match
}

// await returns once each window from the start on is Verified, and has counted all its messages.
func (n *node) await(start time.Time) {
	for whole := 0; whole < windows; {
		select {
		case <-time.After(program.Patience):
			n.b.Fatalf("only %d of %d windows have come", whole, windows)
		case result := <-n.results:
			if result.Window != nil && result.Window.Start.Before(start) {
				continue // of the message that closed the round before
			}
			var samples int64
			for _, row := range result.Rows {
				samples += row[len(row)-1].Int()
			}
			if whole++; result.State != wire.Verified || len(result.Rows) != devices || samples != windowMessages {
				n.b.Fatalf("a window has %d rows that count %d messages, with %+v", len(result.Rows), samples, result.Verdict)
			}
		}
	}
}
