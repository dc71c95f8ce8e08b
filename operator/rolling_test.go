package operator

import (
	"fmt"
	"strings"
	"testing"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A fleet is a pipeline that rolls out one node at a time. Its specs differ in the name of their one step.
type fleet struct {
	*rig
	pipeline *v1alpha1.StreamPipeline
	nodes    []string
}

func newFleet(t *testing.T, nodes ...string) *fleet {
	f := &fleet{rig: newRig(t), nodes: nodes}
	f.pipeline, _ = verified(f.rig, nodes...)
	f.patch(f.pipeline, `{"spec":{"rollout":{"minReady":"0s"}}}`)
	f.awaitPipeline("climate", "Ready RolledOut, Verified")
	return f
}

// apply replaces the steps and lifts a suspension. It goes back to the first spec for "-".
func (f *fleet) apply(spec string) {
	if spec == "-" {
		f.patch(f.pipeline, `{"spec":{"suspend":null,"steps":null}}`)
		return
	}
	f.patch(f.pipeline, `{"spec":{"suspend":null,"steps":[{"name":%q,"filter":"celsius > %d"}]}}`, spec, spec[0])
}

func (f *fleet) planOf(node string) *wire.Plan { return f.plan(on(f.pipeline, node)) }

// specs gives the spec in each node's plan.
func (f *fleet) specs() (text string) {
	for _, node := range f.nodes {
		switch plan := f.planOf(node); {
		case plan == nil:
			text += "?"
		case len(plan.Manifest.Steps) == 0:
			text += "-"
		default:
			text += strings.TrimSuffix(strings.TrimPrefix(plan.Manifest.Steps[0], "steps[0] (filter "), ")")
		}
	}
	return text
}

// await waits for the pipeline's readiness too, so that the operator has decided all that it will.
func (f *fleet) await(specs, readiness string) (p *v1alpha1.StreamPipeline) {
	f.Helper()
	f.eventually("the specs and the readiness", specs+" "+readiness, func() any {
		p = get[v1alpha1.StreamPipeline](f.rig, "climate")
		return f.specs() + " " + kstatus(p.Generation, p.Status.Progress)
	})
	return p
}

func (f *fleet) prove(nodes ...string) {
	for _, node := range nodes {
		f.reportInstance(instanceReport(f.planOf(node), wire.Verified))
	}
}

func (f *fleet) fail(node string, proved uint64) {
	plan := f.planOf(node)
	report := instanceReport(plan, wire.Stale)
	report.Revision, report.Reason, report.Failure = proved, "InstanceFailed", &wire.Failure{UID: plan.UID, Revision: plan.Revision, Message: "no secure\nmemory"}
	f.reportInstance(report)
}

func (f *fleet) makeStale(node string) {
	f.reportNode(nodeReport(node, wire.NodeStale))
	f.eventually("the state of "+node, string(wire.NodeStale), func() any { return get[v1alpha1.SecureNode](f.rig, node).Status.State })
}

func (f *fleet) awaitEvents(eventType string, reasons ...string) {
	f.Helper()
	for _, reason := range reasons {
		f.eventually("the event "+reason, "true", func() any { return f.hasEvent("climate", eventType, reason) })
	}
}

func (f *fleet) awaitClients(want string) {
	f.Helper()
	for _, node := range f.nodes {
		f.awaitPlan(on(f.pipeline, node), want)
	}
}

const (
	rolling = "Reconciling RollingOut"
	rolled  = "Ready RolledOut"
	halted  = "Stalled RolloutHalted"
)

func TestARollingUpdateGoesNodeByNodeWhileClientsChangeAtOnce(t *testing.T) {
	f := newFleet(t, "a", "b", "c", "d")
	f.makeStale("b")
	f.apply("X")
	status := f.await("X---", rolling).Status
	if spec := status.SpecOf(f.instance(f.pipeline, "c")); len(spec.Steps) != 0 || len(status.SpecOf(f.instance(f.pipeline, "a")).Steps) != 1 {
		t.Errorf("the status gives c the spec %+v", spec)
	}

	epoch := f.planOf("c").Epoch
	f.create(reader("board", "climate"))
	f.awaitClients("[] [board]")
	f.stop()
	f.must(f.bus.JetStream.DeleteKeyValue(t.Context(), string(bus.Plans)))
	f.delete(reader("board", ""))
	f.start()
	f.awaitClients("[] []")
	if f.await("X---", rolling); f.planOf("c").Epoch != epoch {
		t.Error("a change of clients cost a node on the earlier spec its state")
	}

	f.nodes = append(f.nodes, "e") // it joins, and never attests
	f.addApprovedNode("e")
	f.await("X----", rolling)
	f.prove("c", "d", "a")
	f.await("X-X--", rolling)
	f.prove("c")
	f.await("X-XX-", rolling)
	f.prove("d")
	f.await("XXXXX", rolled)
	f.eventually("what is left of the rollout", "<nil> []", func() any {
		status := get[v1alpha1.StreamPipeline](f.rig, "climate").Status
		return fmt.Sprint(status.Rollout, status.EarlierSpecs)
	})
	f.awaitEvents("Normal", "RolloutStarted", "RolloutComplete", "InstancesAdded")

	f.fail("a", 0) // no longer the rollout's affair
	f.awaitVerdict(f.pipeline, "a", "Stale InstanceFailed")
	f.prove("a")
	f.patch(f.pipeline, `{"spec":{"rollout":{"maxUnavailable":"30%%"}}}`)
	f.apply("Y")
	f.await("YXYXX", rolling)
	f.patch(f.pipeline, `{"spec":{"rollout":null}}`)
	f.await("YYYYY", rolling)
}

func TestAHaltLastsUntilTheSpecChanges(t *testing.T) {
	f := newFleet(t, "a", "b", "c", "d")
	f.makeStale("d")
	f.apply("X")
	f.await("X---", rolling)
	f.prove("a")
	f.await("XX--", rolling)
	f.fail("b", 1)
	message := condition(f.await("XX--", halted).Status.Progress, v1alpha1.ConditionStalled).Message
	if !strings.Contains(message, "node b says that the instance fails (InstanceFailed: no secure memory)") {
		t.Errorf("got %q", message)
	}
	f.awaitEvents("Warning", "RolloutHalted")
	f.awaitMetrics(`tidelock_pipeline_stalled{pipeline="default/climate",reason="RolloutHalted"} 1`, `tidelock_pipeline_ready{pipeline="default/climate"} 0`)

	// The cause goes away, the operator is replaced, and the pipeline is suspended and resumed.
	f.stop()
	f.prove("b")
	f.patch(f.pipeline, `{"spec":{"suspend":true}}`)
	f.start()
	f.await("XX--", "Ready Suspended")
	for _, node := range f.nodes {
		f.eventually("the suspension of "+node, "true", func() any { return f.planOf(node).Manifest.Suspended })
	}
	f.patch(f.pipeline, `{"spec":{"suspend":false}}`)
	f.await("XX--", halted)

	f.fail("b", f.planOf("b").Revision)
	f.awaitVerdict(f.pipeline, "b", "Stale InstanceFailed")
	f.apply("Y")
	if specs := f.await("XY--", rolling).Status.EarlierSpecs; len(specs) != 2 {
		t.Errorf("%d earlier specs are kept", len(specs))
	}
	f.reportInstance(instanceReport(f.planOf("b"), wire.Incorrect))
	f.await("XY--", halted)

	// That a node was Incorrect all along must not block the way back.
	f.reportInstance(instanceReport(f.planOf("c"), wire.Incorrect))
	f.awaitVerdict(f.pipeline, "c", "Incorrect Incorrect")
	f.apply("-")
	f.await("X---", rolling)
	f.prove("b")
	f.await("----", rolling)
	f.prove("a")
	f.await("----", rolled)
}

func TestANodeThatProvesNothingHaltsUnlessItIsOffline(t *testing.T) {
	f := newFleet(t, "a", "b", "c")
	f.apply("X")
	f.await("X--", rolling)
	f.makeStale("a")
	f.await("-X-", rolling) // or a would find the unproven spec when it came back

	f.patch(f.pipeline, `{"spec":{"rollout":{"progressDeadline":"1s"}}}`)
	message := condition(f.await("-X-", halted).Status.Progress, v1alpha1.ConditionStalled).Message
	if !strings.Contains(message, "node b has not proved within 1s") {
		t.Errorf("got %q", message)
	}
	f.patch(f.pipeline, `{"spec":{"rollout":{"progressDeadline":"1h"}}}`)
	f.await("-X-", rolling)
	f.prove("b")
	f.await("-XX", rolling)
}

func TestAStaleCacheTakesNoStep(t *testing.T) {
	f := newFleet(t, "a", "b")
	f.stop()
	h := f.byHand()
	f.apply("X")
	before := h.snapshot()
	f.eventually("the first step", "X-", func() any {
		h.reconcile(f.pipeline, h.snapshot(), never)
		return f.specs()
	})

	// By the cache, no instance holds X any more.
	f.apply("Y")
	stale := h.snapshot()
	stale[1] = before[1]
	h.reconcile(f.pipeline, stale, never)
	if spec := get[v1alpha1.StreamPipeline](f.rig, "climate").Status.SpecOf(f.instance(f.pipeline, "a")); spec.Steps[0].Name != "X" {
		t.Errorf("the spec that a runs is forgotten, for %+v", spec)
	}
}

func TestTooManyUnfinishedRolloutsStallAndLoseNoSpec(t *testing.T) {
	f := newFleet(t, strings.Split("abcdefghi", "")...)
	f.patch(f.pipeline, `{"spec":{"rollout":{"minReady":"1h"}}}`)
	const specs = "ABCDEFGH"
	for i, spec := range specs { // each is left on a node that then goes offline
		f.apply(string(spec))
		f.await(specs[:i+1]+strings.Repeat("-", len(specs)-i), rolling)
		f.prove(f.nodes[i])
		f.awaitVerdict(f.pipeline, f.nodes[i], "Verified Verified")
		f.patch(f.pipeline, `{"spec":{"suspend":true}}`)
		f.await(f.specs(), "Ready Suspended")
		f.makeStale(f.nodes[i])
	}
	f.apply("Z")
	f.await(specs+"H", "Stalled TooManySpecs") // the last spec stays in force
	f.create(reader("board", "climate"))
	f.awaitClients("[] [board]")
	f.apply("-")
	f.await("---------", rolling)
}
