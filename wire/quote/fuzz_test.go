package quote_test

import (
	"bytes"
	"crypto/subtle"
	"slices"
	"testing"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/quote"
	"tidelock.dev/tidelock/wire/quote/quotetest"
	"tidelock.dev/tidelock/wire/wiretest"
)

// flipped takes the fuzzer's bytes as a change to a value, since each of its workers has a key of its own.
func flipped(value, bits []byte) []byte {
	changed := append(slices.Clone(bits), make([]byte, max(0, len(value)-len(bits)))...)
	subtle.XORBytes(changed, changed, value)
	return changed
}

func FuzzVerify(f *testing.F) {
	nonce := []byte("nonce")
	sample := quotetest.NewSigner(2048).Quoting(quote.HashTAMemory, wire.Digest{})(nonce)
	f.Add(sample.Command, []byte{}, []byte{}, []byte{})
	f.Add(sample.Command, make([]byte, len(sample.Exponent)), make([]byte, len(sample.Modulus)), make([]byte, len(sample.Signature)))
	f.Fuzz(func(t *testing.T, command byte, exponent, modulus, signature []byte) {
		exponent, modulus, signature = flipped(sample.Exponent, exponent), flipped(sample.Modulus, modulus), flipped(sample.Signature, signature)
		var err error
		wiretest.Bounded(t, len(exponent)+len(modulus)+len(signature), func() {
			err = quote.Verify(&wire.Quote{Command: command, Nonce: nonce, Exponent: exponent, Modulus: modulus, Signature: signature})
		})
		if err == nil && (command != quote.HashTAMemory || (bytes.Equal(modulus, sample.Modulus) && !bytes.Equal(signature, sample.Signature))) {
			t.Errorf("a changed quote passed, with command %d", command)
		}
	})
}
