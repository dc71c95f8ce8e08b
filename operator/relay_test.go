package operator

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func (r *rig) addWard() *v1alpha1.StreamRelay {
	relay := &v1alpha1.StreamRelay{ObjectMeta: named("ward"), Spec: v1alpha1.StreamRelaySpec{
		Placement: &v1alpha1.RelayPlacement{NodeSelector: map[string]string{"site": "lab"}},
		Broker:    v1alpha1.RelayBroker{URL: "mqtt://broker"}, Topics: []v1alpha1.TopicFilter{"ward/#"},
	}}
	r.create(relay)
	return relay
}

func subscriber(name, relay string, topics ...v1alpha1.TopicFilter) *v1alpha1.StreamClient {
	return &v1alpha1.StreamClient{ObjectMeta: named(name), Spec: v1alpha1.StreamClientSpec{
		PublicKey: keyOf(name).String(), Subscribe: []v1alpha1.RelayGrant{{Relay: relay, Topics: topics}},
	}}
}

// greedy has 256 grants, so three of them take two pages.
func greedy(name string) *v1alpha1.StreamClient {
	topics := make([]v1alpha1.TopicFilter, 256)
	for i := range topics {
		topics[i] = v1alpha1.TopicFilter(fmt.Sprint("ward/", i))
	}
	return subscriber(name, "ward", topics...)
}

// access returns a node's plan and the list that it signs, as the agent puts that together. Either may be nil.
func (r *rig) access(id wire.Instance) (*wire.Plan, *wire.AccessList) {
	plan := r.plan(id)
	if plan == nil {
		return nil, nil
	}
	pages := make([][]byte, plan.Manifest.Relay.Pages)
	for i := range pages {
		pages[i], _ = r.entry(bus.AccessLists, bus.AccessKey(id, i))
	}
	list, _ := wire.OpenAccessList(plan.Access, pages)
	return plan, list
}

// awaitAccess takes a short list's grants as "CLIENT FILTER", and a long one's number.
func (r *rig) awaitAccess(id wire.Instance, want string) (plan *wire.Plan) {
	r.Helper()
	r.eventually("the access list of "+id.Node, want, func() any {
		var list *wire.AccessList
		if plan, list = r.access(id); list == nil {
			return "none"
		} else if len(list.Grants) > 8 {
			return len(list.Grants)
		}
		var grants []string
		for _, grant := range list.Grants {
			grants = append(grants, grant.Client+" "+grant.Filter)
		}
		return strings.Join(slices.Sorted(slices.Values(grants)), ", ")
	})
	return plan
}

// pageWrites returns the number of the write that stored each of an instance's pages, up to the first that is absent.
func (r *rig) pageWrites(id wire.Instance) (writes []uint64) {
	for {
		_, write := r.entry(bus.AccessLists, bus.AccessKey(id, len(writes)))
		if write == 0 {
			return writes
		}
		writes = append(writes, write)
	}
}

func (r *rig) storedAt(bucket bus.Bucket, key string) time.Time {
	entry, err := r.store(bucket).Get(r.Context(), key)
	r.must(err)
	return entry.Created()
}

func (r *rig) awaitPages(id wire.Instance, count int) {
	r.Helper()
	r.eventually("the pages of "+id.Node, fmt.Sprint(count), func() any { return len(r.pageWrites(id)) })
}

func (r *rig) awaitWard(want string) (relay *v1alpha1.StreamRelay) {
	r.Helper()
	r.eventually("the relay", want, func() any {
		relay = get[v1alpha1.StreamRelay](r, "ward")
		return kstatus(relay.Generation, relay.Status.Progress) + ", " + string(relay.Status.Verdict)
	})
	return relay
}

