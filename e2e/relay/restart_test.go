package relay

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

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
	startAgent := func(r rig) { r.Start() }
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
	r.Start()
	monitor.Send("ward/a", "offline")
	nurse.Expect("offline")

	r.Agent.Signal(syscall.SIGTERM)
	r.Agent.Expect(0)
	r.NATS = r.URL
	r.Start()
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

func TestASubscriberThatComesBackReportsWhatTheBrokerHasLost(t *testing.T) {
	r := start(t, relaytest.Options{Timing: brisk})
	config := r.subscription("nurse")
	config.StateFile = filepath.Join(t.TempDir(), "state")
	nurse, monitor := relaytest.Subscribe(t, config), r.publisher("monitor")
	monitor.Send("ward/a", "0")
	nurse.Expect("0")
	nurse.Stop()
	monitor.Send("ward/a", "1")
	check(t, monitor.Close(relaytest.Patient(t)))

	config.ClientID = "one that has no session"
	if quiet := relaytest.Subscribe(t, config).Reports(relay.Quiet); quiet.First != 1 {
		t.Errorf("it reported %v", quiet)
	}
}

func TestARelayThatMovesToAnotherBrokerTellsThePublishersOfTheFirst(t *testing.T) {
	r := start(t, relaytest.Options{})
	monitor := r.publisher("monitor")
	r.Spec.Broker.URL = "mqtt://" + program.FreeAddress(t)
	r.Withhold()()
	sendUntilWithdrawn(t, monitor)
}

// sendUntilWithdrawn returns how many numbers it has sent.
func sendUntilWithdrawn(t *testing.T, p relaytest.Publisher) (sent int) {
	program.Eventually(t, "the publisher waits", func() (string, bool) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		err := p.Publish(ctx, relay.Message{Topic: "ward/a", Payload: fmt.Append(nil, sent), QoS: 1})
		if err == nil {
			sent++
		}
		return fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "no longer runs the relay")
	})
	return sent
}

func TestPublishersWaitWhileARelayIsSuspended(t *testing.T) {
	r := start(t, relaytest.Options{})
	nurse, monitor := r.subscriber("nurse"), r.publisher("monitor")
	r.Spec.Suspend = true
	r.Withhold()()
	sent := sendUntilWithdrawn(t, monitor)
	r.Spec.Suspend = false
	r.Revise()
	monitor.Send("ward/a", fmt.Sprint(sent))
	check(t, monitor.Close(relaytest.Patient(t)))
	nurse.Expect(numbers(0, sent+1)...)
	nurse.ReportsOnly()
	r.verified(sent + 1)
}

func TestAnAbandonedMessageComesAgain(t *testing.T) {
	r := start(t, relaytest.Options{})
	config := r.subscription("nurse")
	config.StateFile = filepath.Join(t.TempDir(), "state")
	first, err := relay.DialSubscriber(relaytest.Patient(t), config)
	check(t, err)
	if _, err := relay.DialSubscriber(t.Context(), config); err == nil || !strings.Contains(err.Error(), "another subscriber is using") {
		t.Errorf("a second subscriber with the same state file got %v", err)
	}
	r.publisher("monitor").Send("ward/a", "0", "1", "2")
	for range 2 {
		_, err := first.Next(relaytest.Patient(t))
		check(t, err)
	}
	check(t, first.Abandon())
	second := relaytest.Subscribe(t, config)
	second.Expect("1", "2")
	second.ReportsOnly()
}

func TestASubscriberThatPollsIsToldThatItsMessagesWait(t *testing.T) {
	r := start(t, relaytest.Options{Timing: brisk}, shortLived)
	config, told := r.subscription("nurse"), 0
	config.Report = func(trouble relay.Trouble) {
		if trouble.Kind == relay.Unattested {
			told++
		}
	}
	nurse, err := relay.DialSubscriber(relaytest.Patient(t), config)
	check(t, err)
	defer func() { check(t, nurse.Close()) }()
	monitor := r.publisher("monitor")
	monitor.Send("ward/a", "waits")
	check(t, monitor.Flush(relaytest.Patient(t)))
	r.MaySubscribe("locum", "ward/#")
	release := r.Withhold()
	r.certified()
	withheld := time.Now()
	program.Eventually(t, "the certificate has expired", func() (string, bool) { return "", time.Since(withheld) > 3*time.Second })

	poll := func() (relay.Delivery, error) {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		return nurse.Next(ctx)
	}
	program.Eventually(t, "it is told", func() (string, bool) {
		if _, err := poll(); err == nil {
			t.Fatal("it took a message under an expired certificate")
		}
		return "", told > 0
	})
	release()
	program.Eventually(t, "the message comes", func() (string, bool) {
		delivery, err := poll()
		return fmt.Sprint(err), string(delivery.Payload) == "waits"
	})
	if told != 1 {
		t.Errorf("it was told %d times", told)
	}
}
