package relay

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

var full = flag.Bool("full", false, "play the ward in real time, and connect 10,000 clients")

// The tests mostly wait.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // it exists, and the command line can still set it
	m.Run()
}

// brisk lets silence and expiry show in a few seconds.
var brisk = wire.Timing{AttestEvery: 750 * time.Millisecond, QuietAfter: 3 * time.Second, CertificateLifetime: time.Hour}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig has a publisher, "monitor", and a subscriber, "nurse", that may both use ward/#.
type rig struct {
	*relaytest.Rig
	*relaytest.Node
	t *testing.T
	// through is where its clients connect, if not to the broker itself.
	through wire.Broker
}

func start(t *testing.T, options relaytest.Options, prepare ...func(*relaytest.Rig)) rig {
	t.Parallel()
	r := relaytest.Start(t, options)
	r.MayPublish("monitor", "ward/#")
	r.MaySubscribe("nurse", "ward/#")
	for _, step := range prepare {
		step(r)
	}
	r.Revise()
	return rig{Rig: r, Node: r.Nodes[0], t: t}
}

// meddled returns the rig with a dishonest broker for the clients that it then makes.
func (r rig) meddled(change func(relaytest.Packet) []relaytest.Packet) rig {
	r.through = relaytest.Meddle(r.t, r.Broker, change)
	return r
}

func (r rig) Config(name string) relay.Config {
	config := r.Rig.Config(name)
	if r.through != (wire.Broker{}) {
		config.Broker, config.Version = r.through, mqtt.V311
	}
	return config
}

func (r rig) publisher(name string) relaytest.Publisher {
	return relaytest.Publish(r.t, r.Config(name))
}

func (r rig) subscription(name string) relay.SubscriberConfig {
	return relay.SubscriberConfig{Config: r.Config(name), Filters: []string{"#"}, QoS: 1}
}

func (r rig) subscriber(name string) *relaytest.Subscriber {
	return relaytest.Subscribe(r.t, r.subscription(name))
}

// verified waits until the verifier has counted so many messages, and checks that it has found nothing amiss.
func (r rig) verified(messages int) {
	r.t.Helper()
	report := r.Reports(fmt.Sprint(messages, " messages"), func(report wire.InstanceReport) bool {
		return report.Rows.Read >= int64(messages) && report.Results.Pending == 0
	})
	if report.Rows.Read != int64(messages) || report.Results != (wire.Counts{Verified: report.Results.Verified}) || len(report.Findings) > 0 {
		r.t.Errorf("after %d messages, the verifier reports %+v", messages, report)
	}
}

func (r rig) finds(reason string) wire.Finding {
	r.t.Helper()
	has := func(f wire.Finding) bool { return f.Reason == reason }
	findings := r.Reports(reason, func(report wire.InstanceReport) bool { return slices.ContainsFunc(report.Findings, has) }).Findings
	return findings[slices.IndexFunc(findings, has)]
}

func numbers(from, to int) (texts []string) {
	for ; from < to; from++ {
		texts = append(texts, fmt.Sprint(from))
	}
	return texts
}
