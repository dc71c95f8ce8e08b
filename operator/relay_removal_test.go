package operator

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func TestNothingHoldsUpTheRemovalOfAGrant(t *testing.T) {
	r := newRig(t)
	r.addApprovedNode("a")
	r.addApprovedNode("offline")
	r.reportNode(nodeReport("a", wire.NodeAttested))
	relay := r.addWard()
	for _, c := range []*v1alpha1.StreamClient{
		subscriber("astray", "ward", "lab/#", "ward/1"), subscriber("leaver", "ward", "ward/2"), subscriber("system", "ward", "$SYS/#"),
	} {
		r.create(c)
	}
	first := r.start().awaitAccess(on(relay, "a"), "astray ward/1, leaver ward/2")
	r.awaitClient("astray", "Stalled OutsideTopics")
	r.awaitClient("system", "Stalled InvalidTopic")
	everywhere := func(want string) {
		t.Helper()
		for _, node := range []string{"a", "offline"} {
			if plan := r.awaitAccess(on(relay, node), want); plan.Epoch != first.Epoch || plan.Manifest.Relay.Broker != "mqtt://broker:1883" {
				t.Errorf("node %s has epoch %d after %d, and %+v", node, plan.Epoch, first.Epoch, plan.Manifest.Relay)
			}
		}
	}

	r.patch(relay, `{"spec":{"broker":{"url":"http://broker"}}}`)
	r.awaitWard("Stalled InvalidSpec, Pending")
	r.delete(subscriber("leaver", ""))
	everywhere("astray ward/1")
	r.patch(subscriber("astray", ""), `{"spec":{"subscribe":[{"relay":"ward","topics":["lab/#","ward/3"]}]}}`)
	everywhere("astray ward/3")

	// Without its pages a node cannot run the plan, but the certificates of the one before it end.
	limitPages := func(bytes int32) {
		_, err := r.bus.JetStream.UpdateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: string(bus.AccessLists), MaxValueSize: bytes})
		r.must(err)
	}
	limitPages(1)
	r.delete(subscriber("astray", ""))
	r.eventually("the root that the plan signs", wire.Digest{}.String(), func() any { return r.plan(first.Instance).Access })
	if _, list := r.access(first.Instance); list != nil {
		t.Error("the page was written after all")
	}
	limitPages(-1)
	everywhere("")
}

func TestNoStatusCountsARemovalAndIsReadyBeforeTheNodeRunsIt(t *testing.T) {
	r := newRig(t)
	r.addApprovedNode("a")
	r.reportNode(nodeReport("a", wire.NodeAttested))
	a := on(r.addWard(), "a")
	r.create(subscriber("leaver", "ward", "ward/1"))
	r.reportInstance(instanceReport(r.start().awaitAccess(a, "leaver ward/1"), wire.Verified))
	from := &metav1.ListOptions{ResourceVersion: r.awaitWard("Ready RolledOut, Verified").ResourceVersion, TimeoutSeconds: new(int64(timeout.Seconds()))}
	writes, err := cluster.Client.Watch(t.Context(), &v1alpha1.StreamRelayList{}, &client.ListOptions{Raw: from})
	r.must(err)
	defer writes.Stop()

	r.delete(subscriber("leaver", ""))
	for write := range writes.ResultChan() {
		if relay := write.Object.(*v1alpha1.StreamRelay); relay.Status.Clients == 0 {
			if got := kstatus(relay.Generation, relay.Status.Progress); got != "Reconciling RollingOut" {
				t.Errorf("the first status without the client is %s", got)
			}
			return
		}
	}
	t.Error("no status is without the client")
}

