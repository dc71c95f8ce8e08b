package wire

import (
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/hpke"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

const (
	pointBytes      = 65 // uncompressed P-256
	compressedBytes = 33
	signatureBytes  = 64 // r and s

	publicPrefix = "tl1:"
	secretPrefix = "tidelock-secret-1:"
)

var kem = hpke.DHKEM(ecdh.P256())

// Public is the public half of a fleet, client, device or instance key: one P-256 point that
// checks signatures, and another to seal to.
type Public struct{ Sign, Seal [pointBytes]byte }

// A Secret is the private half. Both of its keys derive from one seed.
type Secret struct {
	seed   [32]byte
	signer *ecdsa.PrivateKey
	opener hpke.PrivateKey
	public Public
}

// NewSecret draws a new key.
func NewSecret() *Secret {
	var seed [32]byte
	rand.Read(seed[:])
	return SecretFromSeed(seed)
}

// SecretFromSeed derives a key as the TA does: HKDF, and then DeriveKeyPair of RFC 9180.
func SecretFromSeed(seed [32]byte) *Secret {
	derive := func(label string) hpke.PrivateKey {
		return must(kem.DeriveKeyPair(must(hkdf.Key(sha256.New, seed[:], nil, label, 32))))
	}
	signing, opener := derive("tidelock/1 sign"), derive("tidelock/1 seal")
	return &Secret{
		seed:   seed,
		signer: must(ecdsa.ParseRawPrivateKey(elliptic.P256(), must(signing.Bytes()))),
		opener: opener,
		public: Public{Sign: [pointBytes]byte(signing.PublicKey().Bytes()), Seal: [pointBytes]byte(opener.PublicKey().Bytes())},
	}
}

// must is for calls into the standard library that fail only for sizes other than our constants.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Public returns the public half.
func (s *Secret) Public() Public { return s.public }

// Export returns the secret as one line of text, for a key file or a Kubernetes Secret.
func (s *Secret) Export() []byte {
	return []byte(secretPrefix + base64.RawURLEncoding.EncodeToString(s.seed[:]) + "\n")
}

// ParseSecret reads what Export wrote.
func ParseSecret(text []byte) (*Secret, error) {
	line := strings.TrimSpace(string(text))
	if strings.HasPrefix(line, publicPrefix) {
		return nil, errors.New("this is a public key, and the private one is needed")
	}
	encoded, ok := strings.CutPrefix(line, secretPrefix)
	seed, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if !ok || err != nil || len(seed) != 32 {
		return nil, fmt.Errorf("not a private key: one starts with %q and 43 more characters", secretPrefix)
	}
	return SecretFromSeed([32]byte(seed)), nil
}

// ParsePublic reads what Public.String wrote.
func ParsePublic(text string) (Public, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, secretPrefix) {
		return Public{}, errors.New("this is a private key, and the public one is needed")
	}
	encoded, ok := strings.CutPrefix(text, publicPrefix)
	points, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if !ok || err != nil || len(points) != 2*compressedBytes {
		return Public{}, fmt.Errorf("not a public key: one starts with %q and 88 more characters", publicPrefix)
	}
	var public Public
	for i, point := range []*[pointBytes]byte{&public.Sign, &public.Seal} {
		x, y := elliptic.UnmarshalCompressed(elliptic.P256(), points[i*compressedBytes:][:compressedBytes])
		if x == nil {
			return Public{}, errors.New("not a public key: a character of it is wrong")
		}
		point[0] = 4
		x.FillBytes(point[1:33])
		y.FillBytes(point[33:])
	}
	return public, nil
}

func (p Public) String() string {
	compress := func(point [pointBytes]byte) []byte { return append([]byte{2 | point[64]&1}, point[1:33]...) }
	return publicPrefix + base64.RawURLEncoding.EncodeToString(slices.Concat(compress(p.Sign), compress(p.Seal)))
}

// MarshalText writes the key as String does.
func (p Public) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the key as ParsePublic does.
func (p *Public) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePublic(string(text))
	return err
}

// Fingerprint is what a person compares to approve a key: "sha256:" and 64 hex digits.
func (p Public) Fingerprint() string {
	return "sha256:" + p.digest().String()
}

func (p Public) digest() Digest { return sha256.Sum256(slices.Concat(p.Sign[:], p.Seal[:])) }

func (e *encoder) public(p Public) {
	e.raw(p.Sign[:])
	e.raw(p.Seal[:])
}

func (d *decoder) public() (p Public) {
	for _, point := range []*[pointBytes]byte{&p.Sign, &p.Seal} {
		d.fill(point[:])
		if _, err := ecdh.P256().NewPublicKey(point[:]); err != nil {
			d.fail("a key is not on the curve")
		}
	}
	return p
}

// sign appends a signature to the document.
func (s *Secret) sign(document []byte) []byte {
	digest := sha256.Sum256(document)
	r, sum, err := ecdsa.Sign(rand.Reader, s.signer, digest[:])
	if err != nil {
		panic(err) // the system's random source never fails
	}
	var signature [signatureBytes]byte
	r.FillBytes(signature[:32])
	sum.FillBytes(signature[32:])
	return append(document, signature[:]...)
}

func (p Public) verify(signed, signature []byte) bool {
	key, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), p.Sign[:])
	if err != nil || len(signature) != signatureBytes {
		return false
	}
	digest := sha256.Sum256(signed)
	return ecdsa.Verify(key, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:]))
}
