package verifier

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/quote"
	"tidelock.dev/tidelock/wire/quote/quotetest"
)

var (
	luaKey                   = wire.SecretFromSeed([32]byte{6})
	luaBuild, luaMeasurement = wire.Digest{5}, wire.Digest{6}
	scripted                 = wire.Instance{UID: "scripted", Node: instance.Node}
)

// A twin is a board with both TAs. The small one's admission is the node's, and accepts both.
type twin struct{ small, large *board }

func newTwin(pseudoTA quotetest.Signer) twin {
	small, large := newBoard(pseudoTA), newBoard(pseudoTA)
	large.key, large.flavour, large.build, large.quoting = luaKey, wire.Lua, luaBuild, pseudoTA.Quoting(quote.HashTAMemory, luaMeasurement)
	small.Lua.Fingerprints = []string{luaKey.Public().Fingerprint()}
	small.Hardware = slices.Concat(small.Hardware, small.Lua.Fingerprints)
	small.Builds, small.Measurements = append(small.Builds, luaBuild.String()), append(small.Measurements, luaMeasurement.String())
	return twin{small, large}
}

// outcome gives the node's reason or state; that of its large TA, and its trust; and what a plan with Lua is told.
func (w twin) outcome(t *testing.T) string {
	n, now := node{attestation: attestation{admission: w.small.Admission}}, time.Now()
	n.take(w.small.open(t), nil, now)
	n.lua.take(w.large.open(t), nil, now.Add(-w.large.age))
	report := n.reportBoth(now)
	words := []string{cmp.Or(report.Reason, string(report.State)), cmp.Or(report.Lua.Reason, string(report.Lua.State)), string(report.Lua.Trust)}
	if obstacle := luaObstacle(n.admission, report.Lua); obstacle != nil && report.State == wire.NodeAttested {
		words = append(words, obstacle.reason)
	}
	return strings.Join(words, " ")
}

