package operator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// nodeFacts is all that a SecureNode's status depends on.
type nodeFacts struct {
	exists    bool // as a Kubernetes Node
	admission wire.Admission
	report    *wire.NodeReport
}

// foldNode sets a SecureNode's status. With no report, what the node last showed stays.
func foldNode(secure *v1alpha1.SecureNode, facts nodeFacts, now time.Time) {
	status := &secure.Status
	if report := facts.report; report != nil && facts.exists {
		status.Fingerprint = report.Fingerprint
		status.Backend = clean(string(report.Backend), maxWordBytes)
		status.Build = report.Build.String()
		status.AttestationKey = report.AttestationKey
		status.Evidence, status.Measurement = evidenceOf(report)
		status.Trust = trustOf(report.Trust)
		status.AttestedAt = timeOf(report.AttestedAt)
	}
	state, readiness := judgeNode(facts, now)
	status.State = state
	readiness.applyTo(&status.Progress, secure.Generation)
	foldLua(status, facts, now)
}

func evidenceOf(report *wire.NodeReport) (kind v1alpha1.EvidenceKind, measurement string) {
	if kind = v1alpha1.EvidenceSigner; report.Measured {
		kind = v1alpha1.EvidenceMeasured
	}
	if report.AttestationKey != "" {
		measurement = report.Measurement.String()
	}
	return kind, measurement
}

func judgeNode(facts nodeFacts, now time.Time) (v1alpha1.NodeState, readiness) {
	report := facts.report
	switch {
	case facts.admission.Revoked:
		return v1alpha1.NodeRefused, stalled(reasonRevoked, "The node is revoked. To take it back, run: tidelock node approve "+facts.admission.Node)
	case !facts.exists:
		return v1alpha1.NodePending, reconciling("NodeNotFound", "No Kubernetes Node has this name.")
	case report == nil:
		return v1alpha1.NodePending, reconciling("NoReport", "The verifier has no report on this node.")
	case now.After(report.ValidUntil):
		return v1alpha1.NodeStale, reconciling("VerifierSilent", silentSince(report.ValidUntil, string(report.State)))
	}

	reason := reasonOr(report.Reason, string(report.State))
	approved := slices.Contains(facts.admission.Fingerprints, report.Fingerprint)
	approve := fmt.Sprintf("Check the device key on the node, and then run: tidelock node approve %s --fingerprint %s", report.Node, report.Fingerprint)
	state, message := report.State, report.Message
	if state == wire.NodeRefused && reason == reasonRevoked { // the verifier has yet to see that it was taken back
		state, reason, message = wire.NodeWaiting, string(wire.NodeWaiting), ""
	}
	switch state {
	case wire.NodeAttested:
		if !approved { // the verifier has yet to see the withdrawal
			return v1alpha1.NodeWaiting, reconciling("ApprovalWithdrawn", approve)
		}
		return v1alpha1.NodeAttested, ready(reason, cmp.Or(message, "The verifier accepts the node's evidence."))
	case wire.NodeWaiting:
		if approved {
			return v1alpha1.NodeWaiting, reconciling(reasonApproved, "The device key is approved, and the node has yet to attest again.")
		}
		return v1alpha1.NodeWaiting, reconciling(reason, cmp.Or(message, approve))
	case wire.NodeRefused:
		return v1alpha1.NodeRefused, stalled(reason, message)
	case wire.NodeStale:
		return v1alpha1.NodeStale, reconciling(reason, cmp.Or(message, "The node's evidence is overdue."))
	default:
		return v1alpha1.NodePending, reconciling("UnknownState", fmt.Sprintf("The verifier reports %q: upgrade the operator.", report.State))
	}
}

func nodeHeadline(s v1alpha1.SecureNodeStatus) [10]string {
	return [...]string{
		gist(s.Progress), string(s.State), s.Fingerprint, s.Backend, s.Build, string(s.Trust), string(s.Evidence), s.AttestationKey, s.Measurement,
		luaHeadline(s.Lua),
	}
}
