package gate_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

var mine, theirs = wire.Instance{UID: "u1", Node: "edge.1"}, wire.Instance{UID: "u1", Node: "edge.12"}

func (r *rig) twoNodes() *bus.Bus {
	node := r.enter(r.agentAccess(mine.Node))
	r.place(node, mine)
	r.place(r.enter(r.agentAccess(theirs.Node)), theirs)
	return node
}

func (r *rig) expectEntry(entries <-chan *bus.Entry, want string) {
	r.Helper()
	got := "all"
	if entry := receive(r, entries); entry != nil {
		got = fmt.Sprintf("%s=%s %v", entry.Key, entry.Value, entry.Deleted)
	}
	if got != want {
		r.Fatalf("the entry is %q, want %q", got, want)
	}
}

func TestANodeDoesItsWork(t *testing.T) {
	r := newRig(t)
	node := r.twoNodes()
	if got := string(must(r.centre.Last(r.ctx, bus.LogSubject(mine)))); got != "first" {
		t.Errorf("the log holds %q", got)
	}

	must(r.centre.Conn.Subscribe(bus.ChallengePrefix+"*", func(m *nats.Msg) { _ = m.Respond([]byte(m.Subject)) }))
	r.check(r.centre.Conn.Flush())
	if got := string(must(node.Request(r.ctx, bus.ChallengePrefix+"edge_1", nil))); got != "tidelock.challenge.edge_1" {
		t.Errorf("the verifier was asked on %q", got)
	}

	plans := node.Entries(r.ctx, bus.Plans, bus.NodeInstances(mine.Node), func(error) {})
	r.expectEntry(plans, "edge_1.u1=plan of edge.1 false")
	r.expectEntry(plans, "all")
	r.put(bus.Plans, bus.InstanceKey(theirs), "not mine")
	r.check(must(r.centre.Bucket(r.ctx, bus.Plans)).Delete(r.ctx, bus.InstanceKey(mine)))
	r.expectEntry(plans, "edge_1.u1= true")

	r.stopGate()
	r.restartNATS()
	r.put(bus.Plans, bus.InstanceKey(mine), "again")
	r.startGate()
	r.expectEntry(plans, "edge_1.u1=again false")
}

func TestANodeFollowsOnlyItsOwnAccessLists(t *testing.T) {
	r := newRig(t)
	node := r.twoNodes()
	r.put(bus.AccessLists, bus.AccessKey(theirs, 0), "not mine")
	r.put(bus.AccessLists, bus.AccessKey(mine, 0), "first")
	pages := node.Entries(r.ctx, bus.AccessLists, bus.NodeAccess(mine.Node), func(error) {})
	r.expectEntry(pages, "edge_1.u1.0=first false")
	r.expectEntry(pages, "all")
	r.put(bus.AccessLists, bus.AccessKey(theirs, 1), "not mine")
	r.put(bus.AccessLists, bus.AccessKey(mine, 1), "second")
	r.expectEntry(pages, "edge_1.u1.1=second false")
}

