package operator

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func historyOf(instance *v1alpha1.PipelineInstance) (changes []string) {
	for _, change := range instance.Status.History {
		changes = append(changes, string(change.Verdict)+" "+change.Reason)
	}
	return changes
}

func TestSuspensionKeepsTheEpochAndHidesNothingIncorrect(t *testing.T) {
	f := newFleet(t, "a", "b")
	first := f.planOf("a")
	f.patch(f.pipeline, `{"spec":{"suspend":true,"steps":[{"filter":"wrong"}]}}`)
	suspended := f.awaitPlanAfter(first)
	if !suspended.Manifest.Suspended || suspended.Epoch != first.Epoch {
		t.Errorf("got epoch %d after %d, and %+v", suspended.Epoch, first.Epoch, suspended.Manifest)
	}
	f.patch(f.pipeline, `{"spec":{"steps":null}}`)
	quiet := instanceReport(first, wire.Stale)
	quiet.Reason = "NodeQuiet"
	f.reportInstance(quiet)
	if status := f.awaitPipeline("climate", "Ready Suspended, Pending").Status; condition(status.Progress, v1alpha1.ConditionVerified).Reason != "Suspended" {
		t.Errorf("got %+v", status.Conditions)
	}
	if i := f.awaitVerdict(f.pipeline, "a", "Pending Suspended"); kstatus(i.Generation, i.Status.Progress) != "Ready Suspended" {
		t.Errorf("got %+v", i.Status.Conditions)
	}
	f.reportInstance(instanceReport(first, wire.Incorrect))
	f.awaitPipeline("climate", "Ready Suspended, Incorrect")
	f.awaitVerdict(f.pipeline, "a", "Incorrect Incorrect")

	f.patch(f.pipeline, `{"spec":{"suspend":false}}`)
	if resumed := f.awaitPlanAfter(suspended); resumed.Manifest.Suspended || resumed.Epoch != first.Epoch {
		t.Errorf("got epoch %d after %d, and %+v", resumed.Epoch, first.Epoch, resumed.Manifest)
	}
	f.awaitEvents("Normal", "Suspended", "Resumed")
	f.prove("a")
	history := historyOf(f.awaitVerdict(f.pipeline, "a", "Verified Verified"))
	if got := fmt.Sprint(history[max(0, len(history)-4):]); got != "[Verified Verified Pending Suspended Incorrect Incorrect Verified Verified]" {
		t.Errorf("got the history %v", history)
	}
}

func TestARollingUpdateGoesOnWhenItsNodeLeavesOrIsRelabelled(t *testing.T) {
	f := newFleet(t, "a", "b", "c")
	f.apply("X")
	f.await("X--", rolling)
	f.setSite(get[corev1.Node](f.rig, "a"), "field")
	f.await("?X-", rolling)
	f.awaitEvents("Normal", "InstancesRemoved")
	f.setSite(get[corev1.Node](f.rig, "a"), "lab")
	f.await("-X-", rolling)
	f.delete(get[corev1.Node](f.rig, "b"))
	f.await("X?-", rolling)
}

func TestAPipelineIsDeletedWithANodeOfflineAndItsNameStartsClean(t *testing.T) {
	f := newFleet(t, "a", "offline")
	f.makeStale("offline")
	f.apply("X")
	f.await("X-", rolling)
	f.reportInstance(instanceReport(f.planOf("a"), wire.Incorrect))
	f.await("X-", halted)
	f.awaitVerdict(f.pipeline, "a", "Incorrect Incorrect")

	f.kubectl("delete", "streampipeline", "climate", "--timeout", timeout.String())
	if f.specs() != "??" || f.instance(f.pipeline, "offline").UID != "" {
		t.Errorf("the plans %s outlive the pipeline", f.specs())
	}

	// The verifier's report on the earlier one is still there.
	f.pipeline = &v1alpha1.StreamPipeline{ObjectMeta: named("climate"), Spec: f.pipeline.Spec}
	f.create(f.pipeline)
	status := f.await("XX", rolling).Status
	instance := f.awaitVerdict(f.pipeline, "a", "Pending NoReport")
	if status.Verdict != v1alpha1.VerdictPending || status.Rollout != nil || f.planOf("a").Revision != 1 || len(instance.Status.History) != 1 {
		t.Errorf("got %+v and the history %v", status, historyOf(instance))
	}
}

func TestWhatRelease01StoredIsTakenOverWithNoNewRevision(t *testing.T) {
	f := &fleet{rig: newRig(t), nodes: []string{"a", "b"}}
	f.pipeline = f.addPipeline("climate")
	f.create(reader("board", "climate"))
	f.create(sender("gateway", "climate", "a", ""))
	f.pipeline.Status = v1alpha1.StreamPipelineStatus{Revision: 7, LastCompiledSpec: &f.pipeline.Spec}
	f.must(cluster.Client.Status().Update(t.Context(), f.pipeline))
	// The operator of release 0.1 wrote these digests for these objects.
	for node, digest := range map[string]string{"a": "69b6435afc0dd61e08feda837c81cf2b10cd6e0f6a44abfff509175056fe20f3", "b": "902f4e52c32ce8cb12816d50c6b58268d2183324717f7e4e159143a35ca9f691"} {
		f.addApprovedNode(node)
		f.reportNode(nodeReport(node, wire.NodeAttested))
		instance := &v1alpha1.PipelineInstance{ObjectMeta: instanceMeta(client.ObjectKeyFromObject(f.pipeline), on(f.pipeline, node)), Spec: v1alpha1.PipelineInstanceSpec{
			Pipeline: "climate", PipelineUID: string(f.pipeline.UID), Node: node, Revision: 7, Epoch: 3,
			ProgramDigest: "90497b5382c84748dd34561577bef9cc3dd35c9dd2d4dd59da544b2c2cff47c8", ContentDigest: digest,
		}}
		instance.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(f.pipeline, v1alpha1.GroupVersion.WithKind("StreamPipeline"))}
		f.create(instance)
	}
	f.start()
	f.await("--", rolling)
	f.prove("a", "b")
	f.patch(f.pipeline, `{"spec":{"rollout":{"minReady":"0s"}}}`)
	f.await("--", rolled)
	for _, node := range f.nodes {
		if plan := f.planOf(node); plan.Revision != 7 || plan.Epoch != 3 || f.instance(f.pipeline, node).Generation != 1 {
			t.Errorf("node %s has revision %d and epoch %d", node, plan.Revision, plan.Epoch)
		}
	}

	// Such instances name no spec, and still wait their turn and lose a reader meanwhile.
	f.apply("X")
	f.await("X-", rolling)
	f.stop()
	f.must(f.bus.JetStream.DeleteKeyValue(t.Context(), string(bus.Plans)))
	f.delete(reader("board", ""))
	f.start()
	if plan := f.awaitPlan(on(f.pipeline, "b"), "[] []"); plan.Epoch != 3 {
		t.Errorf("got epoch %d", plan.Epoch)
	}
	f.await("X-", rolling)
	f.prove("a")
	f.await("XX", rolling)
}
