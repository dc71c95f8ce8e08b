package verifier

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/quote"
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

// The reasons that more than one place gives or looks for.
const (
	reasonKeyChanged = "DeviceKeyChanged"
	reasonRevoked    = "Revoked"
)

// open returns the evidence in a document, or says why it is no answer to the challenge. Such a document says
// nothing of the node, good or bad, so it must not change the node's state.
func (c challenge) open(document []byte, node string, fleet wire.Public, now time.Time) (*wire.Evidence, *objection) {
	evidence, err := wire.OpenEvidence(document)
	switch {
	case err != nil:
		return nil, &objection{wire.NodeRefused, "EvidenceInvalid", err.Error()}
	case evidence.Nonce != c.nonce || now.Sub(c.issued) > challengeLifetime:
		return nil, &objection{wire.NodeRefused, wire.NonceNotFresh, "the evidence does not answer the open challenge"}
	case evidence.Node != node:
		return nil, &objection{wire.NodeRefused, "WrongNode", fmt.Sprintf("the evidence is that of node %q", evidence.Node)}
	case evidence.Fleet != fleet:
		return nil, &objection{wire.NodeRefused, "WrongFleet", "the TA was given another fleet's key"}
	}
	return evidence, nil
}

// An attestation is a node's latest evidence, and what the operator says to accept from it.
type attestation struct {
	// flavour is the TA that the evidence must be from.
	flavour   wire.Flavour
	admission wire.Admission
	evidence  *wire.Evidence
	document  []byte
	at        time.Time
	// quoteFault is kept because a node is appraised at every tick, and RSA is slow.
	quoteFault error
	// discarded is why the node's last attempt did not replace the evidence, if it did not.
	discarded *objection
}

func (a *attestation) take(evidence *wire.Evidence, document []byte, at time.Time) {
	*a = attestation{flavour: a.flavour, admission: a.admission, evidence: evidence, document: document, at: at}
	if evidence.Quote != nil {
		a.quoteFault = quote.Verify(evidence.Quote)
	}
}

// appraise returns the first objection to the node, or nil if it is attested.
func (a *attestation) appraise(now time.Time) *objection {
	if found := a.inadmissible(); found != nil {
		return found
	}
	return a.overdue(now)
}

// inadmissible checks the code before the keys, so that nobody is asked to approve a node that would be refused anyway.
func (a *attestation) inadmissible() *objection {
	for _, check := range []func() *objection{
		a.revoked, a.flavourRefused, a.backendRefused, a.buildRefused, a.quoteUnsound, a.measurementRefused, a.keyUnapproved, a.pinBroken,
	} {
		if found := check(); found != nil {
			return found
		}
	}
	return nil
}

func (a *attestation) revoked() *objection {
	switch {
	case !a.admission.Revoked:
		return nil
	case a.flavour == wire.Lua:
		return &objection{wire.NodeRefused, reasonRevoked, "the node's TA with Lua has been revoked"}
	default:
		return &objection{wire.NodeRefused, reasonRevoked, "the node has been revoked"}
	}
}

// flavourRefused catches an honest TA in the other's place. One that lies is caught by its device key.
func (a *attestation) flavourRefused() *objection {
	switch {
	case a.flavour == wire.Lua && a.admission.Lua.Forbidden:
		return &objection{wire.NodeRefused, wire.LuaForbidden, "the policy forbids the TA with Lua"}
	case a.flavour != a.evidence.Flavour:
		return &objection{wire.NodeRefused, "WrongFlavour", fmt.Sprintf("the node shows its %v TA in the place of its %v TA", a.evidence.Flavour, a.flavour)}
	}
	return nil
}

func (a *attestation) backendRefused() *objection {
	if slices.Contains(a.admission.Backends, a.evidence.Backend) {
		return nil
	}
	return &objection{wire.NodeRefused, "BackendNotAccepted", fmt.Sprintf("the policy does not accept the back end %q", a.evidence.Backend)}
}

func (a *attestation) buildRefused() *objection {
	if len(a.admission.Builds) == 0 || slices.Contains(a.admission.Builds, a.evidence.Build.String()) {
		return nil
	}
	return &objection{wire.NodeRefused, "BuildNotAccepted", fmt.Sprintf("the policy does not accept the TA build %v", a.evidence.Build)}
}

