package verifier

import (
	"slices"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/quote"
	"tidelock.dev/tidelock/wire/quote/quotetest"
)

func (r *rig) enrol(b *board) {
	r.admission = b.Admission
	r.admit()
}

func TestHardwareEndsWithTheWordForItThoughTheNodeSaysNothing(t *testing.T) {
	r, b := newRig(t), newBoard(quotetest.NewSigner(2048))
	r.enrol(b)
	r.expectAppraisal(b.evidence(r.challenge()), wire.NodeAttested, "")
	vouched := r.certificate()
	r.equal("the certificate's trust", vouched.Trust, wire.TrustHardware)

	b.Hardware = nil
	r.enrol(b)
	r.eventually("the node is development", func() bool { return r.report().Trust == wire.TrustDevelopment })
	r.equal("the certificate's trust", r.certificate().Trust, wire.TrustDevelopment)
	r.equal("how much longer it lives", r.certificate().Expires().Sub(vouched.Expires()), time.Nanosecond)

	// Verdicts take their trust from the log, where the node can repeat the old certificate.
	bundle, _ := wire.EncodeBundle([][]byte{wire.Sign(fleet, *vouched)})
	_, err := r.bus.JetStream.Publish(t.Context(), bus.LogSubject(instance), bundle)
	r.check(err)
	r.stop()
	r.check(r.bucket(bus.InstanceReports).Delete(t.Context(), bus.InstanceKey(instance)))
	r.start()
	var report *wire.InstanceReport
	r.eventually("the log is replayed", func() bool {
		report = stored[wire.InstanceReport](r, bus.InstanceReports, bus.InstanceKey(instance))
		return report != nil
	})
	r.equal("the instance's trust", report.Trust, wire.TrustDevelopment)
}

func TestARestartForgivesNoQuote(t *testing.T) {
	pseudoTA := quotetest.NewSigner(2048)
	r, b := newRig(t), newBoard(pseudoTA)
	b.quoting = pseudoTA.Quoting(quote.GetTAHeaderDigest, oldMeasurement)
	r.enrol(b)
	r.expectAppraisal(b.evidence(r.challenge()), wire.NodeRefused, "QuoteOfWrongKind")
	r.stop()
	before := r.report()
	r.equal("the key on offer for pinning", before.AttestationKey, "")
	r.start()
	r.eventually("the new verifier reports", func() bool { return r.report().ValidUntil.After(before.ValidUntil) })
	r.equal("the reason", r.report().Reason, "QuoteOfWrongKind")
}

func TestReplaysDoNotKeepANodeAttested(t *testing.T) {
	r := newRig(t)
	r.admission.AttestEvery = 500 * time.Millisecond
	r.admit()
	document := r.honest()
	r.expectAppraisal(document, wire.NodeAttested, "")
	r.eventually("the report names the replay", func() bool {
		r.challenge()
		r.expectAppraisal(document, wire.NodeRefused, "NonceNotFresh")
		return r.report().Reason == "NonceNotFresh"
	})
	r.equal("the state", r.report().State, wire.NodeStale)
}

func TestOnlyTheOperatorsPlanIsCertified(t *testing.T) {
	r := newRig(t)
	key := bus.InstanceKey(instance)
	entry, err := r.bucket(bus.Plans).Get(t.Context(), key)
	r.check(err)
	signed := entry.Value()
	plan, err := wire.OpenPlan(fleet.Public(), signed)
	r.check(err)
	foreign, err := plan.Sign(stranger)
	r.check(err)
	altered := slices.Clone(signed)
	altered[len(altered)/2] ^= 1

	for _, document := range [][]byte{signed[:len(signed)-64], altered, foreign, signed} {
		r.equal("the certificate so far", r.certificate(), (*wire.Certificate)(nil))
		_, err := r.bucket(bus.Plans).Put(t.Context(), key, document)
		r.check(err)
		r.expectAppraisal(r.honest(), wire.NodeAttested, "")
	}
	r.equal("the certified plan", r.certificate().Plan, wire.DigestOfSigned(signed))
}
