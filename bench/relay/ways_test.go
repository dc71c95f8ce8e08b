package relay

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
)

const topic = "ward/bed/ecg"

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// A way takes one publisher's messages to all subscribers. Both ways use the same MQTT client, and each subscriber has its own connection.
type way struct {
	b           *testing.B
	subscribers int64
	publish     func(payload []byte, qos byte)
	// got counts deliveries. all says when each time that it has grown by the number of subscribers.
	got atomic.Int64
	all chan time.Time
}

func newWay(b *testing.B, subscribers int) *way {
	return &way{b: b, subscribers: int64(subscribers), all: make(chan time.Time, 1<<16)}
}

func (w *way) count() {
	if w.got.Add(1)%w.subscribers == 0 {
		w.all <- time.Now()
	}
}

func (w *way) await() time.Time {
	select {
	case at := <-w.all:
		return at
	case <-time.After(program.Patience):
		w.b.Fatal("a message is missing")
		return time.Time{}
	}
}

// until repeats a read until the benchmark ends.
func until(b *testing.B, read func(context.Context) error, leave func()) {
	var reading sync.WaitGroup
	b.Cleanup(reading.Wait)
	reading.Go(func() {
		defer leave()
		for ctx := b.Context(); read(ctx) == nil; {
			continue
		}
	})
}

func plainWay(b *testing.B, r *relaytest.Rig, subscribers int) *way {
	w := newWay(b, subscribers)
	dial := func(name string, to ...mqtt.Subscription) *mqtt.Client {
		config := mqtt.Config{Broker: r.Broker.Broker, ClientID: name, Window: 1024, MaxPayloadBytes: 1 << 16}
		fail := func(err error) { b.Error(err) }
		c := &mqtt.Client{Config: func() (mqtt.Config, error) { return config, nil }, Subscriptions: to, Trouble: fail, Refused: fail}
		if check(b, c.Connect(b.Context())); len(to) > 0 {
			_, err := c.Read(b.Context(), program.Patience)
			check(b, err)
		}
		until(b, func(ctx context.Context) error {
			packet, err := c.Read(ctx, time.Second)
			if packet.Kind == mqtt.Publish {
				w.count()
				c.Ack(packet.Receipt)
			}
			return err
		}, c.Close)
		return c
	}
	for i := range subscribers {
		dial(fmt.Sprint("plain-", i), mqtt.Subscription{Filter: topic, QoS: 1})
	}
	publisher := dial("plain")
	w.publish = func(payload []byte, qos byte) {
		publisher.Publish(mqtt.Message{Topic: topic, Payload: payload, QoS: qos})
		publisher.Flush()
	}
	return w
}

func relayedWay(b *testing.B, r *relaytest.Rig, subscribers int) *way {
	w := newWay(b, subscribers)
	r.MayPublish("monitor", topic)
	for i := range subscribers {
		r.MaySubscribe(fmt.Sprint("screen-", i), topic)
	}
	r.Revise()
	for i := range subscribers {
		s, err := relay.DialSubscriber(relaytest.Patient(b), relay.SubscriberConfig{
			Config: r.Config(fmt.Sprint("screen-", i)), Filters: []string{topic}, QoS: 1, Report: func(t relay.Trouble) { b.Error(t) },
		})
		check(b, err)
		until(b, func(ctx context.Context) error {
			_, err := s.Next(ctx)
			if err == nil {
				w.count()
			}
			return err
		}, func() { _ = s.Close() })
	}
	publisher := relaytest.Publish(b, r.Config("monitor"))
	w.publish = func(payload []byte, qos byte) {
		check(b, publisher.Publish(b.Context(), relay.Message{Topic: topic, Payload: payload, QoS: qos}))
	}
	return w
}
