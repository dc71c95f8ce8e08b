package verifier

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/quote"
	"tidelock.dev/tidelock/wire/quote/quotetest"
)

var (
	boardKey                       = wire.SecretFromSeed([32]byte{5})
	oldBuild, newBuild             = wire.Digest{1}, wire.Digest{2}
	oldMeasurement, newMeasurement = wire.Digest{3}, wire.Digest{4}
)

// A board is what a node under OP-TEE shows, and what is accepted from it. A test changes either.
type board struct {
	wire.Admission
	key     *wire.Secret
	backend wire.Backend
	flavour wire.Flavour
	// also is a second UID to attest to.
	also    string
	build   wire.Digest
	quoting func(nonce []byte) *wire.Quote
	age     time.Duration
}

// newBoard is in the middle of an upgrade, with every claim vouched for.
func newBoard(pseudoTA quotetest.Signer) *board {
	fingerprints := []string{boardKey.Public().Fingerprint()}
	return &board{
		key: boardKey, backend: wire.OPTEE, build: oldBuild, quoting: pseudoTA.Quoting(quote.HashTAMemory, oldMeasurement),
		Admission: wire.Admission{
			Node: instance.Node, Backends: []wire.Backend{wire.OPTEE}, Timing: wire.DefaultTiming,
			Fingerprints: fingerprints, Hardware: fingerprints, AttestationKeys: []string{pseudoTA.Fingerprint()},
			Builds: []string{oldBuild.String(), newBuild.String()}, Measurements: []string{oldMeasurement.String(), newMeasurement.String()},
		},
	}
}

func (b *board) evidence(nonce wire.Nonce) []byte {
	evidence := wire.Evidence{
		Nonce: nonce, Backend: b.backend, Flavour: b.flavour, Build: b.build, Device: b.key.Public(), Fleet: fleet.Public(), Node: b.Node,
		Instances: []wire.InstanceKey{{UID: instance.UID, Key: b.key.Public()}},
	}
	if b.also != "" {
		evidence.Instances = append(evidence.Instances, wire.InstanceKey{UID: b.also, Key: b.key.Public()})
	}
	return evidence.Sign(b.key, b.quoting)
}

func (b *board) open(t *testing.T) *wire.Evidence {
	evidence, err := wire.OpenEvidence(b.evidence(wire.Nonce{}))
	if err != nil {
		t.Fatal(err)
	}
	return evidence
}

// outcome gives the reason or else the state, the trust, and the kind of evidence.
func (b *board) outcome(evidence *wire.Evidence) string {
	a, now := attestation{admission: b.Admission}, time.Now()
	a.take(evidence, nil, now.Add(-b.age))
	report := a.report(now)
	return fmt.Sprintf("%s %s %s", cmp.Or(report.Reason, string(report.State)), report.Trust, map[bool]string{false: "signer", true: "measured"}[report.Measured])
}

