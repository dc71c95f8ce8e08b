package operator

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// awaitAdmission returns the number of the write that stored it.
func (r *rig) awaitAdmission(want wire.Admission) (write uint64) {
	r.Helper()
	r.eventually("the difference in the admission", "", func() any {
		var document []byte
		document, write = r.entry(bus.Admissions, bus.NodeKey(want.Node))
		got, _ := wire.Open[wire.Admission](r.fleet.Public(), document)
		return cmp.Diff(want, got)
	})
	return write
}

func defaultAdmission() wire.Admission {
	return wire.Admission{Node: "a", Backends: []wire.Backend{wire.OPTEE, wire.Simulated}, Timing: wire.DefaultTiming}
}

func TestAdmissionsAreWrittenOnlyWhenTheyChange(t *testing.T) {
	r := newRig(t).start()
	node := r.addNode("a")
	first := r.awaitAdmission(defaultAdmission())

	// An empty policy must mean the same as none, and a restart must sign nothing again.
	r.stop()
	policy := r.addPolicy(v1alpha1.AttestationPolicySpec{})
	r.reportNode(nodeReport("a", wire.NodeWaiting))
	r.start().awaitNode("a", "Reconciling Waiting, Waiting")
	if write := r.awaitAdmission(defaultAdmission()); write != first {
		t.Error("the same admission was written again")
	}

	build := wire.Digest{1}.String()
	r.patch(policy, `{"spec":{"backends":["optee"],"builds":[%q],"devices":[{"node":"a","fingerprint":%q},{"node":"b","fingerprint":%q}],
		"attestEvery":"1m30s","quietAfter":"1s","certificateLifetime":"7d"}}`, build, fingerprintOf("a"), fingerprintOf("b"))
	r.awaitAdmission(wire.Admission{
		Node: "a", Backends: []wire.Backend{wire.OPTEE}, Builds: []string{build}, Fingerprints: []string{fingerprintOf("a")},
		Timing: wire.Timing{AttestEvery: 90 * time.Second, QuietAfter: time.Second, CertificateLifetime: 7 * 24 * time.Hour},
	})
	r.eventually("the policy", "Ready InForce", func() any {
		return kstatus(policy.Generation, get[v1alpha1.AttestationPolicy](r, policy.Name).Status.Progress)
	})
	r.delete(policy)
	r.awaitAdmission(defaultAdmission())
	r.delete(node)
	r.eventually("the admission of a deleted node", "0", func() any {
		_, write := r.entry(bus.Admissions, "a")
		return write
	})
}

func TestASecureNodeFollowsItsReportAndApproval(t *testing.T) {
	r := newRig(t).start()
	r.reportNode(nodeReport("stranger", wire.NodeAttested))
	r.addNode("a")
	r.reportNode(nodeReport("a", wire.NodeWaiting))
	secure := r.awaitNode("a", "Reconciling Waiting, Waiting")
	if s := secure.Status; s.Fingerprint != fingerprintOf("a") || s.Backend != "simulated" || !strings.HasPrefix(s.Build, "0100") || s.AttestedAt == nil {
		t.Errorf("got %+v", s)
	}

	r.patch(secure, `{"spec":{"approvedFingerprint":%q}}`, fingerprintOf("a"))
	approved := defaultAdmission()
	approved.Fingerprints = []string{fingerprintOf("a")}
	r.awaitAdmission(approved)
	report := nodeReport("a", wire.NodeAttested)
	r.reportNode(report)
	r.awaitNode("a", "Ready Attested, Attested")

	r.patch(secure, `{"spec":{"approvedFingerprint":null}}`)
	r.awaitNode("a", "Reconciling ApprovalWithdrawn, Waiting")
	r.awaitAdmission(defaultAdmission())

	report.State, report.Reason, report.Fingerprint = wire.NodeRefused, "BackendRefused", fingerprintOf("other")
	report.Backend = wire.Backend(strings.Repeat("\x00sgx", 100))
	r.reportNode(report)
	r.awaitNode("a", "Stalled BackendRefused, Refused")
	r.eventually("a warning", "true", func() any { return r.hasEvent("a", "Warning", "DeviceKeyChanged") })

	report.ValidUntil = time.Now().Add(time.Second)
	r.reportNode(report)
	r.awaitNode("a", "Reconciling VerifierSilent, Stale")
	if get[v1alpha1.SecureNode](r, "stranger").UID != "" {
		t.Error("a report made a SecureNode with no Node")
	}
}

