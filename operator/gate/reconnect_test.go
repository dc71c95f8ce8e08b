package gate_test

import (
	"errors"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func TestAReaderGoesOnAfterAnOutageAndHearsOfALostGrant(t *testing.T) {
	r := newRig(t)
	rooms := r.pipeline("rooms")
	key, object := r.client("dashboard", "rooms", "other")
	reader := r.enter(bus.Access{Reader: key})
	r.eventually("the gate knows the pipeline", func() bool { return must(reader.Resolve(r.ctx, r.namespace+"/rooms")) == rooms })
	got, ended := make(chan string, 8), make(chan error, 1)
	go func() {
		ended <- reader.Follow(r.ctx, bus.PipelineSubjects(rooms), time.Time{}, func(m bus.Message) error {
			got <- string(m.Data)
			return nil
		})
	}()
	pass := func(text string) {
		must(r.centre.JetStream.Publish(r.ctx, bus.VerdictSubject(wire.Instance{UID: rooms, Node: "edge-1"}), []byte(text)))
		if next := receive(r, got); next != text {
			t.Fatalf("the reader got %q, want %q", next, text)
		}
	}
	pass("before")

	// With its consumer gone and no gate to make another, the library gives up, and Follow must find its place again.
	asked := must(r.centre.Conn.SubscribeSync(bus.GatePrefix + "*.*.$JS.API.CONSUMER.CREATE.>"))
	r.stopGate()
	stream := must(r.centre.JetStream.Stream(r.ctx, bus.Stream))
	r.check(stream.DeleteConsumer(r.ctx, receive(r, stream.ConsumerNames(r.ctx).Name())))
	r.check(must(asked.NextMsg(patience)).Respond([]byte(`{"error":{"code":503}}`)))
	r.check(asked.Unsubscribe())
	r.startGate()
	pass("after")

	object.Spec.Read = object.Spec.Read[1:]
	r.check(cluster.Client.Update(r.ctx, object))
	r.eventually("the grant is gone", func() bool {
		_, err := reader.Resolve(r.ctx, r.namespace+"/rooms")
		return errors.Is(err, bus.ErrRefused)
	})
	r.check(reader.Conn.ForceReconnect())
	if err := receive(r, ended); !errors.Is(err, bus.ErrRefused) {
		t.Errorf("it ended with %v", err)
	}
}

func TestEntriesStartOverAfterEachReconnection(t *testing.T) {
	r := newRig(t)
	r.put(bus.Plans, "edge-1.u", "plan")
	var feeds [16]<-chan *bus.Entry // many, since each races the library's own recovery
	for i := range feeds {
		feeds[i] = r.centre.Entries(r.ctx, bus.Plans, "edge-1.*", func(error) {})
	}
	for range 10 {
		for _, feed := range feeds {
			r.expectEntry(feed, "edge-1.u=plan false")
			r.expectEntry(feed, "all")
		}
		r.check(r.centre.Conn.ForceReconnect())
	}
}
