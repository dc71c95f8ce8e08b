package quote_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/quote"
	"tidelock.dev/tidelock/wire/quote/quotetest"
)

func TestOnlyRealQuotesOfTheCallersMemoryPass(t *testing.T) {
	for command, quotes := range quotetest.Recorded(t, "../..") {
		var want error
		if command != quote.HashTAMemory {
			want = quote.ErrWrongKind
		}
		for _, q := range quotes {
			if err := quote.Verify(&q); !errors.Is(err, want) {
				t.Errorf("command %d: got %v, want %v", command, err, want)
			}
		}
	}
}

// This is why the verifier believes no digest but one that the policy lists.
func TestARealSignatureDoesNotShowItsCommand(t *testing.T) {
	q := quotetest.Recorded(t, "../..")[quote.GetTAHeaderDigest][0]
	q.Command = quote.HashTAMemory
	if err := quote.Verify(&q); err != nil {
		t.Fatal(err)
	}
}

func TestARealQuoteBindsItsNonceDigestAndKey(t *testing.T) {
	flip := func(b []byte) []byte { return slices.Concat(b[:1], []byte{b[1] ^ 1}, b[2:]) }
	for name, alter := range map[string]func(*wire.Quote){
		"nonce":     func(q *wire.Quote) { q.Nonce = flip(q.Nonce) },
		"digest":    func(q *wire.Quote) { q.Digest[0] ^= 1 },
		"signature": func(q *wire.Quote) { q.Signature = flip(q.Signature) },
		"modulus":   func(q *wire.Quote) { q.Modulus = flip(q.Modulus) },
		"exponent":  func(q *wire.Quote) { q.Exponent = []byte{1} },
	} {
		q := quotetest.Recorded(t, "../..")[quote.HashTAMemory][0]
		alter(&q)
		if err := quote.Verify(&q); !errors.Is(err, wire.ErrSignature) {
			t.Errorf("with another %s: got %v, want a bad signature", name, err)
		}
	}
}

func TestOddKeysAndCommandsAreRefused(t *testing.T) {
	signer, nonce := quotetest.NewSigner(2048), []byte("nonce")
	huge := signer.Quoting(quote.HashTAMemory, wire.Digest{})(nonce)
	huge.Exponent = slices.Concat([]byte{1, 0, 0, 0, 0, 0}, huge.Exponent) // the same in its low 64 bits
	for want, q := range map[string]*wire.Quote{
		"has 1024 bits":         quotetest.NewSigner(1024).Quoting(quote.HashTAMemory, wire.Digest{})(nonce),
		"has 0 bits":            {},
		"exponent is too large": huge,
		"command 9 is not":      signer.Quoting(9, wire.Digest{})(nonce),
	} {
		if err := quote.Verify(q); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}
