package verifier

import (
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// An objection is why a node is not attested.
type objection struct {
	state           wire.NodeState
	reason, message string
}

// A challenge is a nonce that a node has yet to answer.
type challenge struct {
	nonce  wire.Nonce
	issued time.Time
}

const challengeLifetime = time.Minute

// unrelated says why evidence is no answer to the challenge. Such evidence says nothing of the node,
// good or bad, so it must not change the node's state.
func unrelated(evidence *wire.Evidence, node string, fleet wire.Public, asked challenge, now time.Time) *objection {
	switch {
	case evidence.Nonce != asked.nonce || now.Sub(asked.issued) > challengeLifetime:
		return &objection{wire.NodeRefused, "NonceNotFresh", "the evidence does not answer the open challenge"}
	case evidence.Node != node:
		return &objection{wire.NodeRefused, "WrongNode", fmt.Sprintf("the evidence is that of node %q", evidence.Node)}
	case evidence.Fleet != fleet:
		return &objection{wire.NodeRefused, "WrongFleet", "the TA was given another fleet's key"}
	}
	return nil
}

// An attestation is a node's latest evidence, and what the operator says to accept from it.
type attestation struct {
	admission wire.Admission
	evidence  *wire.Evidence
	document  []byte
	at        time.Time
}

// appraise returns the first objection to the node, or nil if it is attested.
func (a *attestation) appraise(now time.Time) *objection {
	for _, check := range []func(time.Time) *objection{a.revoked, a.backendRefused, a.buildRefused, a.keyUnapproved, a.overdue} {
		if found := check(now); found != nil {
			return found
		}
	}
	return nil
}

func (a *attestation) revoked(time.Time) *objection {
	if !a.admission.Revoked {
		return nil
	}
	return &objection{wire.NodeRefused, "Revoked", "the node has been revoked"}
}

func (a *attestation) backendRefused(time.Time) *objection {
	if slices.Contains(a.admission.Backends, a.evidence.Backend) {
		return nil
	}
	return &objection{wire.NodeRefused, "BackendNotAccepted", fmt.Sprintf("the policy does not accept the back end %q", a.evidence.Backend)}
}

func (a *attestation) buildRefused(time.Time) *objection {
	if len(a.admission.Builds) == 0 || slices.Contains(a.admission.Builds, a.evidence.Build.String()) {
		return nil
	}
	return &objection{wire.NodeRefused, "BuildNotAccepted", fmt.Sprintf("the policy does not accept the TA build %v", a.evidence.Build)}
}

func (a *attestation) keyUnapproved(time.Time) *objection {
	switch fingerprint := a.evidence.Device.Fingerprint(); {
	case slices.Contains(a.admission.Fingerprints, fingerprint):
		return nil
	case len(a.admission.Fingerprints) == 0:
		return &objection{wire.NodeWaiting, "NotApproved", "the device key " + fingerprint + " waits for approval"}
	default:
		return &objection{wire.NodeRefused, "DeviceKeyChanged", "the node shows the device key " + fingerprint + ", which is not the approved one"}
	}
}

func (a *attestation) overdue(now time.Time) *objection {
	if now.Sub(a.at) <= 2*a.admission.AttestEvery {
		return nil
	}
	return &objection{wire.NodeStale, "EvidenceOverdue", "the node last attested at " + a.at.UTC().Format(time.RFC3339)}
}

// trust never says hardware: a node's own claim cannot show that its keys are secret.
func (a *attestation) trust() wire.Trust {
	if a.evidence.Backend == wire.OPTEE {
		return wire.TrustDevelopment
	}
	return wire.TrustSimulated
}

func (a *attestation) report(now time.Time) wire.NodeReport {
	report := wire.NodeReport{
		Node: a.admission.Node, State: wire.NodeAttested, Fingerprint: a.evidence.Device.Fingerprint(), Backend: a.evidence.Backend,
		Build: a.evidence.Build, Trust: a.trust(), AttestedAt: a.at, ValidUntil: now.Add(a.admission.QuietAfter), Evidence: a.document,
	}
	if found := a.appraise(now); found != nil {
		report.State, report.Reason, report.Message = found.state, found.reason, found.message
	}
	return report
}
