// Package quotetest gives tests quotes: those recorded from OP-TEE, and new ones from a stand-in for its pseudo-TA.
package quotetest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/quote"
)

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.DecodeString(string(text))
	return err
}

// Recorded returns the real quotes in ../shared by their command, or skips the test. root is the repository's.
func Recorded(t testing.TB, root string) map[uint8][]wire.Quote {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, "../shared/data/optee-quotes/quotes.json"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("there is no ../shared beside the repository, and so no real quote")
	}
	var file struct {
		Modulus  hexBytes
		Exponent int64
		Quotes   []struct {
			Command          string
			Nonce, Signature hexBytes
			Digest           wire.Digest
		}
	}
	if err := errors.Join(err, json.Unmarshal(text, &file)); err != nil {
		t.Fatal(err)
	}
	commands := map[string]uint8{
		"GET_TA_SHDR_DIGEST": quote.GetTAHeaderDigest, "HASH_TA_MEMORY": quote.HashTAMemory, "HASH_TEE_MEMORY": quote.HashTEEMemory,
	}
	quotes := map[uint8][]wire.Quote{}
	for _, q := range file.Quotes {
		command := commands[q.Command]
		quotes[command] = append(quotes[command], wire.Quote{
			Nonce: q.Nonce, Command: command, Exponent: big.NewInt(file.Exponent).Bytes(), Modulus: file.Modulus, Digest: q.Digest, Signature: q.Signature,
		})
	}
	if len(quotes) != len(commands) {
		t.Fatalf("the recorded quotes are of %d commands, and not of %d", len(quotes), len(commands))
	}
	return quotes
}

// A Signer stands in for the pseudo-TA of one device.
type Signer struct{ key *rsa.PrivateKey }

// NewSigner draws an attestation key.
func NewSigner(bits int) Signer {
	key, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		panic(err)
	}
	return Signer{key}
}

// Fingerprint is that of the attestation key.
func (s Signer) Fingerprint() string { return s.unsigned().KeyFingerprint() }

func (s Signer) unsigned() *wire.Quote {
	return &wire.Quote{Exponent: big.NewInt(int64(s.key.E)).Bytes(), Modulus: s.key.N.Bytes()}
}

// Quoting returns what answers a nonce with this digest, for wire.Evidence.Sign.
func (s Signer) Quoting(command uint8, digest wire.Digest) func(nonce []byte) *wire.Quote {
	return func(nonce []byte) *wire.Quote {
		signed := sha256.Sum256(slices.Concat(nonce, digest[:]))
		signature, err := rsa.SignPSS(rand.Reader, s.key, crypto.SHA256, signed[:], &rsa.PSSOptions{SaltLength: sha256.Size})
		if err != nil {
			panic(err)
		}
		q := s.unsigned()
		q.Nonce, q.Command, q.Digest, q.Signature = nonce, command, digest, signature
		return q
	}
}
