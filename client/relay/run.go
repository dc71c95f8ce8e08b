package relay

import (
	"maps"
	"slices"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
)

// maxRunTopics bounds the topics that a publisher sends marks on. One more ends its run, and begins another.
const maxRunTopics = 1024

// A run numbers a publisher's messages of one QoS to one instance.
type run struct {
	key     *wire.Secret
	client  *mqtt.Client
	qos     byte
	hello   wire.Hello
	session *wire.Session
	keyed   time.Time
	// in is the topic that takes its messages to the node.
	in     string
	topics map[string]*topic
}

type topic struct {
	messages uint64
	// markAt is when its next mark is due.
	markAt time.Time
	// refusedUnder is the revision under which the node found no grant for it, or 0.
	refusedUnder uint64
}

func newRun(key *wire.Secret, client *mqtt.Client, to *instance, qos byte) (*run, error) {
	now := time.Now()
	r := &run{
		key: key, client: client, qos: qos, hello: wire.PublisherHello(key.Public(), randomID(), now.UnixMicro()), keyed: now,
		in: to.plan.RelayTopics().In(key.Public().ClientID()), topics: map[string]*topic{},
	}
	var err error
	r.session, err = wire.NewSession(r.hello, key, to.Key)
	return r, err
}

// rotate draws a new key once the last has had its time.
func (r *run) rotate(to *instance) error {
	if time.Since(r.keyed) < to.plan.Manifest.Relay.RotateKeysEvery {
		return nil
	}
	session, err := wire.ContinueSession(r.hello, r.key, to.Key, r.session.Next())
	if err == nil {
		r.session, r.keyed = session, time.Now()
	}
	return err
}

func (r *run) send(to *instance, name string, flags wire.MessageFlags, payload []byte) {
	t, now := r.topics[name], time.Now()
	if t == nil {
		t = &topic{}
		r.topics[name] = t
	}
	r.client.Publish(mqtt.Message{Topic: r.in, QoS: r.qos, Payload: r.session.Publish(wire.Message{
		Revision: to.Revision, Flags: flags | wire.MessageFlags(r.qos), Index: t.messages, Topic: name, Stamp: now.UnixMicro(), Payload: payload,
	})})
	if flags.Has(wire.Mark) {
		t.markAt = now.Add(to.Rest())
	} else {
		t.messages, t.markAt, t.refusedUnder = t.messages+1, now.Add(to.Heartbeat()), 0
	}
}

// mark sends those that are due.
func (r *run) mark(to *instance) {
	now := time.Now()
	for name, t := range r.topics {
		if t.refusedUnder == 0 && now.After(t.markAt) {
			r.send(to, name, wire.Mark, nil)
		}
	}
}

// end tells the subscribers of each topic, and the verifier, that nothing more will come. Every mark ends the run, as the node may refuse any of them.
func (r *run) end(to *instance) {
	for _, name := range slices.Sorted(maps.Keys(r.topics)) {
		if r.topics[name].refusedUnder == 0 {
			r.send(to, name, wire.Mark|wire.ClosesTopic|wire.EndsRun, nil)
		}
	}
}
