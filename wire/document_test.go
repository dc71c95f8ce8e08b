package wire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
)

// A format is one kind of document, with all that its recipient does to accept it.
type format struct {
	vector string
	// signer is nil for a document that is not signed.
	signer *Secret
	// decode leaves out a signature check that is the caller's to make.
	decode func(document []byte) error
}

func decoding[T any](decode func([]byte) (T, error)) func([]byte) error {
	return func(document []byte) error {
		_, err := decode(document)
		return err
	}
}

// formats holds every kind but a request and a ticket, which only the TA reads.
func formats() map[Kind]format {
	all := map[Kind]format{
		KindPlan:      {"plan-folds", fleetKey, decoding(func(document []byte) (*Plan, error) { return OpenPlan(fleetKey.Public(), document) })},
		KindHello:     {"hello", senderKey, decoding(DecodeHello)},
		KindEvidence:  {"evidence", deviceKey, decoding(OpenEvidence)},
		KindLaneStart: {"lane-start", instanceKey, decoding(DecodeLaneStart)},
		KindSegment:   {"segment-0", instanceKey, decoding(DecodeSegment)},
		KindFrame:     {"frame-narrow", nil, decoding(DecodeFrameHeader)},
		KindPart:      {"part-folds", nil, decoding(DecodePart)},
		KindParcel:    {"parcel-0", nil, decoding(DecodeParcel)},
		KindFetch:     {"fetch", nil, decoding(DecodeFetch)},
		KindChunk:     {"chunk", nil, decoding(ChunkOrigin)},
		KindControl:   {"control-join", nil, decoding(DecodeControl)},
		KindFailure:   {"failure", nil, decoding(DecodeFailure)},
		KindBundle:    {"bundle", nil, decoding(DecodeBundle)},
		KindGrant:     {"grant-publisher", nil, decoding(DecodeGrant)},
		KindMessage:   {"message-first", nil, decoding(DecodeMessageHeader)},
		KindLetter:    {"letter", instanceKey, decoding(openSampleLetter)},
		KindDelivery:  {"delivery-first", nil, decoding(sampleLetter().Open)},
	}
	for _, sample := range sampleStatements {
		all[sample.statement.kind()] = format{sample.name, sample.signer, decoding(sample.open)}
	}
	return all
}

// content returns the frozen document without its signature, and finish signs a changed one again.
func (f format) content(t testing.TB) []byte {
	if f.signer == nil {
		return vector(t, f.vector)
	}
	return signedPart(vector(t, f.vector))
}

func (f format) finish(content []byte) []byte {
	if f.signer == nil {
		return content
	}
	return f.signer.sign(slices.Clone(content))
}

func flipped(document []byte, at int) []byte {
	changed := slices.Clone(document)
	changed[at] ^= 1 << (at % 8)
	return changed
}

func TestEveryKindHasAVector(t *testing.T) {
	all := formats()
	all[KindRequest], all[KindTicket] = format{vector: "request-open"}, format{vector: "ticket-publisher"}
	for kind := range kindNames {
		equal(t, "kind of the vector", KindOf(vector(t, all[kind].vector)), kind)
	}
}

func TestEachChangedByteOfASignedDocumentIsRefused(t *testing.T) {
	for kind, f := range formats() {
		if f.signer == nil {
			continue
		}
		accept := f.decode
		if kind == KindHello || kind == KindLaneStart || kind == KindSegment {
			accept = f.signer.Public().Verify
		}
		document := vector(t, f.vector)
		equal(t, kind.String(), accept(document), nil)
		for at := range document {
			if err := accept(flipped(document, at)); !errors.Is(err, ErrSignature) && !errors.Is(err, ErrMalformed) {
				t.Errorf("%v with byte %d changed: %v", kind, at, err)
			}
		}
		if err := accept(readerKey1.sign(f.content(t))); !errors.Is(err, ErrSignature) {
			t.Errorf("%v signed by another key: %v", kind, err)
		}
	}
}

func TestEachChangedByteOfASealedPartIsRefused(t *testing.T) {
	document, columns := vector(t, "part-folds"), foldsPlan().Manifest.Columns
	key := must(must(DecodePart(document)).ResultKey(readerKey1))
	for at := range document {
		part, err := DecodePart(flipped(document, at))
		if err == nil {
			_, _, err = part.Open(key, columns)
		}
		if !errors.Is(err, ErrSeal) && !errors.Is(err, ErrMalformed) {
			t.Errorf("byte %d changed: %v", at, err)
		}
	}
}

