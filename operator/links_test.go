package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// addReaderOf makes a pipeline that reads another, on the nodes of a site.
func (r *rig) addReaderOf(upstream, name, site string, workers int32, readBy ...v1alpha1.PipelineName) *v1alpha1.StreamPipeline {
	pipeline := &v1alpha1.StreamPipeline{ObjectMeta: named(name), Spec: v1alpha1.StreamPipelineSpec{
		Placement: &v1alpha1.Placement{NodeSelector: map[string]string{"site": site}},
		Sources:   []v1alpha1.Source{{Name: "in", Pipeline: &v1alpha1.PipelineSource{Name: upstream}}},
		Window:    &v1alpha1.Window{Size: "1m"}, ReadBy: readBy,
	}}
	if workers > 0 {
		pipeline.Spec.Placement.Workers = &workers
	}
	r.create(pipeline)
	return pipeline
}

func (r *rig) addAttestedNodes(site string, names ...string) {
	for _, name := range names {
		r.setSite(r.addApprovedNode(name), site)
		r.reportNode(nodeReport(name, wire.NodeAttested))
	}
}

func (r *rig) certify(id wire.Instance, key string) {
	r.put(bus.Certificates, bus.InstanceKey(id), wire.Sign(r.fleet, wire.Certificate{Instance: id, Key: keyOf(key), Issued: time.Now()}))
}

// awaitOutlets waits for a plan that seals for these, each given as pipeline@node:partition/partitions.
func (r *rig) awaitOutlets(id wire.Instance, want string) (plan *wire.Plan) {
	r.Helper()
	r.eventually("the outlets of "+id.Node, want, func() any {
		if plan = r.plan(id); plan == nil {
			return "no plan"
		}
		var outlets []string
		for _, o := range plan.Outlets {
			outlets = append(outlets, fmt.Sprintf("%s@%s:%d/%d", strings.TrimPrefix(o.To.Pipeline, tenant+"/"), o.To.Node, o.Partition, o.Partitions))
		}
		return outlets
	})
	return plan
}

// awaitWorkers waits for published plans with these partitions, and no others.
func (r *rig) awaitWorkers(pipeline *v1alpha1.StreamPipeline, want string) {
	r.Helper()
	r.eventually("the workers of "+pipeline.Name, want, func() any {
		partitions := map[string]int{}
		for _, node := range []string{"a", "b", "c", "d"} {
			if plan := r.plan(on(pipeline, node)); plan != nil {
				partitions[node] = plan.Manifest.Partition
			}
		}
		return partitions
	})
}

func (r *rig) awaitReadyMessage(name, part string) {
	r.Helper()
	r.eventually("the message of "+name, part, func() any {
		if message := condition(get[v1alpha1.StreamPipeline](r, name).Status.Progress, v1alpha1.ConditionReady).Message; !strings.Contains(message, part) {
			return message
		}
		return part
	})
}

