package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
)

// Every document starts with "TL", its kind and its version. Signatures and seals cover that
// header, so it is also the label that keeps one kind of document from passing as another.
const (
	headerBytes = 4
	version     = 1
)

// Kind says what a document is.
type Kind uint8

// The kinds of document. The values are part of the format.
const (
	KindPlan           Kind = 'P'
	KindHello          Kind = 'H'
	KindOffer          Kind = 'O'
	KindFrame          Kind = 'F'
	KindControl        Kind = 'c'
	KindEvidence       Kind = 'E'
	KindLaneStart      Kind = 'L'
	KindSegment        Kind = 'S'
	KindPart           Kind = 'R'
	KindParcel         Kind = 'T'
	KindFetch          Kind = 'g'
	KindChunk          Kind = 'A'
	KindRequest        Kind = 'Q'
	KindBundle         Kind = 'B'
	KindAdmission      Kind = 'a'
	KindAppraisal      Kind = 'p'
	KindCertificate    Kind = 'C'
	KindVerdict        Kind = 'V'
	KindNodeReport     Kind = 'n'
	KindInstanceReport Kind = 'i'
	KindArchive        Kind = 'x'
	KindLogin          Kind = 'l'
	KindFailure        Kind = 'f'
	KindSnapshot       Kind = 's'
	KindRoster         Kind = 'r'

	KindAcknowledgement Kind = 'k'

	KindGrant    Kind = 'G'
	KindTicket   Kind = 'Y'
	KindLetter   Kind = 'K'
	KindMessage  Kind = 'M'
	KindDelivery Kind = 'D'
)

var kindNames = map[Kind]string{
	KindPlan: "plan", KindHello: "hello", KindOffer: "offer", KindFrame: "frame", KindControl: "control message",
	KindEvidence: "evidence", KindLaneStart: "lane start", KindSegment: "audit segment",
	KindPart: "result part", KindChunk: "sealed array", KindRequest: "request", KindBundle: "bundle", KindAdmission: "admission",
	KindAppraisal: "appraisal", KindCertificate: "instance certificate", KindVerdict: "verdict",
	KindNodeReport: "node report", KindInstanceReport: "instance report", KindArchive: "evidence index",
	KindLogin: "login", KindFailure: "notice of failure", KindSnapshot: "snapshot", KindRoster: "roster",
	KindAcknowledgement: "acknowledgement", KindParcel: "parcel", KindFetch: "request for frames",
	KindGrant: "grant", KindTicket: "ticket", KindLetter: "letter", KindMessage: "message", KindDelivery: "delivery",
}

func (k Kind) String() string {
	if name, ok := kindNames[k]; ok {
		return name
	}
	return "unknown document"
}

// KindOf returns what a document claims to be, or 0.
func KindOf(document []byte) Kind {
	if len(document) < headerBytes || string(document[:2]) != "TL" {
		return 0
	}
	return Kind(document[2])
}

func begin(kind Kind) encoder { return encoder{'T', 'L', byte(kind), version} }

// body returns a decoder for what follows the header, which must be of this kind.
func body(kind Kind, document []byte) *decoder {
	d, _ := bodyUpTo(version, kind, document)
	return d
}

// bodyUpTo is body for a kind that has several versions. It also returns the document's.
func bodyUpTo(newest uint8, kind Kind, document []byte) (*decoder, uint8) {
	d := &decoder{rest: document}
	switch header := d.take(headerBytes); {
	case KindOf(header) != kind:
		d.fail("it is something else")
	case header[3] < version || header[3] > newest:
		d.fail(fmt.Sprintf("it has format version %d, and this release reads version %d", header[3], newest))
	default:
		return d, header[3]
	}
	return d, 0
}

// ErrSignature is wrapped by errors about a document that the expected key did not sign.
var ErrSignature = errors.New("bad signature")

// signedPart returns a signed document without its signature.
func signedPart(document []byte) []byte { return document[:max(0, len(document)-signatureBytes)] }

// Verify checks that the document ends with this key's signature over the rest of it.
func (p Public) Verify(document []byte) error {
	signed := signedPart(document)
	if !p.verify(signed, document[len(signed):]) {
		return fmt.Errorf("%w on %v", ErrSignature, KindOf(document))
	}
	return nil
}

// A Digest is a SHA-256 hash.
type Digest [sha256.Size]byte

// DigestOfSigned identifies a signed document. It leaves out the signature, which ECDSA lets anyone vary.
func DigestOfSigned(document []byte) Digest { return sha256.Sum256(signedPart(document)) }

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText writes the digest in hex.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads the digest from hex.
func (d *Digest) UnmarshalText(text []byte) error { return fromHex(d[:], text) }

// An ID is the random name of a lane start or of a sender's incarnation.
type ID [16]byte

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText writes the ID in hex.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads the ID from hex.
func (id *ID) UnmarshalText(text []byte) error { return fromHex(id[:], text) }

func fromHex(into, text []byte) error {
	if len(text) != 2*len(into) {
		return fmt.Errorf("%w: want %d hex digits, got %d", ErrMalformed, 2*len(into), len(text))
	}
	_, err := hex.Decode(into, text)
	return err
}

// A Statement is a signed document that no TA reads. Its body is JSON, so a
// release can add fields to it without a new version.
type Statement interface{ kind() Kind }

// Sign encodes a statement and signs it.
func Sign(signer *Secret, statement Statement) []byte {
	return signer.sign(encodeJSON(statement.kind(), statement))
}

// Open checks a statement's signature and decodes it.
func Open[T Statement](signer Public, document []byte) (T, error) {
	var statement T
	if err := signer.Verify(document); err != nil {
		return statement, err
	}
	err := decodeJSON(statement.kind(), signedPart(document), &statement)
	return statement, err
}

func encodeJSON(kind Kind, value any) []byte { return append(begin(kind), mustJSON(value)...) }

func mustJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // this package's types hold nothing that JSON cannot express
	}
	return text
}

func decodeJSON(kind Kind, document []byte, into any) error {
	d := body(kind, document)
	if err := json.Unmarshal(d.take(len(d.rest)), into); err != nil {
		d.fail(err.Error())
	}
	return d.end(kind)
}