func TestApprovalsOfHardwareAndQuotesReachTheVerifierAndComeBackInTheStatus(t *testing.T) {
	r := newRig(t).start()
	r.addNode("a")
	old, next := wire.Digest{1}, wire.Digest{2}
	r.addPolicy(v1alpha1.AttestationPolicySpec{Measurements: []string{next.String(), old.String()}, Devices: []v1alpha1.Device{
		{Node: "a", Fingerprint: fingerprintOf("spare")},
		{Node: "b", Fingerprint: fingerprintOf("b"), Hardware: true, AttestationKey: fingerprintOf("b's quotes")},
	}})
	report := nodeReport("a", wire.NodeWaiting)
	report.AttestationKey, report.Measurement = fingerprintOf("quotes"), old
	r.reportNode(report)
	secure := r.awaitNode("a", "Reconciling Waiting, Waiting")
	shows := func(want ...any) {
		t.Helper()
		r.eventually("the status", fmt.Sprintln(want...), func() any {
			s := get[v1alpha1.SecureNode](r, "a").Status
			return fmt.Sprintln(s.Trust, s.Evidence, s.AttestationKey, s.Measurement)
		})
	}
	shows(report.Trust, "signer", report.AttestationKey, old)

	r.patch(secure, `{"spec":{"approvedFingerprint":%[1]q,"hardwareFingerprint":%[1]q,"attestationKey":%[2]q}}`, fingerprintOf("a"), report.AttestationKey)
	want := defaultAdmission()
	want.Measurements = []string{old.String(), next.String()}
	want.Fingerprints = slices.Sorted(slices.Values([]string{fingerprintOf("a"), fingerprintOf("spare")}))
	want.Hardware, want.AttestationKeys = []string{fingerprintOf("a")}, []string{report.AttestationKey}
	r.awaitAdmission(want)
	r.addNode("b")
	want.Node, want.Fingerprints, want.Hardware = "b", []string{fingerprintOf("b")}, []string{fingerprintOf("b")}
	want.AttestationKeys = []string{fingerprintOf("b's quotes")}
	r.awaitAdmission(want)

	report.State, report.Trust, report.Measured = wire.NodeAttested, wire.TrustHardware, true
	r.reportNode(report)
	shows("hardware", "measured", report.AttestationKey, old)
	report.Trust, report.Measured, report.AttestationKey = wire.TrustDevelopment, false, ""
	r.reportNode(report)
	shows("development", "signer", "", "")
}

func TestARevokedNodeIsRefusedAtOnceWhateverThePolicySays(t *testing.T) {
	r := newRig(t)
	r.addPolicy(v1alpha1.AttestationPolicySpec{Devices: []v1alpha1.Device{{Node: "a", Fingerprint: fingerprintOf("a")}}})
	pipeline, plans := verified(r, "a", "b")

	// Neither the node nor the verifier says a word.
	secure := get[v1alpha1.SecureNode](r, "a")
	r.patch(secure, `{"spec":{"revoked":true}}`)
	revoked := defaultAdmission()
	revoked.Revoked = true
	r.awaitAdmission(revoked)
	r.awaitNode("a", "Stalled Revoked, Refused")
	r.awaitPlan(plans[0].Instance, "no plan")
	if r.instance(pipeline, "a").UID != "" || r.plan(plans[1].Instance).Revision != plans[1].Revision {
		t.Error("want the instance on a gone, and that on b untouched")
	}
	r.eventually("a warning", "true", func() any { return r.hasEvent("a", "Warning", "Revoked") })

	report := nodeReport("a", wire.NodeRefused)
	report.Reason, report.Build = "Revoked", wire.Digest{2}
	r.reportNode(report)
	r.eventually("the verifier's refusal", report.Build.String(), func() any { return get[v1alpha1.SecureNode](r, "a").Status.Build })
	r.patch(secure, `{"spec":{"revoked":null}}`)
	r.awaitNode("a", "Reconciling Approved, Waiting")
	r.eventually("an event", "true", func() any { return r.hasEvent("a", "Normal", "Approved") })
	if next := r.awaitPlanAfter(plans[0]); next.Epoch != next.Revision {
		t.Error("the node came back with its epoch")
	}
}
