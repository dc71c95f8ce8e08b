package wire

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestAChallengeIsBareUnlessTheNodeOffersLua(t *testing.T) {
	nonce := Nonce(counting(1))
	for name, test := range map[string]struct{ request, want []byte }{
		"an older agent": {nil, nonce[:]},
		"this one":       {ChallengeRequest(), append(slices.Clone(nonce[:]), 1)},
	} {
		challenge := Challenge{Nonce: nonce, Lua: OffersLua(test.request)}
		equal(t, name, challenge.Encode(), test.want)
		equal(t, name+", decoded", must(DecodeChallenge(test.want)), challenge)
	}
	for _, answer := range [][]byte{nil, nonce[:31], append(slices.Clone(nonce[:]), 2), append(slices.Clone(nonce[:]), 1, 1)} {
		if _, err := DecodeChallenge(answer); err == nil {
			t.Errorf("%x passed as a challenge", answer)
		}
	}
}

func TestEvidenceStatesItsFlavour(t *testing.T) {
	signed := func(backend Backend, flavour Flavour) []byte {
		evidence := Evidence{Backend: backend, Flavour: flavour, Device: deviceKey.Public(), Fleet: fleetKey.Public()}
		return evidence.Sign(deviceKey, nil)
	}
	small, large := SplitEvidence(JoinEvidence(signed(OPTEE, Core), signed("optee+lua", Core)))
	for flavour, document := range map[Flavour][]byte{Core: small, Lua: large} {
		evidence := must(OpenEvidence(document))
		equal(t, "the back end", evidence.Backend, OPTEE)
		equal(t, "the flavour", evidence.Flavour, flavour)
	}
	equal(t, "the bytes of the large TA's", signedPart(signed(OPTEE, Lua)), signedPart(large))
	equal(t, "the answer of a node with one TA", JoinEvidence(small, nil), small)
}

func TestTheFieldsOfTheLargeTAKeepTheirNames(t *testing.T) {
	signed := func(kind Kind, text string) []byte { return fleetKey.sign(encodeJSON(kind, json.RawMessage(text))) }
	key := fleetKey.Public()
	equal(t, "admission", must(Open[Admission](key, signed(KindAdmission, `{"lua":{"fingerprints":["a"],"forbidden":true,"revoked":true}}`))),
		Admission{Lua: LuaAdmission{Fingerprints: []string{"a"}, Forbidden: true, Revoked: true}})
	equal(t, "appraisal", must(Open[Appraisal](key, signed(KindAppraisal, `{"lua":{"state":"Waiting"}}`))), Appraisal{Lua: &Appraisal{State: NodeWaiting}})
	equal(t, "report", must(Open[NodeReport](key, signed(KindNodeReport, `{"lua":{"fingerprint":"a"}}`))), NodeReport{Lua: &NodeReport{Fingerprint: "a"}})
	equal(t, "certificate", must(Open[Certificate](key, signed(KindCertificate, `{"flavour":"lua"}`))), Certificate{Flavour: Lua})
}
