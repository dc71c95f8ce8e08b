package wire

import (
	"crypto/sha256"
	"strings"
)

// A Nonce is the verifier's challenge.
type Nonce = Digest

// Evidence is a TA's answer to a challenge, signed by its device key.
type Evidence struct {
	Nonce   Nonce
	Backend Backend
	// Flavour is the TA's own word, like the back end and the build.
	Flavour Flavour
	Build   Digest
	Device  Public
	// Fleet and Node are what the TA was opened with. Every instance key derives from both.
	Fleet     Public
	Node      string
	Instances []InstanceKey
	// Quote is there only if the TEE can measure the TA. Package quote checks it.
	Quote *Quote
}

// An InstanceKey is the public key that a TA holds for one pipeline.
type InstanceKey struct {
	UID string
	Key Public
}

// A Quote is a digest that OP-TEE's attestation pseudo-TA signed together with its caller's nonce.
type Quote struct {
	// Nonce is not sent. In evidence it is the SHA-256 of all that comes before the quote.
	Nonce []byte
	// Command is what the caller says that it asked for. The signature does not cover it.
	Command uint8
	// Exponent and Modulus are the attestation key, big-endian.
	Exponent, Modulus []byte
	Digest            Digest
	Signature         []byte
}

// KeyFingerprint identifies the attestation key, in the form of Public.Fingerprint.
func (q *Quote) KeyFingerprint() string {
	var key encoder
	key.blob(q.Exponent)
	key.blob(q.Modulus)
	return "sha256:" + Digest(sha256.Sum256(key)).String()
}

// Evidence with a quote has this version. Without one it is still version 1, which every verifier reads.
const quotedVersion = 2

// OpenEvidence decodes evidence and checks that the device key in it signed it.
// Whether that key, or a quote, is to be believed is for the verifier to say.
func OpenEvidence(document []byte) (*Evidence, error) {
	signed := signedPart(document)
	d, found := bodyUpTo(quotedVersion, KindEvidence, signed)
	var evidence Evidence
	d.fill(evidence.Nonce[:])
	evidence.Backend, evidence.Flavour = splitBackend(d.text())
	d.fill(evidence.Build[:])
	evidence.Device, evidence.Fleet, evidence.Node = d.public(), d.public(), d.text()
	evidence.Instances = list(d, MaxInstances, func() InstanceKey { return InstanceKey{UID: d.text(), Key: d.public()} })
	if found == quotedVersion {
		evidence.Quote = d.quote(sha256.Sum256(signed[:len(signed)-len(d.rest)]))
	}
	if err := d.end(KindEvidence); err != nil {
		return nil, err
	}
	if err := evidence.Device.Verify(document); err != nil {
		return nil, err
	}
	return &evidence, nil
}

// The large TA adds this to the name of its back end, so a verifier that knows of no flavours refuses it too.
const luaSuffix = "+lua"

func splitBackend(name string) (Backend, Flavour) {
	if backend, ok := strings.CutSuffix(name, luaSuffix); ok {
		return Backend(backend), Lua
	}
	return Backend(name), Core
}

func joinBackend(backend Backend, flavour Flavour) string {
	if flavour == Lua {
		return string(backend) + luaSuffix
	}
	return string(backend)
}

// Each number of a quote has the bound of a name, which is that of OP-TEE's largest key: 4,096 bits.
func (d *decoder) quote(nonce Digest) *Quote {
	q := &Quote{Nonce: nonce[:], Command: d.u8(), Exponent: []byte(d.text()), Modulus: []byte(d.text())}
	d.fill(q.Digest[:])
	q.Signature = []byte(d.text())
	return q
}

// Sign encodes the evidence as a TA does, for a TEE that is not the real one, as in a test. Unless
// it is nil, quote is called with the nonce that a quote must have, and takes the place of e.Quote.
func (e *Evidence) Sign(device *Secret, quote func(nonce []byte) *Quote) []byte {
	document := begin(KindEvidence)
	document.raw(e.Nonce[:])
	document.text(joinBackend(e.Backend, e.Flavour))
	document.raw(e.Build[:])
	document.public(e.Device)
	document.public(e.Fleet)
	document.text(e.Node)
	document.count(len(e.Instances))
	for _, instance := range e.Instances {
		document.text(instance.UID)
		document.public(instance.Key)
	}
	if quote != nil {
		document[headerBytes-1] = quotedVersion
		nonce := sha256.Sum256(document)
		q := quote(nonce[:])
		document.u8(q.Command)
		document.blob(q.Exponent)
		document.blob(q.Modulus)
		document.raw(q.Digest[:])
		document.blob(q.Signature)
	}
	return device.sign(document)
}
