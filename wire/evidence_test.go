package wire

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

// The stand-in for the pseudo-TA that made this vector repeats its nonce in place of a signature.
func TestEvidenceOfVersion2(t *testing.T) {
	document := vector(t, "evidence-quoted")
	evidence, want := must(OpenEvidence(document)), must(OpenEvidence(vector(t, "evidence")))
	want.Quote = &Quote{
		Nonce: evidence.Quote.Signature[:32], Command: 2, Exponent: []byte{1, 0, 1}, Modulus: bytes.Repeat([]byte{0xab}, 512),
		Digest: counting(0x10), Signature: bytes.Repeat(evidence.Quote.Nonce, 16),
	}
	equal(t, "evidence", evidence, want)
	equal(t, "fingerprint", evidence.Quote.KeyFingerprint(), "sha256:c296600a93924e7fb5e973a2d57be11b793345e7a2bbba225add7f3a4adea0e4")
	equal(t, "encoded again", signedPart(want.Sign(deviceKey, func([]byte) *Quote { return want.Quote })), signedPart(document))

	for at := range document {
		if _, err := OpenEvidence(flipped(document, at)); !errors.Is(err, ErrSignature) && !errors.Is(err, ErrMalformed) {
			t.Errorf("byte %d changed: %v", at, err)
		}
	}
}

func TestTheDeviceKeyOfQEMUIsKnown(t *testing.T) {
	equal(t, "derivation", DeviceKey(deviceSecret).Public(), deviceKey.Public())
	equal(t, "another key is known", PubliclyKnown(deviceKey.Public().Fingerprint()), false)
	// This is what the TA showed under OP-TEE 4.5.
	equal(t, "QEMU's is known", PubliclyKnown("sha256:1c0dc0fe4baa9af29e0a71f9b288f799d621ee96d865f96ef53530d681657423"), true)
	for flavour, shell := range map[Flavour]string{Core: "optee", Lua: "optee-lua"} {
		uuid := strings.TrimSpace(string(must(os.ReadFile("../ta/" + shell + "/uuid.txt"))))
		equal(t, "the UUID of "+shell, flavour.UUID(), uuid)
		equal(t, "whether it is listed", slices.Contains(taUUIDs, uuid), true)
	}
}
