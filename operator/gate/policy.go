package gate

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire/bus"
)

const (
	consumerAPI = jetstream.DefaultAPIPrefix + "CONSUMER."
	// A consumer that nobody pulls from goes after consumerPatience, and its caller then makes another.
	consumerPatience = time.Minute
	minHeartbeat     = time.Second
	maxIDBytes       = 64
	maxAPIBytes      = 4096
)

// No refusal repeats any of the request, or tells whether something that is not the caller's exists.
var (
	errNotYours  = errors.New("the subject is not this caller's")
	errNotPlaced = errors.New("the pipeline is not placed on this node")
	errNotReader = errors.New("no StreamClient lets this key read that pipeline")
	errUnknown   = errors.New("the gate cannot look up readers now")
	errMalformed = errors.New("the request is malformed or too long")
)

// check returns the message to publish for a request: the request itself, built anew so that no
// header or setting passes unseen, or else the answer to it.
func (g *gate) check(ctx context.Context, caller bus.Caller, used *usage, subject string, request *nats.Msg) (*nats.Msg, error) {
	relay := &nats.Msg{Subject: subject, Reply: request.Reply, Data: request.Data}
	if call, ok := strings.CutPrefix(subject, consumerAPI); ok {
		return relay, g.checkConsumer(ctx, caller, used, call, relay)
	}
	switch {
	case caller.Kind == bus.ReaderKind && subject == bus.ResolveSubject:
		readable, err := g.readable(ctx, caller)
		uid, granted := readable[string(request.Data)]
		if err == nil && !granted {
			err = errNotReader
		}
		return &nats.Msg{Subject: request.Reply, Data: []byte(uid)}, err
	case caller.Kind != bus.NodeKind:
		return nil, errNotYours
	case subject == bus.ChallengePrefix+caller.ID, subject == bus.EvidencePrefix+caller.ID, subject == bus.FailurePrefix+caller.ID,
		subject == bus.FetchPrefix+caller.ID:
		return relay, nil
	case !strings.HasPrefix(bus.LogKey(subject), caller.ID+"."):
		return nil, errNotYours
	case !g.placed.has(bus.LogKey(subject)): // or a node could fill the logs that any pipeline's readers follow
		return nil, errNotPlaced
	}
	id := request.Header.Get(jetstream.MsgIDHeader)
	if id == "" || len(id) > maxIDBytes {
		return nil, errMalformed
	}
	// The stream drops a repeated ID whoever sent it first.
	relay.Header = nats.Header{jetstream.MsgIDHeader: {caller.ID + "." + id}}
	return relay, g.shares.take(caller.ID, storedBytes(relay), time.Now())
}

// checkConsumer allows the three calls of an ordered pull consumer, on a feed that is the caller's now.
func (g *gate) checkConsumer(ctx context.Context, caller bus.Caller, used *usage, call string, relay *nats.Msg) error {
	verb, rest, _ := strings.Cut(strings.TrimPrefix(call, "MSG."), ".")
	stream, rest, _ := strings.Cut(rest, ".")
	name, filter, _ := strings.Cut(rest, ".")
	if len(relay.Data) > maxAPIBytes {
		return errMalformed
	}
	feeds, err := g.feeds(ctx, caller)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(feeds, func(f feed) bool {
		return f.stream == stream && strings.HasPrefix(name, caller.ConsumerPrefix(f.filter))
	})
	consumer := stream + "." + name
	switch {
	case at < 0:
		return errNotYours
	case verb == "CREATE" && filter == feeds[at].filter:
		relay.Subject = consumerAPI + "CREATE." + consumer + "." + filter
		if relay.Data, err = creation(feeds[at], name, relay.Data); err == nil {
			g.makeRoom(used, consumer)
		}
		return err
	case verb == "NEXT" && filter == "":
		relay.Subject = consumerAPI + "MSG.NEXT." + consumer
		relay.Data, err = pull(relay.Data)
		return err
	case verb == "DELETE" && filter == "":
		relay.Subject, relay.Data = consumerAPI+"DELETE."+consumer, nil
		used.forget(consumer)
		return nil
	}
	return errNotYours
}

// A feed is what one consumer delivers.
type feed struct{ stream, filter string }

func (g *gate) feeds(ctx context.Context, caller bus.Caller) (feeds []feed, err error) {
	if caller.Kind == bus.NodeKind {
		return []feed{
			{bus.Plans.Stream(), bus.Plans.Subject(caller.ID + ".*")},
			{bus.Certificates.Stream(), bus.Certificates.Subject(caller.ID + ".*")},
			{bus.AccessLists.Stream(), bus.AccessLists.Subject(caller.ID + ".*.*")},
			{bus.Admissions.Stream(), bus.Admissions.Subject(caller.ID)},
		}, nil
	}
	readable, err := g.readable(ctx, caller)
	for _, uid := range readable {
		if uid != "" {
			feeds = append(feeds, feed{bus.Stream, bus.PipelineSubjects(uid)})
		}
	}
	return feeds, err
}

func (g *gate) readable(ctx context.Context, caller bus.Caller) (map[string]string, error) {
	readable, err := g.Directory.Readable(ctx, caller)
	if err != nil {
		g.complain(err)
		return nil, errUnknown
	}
	return readable, nil
}

// creation keeps only where the caller wants to start. Above all, it drops a deliver subject.
func creation(f feed, name string, request []byte) ([]byte, error) {
	var body struct {
		Stream string                   `json:"stream_name"`
		Config jetstream.ConsumerConfig `json:"config"`
	}
	if json.Unmarshal(request, &body) != nil {
		return nil, errMalformed
	}
	body.Stream, body.Config = f.stream, jetstream.ConsumerConfig{
		Name: name, FilterSubject: f.filter,
		DeliverPolicy: body.Config.DeliverPolicy, OptStartSeq: body.Config.OptStartSeq, OptStartTime: body.Config.OptStartTime,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: consumerPatience, Replicas: 1, MemoryStorage: true,
	}
	request, err := json.Marshal(body)
	if err != nil {
		return nil, errMalformed
	}
	return request, nil
}

func pull(request []byte) ([]byte, error) {
	var body struct {
		Batch     int           `json:"batch"`
		MaxBytes  int           `json:"max_bytes,omitempty"`
		Expires   time.Duration `json:"expires,omitempty"`
		Heartbeat time.Duration `json:"idle_heartbeat,omitempty"`
	}
	if json.Unmarshal(request, &body) != nil {
		return nil, errMalformed
	}
	// A pull that never expired would outlast the grant that allowed it.
	if body.Expires <= 0 || body.Expires > consumerPatience || body.Heartbeat != 0 && body.Heartbeat < minHeartbeat {
		return nil, errMalformed
	}
	return json.Marshal(body)
}