func TestTheGateRefusesWhatIsNotANodesOwn(t *testing.T) {
	r := newRig(t)
	node, caller := r.twoNodes(), bus.NodeCaller(mine.Node)
	create := func(stream, filter string) string {
		return "$JS.API.CONSUMER.CREATE." + stream + "." + caller.ConsumerPrefix(filter) + "x." + filter
	}
	ownPlans, otherPlans := bus.Plans.Subject("edge_1.*"), bus.Plans.Subject("edge_12.*")
	otherConsumer := bus.Plans.Stream() + "." + bus.NodeCaller(theirs.Node).ConsumerPrefix(otherPlans) + "x"
	before := r.stored()
	for _, subject := range []string{
		bus.LogSubject(theirs), bus.VerdictSubject(mine), bus.LogSubject(wire.Instance{UID: "unplaced", Node: mine.Node}), "tidelock.data.*.edge_1.log",
		bus.ChallengePrefix + "edge_12", bus.EvidencePrefix + "edge_12", bus.FailurePrefix + "edge_12", bus.FetchPrefix + "edge_12", bus.FetchPrefix + "*", bus.ResolveSubject,
		bus.Plans.Subject(bus.InstanceKey(mine)), bus.InstanceReports.Subject(bus.InstanceKey(mine)),
		bus.NodeCaller(theirs.Node).Prefix() + bus.LogSubject(theirs), "$SYS.REQ.USER.AUTH",
		"$JS.API.STREAM.INFO.TIDELOCK", "$JS.API.STREAM.PURGE.TIDELOCK", "$JS.API.DIRECT.GET." + bus.Plans.Stream(),
		create(bus.Plans.Stream(), otherPlans), create(bus.Plans.Stream(), bus.Plans.Subject(">")),
		create(bus.AccessLists.Stream(), bus.AccessLists.Subject(bus.NodeAccess(theirs.Node))), create(bus.AccessLists.Stream(), bus.AccessLists.Subject("*.*.*")),
		bus.AccessLists.Subject(bus.AccessKey(mine, 0)), "$JS.API.DIRECT.GET." + bus.AccessLists.Stream(),
		create(bus.Stream, bus.VerdictSubject(mine)), create(bus.Stream, ownPlans),
		"$JS.API.CONSUMER.CREATE." + bus.Plans.Stream() + "." + caller.ConsumerPrefix(ownPlans) + "x." + otherPlans,
		"$JS.API.CONSUMER.CREATE." + bus.Plans.Stream() + "." + caller.ConsumerPrefix(ownPlans) + "x",
		"$JS.API.CONSUMER.MSG.NEXT." + otherConsumer, "$JS.API.CONSUMER.DELETE." + otherConsumer, "$JS.API.CONSUMER.NAMES." + bus.Plans.Stream(),
	} {
		request := &nats.Msg{Subject: caller.Prefix() + subject, Header: nats.Header{jetstream.MsgIDHeader: {"1"}}, Data: []byte(`{"batch":1,"expires":1000000000}`)}
		if answer, err := node.Conn.RequestMsg(request, patience); err != nil || answer.Header.Get(bus.RefusalHeader) == "" {
			t.Errorf("%s was not refused: %v, %v", subject, answer, err)
		}
	}
	if after := r.stored(); after != before {
		t.Errorf("%d messages were stored", after-before)
	}
}

func TestNATSRefusesToGoRoundTheGate(t *testing.T) {
	r := newRig(t)
	access, troubles := r.agentAccess(mine.Node), make(chan error, 100)
	access.Trouble = func(err error) { troubles <- err }
	node := r.enter(access)
	refused := func(what, subject string) {
		if err := receive(r, troubles); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
			t.Errorf("%s %s: %v", what, subject, err)
		}
	}
	other := bus.NodeCaller(theirs.Node)
	for _, subject := range []string{
		bus.LogSubject(mine), bus.VerdictSubject(mine), bus.Plans.Subject("edge_1.u1"), "$JS.API.INFO", "$SYS.REQ.USER.AUTH",
		other.Prefix() + "x", other.Inbox() + ".x", "_INBOX.x",
	} {
		r.check(node.Conn.Publish(subject, nil))
		refused("publishing on", subject)
		must(node.Conn.SubscribeSync(subject))
		refused("subscribing to", subject)
	}
	must(node.Conn.SubscribeSync(">"))
	refused("subscribing to", ">")
}

