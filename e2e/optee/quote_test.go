//go:build optee

package optee

import (
	"bytes"
	"os"
	"reflect"
	"testing"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/quote"
)

func TestTheVerifierKnowsThatTheGuestsKeyIsPublic(t *testing.T) {
	if fingerprint := attest(t, wire.Nonce{}).Device.Fingerprint(); !wire.PubliclyKnown(fingerprint) {
		t.Errorf("%s could be approved as hardware", fingerprint)
	}
}

// See pseudo-ta/stand-in.c for what it answers.
func TestTheTAAddsAQuoteOnlyWhereItCanGetOne(t *testing.T) {
	if q := attest(t, wire.Nonce{1}).Quote; q != nil {
		t.Fatalf("this OP-TEE has no attestation pseudo-TA, and the TA gave %+v", q)
	}
	const installed = "/lib/optee_armtz/39800861-182a-4720-9b67-2bcd622bc0b5.ta"
	must(0, os.WriteFile(installed, must(os.ReadFile("/host/pseudo-ta.signed"))(t), 0o644))(t)
	t.Cleanup(func() { must(0, os.Remove(installed))(t) })

	got := attest(t, wire.Nonce{2}).Quote
	if got == nil {
		t.Fatal("the TA gave no quote")
	}
	want := &wire.Quote{
		Nonce: got.Nonce, Command: quote.HashTAMemory, Exponent: []byte{1, 0, 1}, Modulus: bytes.Repeat([]byte{0xab}, 384),
		Digest: wire.Digest(bytes.Repeat([]byte{0xcd}, 32)), Signature: bytes.Repeat(got.Nonce, 384/32),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