func (a *attestation) quoteUnsound() *objection {
	switch {
	case a.quoteFault == nil:
		return nil
	case errors.Is(a.quoteFault, quote.ErrWrongKind):
		return &objection{wire.NodeRefused, "QuoteOfWrongKind", a.quoteFault.Error()}
	default:
		return &objection{wire.NodeRefused, "QuoteInvalid", a.quoteFault.Error()}
	}
}

// measurementRefused also catches a quote of the wrong kind that passes itself off as the right one.
func (a *attestation) measurementRefused() *objection {
	q := a.evidence.Quote
	if q == nil || len(a.admission.Measurements) == 0 || slices.Contains(a.admission.Measurements, q.Digest.String()) {
		return nil
	}
	return &objection{wire.NodeRefused, "MeasurementNotAccepted", fmt.Sprintf("the policy does not accept the TA measurement %v", q.Digest)}
}

func (a *attestation) keyUnapproved() *objection {
	switch fingerprint := a.evidence.Device.Fingerprint(); {
	case slices.Contains(a.admission.Fingerprints, fingerprint):
		return nil
	case len(a.admission.Fingerprints) == 0:
		return &objection{wire.NodeWaiting, "NotApproved", "the device key " + fingerprint + " waits for approval"}
	default:
		return &objection{wire.NodeRefused, reasonKeyChanged, "the node shows the device key " + fingerprint + ", which is not the approved one"}
	}
}

// pinBroken keeps a node that was enrolled with quotes from going back to the TA's own word.
func (a *attestation) pinBroken() *objection {
	switch q := a.evidence.Quote; {
	case len(a.admission.AttestationKeys) == 0:
		return nil
	case q == nil:
		return &objection{wire.NodeRefused, "QuoteMissing", "the node has a pinned attestation key, and gives no quote"}
	case !slices.Contains(a.admission.AttestationKeys, q.KeyFingerprint()):
		return &objection{wire.NodeRefused, "AttestationKeyChanged", "the node shows the attestation key " + q.KeyFingerprint() + ", which is not the pinned one"}
	}
	return nil
}

func (a *attestation) overdue(now time.Time) *objection {
	if now.Sub(a.at) <= 2*a.admission.AttestEvery {
		return nil
	}
	message := "the node last attested at " + a.at.UTC().Format(time.RFC3339)
	if a.discarded != nil {
		return &objection{wire.NodeStale, a.discarded.reason, message + ", and its last attempt was refused: " + a.discarded.message}
	}
	return &objection{wire.NodeStale, "EvidenceOverdue", message}
}

// trust is hardware only on a person's word: no evidence can show that its own keys are secret.
func (a *attestation) trust() wire.Trust {
	if a.evidence.Backend != wire.OPTEE {
		return wire.TrustSimulated
	}
	fingerprint := a.evidence.Device.Fingerprint()
	if slices.Contains(a.admission.Hardware, fingerprint) && !wire.PubliclyKnown(fingerprint) && a.inadmissible() == nil {
		return wire.TrustHardware
	}
	return wire.TrustDevelopment
}

// measured needs both lists. Anybody can make a key that is not pinned, and a digest that is not listed may be of anything.
func (a *attestation) measured() bool {
	return len(a.admission.AttestationKeys) > 0 && len(a.admission.Measurements) > 0 && a.inadmissible() == nil
}

func (a *attestation) report(now time.Time) wire.NodeReport {
	report := wire.NodeReport{
		Node: a.admission.Node, State: wire.NodeAttested, Fingerprint: a.evidence.Device.Fingerprint(), Backend: a.evidence.Backend,
		Build: a.evidence.Build, Trust: a.trust(), AttestedAt: a.at, ValidUntil: now.Add(a.admission.QuietAfter), Evidence: a.document,
	}
	if q := a.evidence.Quote; q != nil && a.quoteFault == nil {
		report.AttestationKey, report.Measurement, report.Measured = q.KeyFingerprint(), q.Digest, a.measured()
	}
	if found := a.appraise(now); found != nil {
		report.State, report.Reason, report.Message = found.state, found.reason, found.message
	}
	return report
}
