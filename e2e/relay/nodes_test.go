package relay

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

// away returns the subscription of a nurse that has begun, and has left.
func (r rig) away() relay.SubscriberConfig {
	config := r.subscription("nurse")
	config.StateFile = filepath.Join(r.t.TempDir(), "state")
	relaytest.Subscribe(r.t, config).Stop()
	return config
}

// sendThrough returns once that node has relayed the text.
func (r rig) sendThrough(node, text string) {
	config := r.Config("monitor")
	config.Node = node
	monitor := relaytest.Publish(r.t, config)
	monitor.Send("ward/a", text)
	check(r.t, monitor.Close(relaytest.Patient(r.t)))
}

// A backlog comes before the welcomes, so the subscriber must look for each certificate.
func TestABacklogFromSeveralNodesIsAllGiven(t *testing.T) {
	r := start(t, relaytest.Options{})
	nodes := []string{"edge", "second", "third"}
	for _, name := range nodes[1:] {
		r.AddNode(name)
		r.Revise()
	}
	away := r.away()
	for _, name := range nodes {
		r.sendThrough(name, name)
	}
	nurse := relaytest.Subscribe(t, away)
	nurse.Expect(nodes...)
	nurse.ReportsOnly()
}

func TestAFlushTellsOfWhatWasSentToANodeThatHasGone(t *testing.T) {
	r := start(t, relaytest.Options{Timing: brisk}, shortLived, func(r *relaytest.Rig) { r.AddNode("spare") })
	monitor := r.publisher("monitor")
	first := monitor.Certificate().Node
	for _, n := range r.Nodes {
		if n.Node == first {
			n.Agent.Signal(syscall.SIGKILL)
			n.Agent.Wait()
		}
	}
	monitor.Send("ward/a", "stranded")
	if err := monitor.Flush(relaytest.Patient(t)); !errors.Is(err, relay.ErrUnconfirmed) || !strings.Contains(err.Error(), "node "+first) {
		t.Errorf("the publisher was told %v", err)
	}
	monitor.Send("ward/a", "next")
	check(t, monitor.Flush(relaytest.Patient(t)))
}

func TestASubscriberSaysThatItWaitsForTheProofOfAGrant(t *testing.T) {
	r := start(t, relaytest.Options{})
	away, monitor := r.away(), r.publisher("monitor")
	r.sendThrough("edge", "older")
	r.Revise()
	r.announced(monitor)
	r.Agent.Signal(syscall.SIGTERM)
	r.Agent.Expect(0)
	nurse := relaytest.Subscribe(t, away)
	nurse.Reports(relay.Unattested)
	r.Start()
	nurse.Expect("older")
}

// announced waits until the broker has the newest revision's certificate.
func (r rig) announced(to relaytest.Publisher) {
	program.Eventually(r.t, "the broker has the new certificate", func() (string, bool) { return "", to.Certificate().Revision == r.Revision })
}

func TestOneNodeCannotDisownThePublishersOfAnother(t *testing.T) {
	r := start(t, relaytest.Options{}, func(r *relaytest.Rig) { r.AddNode("liar") })
	away := r.away()
	r.sendThrough("liar", "disowned")
	r.sendThrough("edge", "honest")
	r.Revise()
	for _, n := range r.Nodes {
		config := r.Config("monitor")
		config.Node = n.Node
		r.announced(relaytest.Publish(t, config))
	}
	lied := false
	away.Config = r.meddled(func(p packet) []packet {
		control, _ := wire.DecodeControl(p.Payload)
		switch answer := control.Answer; {
		case answer == nil || !answer.Listed:
		case strings.Contains(p.Topic, "/liar/"):
			answer.Listed, lied = false, true
			p.Payload = control.Encode()
		case !lied:
			return nil // the liar is the quicker
		}
		return []packet{p}
	}).Config("nurse")
	relaytest.Subscribe(t, away).AwaitText("honest")
}
