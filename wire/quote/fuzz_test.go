package quote_test

import (
	"bytes"
	"testing"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/quote"
	"tidelock.dev/tidelock/wire/quote/quotetest"
	"tidelock.dev/tidelock/wire/wiretest"
)

func FuzzVerify(f *testing.F) {
	nonce := []byte("nonce")
	sample := quotetest.NewSigner(2048).Quoting(quote.HashTAMemory, wire.Digest{})(nonce)
	f.Add(sample.Command, sample.Exponent, sample.Modulus, sample.Signature)
	f.Fuzz(func(t *testing.T, command byte, exponent, modulus, signature []byte) {
		var err error
		wiretest.Bounded(t, len(exponent)+len(modulus)+len(signature), func() {
			err = quote.Verify(&wire.Quote{Command: command, Nonce: nonce, Exponent: exponent, Modulus: modulus, Signature: signature})
		})
		if err == nil && (command != quote.HashTAMemory || (bytes.Equal(modulus, sample.Modulus) && !bytes.Equal(signature, sample.Signature))) {
			t.Errorf("a changed quote passed, with command %d", command)
		}
	})
}