func TestOnlyTodaysClientsOfItsNamespaceAreInARelaysList(t *testing.T) {
	r := newRig(t)
	r.addApprovedNode("a")
	relay := r.addWard()
	a := on(relay, "a")
	stranger, lingerer := subscriber("stranger", "ward", "#"), subscriber("lingerer", "ward", "ward/1")
	stranger.Namespace, lingerer.Finalizers = metav1.NamespacePublic, []string{"example.com/hold"}
	r.create(stranger)
	defer r.delete(stranger)
	r.create(lingerer)
	defer r.patch(lingerer, `{"metadata":{"finalizers":null}}`)
	for _, c := range []*v1alpha1.StreamClient{reader("reader", "ward"), subscriber("leaver", "ward", "ward/2"), subscriber("nurse", "ward", "ward/3")} {
		r.create(c)
	}
	r.start().awaitAccess(a, "leaver ward/2, lingerer ward/1, nurse ward/3")

	t.Log("a client that a finalizer holds is out, though the relay is suspended")
	r.patch(relay, `{"spec":{"suspend":true}}`)
	r.awaitWard("Ready Suspended, Pending")
	r.delete(lingerer)
	before := r.awaitAccess(a, "leaver ward/2, nurse ward/3")

	t.Log("so is one that left while the operator was away and the buckets were lost")
	r.stop()
	r.delete(subscriber("leaver", ""))
	r.must(r.bus.JetStream.DeleteKeyValue(t.Context(), string(bus.Plans)))
	r.must(r.bus.JetStream.DeleteKeyValue(t.Context(), string(bus.AccessLists)))
	if after := r.start().awaitAccess(a, "nurse ward/3"); after.Revision <= before.Revision {
		t.Errorf("revision %d follows %d", after.Revision, before.Revision)
	}

	t.Log("a key goes when it is replaced, even by one that is wrong")
	r.patch(subscriber("nurse", ""), `{"spec":{"publicKey":%q}}`, keyOf("new"))
	r.eventually("the nurse has her new key", "true", func() any {
		_, list := r.access(a)
		return list != nil && len(list.Grants) == 1 && list.Grants[0].Key == keyOf("new")
	})
	r.patch(subscriber("nurse", ""), `{"spec":{"publicKey":"tl1:%088d"}}`, 0)
	r.awaitAccess(a, "")
}

func TestARelayStopsIfNoSpecOfItsCompiles(t *testing.T) {
	r := newRig(t)
	r.addApprovedNode("a")
	relay := r.addWard()
	r.create(subscriber("nurse", "ward", "ward/1"))
	first := r.start().awaitAccess(on(relay, "a"), "nurse ward/1")

	// This is what a release finds that refuses a spec which the one before it took.
	r.stop()
	r.patch(relay, `{"spec":{"broker":{"url":"http://broker"}}}`)
	relay.Status.LastCompiledSpec = &relay.Spec
	r.must(cluster.Client.Status().Update(t.Context(), relay))
	r.delete(subscriber("nurse", ""))
	status := r.start().awaitWard("Stalled InvalidSpec, Pending").Status
	if r.plan(first.Instance) != nil || status.Clients != 0 || status.Grants != 0 {
		t.Fatalf("a plan that no removal can reach is out: %v; the status is %+v", r.plan(first.Instance) != nil, status)
	}
	r.patch(relay, `{"spec":{"broker":{"url":"mqtt://broker"}}}`)
	if again := r.awaitAccess(first.Instance, ""); again.Revision <= first.Revision {
		t.Errorf("revision %d follows %d", again.Revision, first.Revision)
	}
}

// The passes are made by hand. A running operator's can lose a race for any instance, and leave that node to the next.
func TestNoPlanQueuesBehindPagesThatTimeOut(t *testing.T) {
	r := newRig(t)
	relay := r.addWard()
	var instances []wire.Instance
	for i := range 2 * parallelWrites {
		instances = append(instances, on(relay, r.addApprovedNode(fmt.Sprint("n", i)).Name))
	}
	r.create(subscriber("nurse", "ward", "ward/1"))
	hand := r.byHand()
	hand.reconcile(relay, hand.snapshot(), never)
	for _, id := range instances {
		r.awaitAccess(id, "nurse ward/1")
	}

	stream, err := r.bus.JetStream.Stream(t.Context(), bus.AccessLists.Stream())
	r.must(err)
	silent := stream.CachedInfo().Config
	silent.NoAck = true
	stream, err = r.bus.JetStream.UpdateStream(t.Context(), silent)
	r.must(err)
	r.delete(subscriber("nurse", ""))
	hand.reconcile(relay, hand.snapshot(), never)

	for _, id := range instances {
		if r.plan(id).Access != (wire.Digest{}) {
			t.Errorf("the plan of node %s still has the client", id.Node)
		}
	}
	before := stream.CachedInfo().State.LastSeq
	after, err := stream.Info(t.Context())
	r.must(err)
	if waited := after.State.LastSeq - before; waited != parallelWrites {
		t.Errorf("the pass waited for %d pages, and %d time out together", waited, parallelWrites)
	}
}