func TestALinkNeedsConsentAndACertificateAndIsReadyOnceItRuns(t *testing.T) {
	r := newRig(t).start()
	r.addAttestedNodes("lab", "a", "b")
	r.addAttestedNodes("hub", "c")
	total := r.addReaderOf("climate", "total", "hub", 0)
	r.awaitPipeline("total", "Reconciling UpstreamMissing, Pending")
	climate := r.addPipeline("climate")
	r.awaitPipeline("total", "Stalled NoConsent, Pending")
	a, b, c := on(climate, "a"), on(climate, "b"), on(total, "c")
	first := r.awaitOutlets(a, "[]")

	// A rollout would take an hour for each node, if it paced links.
	r.patch(climate, `{"spec":{"readBy":["total"],"rollout":{"minReady":"1h"}}}`)
	down := r.awaitPlan(c, "[pipeline:in:a pipeline:in:b] []")
	if peer, _ := down.Behind(down.Senders[1]); peer.Instance != b {
		t.Errorf("the second sender speaks for %+v", peer)
	}
	r.create(sender("meter", "total", "c", ""))
	r.awaitClient("meter", "Stalled PipelineSource")
	r.put(bus.Certificates, bus.InstanceKey(c), wire.Sign(wire.SecretFromSeed([32]byte{1}), wire.Certificate{Instance: c, Key: keyOf("unsigned")}))
	r.reportInstance(instanceReport(down, wire.Verified))
	r.awaitReadyMessage("total", "until its key is certified on c")
	r.certify(c, "c")
	up := r.awaitOutlets(a, "[total@c:0/1]")
	if up.Epoch != first.Epoch || up.Outlets[0].Key != keyOf("c") || up.Outlets[0].Address != down.Address(0, keyOf("c")) {
		t.Errorf("epoch %d became %d, with %+v", first.Epoch, up.Epoch, up.Outlets)
	}
	r.reportInstance(instanceReport(up, wire.Verified))
	r.reportInstance(instanceReport(&wire.Plan{Instance: b, Revision: first.Revision}, wire.Verified))
	r.awaitOutlets(b, "[total@c:0/1]")
	r.awaitReadyMessage("total", "1 of 2 reachable nodes of pipeline climate seal for this one. Waiting for b.")

	r.certify(c, "c")
	r.reportNode(nodeReport("b", wire.NodeStale))
	waiting := instanceReport(down, wire.Stale)
	waiting.Reason, waiting.Peer = "UpstreamStale", &wire.Peer{Instance: b, Pipeline: tenant + "/climate"}
	r.reportInstance(waiting)
	r.awaitReadyMessage("total", "Pipeline climate, which it reads, is offline on b.")
	if got := fmt.Sprint(r.awaitPipeline("total", "Ready RolledOut, Stale").Status.Links); got != "[{climate 2 1 1 [b]}]" {
		t.Errorf("the links are %s", got)
	}
	if got := r.awaitVerdict(total, "c", "Stale UpstreamStale").Status.Peer; got != (v1alpha1.Peer{Pipeline: "climate", PipelineUID: b.UID, Node: "b"}) {
		t.Errorf("the peer is %+v", got)
	}
	if r.plan(a).Revision != up.Revision {
		t.Error("a renewed certificate took a revision")
	}

	r.setFilter(total, "celsius > 0")
	down = r.awaitPlanAfter(down)
	if up = r.awaitPlanAfter(up); up.Outlets[0].Address != down.Address(0, keyOf("c")) {
		t.Error("the outlet did not follow the reader's new computation")
	}
	r.must(r.store(bus.Certificates).Delete(r.Context(), bus.InstanceKey(c)))
	r.awaitOutlets(a, "[]")
	r.certify(c, "another")
	r.awaitOutlets(a, "[total@c:0/1]")

	// Consent goes even with a spec that is wrong. The reader goes on waiting for both sites, and following its clients.
	r.patch(climate, `{"spec":{"readBy":null,"steps":[{"filter":"kelvin > 0"}]}}`)
	r.awaitOutlets(a, "[]")
	r.awaitPipeline("total", "Stalled NoConsent, Stale")
	r.create(reader("board", "total"))
	r.awaitPlan(c, "[pipeline:in:a pipeline:in:b] [board]")

	r.patch(climate, `{"spec":{"readBy":["total"],"rollout":null,"steps":[{"select":["time"]}]}}`)
	r.awaitPipeline("total", "Stalled UpstreamChanged, Stale")
	r.awaitPipeline("climate", "Reconciling RollingOut, Pending")
	r.awaitOutlets(a, "[]")

	r.stop()
	r.delete(climate)
	r.start().awaitPipeline("total", "Reconciling UpstreamMissing, Stale")
	if last := r.awaitPlan(c, "[pipeline:in:(none)] [board]"); last.Epoch != down.Epoch {
		t.Error("the reader lost its computation")
	}
}

func TestWorkersKeepTheirPartitionsAndSpreadAChain(t *testing.T) {
	r := newRig(t)
	r.addAttestedNodes("lab", "a", "b", "c", "d")
	r.patch(r.addPipeline("climate"), `{"spec":{"readBy":["middle"],"placement":{"nodeSelector":{"first":"yes"}}}}`)
	r.kubectl("label", "node", "a", "first=yes")
	last, middle := r.addReaderOf("middle", "last", "lab", 1), r.addReaderOf("climate", "middle", "lab", 2, "last")
	climate := get[v1alpha1.StreamPipeline](r, "climate")
	r.start().awaitWorkers(middle, "map[b:0 c:1]")
	r.awaitWorkers(last, "map[d:0]")
	r.certify(on(middle, "b"), "b")
	r.certify(on(middle, "c"), "c")
	r.awaitOutlets(on(climate, "a"), "[middle@b:0/2 middle@c:1/2]")
	kept := r.plan(on(middle, "c"))

	r.reportNode(nodeReport("c", wire.NodeStale))
	r.patch(get[v1alpha1.SecureNode](r, "b"), `{"spec":{"revoked":true}}`)
	r.awaitWorkers(middle, "map[a:0 c:1]")
	r.awaitOutlets(on(climate, "a"), "[middle@c:1/2]")
	r.awaitPlan(on(last, "d"), "[pipeline:in:a pipeline:in:c] []")
	if r.plan(on(middle, "c")).Epoch != kept.Epoch {
		t.Error("a worker that was only offline lost its state")
	}

	// Another way of sharing reaches all workers at once, and a partition with no node holds up the next stage.
	r.patch(middle, `{"spec":{"placement":{"workers":4},"rollout":{"minReady":"1h"}}}`)
	r.awaitWorkers(middle, "map[a:0 c:1 d:2]")
	r.awaitPipeline("middle", "Reconciling TooFewNodes, Partial")
	r.awaitOutlets(on(climate, "a"), "[middle@c:1/4]")
	r.awaitPlan(on(last, "d"), "[pipeline:in:(none) pipeline:in:a pipeline:in:c pipeline:in:d] []")
	r.patch(middle, `{"spec":{"placement":{"workers":1}}}`)
	r.awaitWorkers(middle, "map[a:0]")

	r.patch(last, `{"spec":{"readBy":["climate"]}}`)
	r.patch(climate, `{"spec":{"sources":[{"name":"back","pipeline":{"name":"last"}}]}}`)
	r.awaitPipeline("climate", "Stalled Cycle, Pending")
	r.awaitReadyMessage("climate", "climate reads last reads middle reads climate")
}

