package gate

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/wiretest"
)

// FuzzRequests checks that whatever the gate passes on for a node is about that node alone.
func FuzzRequests(f *testing.F) {
	caller, g := bus.NodeCaller("edge"), &gate{}
	g.placed.keys.Store("edge.uid", true)
	g.placed.keys.Store("other.uid", true)
	filter := bus.Plans.Subject("edge.*")
	consumer := bus.Plans.Stream() + "." + caller.ConsumerPrefix(filter) + "1"
	own := map[string]bool{
		bus.ChallengePrefix + "edge": true, bus.EvidencePrefix + "edge": true, bus.FailurePrefix + "edge": true,
		bus.LogSubject(wire.Instance{UID: "uid", Node: "edge"}): true,
	}
	for subject := range own {
		f.Add(subject, []byte("data"))
	}
	f.Add(consumerAPI+"CREATE."+consumer+"."+filter, []byte(`{"config": {"deliver_policy": "new", "deliver_subject": "x", "filter_subjects": [">"]}}`))
	f.Add(consumerAPI+"MSG.NEXT."+consumer, []byte(`{"batch": 1, "expires": 1000000000}`))
	f.Add(consumerAPI+"DELETE."+consumer, []byte{})

	f.Fuzz(func(t *testing.T, subject string, data []byte) {
		var out *nats.Msg
		var err error
		wiretest.Bounded(t, len(subject)+len(data), func() {
			out, err = g.check(t.Context(), caller, &usage{maxConsumers: 1}, subject, &nats.Msg{Data: data, Header: nats.Header{jetstream.MsgIDHeader: {"1"}}})
		})
		if err != nil || own[out.Subject] {
			return
		}
		feeds, _ := g.feeds(t.Context(), caller)
		for _, feed := range feeds {
			name := feed.stream + "." + caller.ConsumerPrefix(feed.filter)
			if strings.HasPrefix(out.Subject, consumerAPI+"MSG.NEXT."+name) || strings.HasPrefix(out.Subject, consumerAPI+"DELETE."+name) {
				return
			}
			var body struct{ Config jetstream.ConsumerConfig }
			if strings.HasPrefix(out.Subject, consumerAPI+"CREATE."+name) && json.Unmarshal(out.Data, &body) == nil &&
				body.Config.FilterSubject == feed.filter && body.Config.FilterSubjects == nil && body.Config.DeliverSubject == "" {
				return
			}
		}
		t.Errorf("the gate would publish %q on %q", out.Data, out.Subject)
	})
}
