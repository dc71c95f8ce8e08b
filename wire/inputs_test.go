package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"testing"
)

func TestKeysOfVersion1(t *testing.T) {
	frozen := vectorLines()
	for name, got := range keyLines() {
		equal(t, name, got, frozen[name])
	}
	for name, key := range sampleKeys {
		equal(t, name+" from its secret", must(ParseSecret([]byte(frozen[name+".secret"]))).Public(), key.Public())
		equal(t, name+" from its text", must(ParsePublic(frozen[name+".public"])), key.Public())
	}
}

// A release must also write the same program and schema as before, or every pipeline would begin a new epoch.
func TestPlansOfVersion1(t *testing.T) {
	for name, want := range map[string]*Plan{"plan-folds": foldsPlan(), "plan-ops": opsPlan()} {
		frozen := vector(t, name)
		equal(t, name, must(OpenPlan(fleetKey.Public(), frozen)), want)
		equal(t, name+" written again", signedPart(must(want.Sign(fleetKey))), signedPart(frozen))
	}
}

func TestTheOpsPlanUsesEveryOp(t *testing.T) {
	used := map[OpCode]bool{}
	for _, op := range opsPlan().Program.Stages[0].Ops {
		used[op.Code] = true
	}
	equal(t, "op codes", len(used), int(OpChoose))
}

func TestRequestsOfVersion1(t *testing.T) {
	equal(t, "attest", sampleAttestRequest(), vector(t, "request-attest"))
	equal(t, "open", OpenRequest(fleetKey.Public(), sampleBudget, vector(t, "plan-folds")), vector(t, "request-open"))
}

// sessionKey does the TA's part: it unwraps the key in a hello.
func sessionKey(hello []byte) Key {
	signed := signedPart(hello)
	clearBytes := len(signed) - wrappedBytes
	context := sha256.Sum256(signed[:clearBytes])
	return must(instanceKey.unwrap(labelSession, context[:], Wrapped(signed[clearBytes:])))
}

func TestHelloOfVersion1(t *testing.T) {
	frozen, fresh := vector(t, "hello"), must(NewSession(sampleHello(), senderKey, instanceKey.Public())).Hello
	for _, hello := range [][]byte{frozen, fresh} {
		equal(t, "hello", must(DecodeHello(hello)), sampleHello())
		equal(t, "signature", senderKey.Public().Verify(hello), nil)
	}
	if key := sessionKey(fresh); key == sessionKey(frozen) {
		t.Errorf("two sessions have the key %s", hex.EncodeToString(key[:]))
	}
}

func TestAJoinCarriesTheHelloAndTheSendersOffer(t *testing.T) {
	session := must(NewSession(sampleHello(), senderKey, instanceKey.Public()))
	join := session.Join(sampleInstance, 7)
	equal(t, "join", join, &Join{UID: sampleInstance.UID, Hello: session.Hello, Offer: join.Offer})
	equal(t, "offer", must(Open[Offer](senderKey.Public(), join.Offer)), Offer{sampleInstance, sampleHello().Incarnation, 7})
}

func TestFramesOfVersion1(t *testing.T) {
	incarnation := sampleHello().Incarnation
	session := &Session{incarnation: incarnation, aead: sessionKey(vector(t, "hello")).aead()}
	for sequence, frame := range sampleFrames {
		frozen := vector(t, frame.name)
		equal(t, frame.name, frame.seal(session), frozen)
		equal(t, "header of "+frame.name, must(DecodeFrameHeader(frozen)),
			FrameHeader{Incarnation: incarnation, Sequence: uint64(sequence), Revision: frame.progress.Revision, End: frame.progress.End})
	}
}