func TestEachFlavourIsAppraisedOnItsOwnTerms(t *testing.T) {
	pseudoTA := quotetest.NewSigner(2048)
	simulate := func(boards ...*board) {
		for _, b := range boards {
			b.backend, b.Backends, b.Lua.Fingerprints = wire.Simulated, []wire.Backend{wire.OPTEE, wire.Simulated}, nil
		}
	}
	for name, test := range map[string]struct {
		change func(small, large *board)
		want   string
	}{
		"both are accepted":              {func(_, _ *board) {}, "Attested Attested hardware"},
		"an older operator approves one": {func(s, _ *board) { s.Lua = wire.LuaAdmission{} }, "Attested NotApproved development LuaNotApproved"},
		"the large one's key changes":    {func(_, l *board) { l.key = stranger }, "Attested DeviceKeyChanged development LuaNotApproved"},
		"it is revoked":                  {func(s, _ *board) { s.Lua.Revoked = true }, "Attested Revoked development LuaNotApproved"},
		"it is forbidden":                {func(s, _ *board) { s.Lua.Forbidden = true }, "Attested LuaForbidden development LuaForbidden"},
		"its build is not listed":        {func(s, _ *board) { s.Builds = s.Builds[:2] }, "Attested BuildNotAccepted development LuaRefused"},
		"nor its measurement":            {func(s, _ *board) { s.Measurements = s.Measurements[:2] }, "Attested MeasurementNotAccepted development LuaRefused"},
		"it stops quoting":               {func(_, l *board) { l.quoting = nil }, "Attested QuoteMissing development LuaRefused"},
		"its evidence is overdue":        {func(s, l *board) { l.age = 2*s.AttestEvery + 1 }, "Attested EvidenceOverdue hardware LuaMissing"},
		"only the small one is hardware": {func(s, _ *board) { s.Hardware = s.Hardware[:1] }, "Attested Attested development"},
		"its key is the public one": {func(s, l *board) {
			l.key = wire.PublicDeviceKeys()[wire.Lua]
			s.Lua.Fingerprints = []string{l.key.Public().Fingerprint()}
			s.Hardware = append(s.Hardware, s.Lua.Fingerprints...)
		}, "Attested Attested development"},

		"revoking the node revokes both":       {func(s, _ *board) { s.Revoked = true }, "Revoked Revoked development"},
		"the large one falls with the small":   {func(s, _ *board) { s.Fingerprints = nil }, "NotApproved NotApproved hardware"},
		"the small one's key is not the large": {func(s, l *board) { l.key = s.key }, "Attested DeviceKeyChanged development LuaNotApproved"},
		"the two are swapped": {func(s, l *board) {
			s.key, s.flavour, l.key, l.flavour = l.key, l.flavour, s.key, s.flavour
		}, "WrongFlavour WrongFlavour development"},
		"a large one that lies is known by its key": {func(s, l *board) { s.key = l.key }, "DeviceKeyChanged DeviceKeyChanged hardware"},

		"a simulator needs one approval":       {func(s, l *board) { simulate(s, l) }, "Attested Attested simulated"},
		"which does not cover a board's TA":    {func(s, _ *board) { simulate(s) }, "Attested NotApproved development LuaNotApproved"},
		"nor does a board's cover a simulator": {func(s, l *board) { simulate(s, l); s.backend = wire.OPTEE }, "Attested NotApproved simulated LuaNotApproved"},
	} {
		w := newTwin(pseudoTA)
		test.change(w.small, w.large)
		if got := w.outcome(t); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func (r *rig) placeScripted() {
	compiled, err := plan.CompileFile("test.yaml", []byte(`
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: scripted}
spec: {sources: [{name: in, fields: [{name: v, type: int64}]}], steps: [{lua: {filter: return true}}]}`))
	r.check(err)
	signed, err := (&wire.Plan{Instance: scripted, Revision: 1, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest}).Sign(fleet)
	r.check(err)
	_, err = r.bucket(bus.Plans).Put(r.Context(), bus.InstanceKey(scripted), signed)
	r.check(err)
}

func TestAnInstanceIsCertifiedOnlyByTheFlavourThatItsPlanNeeds(t *testing.T) {
	r, w := newRig(t), newTwin(quotetest.NewSigner(2048))
	r.placeScripted()
	r.admission = w.small.Admission
	r.admit()
	// Each TA claims both pipelines, as a hostile node would have it.
	w.small.also, w.large.also = scripted.UID, scripted.UID
	attest := func(luaNonce func(wire.Nonce) wire.Nonce) {
		r.Helper()
		challenge, err := wire.DecodeChallenge(r.request(bus.ChallengePrefix, wire.ChallengeRequest()))
		r.check(err)
		r.equal("whether the verifier takes both", challenge.Lua, true)
		r.expectAppraisal(wire.JoinEvidence(w.small.evidence(challenge.Nonce), w.large.evidence(luaNonce(challenge.Nonce))), wire.NodeAttested, "")
	}
	fresh := func(nonce wire.Nonce) wire.Nonce { return nonce }
	luaCertificate := func() *wire.Certificate {
		return stored[wire.Certificate](r, bus.Certificates, bus.InstanceKey(scripted))
	}
	blames := func(reason string) {
		r.Helper()
		r.eventually("the instance says "+reason, func() bool {
			report := stored[wire.InstanceReport](r, bus.InstanceReports, bus.InstanceKey(scripted))
			return report != nil && report.State == wire.Stale && report.Reason == reason
		})
	}

	t.Log("an older agent, or a replay of the large TA's evidence, gets only the plain certificate")
	r.expectAppraisal(w.small.evidence(r.challenge()), wire.NodeAttested, "")
	attest(func(wire.Nonce) wire.Nonce { return wire.Nonce{} })
	blames(wire.LuaMissing)
	r.equal("whether the plan with Lua is certified", luaCertificate() != nil, false)

	t.Log("each plan gets the key of its own TA")
	attest(fresh)
	plain, lua := r.certificate(), luaCertificate()
	if plain.Key != boardKey.Public() || plain.Flavour != wire.Core || lua.Key != luaKey.Public() || lua.Flavour != wire.Lua || lua.Trust != wire.TrustHardware {
		t.Fatalf("the certificates are %+v and %+v", plain, lua)
	}

	t.Log("the small TA alone does not renew the large one's certificate")
	r.expectAppraisal(w.small.evidence(r.challenge()), wire.NodeAttested, "")
	r.equal("the date of issue", luaCertificate().Issued, lua.Issued)
	plain = r.certificate()

	t.Log("the next verifier demotes and revokes that one alone, though the node is silent")
	r.stop()
	r.start()
	r.admission.Hardware = r.admission.Fingerprints
	r.admit()
	r.eventually("it is demoted", func() bool { return luaCertificate().Trust == wire.TrustDevelopment })
	r.admission.Lua.Forbidden = true
	r.admit()
	r.eventually("it is revoked", func() bool { return luaCertificate() == nil })
	blames(wire.LuaForbidden)
	if now := r.certificate(); now == nil || !now.Issued.Equal(plain.Issued) || now.Trust != wire.TrustHardware {
		t.Fatalf("the plain certificate is now %+v", now)
	}
	attest(fresh)
	r.equal("whether a forbidden TA is certified", luaCertificate() != nil, false)
}
