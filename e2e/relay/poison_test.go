package relay

import (
	"math"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

// bare returns what sends the node any packet in a client's name.
func (r rig) bare(name string) func(packet []byte) {
	client := &mqtt.Client{Config: func() (mqtt.Config, error) {
		return mqtt.Config{Broker: r.Broker.Broker, ClientID: name, Window: 1}, nil
	}}
	check(r.t, client.Connect(r.t.Context()))
	r.t.Cleanup(client.Close)
	topic := wire.RelayTopics{Namespace: "default", Name: "ward", Node: "edge"}.In(r.Key(name).Public().ClientID())
	return func(packet []byte) {
		client.Publish(mqtt.Message{Topic: topic, Payload: packet})
		client.Flush()
	}
}

func TestNothingThatAPublisherSealsStopsTheOthers(t *testing.T) {
	r := start(t, relaytest.Options{}, func(r *relaytest.Rig) { r.MayPublish("vandal", "ward/#") })
	nurse, monitor, send, key := r.subscriber("nurse"), r.publisher("monitor"), r.bare("vandal"), r.Key("vandal")
	runs := byte(0)
	seal := func(name string, started int64, m wire.Message, sequence uint64) {
		runs++
		hello := wire.PublisherHello(key.Public(), wire.ID{runs}, started)
		hello.Sender, m.Topic = name, "ward/v"
		session, err := wire.ContinueSession(hello, key, monitor.Certificate().Key, sequence)
		check(t, err)
		send(session.Publish(m))
	}
	for _, number := range []uint64{math.MaxUint64, 0, math.MaxInt64, math.MaxInt64 + 1, 1} {
		for _, stamp := range []int64{math.MinInt64, wire.Dawn, wire.Dusk, 0, time.Now().UnixMicro(), math.MaxInt64} {
			seal("", stamp, wire.Message{Index: number, Stamp: stamp}, number)
			seal("", stamp, wire.Message{Index: number, Stamp: stamp, Flags: 0xff}, number)
		}
	}
	for _, size := range []int{wire.MaxNameBytes, wire.MaxNameBytes + 1, wire.MaxPayloadBytes} {
		seal(strings.Repeat("n", size), 0, wire.Message{Payload: make([]byte, wire.MaxPayloadBytes)}, 0)
	}
	send(make([]byte, 4*wire.MaxPacketBytes))
	send(wire.Control{Ask: &wire.Ask{Subscribe: []string{strings.Repeat("/", wire.MaxPayloadBytes), "", "#/#"}}}.Encode())
	seal("", 0, wire.Message{Stamp: time.Now().UnixMicro(), Payload: []byte("last")}, 0)
	nurse.AwaitText("last")

	r.Reports("a good verdict", func(report wire.InstanceReport) bool {
		monitor.Send("ward/a", "honest")
		return report.State == wire.Verified && report.Results.Partial > 0
	})
	nurse.AwaitText("honest")
	if log := r.Agent.Stderr(); strings.Contains(log, "instance failed") {
		t.Error(log)
	}
}