func TestAWorkerGoesToANodeThatCanRunIt(t *testing.T) {
	r := newRig(t)
	r.addApprovedNode("a")
	r.addAttestedNodes("lab", "b", "c")
	withLua := nodeReport("c", wire.NodeAttested)
	withLua.Lua = new(nodeReport("c", wire.NodeAttested))
	r.reportNode(withLua)
	r.patch(r.addPipeline("climate"), `{"spec":{"readBy":["plain","scripted"]}}`)
	scripted := r.addReaderOf("climate", "scripted", "lab", 1)
	r.patch(scripted, `{"spec":{"steps":[{"lua":{"filter":"return true"}}]}}`)
	r.start().awaitWorkers(scripted, "map[c:0]")
	r.awaitWorkers(r.addReaderOf("climate", "plain", "lab", 1), "map[b:0]")
}

func TestAReaderPastALimitIsLeftOutAndStallsNobodyElse(t *testing.T) {
	r := newRig(t).start()
	r.addAttestedNodes("lab", "a")
	r.addAttestedNodes("hub", "b", "c")
	climate := r.addPipeline("climate")
	r.patch(climate, `{"spec":{"readBy":["wide","early"]}}`)
	early, wide := r.addReaderOf("climate", "early", "hub", 1), r.addReaderOf("climate", "wide", "hub", 0)
	for _, node := range []string{"b", "c"} {
		r.certify(on(early, node), node)
		r.certify(on(wide, node), node)
	}
	r.eventually("the outlets", "3", func() any { return len(cmp.Or(r.plan(on(climate, "a")), &wire.Plan{}).Outlets) })
	var sources []string
	for i := range wire.MaxSources {
		sources = append(sources, fmt.Sprintf(`{"name":"s%d","pipeline":{"name":"climate"}}`, i))
	}
	r.patch(wide, `{"spec":{"sources":[%s]}}`, strings.Join(sources, ","))
	r.awaitPipeline("wide", "Stalled TooManyOutlets, Pending")
	r.eventually("the outlets", "1", func() any { return len(r.plan(on(climate, "a")).Outlets) })

	// 16 sources over 17 nodes are more than 256 senders.
	for i := range 16 {
		r.addApprovedNode(fmt.Sprint("site-", i))
	}
	r.awaitPipeline("wide", "Stalled TooManySenders, Pending")
	r.eventually("what the reader waits for", "16 (none)", func() any {
		plan := r.plan(on(wide, "b"))
		return fmt.Sprint(len(slices.DeleteFunc(plan.Senders, func(s wire.Sender) bool { return !strings.HasSuffix(s.Name, nobody) })), " ", plan.Manifest.Upstreams["s0"])
	})
	// While only one of the reader's nodes is unlinked, there is room for the other. So more revisions can come, and the node runs each.
	r.eventually("the pipeline that is read", "Ready RolledOut, Pending, outlets: 1", func() any {
		plan, p := r.plan(on(climate, "a")), get[v1alpha1.StreamPipeline](r, "climate")
		r.reportInstance(instanceReport(plan, wire.Verified))
		return fmt.Sprint(kstatus(p.Generation, p.Status.Progress), ", ", p.Status.Verdict, ", outlets: ", len(plan.Outlets))
	})
}
