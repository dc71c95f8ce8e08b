// Package relaytest runs a relay for tests and benchmarks: Mosquitto and an agent as processes, with NATS and the verifier
// in this one. The caller does the operator's part. It needs bin/.
package relaytest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/centre"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// Name is the relay's.
const Name = "default/ward"

// Options change how a rig is set up.
type Options struct {
	// Secure and Settings are StartBroker's.
	Secure   bool
	Settings string
	Timing   wire.Timing
}

// A Rig is a relay with no clients at first. Grant and Revoke take effect with Revise.
type Rig struct {
	*centre.Centre
	Broker *Broker
	Fleet  *wire.Secret
	// Folder has fleet.pub, and the nodes' state.
	Folder string
	Spec   v1alpha1.StreamRelaySpec
	// Nodes has one at first.
	Nodes    []*Node
	Revision uint64
	// Epoch is 1 at first. The operator begins another when it places the relay on a node again.
	Epoch uint64

	t      testing.TB
	timing wire.Timing
	keys   map[string]*wire.Secret
	grants []wire.Grant
}

// A Node is an agent, and its instance of the relay.
type Node struct {
	wire.Instance
	Agent *program.Process
	// NATS is the URL that the agent is given when it starts.
	NATS    string
	rig     *Rig
	metrics string
}

// Start returns a rig that lasts until its test ends.
func Start(t testing.TB, options Options) *Rig {
	r := &Rig{t: t, Epoch: 1, Fleet: wire.NewSecret(), Folder: t.TempDir(), timing: cmp.Or(options.Timing, wire.DefaultTiming), keys: map[string]*wire.Secret{}}
	r.Broker = StartBroker(t, program.FreeAddress(t), options.Secure, options.Settings)
	r.Spec = v1alpha1.StreamRelaySpec{Topics: []v1alpha1.TopicFilter{"#"}, Freshness: "10m"}
	r.Spec.Broker.URL = r.Broker.String()
	write(t, r.Folder, "fleet.pub", r.Fleet.Public().String())
	logins := filepath.Join(r.Folder, "logins", "default", r.Broker.Scheme)
	check(t, os.MkdirAll(logins, 0o700))
	check(t, os.Symlink(r.Broker.Folder, filepath.Join(logins, r.Broker.Address)))
	r.Centre = centre.Start(t, filepath.Join(r.Folder, "nats"), r.Fleet)
	r.AddNode("edge")
	return r
}

// AddNode starts an agent, and approves it.
func (r *Rig) AddNode(name string) *Node {
	n := &Node{Instance: wire.Instance{UID: "uid", Node: name}, NATS: r.URL, rig: r}
	r.Nodes = append(r.Nodes, n)
	admit := func(fingerprints ...string) {
		r.Put(bus.Admissions, bus.NodeKey(name), wire.Sign(r.Fleet, wire.Admission{
			Node: name, Fingerprints: fingerprints, Backends: []wire.Backend{wire.Simulated}, Timing: r.timing,
		}))
	}
	admit() // the verifier does not answer a node that it has not heard of, which then waits for seconds
	admit(n.Start())
	return n
}

// Start starts the agent, and returns its device key's fingerprint.
func (n *Node) Start() string {
	t := n.rig.t
	n.metrics = program.FreeAddress(t)
	n.Agent = program.Start(t, program.Command(t, n.rig.Folder, "tidelock-agent", "--node", n.Node, "--nats-url", n.NATS, "--fleet-key", "fleet.pub",
		"--listen", "tcp://127.0.0.1:*", "--state-dir", n.Node, "--brokers-dir", "logins", "--metrics-bind-address", n.metrics))
	return n.Says(`fingerprint=(\S+) endpoint`)[1]
}

// Says waits for the agent's log to match, and returns the submatches.
func (n *Node) Says(pattern string) (match []string) {
	n.rig.t.Helper()
	program.Eventually(n.rig.t, "the agent says "+pattern, func() (string, bool) {
		match = regexp.MustCompile(pattern).FindStringSubmatch(n.Agent.Stderr())
		return n.Agent.Stderr(), match != nil
	})
	return match
}

