package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// Silence would prove nothing, so each thing that is not a caller's must get a refusal from NATS or the gate.
func callersReachOnlyTheirOwn(r *rig) {
	f, unlisted := r.newFlow("contained"), r.newPipeline("unlisted", meters)
	uid := string(f.object().UID)
	own, other := wire.Instance{UID: uid, Node: r.edges[0]}, wire.Instance{UID: uid, Node: r.edges[1]}
	r.expectOnlyAgentsTokens(own.Node)

	node := r.logIn(bus.NodeCaller(own.Node), r.agentAccess(own.Node))
	r.check(node.ask(bus.ChallengePrefix+bus.NodeKey(own.Node), ""))
	r.check(node.follow(bus.Plans.Stream(), bus.Plans.Subject(bus.NodeInstances(own.Node))))
	for _, subject := range []string{
		bus.LogSubject(other), bus.VerdictSubject(other), bus.VerdictSubject(own),
		bus.ChallengePrefix + bus.NodeKey(other.Node), bus.EvidencePrefix + bus.NodeKey(other.Node), bus.FailurePrefix + bus.NodeKey(other.Node),
		bus.Plans.Subject(bus.InstanceKey(other)), bus.Plans.Subject(bus.InstanceKey(own)), bus.InstanceReports.Subject(bus.InstanceKey(own)),
		bus.NodeCaller(other.Node).Prefix() + bus.LogSubject(other), bus.NodeCaller(other.Node).Inbox() + ".x",
		"$JS.API.INFO", "$JS.API.STREAM.INFO." + bus.Stream, "$JS.API.STREAM.MSG.GET." + bus.Stream,
		"$JS.API.DIRECT.GET." + bus.Plans.Stream() + "." + bus.Plans.Subject(bus.InstanceKey(other)),
	} {
		node.expectShutOut(subject)
	}
	for filter, stream := range map[string]string{
		bus.LogSubject(other): bus.Stream, bus.VerdictSubject(other): bus.Stream, bus.VerdictSubject(own): bus.Stream, bus.PipelineSubjects(uid): bus.Stream,
		bus.Plans.Subject(bus.NodeInstances(other.Node)):        bus.Plans.Stream(),
		bus.Certificates.Subject(bus.NodeInstances(other.Node)): bus.Certificates.Stream(),
		bus.Admissions.Subject(bus.NodeKey(other.Node)):         bus.Admissions.Stream(),
	} {
		node.expectRefusal("following "+filter, node.follow(stream, filter), bus.ErrRefused)
	}

	key := r.secretKey(f.key("reader"))
	reader := r.logIn(bus.ReaderCaller(key.Public()), bus.Access{Reader: key})
	r.check(reader.follow(bus.Stream, bus.PipelineSubjects(uid)))
	notIts := bus.PipelineSubjects(string(unlisted.object().UID))
	reader.expectRefusal("following "+notIts, reader.follow(bus.Stream, notIts), bus.ErrRefused)
	for _, subject := range []string{bus.VerdictSubject(own), bus.LogSubject(own), "$JS.API.INFO"} {
		reader.expectShutOut(subject)
	}
	for _, refused := range [][3]string{{unlisted.name, "reader", "refused"}, {f.name, sender(0), "StreamClient"}} {
		_, err := r.try("", "tidelock", "watch", refused[0], "--key", f.key(refused[1]))
		if err == nil || !strings.Contains(err.Error(), refused[2]) {
			r.Fatalf("the %s of %s tried to read %s, and got: %v", refused[1], f.name, refused[0], err)
		}
	}

	f.tick(0, 1)
	f.expectNoLoss()
}

// A caller has logged in to the release's NATS.
type caller struct {
	*rig
	bus.Caller
	conn *nats.Conn
}

// ask sends a request through the gate, in a form that would pass if the subject did.
func (c *caller) ask(subject, data string) error {
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	answer, err := c.conn.RequestMsgWithContext(ctx, &nats.Msg{
		Subject: c.Prefix() + subject, Data: []byte(data), Header: nats.Header{jetstream.MsgIDHeader: {"e2e"}},
	})
	switch {
	case err != nil:
		return err
	case answer.Header.Get(bus.RefusalHeader) != "":
		return fmt.Errorf("%w: %s", bus.ErrRefused, answer.Header.Get(bus.RefusalHeader))
	}
	return unless(!strings.Contains(string(answer.Data), `"error"`), "the answer is %s", answer.Data)
}

// follow makes a consumer as bus.Follow would.
func (c *caller) follow(stream, filter string) error {
	name := c.ConsumerPrefix(filter) + "e2e"
	return c.ask("$JS.API.CONSUMER.CREATE."+stream+"."+name+"."+filter, fmt.Sprintf(`{"stream_name": %q, "config": {"name": %q, "filter_subject": %q}}`, stream, name, filter))
}

// expectShutOut tries to publish and subscribe to a subject directly, and to reach it through the gate.
func (c *caller) expectShutOut(subject string) {
	c.Helper()
	violation := func(verb string) error {
		c.check(c.conn.Flush()) // the server answers in order, so its objection is here by now
		if err := c.conn.LastError(); err != nil && strings.Contains(err.Error(), fmt.Sprintf("%s to %q", verb, subject)) {
			return err
		}
		return nil
	}
	c.check(c.conn.Publish(subject, nil))
	c.expectRefusal("publishing "+subject, violation("Publish"), nats.ErrPermissionViolation)
	_, err := c.conn.SubscribeSync(subject)
	c.check(err)
	c.expectRefusal("subscribing to "+subject, violation("Subscription"), nats.ErrPermissionViolation)
	c.expectRefusal("asking the gate for "+subject, c.ask(subject, "{}"), bus.ErrRefused)
}

func (c *caller) expectRefusal(what string, got, want error) {
	c.Helper()
	if !errors.Is(got, want) {
		c.Errorf("%s, a %s got %v, and should have got: %v", what, c.Kind, got, want)
	}
}
