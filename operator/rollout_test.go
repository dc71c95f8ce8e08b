package operator

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func TestPlansFollowClientsAndTheSpec(t *testing.T) {
	r := newRig(t).start()
	r.addApprovedNode("a")
	r.addApprovedNode("b.example")
	r.addNode("unapproved")
	r.create(reader("board", "climate"))
	pipeline := r.addPipeline("climate")
	a, b := on(pipeline, "a"), on(pipeline, "b.example")
	first := r.awaitPlan(a, "[] [board]")
	r.awaitPlan(b, "[] [board]")
	if uid, _ := r.entry(bus.Pipelines, bus.PipelineKey(tenant, "climate")); string(uid) != a.UID {
		t.Errorf("the pipeline is advertised as %q, want %q", uid, a.UID)
	}

	_, writeOfB := r.entry(bus.Plans, bus.InstanceKey(b))
	r.create(sender("zeta", "climate", "a", ""))
	r.create(sender("alpha", "climate", "a", "readings"))
	second := r.awaitPlan(a, "[alpha zeta] [board]")
	if second.Revision <= first.Revision || second.Epoch != first.Epoch || second.Senders[0].Key != keyOf("alpha") {
		t.Errorf("new senders took revision %d and epoch %d after %d and %d", second.Revision, second.Epoch, first.Revision, first.Epoch)
	}
	r.awaitClient("alpha", "Ready Granted")
	if _, write := r.entry(bus.Plans, bus.InstanceKey(b)); write != writeOfB {
		t.Error("a sender on one node republished another's plan")
	}

	r.patch(pipeline, `{"spec":{"freshness":"7s"}}`)
	third := r.awaitPlanAfter(second)
	if third.Epoch != first.Epoch {
		t.Error("a change of freshness began an epoch")
	}
	r.setFilter(pipeline, "celsius > 0")
	if fourth := r.awaitPlanAfter(third); fourth.Epoch != fourth.Revision {
		t.Error("another computation kept the epoch")
	}
	if r.plan(on(pipeline, "unapproved")) != nil {
		t.Error("an unapproved node has a plan")
	}
}

func TestAWrongSpecStallsAndTheRunningPlansStillFollowClients(t *testing.T) {
	r := newRig(t).start()
	r.addApprovedNode("a")
	r.create(reader("leaver", "climate"))
	pipeline := r.addPipeline("climate")
	first := r.awaitPlan(on(pipeline, "a"), "[] [leaver]")

	r.setFilter(pipeline, "kelvin > 0")
	status := r.awaitPipeline("climate", "Stalled InvalidSpec, Pending").Status
	if message := condition(status.Progress, v1alpha1.ConditionStalled).Message; !strings.Contains(message, "kelvin") {
		t.Errorf("the message is not the compiler's: %s", message)
	}
	r.eventually("a warning", "true", func() any { return r.hasEvent("climate", "Warning", "InvalidSpec") })

	// Neither memory nor the bucket holds the last good spec after this.
	r.stop()
	r.must(r.bus.JetStream.DeleteKeyValue(t.Context(), string(bus.Plans)))
	r.delete(reader("leaver", ""))
	r.start()
	if second := r.awaitPlan(first.Instance, "[] []"); second.Revision <= first.Revision || second.Epoch != first.Epoch {
		t.Errorf("got revision %d and epoch %d after %d and %d", second.Revision, second.Epoch, first.Revision, first.Epoch)
	}
	r.setFilter(pipeline, "celsius > 0")
	r.awaitPipeline("climate", "Ready NoReachableNodes, Pending")
}

func TestABrokenClientStopsNobodyElse(t *testing.T) {
	r := newRig(t).start()
	r.addApprovedNode("a")
	offCurve := reader("off-curve", "climate")
	offCurve.Spec.PublicKey = "tl1:" + strings.Repeat("A", 88)
	r.create(offCurve)
	r.create(sender("wrong-source", "climate", "a", "typo"))
	r.create(sender("wrong-node", "climate", "typo", ""))
	r.create(sender("good", "climate", "a", ""))
	r.awaitClient("good", "Reconciling NoPipeline")

	r.awaitPlan(on(r.addPipeline("climate"), "a"), "[good] []")
	r.awaitClient("good", "Ready Granted")
	r.awaitClient("off-curve", "Stalled InvalidKey")
	r.awaitClient("wrong-source", "Stalled UnknownSource")
	r.awaitClient("wrong-node", "Reconciling NoInstance")
	r.awaitPipeline("climate", "Ready NoReachableNodes, Pending")
}