func TestARelayIsPlacedAndJudgedBesideAPipelineOfItsName(t *testing.T) {
	r := newRig(t)
	r.addPolicy(v1alpha1.AttestationPolicySpec{AttestEvery: "10m", QuietAfter: "3s"})
	r.addApprovedNode("a")
	r.reportNode(nodeReport("a", wire.NodeAttested))
	both := subscriber("nurse", "ward", "+/7/#")
	both.Spec.Read = []v1alpha1.ReadGrant{{Pipeline: "ward"}}
	r.create(both)
	pipeline := r.addPipeline("ward")
	r.start().awaitClient("nurse", "Reconciling NoRelay")

	relay := r.addWard()
	r.awaitClient("nurse", "Ready Granted")
	first, ofPipeline := r.awaitAccess(on(relay, "a"), "nurse ward/7/#"), r.awaitPlan(on(pipeline, "a"), "[] [nurse]")
	r.awaitWard("Reconciling RollingOut, Pending")
	r.reportInstance(instanceReport(first, wire.Verified))
	r.awaitWard("Ready RolledOut, Verified")
	r.awaitPipeline("ward", "Reconciling RollingOut, Pending")
	if got := r.kubectl("get", "srl", "-o", "wide", "--no-headers"); !strings.HasPrefix(got, "ward True Verified simulated 1 1 1 RolledOut") || !strings.HasSuffix(got, " 1 1h mqtt://broker") {
		t.Errorf("kubectl shows %s", got)
	}
	r.awaitMetrics(`tidelock_instances{pipeline="default/relay/ward",verdict="Verified"} 1`, `tidelock_pipeline_ready{pipeline="default/relay/ward"} 1`,
		`tidelock_pipeline_ready{pipeline="default/ward"} 0`)

	r.reportInstance(withOpen(first, wire.Partial))
	r.eventually("the relay's open findings", "1", func() any { return get[v1alpha1.StreamRelay](r, "ward").Status.Open.Count })
	r.eventually("the instance's", "1", func() any { return r.instance(relay, "a").Status.Open.Count })
	r.acknowledge("seen", r.instance(relay, "a").Name, 1)
	r.awaitAcknowledgement("seen", "Ready Logged")

	r.reportInstance(instanceReport(first, wire.Verified))
	r.patch(relay, `{"spec":{"suspend":true,"revokeWithin":"1m"}}`)
	if status := r.awaitWard("Ready Suspended, Pending").Status; status.RevokeWithin != "20m" {
		t.Errorf("with an attestation every 10m, a removal is said to take %s", status.RevokeWithin)
	}
	if next := r.awaitPlanAfter(first); !next.Manifest.Suspended || next.Manifest.Relay.RevokeWithin != time.Minute || next.Epoch != first.Epoch {
		t.Errorf("got epoch %d after %d, and %+v", next.Epoch, first.Epoch, next.Manifest)
	}

	r.kubectl("delete", "streamrelay", "ward", "--timeout", timeout.String())
	if r.plan(first.Instance) != nil || r.instance(relay, "a").UID != "" {
		t.Error("the plan or the instance outlives the relay")
	}
	r.awaitPages(first.Instance, 0)
	r.awaitClient("nurse", "Reconciling NoRelay")
	if uid, _ := r.entry(bus.Pipelines, bus.PipelineKey(tenant, "ward")); string(uid) != string(pipeline.UID) || r.plan(ofPipeline.Instance).Revision != ofPipeline.Revision {
		t.Errorf("the relay has disturbed the pipeline, whose name now stands for %q", uid)
	}
}

func TestOnlyPagesThatChangeAreWrittenAndLostOnesComeBack(t *testing.T) {
	r := newRig(t)
	r.addApprovedNode("a")
	r.addApprovedNode("b")
	relay := r.addWard()
	a, b := on(relay, "a"), on(relay, "b")
	for _, name := range []string{"x", "y", "z"} {
		r.create(greedy(name))
	}
	r.start().awaitAccess(a, "768")
	before := r.pageWrites(a)
	r.create(subscriber("one", "ward", "ward/1"))
	current := r.awaitAccess(a, "769")
	after := r.pageWrites(a)
	if len(after) != 2 || (before[0] == after[0]) == (before[1] == after[1]) {
		t.Errorf("one more grant took the pages from the writes %v to %v", before, after)
	}
	for page := range after {
		if r.storedAt(bus.AccessLists, bus.AccessKey(a, page)).After(r.storedAt(bus.Plans, bus.InstanceKey(a))) {
			t.Errorf("page %d came after its plan", page)
		}
	}

	for _, damage := range []func(){
		func() { r.must(r.bus.JetStream.DeleteKeyValue(t.Context(), string(bus.AccessLists))) },
		func() { r.put(bus.AccessLists, bus.AccessKey(a, 1), []byte("no page")) },
	} {
		damage()
		if again := r.awaitAccess(a, "769"); again.Revision != current.Revision {
			t.Errorf("mending the pages took revision %d to %d", current.Revision, again.Revision)
		}
	}

	r.delete(greedy("x"))
	r.delete(greedy("y"))
	r.awaitAccess(a, "257")
	r.awaitPages(a, 1)
	r.awaitAccess(b, "257")
	r.setSite(get[corev1.Node](r, "b"), "field")
	r.awaitPages(b, 0)

	// With no operator, finalizer or plan, only the page itself is left to say that it must go.
	r.stop()
	r.delete(r.instance(relay, "a"))
	r.patch(relay, `{"metadata":{"finalizers":null}}`)
	r.delete(relay)
	r.must(r.bus.JetStream.DeleteKeyValue(t.Context(), string(bus.Plans)))
	r.start().awaitPages(a, 0)
}