// Metric returns the agent's tidelock_agent_relay_NAME, added up over the series that have this text in their labels.
func (n *Node) Metric(name, label string) (sum float64) {
	response, err := http.Get("http://" + n.metrics + "/metrics")
	check(n.rig.t, err)
	defer func() { check(n.rig.t, response.Body.Close()) }()
	text, err := io.ReadAll(response.Body)
	check(n.rig.t, err)
	for _, series := range regexp.MustCompile(`(?m)^tidelock_agent_relay_`+name+`\{(.*)\} (\S+)$`).FindAllStringSubmatch(string(text), -1) {
		if value, _ := strconv.ParseFloat(series[2], 64); strings.Contains(series[1], label) {
			sum += value
		}
	}
	return sum
}

// Counts waits until a metric is at least so much.
func (n *Node) Counts(name, label string, least float64) {
	n.rig.t.Helper()
	program.Eventually(n.rig.t, fmt.Sprintf("%s{%s} is %v", name, label, least), func() (string, bool) {
		value := n.Metric(name, label)
		return fmt.Sprint(value), value >= least
	})
}

// Reports waits until the verifier's report on the instance is as wanted, and returns it.
func (n *Node) Reports(what string, wanted func(wire.InstanceReport) bool) (report wire.InstanceReport) {
	t := n.rig.t
	t.Helper()
	reports, err := n.rig.Bus.Bucket(t.Context(), bus.InstanceReports)
	check(t, err)
	program.Eventually(t, "the verifier reports "+what, func() (string, bool) {
		entry, err := reports.Get(t.Context(), bus.InstanceKey(n.Instance))
		if err == nil {
			report, err = wire.Open[wire.InstanceReport](n.rig.Fleet.Public(), entry.Value())
		}
		return fmt.Sprintf("%+v, %v", report, err), err == nil && wanted(report)
	})
	return report
}

// Key returns a client's key, which it makes if need be.
func (r *Rig) Key(client string) *wire.Secret {
	if r.keys[client] == nil {
		r.keys[client] = wire.NewSecret()
	}
	return r.keys[client]
}

// MayPublish grants that.
func (r *Rig) MayPublish(client string, filters ...string) { r.grant(true, client, filters) }

// MaySubscribe grants that.
func (r *Rig) MaySubscribe(client string, filters ...string) { r.grant(false, client, filters) }

func (r *Rig) grant(publishes bool, client string, filters []string) {
	for _, filter := range filters {
		r.grants = append(r.grants, wire.Grant{Publishes: publishes, Filter: filter, Client: client, Key: r.Key(client).Public()})
	}
}

// Revoke removes all of a client's grants.
func (r *Rig) Revoke(client string) {
	r.grants = slices.DeleteFunc(r.grants, func(g wire.Grant) bool { return g.Client == client })
}

// Revise publishes the next revision, and waits until every node runs it.
func (r *Rig) Revise() {
	r.t.Helper()
	r.Withhold()()
	for _, n := range r.Nodes {
		n.Says(fmt.Sprintf(`(relaying .* revision|relay revised .* to)=%d\b`, r.Revision))
	}
}

// Withhold publishes the next revision without its access list. If that has changed, the nodes go on with the old one, as a hostile
// host would. It returns what lets them have it.
func (r *Rig) Withhold() (release func()) {
	compiled, err := plan.CompileRelay("default", "ward", &r.Spec)
	check(r.t, err)
	list, err := wire.NewAccessList(r.grants)
	check(r.t, err)
	pages := list.Pages()
	r.Revision, compiled.Manifest.Relay.Pages, compiled.Manifest.Suspended = r.Revision+1, len(pages), r.Spec.Suspend
	for _, n := range r.Nodes {
		next := wire.Plan{Instance: n.Instance, Revision: r.Revision, Epoch: r.Epoch, Program: compiled.Program, Manifest: compiled.Manifest, Access: list.Root()}
		signed, err := next.Sign(r.Fleet)
		check(r.t, err)
		r.Put(bus.Plans, bus.InstanceKey(n.Instance), signed)
	}
	return func() {
		for _, n := range r.Nodes {
			for i, page := range pages {
				r.Put(bus.AccessLists, bus.AccessKey(n.Instance, i), page)
			}
		}
	}
}

// Config returns a client's.
func (r *Rig) Config(client string) relay.Config {
	return relay.Config{Broker: r.Broker.Broker, Login: r.Broker.Login, Relay: Name, Fleet: r.Fleet.Public(), Key: r.Key(client)}
}

// Patient returns a context for one thing that a test waits for.
func Patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), program.Patience)
	t.Cleanup(cancel)
	return ctx
}