func TestAPlanGoesWhenItsNodeOrPipelineDoes(t *testing.T) {
	r := newRig(t).start()
	node := r.addApprovedNode("a")
	pipeline := r.addPipeline("climate.v2")
	last := r.awaitPlan(on(pipeline, "a"), "[] []")
	goesAndReturns := func(leave, come func()) {
		t.Helper()
		leave()
		r.awaitPlan(last.Instance, "no plan")
		if r.instance(pipeline, "a").UID != "" {
			t.Error("the instance outlived its plan")
		}
		come()
		if last = r.awaitPlanAfter(last); last.Epoch != last.Revision {
			t.Error("an instance made anew kept its epoch")
		}
	}
	goesAndReturns(func() { r.setSite(node, "field") }, func() { r.setSite(node, "lab") })
	goesAndReturns(func() { r.delete(node) }, func() { r.addNode("a") })
	goesAndReturns(
		func() { r.patch(get[v1alpha1.SecureNode](r, "a"), `{"spec":{"approvedFingerprint":null}}`) },
		func() {
			r.addPolicy(v1alpha1.AttestationPolicySpec{Devices: []v1alpha1.Device{{Node: "a", Fingerprint: fingerprintOf("a")}}})
		})

	r.delete(pipeline)
	r.eventually("the pipeline's name", "", func() any { return get[v1alpha1.StreamPipeline](r, pipeline.Name).Name })
	if uid, _ := r.entry(bus.Pipelines, bus.PipelineKey(tenant, pipeline.Name)); uid != nil || r.plan(last.Instance) != nil || r.instance(pipeline, "a").UID != "" {
		t.Error("the pipeline went before what it owns")
	}
}

func TestPlansOfPipelinesThatWentUnseenAreRemoved(t *testing.T) {
	r := newRig(t).start()
	r.addApprovedNode("a")
	gone, replaced := r.addPipeline("gone.v1"), r.addPipeline("replaced")
	r.awaitPlan(on(gone, "a"), "[] []")
	r.awaitPlan(on(replaced, "a"), "[] []")
	r.stop()
	r.emptyCluster()
	r.addApprovedNode("a")
	successor := r.addPipeline("replaced")

	r.start()
	r.awaitPlan(on(gone, "a"), "no plan")
	r.awaitPlan(on(replaced, "a"), "no plan")
	r.awaitPlan(on(successor, "a"), "[] []")
	for name, want := range map[string]string{gone.Name: "", successor.Name: string(successor.UID)} {
		r.eventually("the UID of "+name, want, func() any {
			uid, _ := r.entry(bus.Pipelines, bus.PipelineKey(tenant, name))
			return string(uid)
		})
	}
}

func TestALostOrDamagedBucketIsFilledWithTheSamePlan(t *testing.T) {
	r := newRig(t).start()
	r.addApprovedNode("a")
	id := on(r.addPipeline("climate"), "a")
	first := r.awaitPlan(id, "[] []")
	for name, damage := range map[string]func(){
		"a forged plan": func() { r.put(bus.Plans, bus.InstanceKey(id), []byte("forged")) },
		"a purge": func() {
			stream, err := r.bus.JetStream.Stream(t.Context(), "KV_"+string(bus.Plans))
			r.must(err)
			r.must(stream.Purge(t.Context()))
		},
		"a NATS server that lost its disk": func() {
			r.startNATS(r.stopNATS())
			r.eventually("reconnection", "true", func() any { return r.bus.Conn.Stats().Reconnects > 0 && r.bus.Conn.IsConnected() })
		},
	} {
		damage()
		if again := r.awaitPlan(id, "[] []"); again.Revision != first.Revision || again.Epoch != first.Epoch {
			t.Errorf("after %s the revision is %d, want %d", name, again.Revision, first.Revision)
		}
	}

	// To the operator, etcd restored from a backup looks like a plan from the future.
	future := *first
	future.Revision = 100
	document, err := future.Sign(r.fleet)
	r.must(err)
	r.put(bus.Plans, bus.InstanceKey(id), document)
	if next := r.awaitPlanAfter(&future); next.Epoch != next.Revision {
		t.Error("the epoch outlived a plan of unknown content")
	}
}