// These are the reason for the gate: NATS alone would do each for a node that had any right to JetStream.
func TestANodeCannotHaveTheServerWriteForIt(t *testing.T) {
	r := newRig(t)
	node, caller := r.twoNodes(), bus.NodeCaller(mine.Node)
	victim, filter := bus.Plans.Subject(bus.InstanceKey(theirs)), bus.Certificates.Subject("edge_1.*")
	r.put(bus.Certificates, bus.InstanceKey(mine), "mine")
	before := r.stored()

	r.check(node.Conn.PublishMsg(&nats.Msg{Subject: caller.Prefix() + bus.LogSubject(mine), Reply: victim, Header: nats.Header{jetstream.MsgIDHeader: {"1"}}}))
	r.check(node.Conn.PublishRequest(caller.Prefix()+"refused", victim, nil))

	name := caller.ConsumerPrefix(filter) + "x"
	must(node.Request(r.ctx, "$JS.API.CONSUMER.CREATE."+bus.Certificates.Stream()+"."+name+"."+filter,
		fmt.Appendf(nil, `{"config":{"deliver_subject":%q,"filter_subjects":[">"],"durable_name":"kept"}}`, victim)))
	config := must(r.centre.JetStream.Consumer(r.ctx, bus.Certificates.Stream(), name)).CachedInfo().Config
	if config.DeliverSubject != "" || config.FilterSubject != filter || config.FilterSubjects != nil || config.Durable != "" {
		t.Errorf("the consumer is %+v", config)
	}
	next := caller.Prefix() + "$JS.API.CONSUMER.MSG.NEXT." + bus.Certificates.Stream() + "." + name
	r.check(node.Conn.PublishRequest(next, victim, []byte(`{"batch":1,"expires":1000000000}`)))

	// The gate takes a caller's requests in order, so the others have had their effect when this one has.
	must(node.Conn.RequestMsg(&nats.Msg{
		Subject: caller.Prefix() + bus.LogSubject(mine), Header: nats.Header{jetstream.MsgIDHeader: {"2"}, "Nats-Rollup": {"all"}},
	}, patience))
	last := must(must(r.centre.JetStream.Stream(r.ctx, bus.Stream)).GetLastMsgForSubject(r.ctx, bus.LogSubject(mine)))
	if got := fmt.Sprint(last.Header); got != "map[Nats-Msg-Id:[edge_1.2]]" {
		t.Errorf("the stored headers are %s", got)
	}
	if got := string(must(node.Conn.Request(next, []byte(`{"batch":1,"expires":9000000000}`), patience)).Data); got != "mine" {
		t.Errorf("the node's first certificate went elsewhere, and it got %q", got)
	}
	if after := r.stored(); after != before+1 {
		t.Errorf("%d messages were stored, and one was allowed", after-before)
	}
}

func TestANodesConsumersAreBounded(t *testing.T) {
	r := newRig(t)
	node, filter := r.enter(r.agentAccess(mine.Node)), bus.Admissions.Subject("edge_1")
	consumer := bus.Admissions.Stream() + "." + bus.NodeCaller(mine.Node).ConsumerPrefix(filter)
	for i := range 40 {
		must(node.Request(r.ctx, fmt.Sprintf("$JS.API.CONSUMER.CREATE.%s%d.%s", consumer, i, filter), []byte("{}")))
	}
	r.eventually("12 are left", func() bool {
		return must(r.centre.JetStream.Stream(r.ctx, bus.Admissions.Stream())).CachedInfo().State.Consumers == 12
	})
	for _, pull := range []string{`{"batch":1}`, fmt.Sprintf(`{"batch":1,"expires":%d}`, time.Hour), `{"batch":1,"expires":1000000000,"idle_heartbeat":1}`} {
		if _, err := node.Request(r.ctx, "$JS.API.CONSUMER.MSG.NEXT."+consumer+"39", []byte(pull)); !errors.Is(err, bus.ErrRefused) {
			t.Errorf("the pull %s: %v", pull, err)
		}
	}
}

func TestANodeMayHaveManyFetchesOpen(t *testing.T) {
	const open = 300
	r := newRig(t)
	node, asked := r.enter(r.agentAccess(mine.Node)), make(chan *nats.Msg, open)
	must(r.centre.Conn.ChanSubscribe(bus.FetchPrefix+"edge_1", asked))
	r.check(r.centre.Conn.Flush())
	sizes := make(chan int, open)
	for range open {
		go func() {
			answer, _ := node.Request(r.ctx, bus.FetchPrefix+"edge_1", nil)
			sizes <- len(answer)
		}()
	}
	var waiting []*nats.Msg
	for range open {
		waiting = append(waiting, receive(r, asked))
	}
	for i, request := range waiting {
		size := 1
		if i%30 == 0 {
			size = wire.MaxBundleBytes
		}
		r.check(request.Respond(make([]byte, size)))
		if got := receive(r, sizes); got != size {
			t.Fatalf("answer %d has %d bytes, and want %d", i, got, size)
		}
	}
}
