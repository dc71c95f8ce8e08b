package relay

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

func TestEachVersionAndQoSCarriesAnyPayload(t *testing.T) {
	r := start(t, relaytest.Options{Secure: true})
	payloads := []string{"", "21.5", "\x00\xff\n", strings.Repeat("x", wire.MaxPayloadBytes)}
	topic := "ward/Größe /" + strings.Repeat("/", wire.MaxTopicLevels-3)
	topic += strings.Repeat("t", wire.MaxTopicBytes-len(topic))
	for _, version := range []mqtt.Version{mqtt.V311, mqtt.V5} {
		for qos := range byte(2) {
			subscription := r.subscription("nurse")
			subscription.Version, subscription.Filters = version, []string{"ward/#", "ward/+/#", "ward/#"}
			nurse := relaytest.Subscribe(t, subscription)
			config := r.Config("monitor")
			config.Version = version
			monitor := relaytest.Publish(t, config)
			for _, payload := range payloads {
				check(t, monitor.Publish(t.Context(), relay.Message{Topic: topic, Payload: []byte(payload), QoS: qos}))
			}
			check(t, monitor.Close(relaytest.Patient(t)))
			nurse.Expect(payloads...)
			if d := nurse.Await(1)[1]; d.Topic != topic || d.Publisher != "monitor" || d.Number != 1 || d.QoS != qos || d.Node != "edge" || d.Trust != wire.TrustSimulated {
				t.Errorf("in MQTT %v at QoS %d, the second message is %+v", version, qos, d)
			}
			nurse.Stop()
			nurse.ReportsOnly()
		}
	}
	r.verified(4 * len(payloads))
}

func TestWhatARelayCannotCarryIsRefusedAtOnce(t *testing.T) {
	monitor := start(t, relaytest.Options{Settings: "max_packet_size 8192\n"}).publisher("monitor")
	for want, m := range map[string]relay.Message{
		"cannot hold + or #":     {Topic: "ward/+"},
		"no control character":   {Topic: "ward/\x01"},
		"limit is 122880":        {Topic: "ward/a", Payload: make([]byte, wire.MaxPayloadBytes+1)},
		"QoS 0 and 1, and not 2": {Topic: "ward/a", QoS: 2},
	} {
		if err := monitor.Publish(t.Context(), m); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, and want %q", err, want)
		}
	}
	monitor.Send("ward/a", strings.Repeat("x", 8192))
	if err := monitor.Flush(relaytest.Patient(t)); !errors.Is(err, relay.ErrRefused) || !strings.Contains(err.Error(), "no packet over 8192 bytes") {
		t.Errorf("a message that is too large for the broker gave %v", err)
	}
}

func TestADeliveryThatIsTooLargeForTheBrokerCostsOnlyItself(t *testing.T) {
	r := start(t, relaytest.Options{Settings: "max_packet_size 8192\n"})
	nurse, monitor, topic := r.subscriber("nurse"), r.publisher("monitor"), "ward/"+strings.Repeat("t", 400)
	monitor.Send(topic, strings.Repeat("x", 7200), "next") // a delivery has its topic twice
	nurse.Expect("next")
	nurse.Reports(relay.Gap)
	r.Counts("dropped_deliveries_total", "", 1)
}

func TestRetainedMessages(t *testing.T) {
	r := start(t, relaytest.Options{})
	monitor := r.publisher("monitor")
	publish := func(text string, retain bool) {
		check(t, monitor.Publish(t.Context(), relay.Message{Topic: "ward/mode", Payload: []byte(text), QoS: 1, Retain: retain}))
		check(t, monitor.Flush(relaytest.Patient(t)))
	}
	publish("day", true)
	publish("night", true)
	publish("passing", false)
	r.MaySubscribe("newcomer", "ward/#")
	r.Revise()

	nurse, newcomer := r.subscriber("nurse"), r.subscriber("newcomer")
	nurse.Expect("night")
	publish("", true)
	nurse.Expect("night", "")
	newcomer.Expect("")
	if got := nurse.Await(2); !got[0].Retained || got[1].Retained {
		t.Errorf("only the first is from before the subscription: %+v", got)
	}
	nurse.ReportsOnly()

	later := r.subscriber("nurse")
	publish("last", false)
	later.Expect("last")
}

func TestKeysRotateWithinARun(t *testing.T) {
	r := start(t, relaytest.Options{}, func(r *relaytest.Rig) { r.Spec.RotateKeysEvery = "1s" })
	var hellos, letters atomic.Int32
	seen := map[string]bool{}
	through := r.meddled(func(p relaytest.Packet) []relaytest.Packet {
		if key, _, err := wire.SplitPacket(p.Payload); err == nil && !seen[string(key)] {
			seen[string(key)] = true
			map[wire.Kind]*atomic.Int32{wire.KindHello: &hellos, wire.KindLetter: &letters}[wire.KindOf(key)].Add(1)
		}
		return []relaytest.Packet{p}
	})
	nurse, monitor, sent := through.subscriber("nurse"), through.publisher("monitor"), 0
	program.Eventually(t, "both keys have changed twice", func() (string, bool) {
		monitor.Send("ward/a", fmt.Sprint(sent))
		sent++
		return fmt.Sprint(hellos.Load(), letters.Load()), min(hellos.Load(), letters.Load()) >= 3
	})
	nurse.Expect(numbers(0, sent)...)
	if last := nurse.Await(sent)[sent-1]; last.Number != uint64(sent-1) {
		t.Errorf("message %d has the number %d", sent-1, last.Number)
	}
	nurse.ReportsOnly()
	r.verified(sent)
}

func TestFiltersThatOverlapGiveAMessageOnce(t *testing.T) {
	r := start(t, relaytest.Options{})
	config := r.subscription("nurse")
	config.Filters = []string{"ward/+/pulse", "ward/7/+"}
	nurse, monitor := relaytest.Subscribe(t, config), r.publisher("monitor")
	for _, topic := range []string{"ward/7/pulse", "ward/8/heat", "ward/8/pulse", "ward/7/heat"} {
		monitor.Send(topic, topic)
	}
	nurse.Expect("ward/7/pulse", "ward/8/pulse", "ward/7/heat")
	nurse.ReportsOnly()
}