func (h *hand) fill(node string) {
	for i := range wire.MaxInstances {
		h.cached = append(h.cached, &v1alpha1.PipelineInstance{
			ObjectMeta: named(strings.Repeat("x", i+1)), Spec: v1alpha1.PipelineInstanceSpec{Pipeline: "other", Node: node},
		})
	}
}

func TestAFullNodeTakesNoMorePipelines(t *testing.T) {
	r := newRig(t)
	r.addApprovedNode("full")
	r.addApprovedNode("free")
	pipeline := r.addPipeline("climate")
	hand := r.byHand()
	hand.fill("full")
	hand.reconcile(pipeline, hand.snapshot(), never)
	r.awaitPipeline("climate", "Stalled NodeFull, Pending")
	if r.plan(on(pipeline, "full")) != nil || r.plan(on(pipeline, "free")) == nil {
		t.Error("want a plan on the free node only")
	}
}

// Such a plan could be given no revision, so it would keep its clients for ever.
func TestAPlanGoesIfItsInstanceCannotBeMadeAnew(t *testing.T) {
	for name, obstruct := range map[string]func(*hand){
		"the node has filled up": func(h *hand) { h.fill("a") },
		"a quota is used up":     func(h *hand) { h.refusal = errors.New("exceeded quota") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.addApprovedNode("a")
			r.create(reader("leaver", "climate"))
			pipeline, hand := r.addPipeline("climate"), r.byHand()
			unaware := hand.snapshot()
			hand.reconcile(pipeline, unaware, never)
			first := r.awaitPlan(on(pipeline, "a"), "[] [leaver]")
			r.eventually("the mirror has the plan", "true", func() any { return hand.buckets.plans.Get(bus.InstanceKey(first.Instance)) != nil })

			obstruct(hand)
			unaware[0] = hand.snapshot()[0]
			if hand.reconcile(pipeline, unaware, never); r.plan(first.Instance) == nil {
				t.Fatal("the plan went because the cache had yet to see its instance")
			}
			r.delete(r.instance(pipeline, "a"))
			r.delete(reader("leaver", ""))
			if hand.reconcile(pipeline, hand.snapshot(), never); r.plan(first.Instance) != nil {
				t.Errorf("the node still has a plan for %s", clientsOf(r.plan(first.Instance)))
			}
		})
	}
}

func TestAChangeThatOutlastsAPassIsNotReadyAndGoesOn(t *testing.T) {
	r := newRig(t)
	const nodes = 2 * parallelWrites
	for i := range nodes {
		r.addApprovedNode(fmt.Sprint("n", i))
	}
	pipeline, hand := r.addPipeline("climate"), r.byHand()
	hand.slow = maxStepTime + settle
	hand.reconcile(pipeline, hand.snapshot(), never)
	if total := r.awaitPipeline("climate", "Reconciling RollingOut, Pending").Status.Instances.Total; total == 0 || total == nodes {
		t.Errorf("one pass made %d instances", total)
	}
	if total := r.start().awaitPipeline("climate", "Ready NoReachableNodes, Pending").Status.Instances.Total; total != nodes {
		t.Errorf("the pipeline is Ready with %d instances", total)
	}
}

func TestNodesThatAPassLeftOutComeFirstInTheNext(t *testing.T) {
	r := newRig(t)
	var targets []*target
	for i, revision := range []uint64{3, 2, 3, 1} {
		plan := wire.Plan{Instance: wire.Instance{UID: "u", Node: fmt.Sprint(i)}, Revision: revision, Program: wire.RelayProgram()}
		document, err := plan.Sign(r.fleet)
		r.must(err)
		r.put(bus.Plans, bus.InstanceKey(plan.Instance), document)
		targets = append(targets, &target{Instance: plan.Instance})
	}
	buckets := r.byHand().buckets
	r.eventually("the order of the nodes", "3102", func() any {
		var order string
		for _, t := range buckets.oldestPlanFirst(targets) {
			order += t.Node
		}
		return order
	})
}
