package operator

import (
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// verified starts the operator, with one pipeline that is Verified on each of these nodes.
func verified(r *rig, nodes ...string) (pipeline *v1alpha1.StreamPipeline, plans []*wire.Plan) {
	for _, node := range nodes {
		r.addApprovedNode(node)
		r.reportNode(nodeReport(node, wire.NodeAttested))
	}
	pipeline = r.addPipeline("climate")
	r.start().awaitPipeline("climate", "Reconciling RollingOut, Pending")
	for i, node := range nodes {
		plans = append(plans, r.awaitPlan(on(pipeline, node), "[] []"))
		r.reportInstance(instanceReport(plans[i], wire.Verified))
		r.awaitVerdict(pipeline, node, "Verified Verified")
	}
	r.awaitPipeline("climate", "Ready RolledOut, Verified")
	return pipeline, plans
}

func TestReadyIsAboutTheRolloutAndTheVerdictIsTheWorst(t *testing.T) {
	r := newRig(t)
	pipeline, plans := verified(r, "a", "b")
	table := r.kubectl("get", "tidelock")
	for _, want := range []string{"/climate True Verified simulated 2 2 2 RolledOut", "/a True Attested simulated simulated", "climate b True Verified simulated"} {
		if !strings.Contains(table, want) {
			t.Errorf("kubectl does not show %q: %s", want, table)
		}
	}

	r.setFilter(pipeline, "celsius > 0")
	r.awaitPipeline("climate", "Reconciling RollingOut, Pending")
	report := instanceReport(r.awaitPlanAfter(plans[0]), wire.Verified)
	report.Trust = wire.TrustHardware
	r.reportInstance(report)
	r.awaitVerdict(pipeline, "b", "Pending EarlierEpoch")

	r.reportNode(nodeReport("b", wire.NodeStale))
	r.reportInstance(instanceReport(plans[1], wire.Stale))
	status := r.awaitPipeline("climate", "Ready RolledOut, Stale").Status
	if want := (v1alpha1.InstanceCounts{Total: 2, Reachable: 1, Running: 1, Verified: 1}); status.Instances != want || status.Trust != v1alpha1.TrustSimulated {
		t.Errorf("got %+v with trust %s, want %+v and the weakest trust", status.Instances, status.Trust, want)
	}

	hostile := "\x1b[2J\x00\n" + strings.Repeat("é", 40000)
	report.State, report.Reason, report.Message, report.Results.Incorrect = wire.Incorrect, "not a reason!", hostile, 3
	report.Findings = []wire.Finding{{Reason: hostile, Message: hostile, Step: hostile, Sender: hostile, Frames: hostile, Window: &wire.Window{End: time.Now()}}}
	r.reportInstance(report)
	if findings := r.awaitVerdict(pipeline, "a", "Incorrect Incorrect").Status.Findings; len(findings) != 1 || !strings.HasPrefix(findings[0].Message, "\ufffd[2J\ufffd é") {
		t.Errorf("got findings %.100v", findings)
	}
	if results := r.awaitPipeline("climate", "Ready RolledOut, Incorrect").Status.Results; results.Incorrect != 3 {
		t.Errorf("got %+v", results)
	}
	r.eventually("a warning", "true", func() any { return r.hasEvent("climate", "Warning", "Incorrect") })
}

func TestOnlyALiveSignedReportOfItsOwnIsGood(t *testing.T) {
	r := newRig(t)
	pipeline, plans := verified(r, "a")
	key, good := bus.InstanceKey(plans[0].Instance), instanceReport(plans[0], wire.Verified)
	another, brief := good, good
	another.Node = "b"
	for name, test := range map[string]struct {
		spoil func()
		want  string
	}{
		"signed by another key": {func() { r.put(bus.InstanceReports, key, wire.Sign(wire.NewSecret(), good)) }, "Pending NoReport"},
		"about another node":    {func() { r.put(bus.InstanceReports, key, wire.Sign(r.fleet, another)) }, "Pending NoReport"},
		"deleted":               {func() { r.must(r.store(bus.InstanceReports).Delete(t.Context(), key)) }, "Pending NoReport"},
		"never extended": {func() {
			brief.ValidUntil = time.Now().Add(time.Second)
			r.reportInstance(brief)
		}, "Stale VerifierSilent"},
	} {
		t.Log(name)
		test.spoil()
		if status := r.awaitVerdict(pipeline, "a", test.want).Status; status.ValidUntil != nil {
			t.Error("a status that claims nothing would be renewed")
		}
		r.eventually("the pipeline's verdict", strings.Fields(test.want)[0], func() any { return get[v1alpha1.StreamPipeline](r, "climate").Status.Verdict })
		r.reportInstance(good)
		r.awaitVerdict(pipeline, "a", "Verified Verified")
		r.awaitPipeline("climate", "Ready RolledOut, Verified")
	}
}

func TestExtendingAReportWritesNothing(t *testing.T) {
	r := newRig(t)
	r.addPolicy(v1alpha1.AttestationPolicySpec{QuietAfter: "1h"})
	pipeline, plans := verified(r, "a", "witness")
	versions := func() [2]string {
		return [...]string{r.instance(pipeline, "a").ResourceVersion, get[v1alpha1.SecureNode](r, "a").ResourceVersion}
	}
	before := versions()
	for i, state := range []wire.State{wire.Stale, wire.Verified, wire.Stale} {
		report := instanceReport(plans[0], wire.Verified)
		report.Results.Verified = int64(i)
		r.reportInstance(report)
		r.reportNode(nodeReport("a", wire.NodeAttested))
		// Once the witness shows its later report, the operator has met these.
		r.reportInstance(instanceReport(plans[1], state))
		r.awaitVerdict(pipeline, "witness", string(state+" "+state))
	}
	if after := versions(); after != before {
		t.Errorf("the versions went from %v to %v", before, after)
	}
}

func TestGoodStatusesAreRenewedAndCountersArrive(t *testing.T) {
	r := newRig(t)
	r.addPolicy(v1alpha1.AttestationPolicySpec{QuietAfter: "1s"})
	pipeline, plans := verified(r, "a")
	validity := func() []v1alpha1.Validity {
		return []v1alpha1.Validity{
			get[v1alpha1.StreamPipeline](r, "climate").Status.Validity, r.instance(pipeline, "a").Status.Validity, get[v1alpha1.SecureNode](r, "a").Status.Validity,
		}
	}
	for i, first := range validity() {
		if !first.Expired(time.Now().Add(6 * time.Second)) {
			t.Errorf("status %d would outlast the operator until %v", i, first.ValidUntil)
		}
		r.eventually("a renewal", "true", func() any { return validity()[i].ValidUntil.After(first.ValidUntil.Time) })
	}

	report := instanceReport(plans[0], wire.Verified)
	report.Results.Verified, report.Rows.Late = 7, 2
	r.reportInstance(report)
	r.eventually("the late rows", "2", func() any { return r.instance(pipeline, "a").Status.Rows.Late })
	r.eventually("the pipeline's results", "7", func() any { return get[v1alpha1.StreamPipeline](r, "climate").Status.Results.Verified })
}