func TestAppraisal(t *testing.T) {
	pseudoTA, another := quotetest.NewSigner(2048), quotetest.NewSigner(2048)
	for name, test := range map[string]struct {
		change func(*board)
		want   string
	}{
		"the old build is accepted": {func(*board) {}, "Attested hardware measured"},
		"the new build is accepted beside it": {func(b *board) {
			b.build, b.quoting = newBuild, pseudoTA.Quoting(quote.HashTAMemory, newMeasurement)
		}, "Attested hardware measured"},
		"the old build is dropped":       {func(b *board) { b.Builds = b.Builds[1:] }, "BuildNotAccepted development signer"},
		"the old measurement is dropped": {func(b *board) { b.Measurements = b.Measurements[1:] }, "MeasurementNotAccepted development signer"},

		"stock OP-TEE needs no quote":                  {func(b *board) { b.quoting, b.AttestationKeys = nil, nil }, "Attested hardware signer"},
		"a quote under no pinned key counts for none":  {func(b *board) { b.AttestationKeys = nil }, "Attested hardware signer"},
		"a digest that nobody listed counts for none":  {func(b *board) { b.Measurements = nil }, "Attested hardware signer"},
		"a node with a pinned key cannot stop quoting": {func(b *board) { b.quoting = nil }, "QuoteMissing development signer"},
		"nor quote with another key": {func(b *board) {
			b.quoting = another.Quoting(quote.HashTAMemory, oldMeasurement)
		}, "AttestationKeyChanged development signer"},
		"a quote of the wrong kind is refused even with a listed digest": {func(b *board) {
			b.quoting = pseudoTA.Quoting(quote.GetTAHeaderDigest, oldMeasurement)
		}, "QuoteOfWrongKind development signer"},
		"a quote cannot move to evidence of another build": {func(b *board) {
			made := b.open(t).Quote
			b.build, b.quoting = newBuild, func([]byte) *wire.Quote { return made }
		}, "QuoteInvalid development signer"},

		"nobody vouches for the board":   {func(b *board) { b.Hardware = nil }, "Attested development measured"},
		"they vouch for another key":     {func(b *board) { b.Hardware = []string{stranger.Public().Fingerprint()} }, "Attested development measured"},
		"vouching is not approving":      {func(b *board) { b.Fingerprints = nil }, "NotApproved development signer"},
		"a changed key inherits nothing": {func(b *board) { b.key = stranger }, "DeviceKeyChanged development signer"},
		"no word makes a simulator hardware": {func(b *board) {
			b.backend, b.Backends = wire.Simulated, []wire.Backend{wire.Simulated}
		}, "Attested simulated measured"},
		"no word makes a public key hardware": {func(b *board) {
			b.key = wire.PublicDeviceKeys()[0]
			b.Fingerprints = []string{b.key.Public().Fingerprint()}
			b.Hardware = b.Fingerprints
		}, "Attested development measured"},

		"evidence stands for two intervals": {func(b *board) { b.age = 2 * b.AttestEvery }, "Attested hardware measured"},
		"and no longer":                     {func(b *board) { b.age = 2*b.AttestEvery + 1 }, "EvidenceOverdue hardware measured"},
	} {
		b := newBoard(pseudoTA)
		test.change(b)
		if got := b.outcome(b.open(t)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

// The recorded quotes answer a nonce of their own, so they join the evidence after it is decoded.
func TestAppraisalOfRealQuotes(t *testing.T) {
	recorded := quotetest.Recorded(t, "..")
	memory, header, core := recorded[quote.HashTAMemory], recorded[quote.GetTAHeaderDigest][0], recorded[quote.HashTEEMemory][0]
	otherTA := memory[slices.IndexFunc(memory, func(q wire.Quote) bool { return q.Digest != memory[0].Digest })]
	disguised, altered := header, otherTA
	disguised.Command, altered.Digest = quote.HashTAMemory, memory[0].Digest

	b := newBoard(quotetest.NewSigner(2048))
	b.AttestationKeys, b.Measurements = []string{memory[0].KeyFingerprint()}, []string{memory[0].Digest.String()}
	for name, test := range map[string]struct {
		quote wire.Quote
		want  string
	}{
		"the listed TA":                     {memory[0], "Attested hardware measured"},
		"the same, signed again":            {memory[1], "Attested hardware measured"},
		"another TA":                        {otherTA, "MeasurementNotAccepted development signer"},
		"another TA with the listed digest": {altered, "QuoteInvalid development signer"},
		"a TA's header":                     {header, "QuoteOfWrongKind development signer"},
		"OP-TEE's own memory":               {core, "QuoteOfWrongKind development signer"},
		"a header, called a TA's memory":    {disguised, "MeasurementNotAccepted development signer"},
	} {
		evidence := b.open(t)
		evidence.Quote = &test.quote
		if got := b.outcome(evidence); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}

	b.quoting = func([]byte) *wire.Quote { return &memory[0] }
	if got, want := b.outcome(b.open(t)), "QuoteInvalid development signer"; got != want {
		t.Errorf("a real quote replayed in new evidence: got %s, want %s", got, want)
	}
}
