// Package quote appraises what OP-TEE's attestation pseudo-TA signs, and predicts it from a TA's file. It is trusted.
//
// The pseudo-TA has three commands that sign, all with one key and over the same bytes: the caller's nonce and a
// digest. Only HASH_TA_MEMORY says anything of its caller, and Linux may ask for the other two with any nonce. So
// nothing but the digest shows which command made a quote, and only if it is one that Predict gave.
package quote

import (
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// The commands that sign, as OP-TEE's pta_attestation.h numbers them.
const (
	GetTAHeaderDigest = 1
	HashTAMemory      = 2
	HashTEEMemory     = 3
)

var commandNames = map[uint8]string{GetTAHeaderDigest: "GET_TA_SHDR_DIGEST", HashTEEMemory: "HASH_TEE_MEMORY"}

// OP-TEE can be built to make smaller keys, which protect nothing, but no larger ones.
const minKeyBits, maxKeyBits = 2048, 4096

// ErrWrongKind is wrapped by the error for a quote that is not of its caller's memory.
var ErrWrongKind = errors.New("the quote is of the wrong kind")

// Verify checks that the quote's own key signed its nonce and digest, and that it does not admit to being of another
// kind than HASH_TA_MEMORY. It is worth nothing until the caller has also found the key and the digest to be known ones.
func Verify(q *wire.Quote) error {
	modulus, exponent := new(big.Int).SetBytes(q.Modulus), new(big.Int).SetBytes(q.Exponent)
	if bits := modulus.BitLen(); bits < minKeyBits || bits > maxKeyBits {
		return fmt.Errorf("the attestation key has %d bits, and must have from %d to %d", bits, minKeyBits, maxKeyBits)
	}
	if exponent.BitLen() > 31 {
		return errors.New("the attestation key's exponent is too large")
	}
	key := &rsa.PublicKey{N: modulus, E: int(exponent.Int64())}
	signed := sha256.Sum256(slices.Concat(q.Nonce, q.Digest[:]))
	if rsa.VerifyPSS(key, crypto.SHA256, signed[:], q.Signature, &rsa.PSSOptions{SaltLength: sha256.Size}) != nil {
		return fmt.Errorf("%w on the quote: it was altered, or made for other evidence", wire.ErrSignature)
	}
	if name, known := commandNames[q.Command]; known {
		return fmt.Errorf("%w: anybody on the node may ask for %s, and only HASH_TA_MEMORY measures its caller", ErrWrongKind, name)
	}
	if q.Command != HashTAMemory {
		return fmt.Errorf("%w: command %d is not HASH_TA_MEMORY", ErrWrongKind, q.Command)
	}
	return nil
}
