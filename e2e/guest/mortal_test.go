//go:build optee

package guest

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"encoding/pem"
	"os"
	"slices"
	"testing"
)

// withBrokenDivision returns the TA with a bug: each floating-point division is an illegal instruction.
// It runs like any other until a window closes over an average, and then OP-TEE kills it.
func withBrokenDivision(t *testing.T, signed []byte) []byte {
	// A signed TA is a header, a digest, a signature, its UUID and version, and an ELF file.
	const headerBytes, identityBytes = 20, 20
	signed = bytes.Clone(signed)
	digest := signed[headerBytes:][:sha256.Size]
	signature := signed[headerBytes+sha256.Size:][:binary.LittleEndian.Uint16(signed[18:])]
	body := signed[headerBytes+len(digest)+len(signature):]
	program := body[identityBytes:]

	const registers, scalarDivision, vectorDivision = 0x001f03ff, 0x1e601800, 0x6e60fc00
	text, broken := must(elf.NewFile(bytes.NewReader(program))).Section(".text"), 0
	for instruction := range slices.Chunk(program[text.Offset:][:text.Size], 4) {
		if code := binary.LittleEndian.Uint32(instruction) &^ registers; code == scalarDivision || code == vectorDivision {
			clear(instruction)
			broken++
		}
	}
	if broken == 0 {
		t.Fatal("the TA has no division to break")
	}

	block, _ := pem.Decode(must(os.ReadFile(os.Getenv("GUEST_TA_KEY"))))
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	if err != nil {
		key = must(x509.ParsePKCS8PrivateKey(block.Bytes)).(*rsa.PrivateKey)
	}
	sum := sha256.Sum256(slices.Concat(signed[:headerBytes], body))
	copy(digest, sum[:])
	copy(signature, must(rsa.SignPSS(rand.Reader, key, crypto.SHA256, digest, &rsa.PSSOptions{SaltLength: sha256.Size})))
	return signed
}
