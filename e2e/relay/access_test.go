package relay

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func expectNoGrant(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, relay.ErrRefused) || !strings.Contains(err.Error(), "no StreamClient with this key may publish there") {
		t.Fatalf("got %v, and want a refusal for want of a grant", err)
	}
}

func TestAClientWithoutAGrantIsRefused(t *testing.T) {
	r := start(t, relaytest.Options{}, func(r *relaytest.Rig) { r.MaySubscribe("director", "#") })
	director, stranger, wrongWay := r.subscriber("director"), r.subscriber("stranger"), r.subscriber("monitor")
	for client, topic := range map[string]string{"stranger": "ward/a", "nurse": "ward/a", "monitor": "pharmacy/a"} {
		p := r.publisher(client)
		p.Send(topic, "forbidden")
		expectNoGrant(t, p.Flush(relaytest.Patient(t)))
		expectNoGrant(t, p.Publish(t.Context(), relay.Message{Topic: topic, QoS: 1}))
	}
	r.publisher("monitor").Send("ward/a", "allowed")
	director.Expect("allowed")
	for _, s := range []*relaytest.Subscriber{stranger, wrongWay} {
		s.Reports(relay.NoGrant)
		s.Expect()
	}
	r.Counts("messages_total", wire.RefusedNoGrant, 3)
	if deliveries := r.Metric("deliveries_total", ""); deliveries > 2 {
		t.Errorf("one message for two subscribers was sealed %v times", deliveries)
	}
}

func TestAFlushWaitsForTheNodeThoughARefusalHasCome(t *testing.T) {
	r := start(t, relaytest.Options{})
	monitor := r.publisher("monitor")
	program.Eventually(t, "the refusal has come", func() (string, bool) {
		err := monitor.Publish(t.Context(), relay.Message{Topic: "pharmacy/a", QoS: 1})
		return fmt.Sprint(err), errors.Is(err, relay.ErrRefused)
	})
	r.Agent.Signal(syscall.SIGKILL)
	r.Agent.Wait()
	monitor.Send("ward/a", "allowed")
	var err error
	program.Eventually(t, "a flush tells of the refusal", func() (string, bool) {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		err = monitor.Flush(ctx)
		return fmt.Sprint(err), errors.Is(err, relay.ErrRefused)
	})
	if !strings.Contains(err.Error(), "has not answered") {
		t.Errorf("with the node away, the flush said only %v", err)
	}
}

func TestARunEndsThoughItsLastMarkIsRefused(t *testing.T) {
	r := start(t, relaytest.Options{})
	monitor := r.meddled(func(p packet) []packet { // as if it closed before the refusal came
		if control, err := wire.DecodeControl(p.Payload); err == nil && control.Answer != nil && control.Answer.Refused != "" {
			return nil
		}
		return []packet{p}
	}).publisher("monitor")
	monitor.Send("ward/a", "allowed")
	monitor.Send("zoo/a", "forbidden")
	check(t, monitor.Close(relaytest.Patient(t)))
	r.Counts("messages_total", wire.RefusedNoGrant, 2)
	r.finds("MessagesMissing") // which the mark on ward/a has shown
	if report := r.Reports("anything", func(wire.InstanceReport) bool { return true }); report.Publishers != 0 {
		t.Errorf("the verifier waits for a publisher that has closed: %+v", report)
	}
}

func TestAClientOfAnotherFleetTrustsNoNode(t *testing.T) {
	r := start(t, relaytest.Options{})
	r.publisher("monitor")
	config := r.Config("monitor")
	config.Fleet = wire.NewSecret().Public()
	program.Eventually(t, "it says why", func() (string, bool) {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := relay.DialPublisher(ctx, config)
		if err == nil {
			t.Fatal("it trusted the node")
		}
		return err.Error(), strings.Contains(err.Error(), "the node belongs to another fleet")
	})
}

// At QoS 0 a broker keeps nothing for a node that is away, so this also shows that it never is.
func TestRemovedClientsAreCutOffAndTheOthersLoseNothing(t *testing.T) {
	r := start(t, relaytest.Options{}, func(r *relaytest.Rig) {
		r.MaySubscribe("locum", "ward/#")
		r.MayPublish("old-monitor", "ward/#")
	})
	nurse, locum, monitor, old := r.subscriber("nurse"), r.subscriber("locum"), r.publisher("monitor"), r.publisher("old-monitor")
	sent := 0
	send := func() {
		check(t, monitor.Publish(t.Context(), relay.Message{Topic: "ward/a", Payload: fmt.Append(nil, sent)}))
		sent++
	}
	send()
	locum.Expect("0")
	r.Revoke("locum")
	r.Revoke("old-monitor")
	release := r.Withhold()
	send()
	release()
	for deadline := time.Now().Add(program.Patience); monitor.Certificate().Revision < r.Revision && time.Now().Before(deadline); {
		send()
		check(t, monitor.Flush(relaytest.Patient(t)))
	}
	before := sent
	send()
	old.Send("ward/b", "too late")
	expectNoGrant(t, old.Flush(relaytest.Patient(t)))

	nurse.Expect(numbers(0, sent)...)
	nurse.ReportsOnly()
	locum.Reports(relay.NoGrant)
	if got, _ := locum.Got(); len(got) > before {
		t.Errorf("the removed subscriber got %d messages, of which %d were from before", len(got), before)
	}
	r.verified(sent)
}