func TestNoDocumentPassesAsAnotherKindOrVersion(t *testing.T) {
	for kind, f := range formats() {
		refused := func(at int, value byte, message string) {
			t.Helper()
			content := f.content(t)
			content[at] = value
			err := f.decode(f.finish(content))
			wantError(t, err, fmt.Sprintf("malformed %v: %s", kind, message))
			equal(t, "wraps ErrMalformed", errors.Is(err, ErrMalformed), true)
		}
		refused(0, 'X', "it is something else")
		newest := max(1, map[Kind]byte{KindEvidence: 2, KindFrame: 2, KindPlan: 3}[kind])
		for _, unknown := range []byte{0, newest + 1} {
			refused(3, unknown, fmt.Sprintf("it has format version %d, and this release reads version %d", unknown, newest))
		}
		for other := range kindNames {
			if other != kind {
				refused(2, byte(other), "it is something else")
			}
		}
	}
}

func TestADocumentThatIsCutOrHasBytesLeftOverIsRefused(t *testing.T) {
	// The others end in sealed bytes or in more documents, so only the next step can tell.
	for _, kind := range []Kind{KindPlan, KindHello, KindEvidence, KindLaneStart, KindControl, KindAppraisal, KindGrant, KindLetter} {
		f := formats()[kind]
		content := f.content(t)
		for size := 0; size < len(content); size += 1 + len(content)/200 {
			if err := f.decode(f.finish(content[:size])); !errors.Is(err, ErrMalformed) {
				t.Errorf("%v cut to %d bytes: %v", kind, size, err)
			}
		}
		if err := f.decode(f.finish(append(content, 0))); !errors.Is(err, ErrMalformed) {
			t.Errorf("%v with a byte more: %v", kind, err)
		}
	}
}

func TestADigestLeavesOutTheSignature(t *testing.T) {
	first, second := must(foldsPlan().Sign(fleetKey)), must(foldsPlan().Sign(fleetKey))
	equal(t, "same bytes", bytes.Equal(first, second), false)
	equal(t, "digest", DigestOfSigned(first), DigestOfSigned(second))
}

func TestAuditRecordsThatThisReleaseCannotRead(t *testing.T) {
	for message, plain := range map[string][]byte{
		"does not know codec 2":    {2},
		"an unknown record":        {0, 200, 0},
		"an index is out of range": {0, byte(RecordRelease), 0, 0x80, 0x10}, // slot 1024
		"a bad varint":             {0, byte(RecordRelease), 0, 0x80},
		"cut short":                {0, byte(RecordCite), 0, 1, 2, 3},
	} {
		_, err := decodeRecords(ID{}, plain)
		wantError(t, err, message)
	}
}

func TestAnIngestThatStoppedRecordsItsRows(t *testing.T) {
	equal(t, "records", must(decodeRecords(ID{}, []byte{0, byte(RecordIngest), 2, 4, 6, 8, 0, 10, 2, 12, 1})), []Record{{
		Kind: RecordIngest, UptimeMillis: 1, Sender: 2, Number: 3, Ingest: &IngestRecord{FromRow: 4, ToRow: 5, Outputs: []PaneArray{{6, -1}}},
	}})
}

func TestBundleOfVersion1(t *testing.T) {
	documents := [][]byte{vector(t, "plan-folds"), vector(t, "certificate")}
	equal(t, "documents", must(DecodeBundle(vector(t, "bundle"))), documents)
	bundle, rest := EncodeBundle(documents)
	equal(t, "bundle", bundle, vector(t, "bundle"))
	equal(t, "documents left", len(rest), 0)

	_, err := DecodeBundle(bundle[:len(bundle)-1])
	wantError(t, err, "cut short")
	bundle, _ = EncodeBundle([][]byte{[]byte("some text")})
	_, err = DecodeBundle(bundle)
	wantError(t, err, "not a document")
}

func TestBundlesFillToTheirLimit(t *testing.T) {
	document := func(size int) []byte { return append(begin(KindPart), make([]byte, size-headerBytes)...) }
	const fits = MaxBundleBytes - headerBytes - 4 - 100 - 4
	for second, wantLeft := range map[int]int{fits: 0, fits + 1: 1} {
		bundle, rest := EncodeBundle([][]byte{document(100), document(second)})
		equal(t, "documents left", len(rest), wantLeft)
		equal(t, "documents packed", len(must(DecodeBundle(bundle))), 2-wantLeft)
		equal(t, "within the limit", len(bundle) <= MaxBundleBytes, true)
	}
}
