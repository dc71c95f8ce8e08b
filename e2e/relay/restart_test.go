package relay

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

func TestARestartLosesNoMessageOfQoS1(t *testing.T) {
	stopAgent := func(signal syscall.Signal) func(rig) {
		return func(r rig) {
			r.Agent.Signal(signal)
			r.Agent.Wait()
		}
	}
	startAgent := func(r rig) { r.Node.Start() }
	for name, test := range map[string]struct {
		version     mqtt.Version
		stop, start func(rig)
	}{
		"the broker":            {mqtt.V5, func(r rig) { r.Broker.Stop() }, func(r rig) { r.Broker.Start() }},
		"the broker, in 3.1.1":  {mqtt.V311, func(r rig) { r.Broker.Stop() }, func(r rig) { r.Broker.Start() }},
		"the agent":             {mqtt.V5, stopAgent(syscall.SIGTERM), startAgent},
		"an agent that is shot": {mqtt.V5, stopAgent(syscall.SIGKILL), startAgent},
		"the TA": {mqtt.V5, func(r rig) {
			for _, lane := range r.Agent.Children() {
				_ = syscall.Kill(lane, syscall.SIGKILL) // one that was attesting may have ended
			}
		}, func(rig) {}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, relaytest.Options{})
			subscription, config := r.subscription("nurse"), r.Config("monitor")
			subscription.Version, config.Version = test.version, test.version
			nurse, monitor := relaytest.Subscribe(t, subscription), relaytest.Publish(t, config)
			const rounds, each = 3, 1000
			for sent := 0; sent < rounds*each; sent += each {
				// It is stopped with messages in every queue, and more come while it is away.
				monitor.Send("ward/a", numbers(sent, sent+each/2)...)
				test.stop(r)
				monitor.Send("ward/a", numbers(sent+each/2, sent+each)...)
				test.start(r)
				nurse.Await(sent + each/2 + 1)
			}
			check(t, monitor.Close(relaytest.Patient(t)))
			nurse.Expect(numbers(0, rounds*each)...)
			nurse.ReportsOnly(relay.Repeated)
			r.verified(rounds * each)
		})
	}
}

func TestASubscriberWithAStateFileGoesOnWhereItStopped(t *testing.T) {
	r := start(t, relaytest.Options{})
	config := r.subscription("nurse")
	config.StateFile = filepath.Join(t.TempDir(), "state")
	var first packet
	through := r.meddled(cheat(changes{
		0: func(all []packet) []packet { first = all[0]; return all },
		1: func([]packet) []packet { return []packet{first} },
	}))
	config.Config = through.Config("nurse")
	nurse, monitor := relaytest.Subscribe(t, config), r.publisher("monitor")
	monitor.Send("ward/a", "0")
	nurse.Expect("0")
	nurse.Stop()

	monitor.Send("ward/a", "1", "2")
	check(t, monitor.Flush(relaytest.Patient(t)))
	nurse = relaytest.Subscribe(t, config)
	nurse.Expect("2")
	nurse.Reports(relay.Repeated)
	if gap := nurse.Reports(relay.Gap); gap.First != 1 || gap.Count != 1 {
		t.Errorf("it reported %v", gap)
	}
}

func TestANodeRelaysAfterARestartWithoutTheCentre(t *testing.T) {
	r := start(t, relaytest.Options{})
	nurse, monitor := r.subscriber("nurse"), r.publisher("monitor")
	r.Agent.Signal(syscall.SIGTERM)
	r.Agent.Expect(0)
	r.NATS = "nats://" + program.FreeAddress(t)
	r.Node.Start()
	monitor.Send("ward/a", "offline")
	nurse.Expect("offline")

	r.Agent.Signal(syscall.SIGTERM)
	r.Agent.Expect(0)
	r.NATS = r.URL
	r.Node.Start()
	r.verified(1)
}

func TestABrokerThatIsAwayShows(t *testing.T) {
	r := start(t, relaytest.Options{})
	r.Counts("connected", "", 1)
	r.Broker.Stop()
	report := r.Reports("the broker", func(report wire.InstanceReport) bool { return report.Reason == wire.BrokerUnreachable })
	if connected := r.Metric("connected", ""); connected != 0 || report.State != wire.Stale || !strings.Contains(report.Message, r.Broker.Address) {
		t.Errorf("the gauge says %v, and the verifier %+v", connected, report)
	}
}