func shortLived(r *relaytest.Rig) { r.Spec.RevokeWithin = "3s" }

func TestANodeThatKeepsAnOldAccessListGetsNoMessageOnceItsCertificateExpires(t *testing.T) {
	r := start(t, relaytest.Options{Timing: brisk}, shortLived, func(r *relaytest.Rig) { r.MaySubscribe("locum", "ward/#") })
	monitor := r.publisher("monitor")
	r.Revoke("locum")
	release := r.Withhold()
	r.certified()
	removed := time.Now()

	program.Eventually(t, "the publisher stops", func() (string, bool) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		began := time.Now()
		err := monitor.Publish(ctx, relay.Message{Topic: "ward/a", QoS: 1})
		if err == nil && began.Sub(removed) > 3*time.Second {
			t.Fatalf("it sealed a message %v after the removal", began.Sub(removed))
		}
		return fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "the certificate of node edge expired")
	})
	release()
	nurse := r.subscriber("nurse")
	monitor.Send("ward/b", "again")
	nurse.Expect("again")
}

// certified waits until the verifier certifies only the newest revision.
func (r rig) certified() {
	certificates, err := r.Bus.Bucket(r.t.Context(), bus.Certificates)
	check(r.t, err)
	program.Eventually(r.t, "the revision is certified", func() (string, bool) {
		entry, err := certificates.Get(r.t.Context(), bus.InstanceKey(r.Instance))
		check(r.t, err)
		certificate, err := wire.Open[wire.Certificate](r.Fleet.Public(), entry.Value())
		return fmt.Sprint(certificate.Revision, err), certificate.Revision == r.Revision
	})
}

// The removed publisher is in league with the node, and heeds no certificate.
func TestARemovedPublisherGetsNothingThroughAnOldAccessListButOthersBacklogsDo(t *testing.T) {
	r := start(t, relaytest.Options{Timing: brisk}, func(r *relaytest.Rig) { r.MayPublish("thief", "ward/#") })
	away, monitor := r.away(), r.publisher("monitor")
	monitor.Send("ward/a", "honest")

	r.Revoke("thief")
	release := r.Withhold()
	r.certified()
	key := r.Key("thief")
	session, err := wire.NewSession(wire.PublisherHello(key.Public(), wire.ID{1}, time.Now().UnixMicro()), key, monitor.Certificate().Key)
	check(t, err)
	send := r.bare("thief")
	forged := uint64(0)
	r.Reports("that the node is behind", func(report wire.InstanceReport) bool {
		m := wire.Message{Revision: 1, Flags: wire.AtLeastOnce, Index: forged, Topic: "ward/a", Stamp: time.Now().UnixMicro(), Payload: []byte("forged")}
		send(session.Publish(m))
		forged++
		return report.State == wire.Partial && report.Reason == "RevisionOutdated"
	})
	release()
	r.Reports("the revision", func(report wire.InstanceReport) bool { return report.Revision == r.Revision })
	r.announced(monitor)

	nurse := relaytest.Subscribe(t, away)
	monitor.Send("ward/a", "later")
	nurse.Expect("honest", "later")
	if revoked := nurse.Reports(relay.Revoked); revoked.Publisher != "thief" {
		t.Errorf("it reported %v", revoked)
	}
	nurse.ReportsOnly(relay.Revoked)
}

func TestAPublisherMovesWhenItsNodeLeavesTheRelay(t *testing.T) {
	r := start(t, relaytest.Options{}, func(r *relaytest.Rig) { r.AddNode("spare") })
	nurse, monitor := r.subscriber("nurse"), r.publisher("monitor")
	monitor.Send("ward/a", "first")
	first := nurse.Await(1)[0].Node
	plans, err := r.Bus.Bucket(t.Context(), bus.Plans)
	check(t, err)
	check(t, plans.Delete(t.Context(), bus.InstanceKey(wire.Instance{UID: r.UID, Node: first})))
	program.Eventually(t, "the publisher has moved", func() (string, bool) {
		monitor.Send("ward/a", "next")
		return "", monitor.Certificate().Node != first
	})
	program.Eventually(t, "the other node delivers", func() (string, bool) {
		got, troubles := nurse.Got()
		return fmt.Sprint(troubles), got[len(got)-1].Node != first
	})
	nurse.ReportsOnly()
}
