package wire

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire/wiretest"
)

// No fuzzer can forge a signature or a seal, so these targets sign or seal what it gives them.

func onlyMalformed(t *testing.T, err error) {
	t.Helper()
	if err != nil && !errors.Is(err, ErrMalformed) {
		t.Errorf("the error does not wrap ErrMalformed: %v", err)
	}
}

// bounded is wiretest.Bounded for a decoder.
func bounded[T any](t *testing.T, input []byte, decode func([]byte) (T, error)) (value T, err error) {
	t.Helper()
	wiretest.Bounded(t, len(input), func() { value, err = decode(input) })
	return value, err
}

func FuzzDocuments(f *testing.F) {
	all := formats()
	for kind, format := range all {
		f.Add(byte(kind), format.content(f))
	}
	f.Add(byte(KindPlan), signedPart(vector(f, "plan-outlets")))
	f.Add(byte(KindPlan), signedPart(vector(f, "plan-relay")))
	f.Add(byte(KindControl), vector(f, "control-answer-listed"))
	f.Fuzz(func(t *testing.T, kind byte, content []byte) {
		format, ok := all[Kind(kind)]
		if !ok {
			t.Skip()
		}
		var err error
		wiretest.Bounded(t, len(content), func() { err = format.decode(format.finish(content)) })
		// Evidence names the key that signs it, and the fuzzer can change that. FuzzDelivery gets past a delivery's seal.
		sealed := Kind(kind) == KindLetter || Kind(kind) == KindDelivery
		if (Kind(kind) != KindEvidence || !errors.Is(err, ErrSignature)) && (!sealed || !errors.Is(err, ErrSeal)) {
			onlyMalformed(t, err)
		}
	})
}

func FuzzProgram(f *testing.F) {
	f.Add(foldsPlan().Program.Encode())
	f.Add(opsPlan().Program.Encode())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		program, err := bounded(t, encoded, decodeProgram)
		if onlyMalformed(t, err); err == nil {
			equal(t, "program written again", program.Encode(), encoded)
		}
	})
}

func FuzzRecords(f *testing.F) {
	for name, start := range frozenSegments {
		f.Add(plainOf(f, start, name))
		f.Add(plainOf(f, start, name+".codec-1"))
	}
	f.Add(plainOf(f, "lane-start-extremes.codec-1", "segment-extremes.codec-1"))
	f.Add(plainOf(f, "lane-start-outlets", "segment-dispatch"))
	f.Add(plainOf(f, "lane-start-linked", "segment-origin"))
	f.Add(plainOf(f, "lane-start-relay", "segment-relay"))
	f.Fuzz(func(t *testing.T, plain []byte) {
		records, err := boundedRecords(t, plain)
		onlyMalformed(t, err)
		// The verifier indexes with these.
		for _, r := range records {
			last := MaxLaneArrays - 1
			if r.Kind == RecordRun || r.Kind == RecordExport || r.Kind == RecordEmit {
				last = Scanned
			}
			if min(r.Sender, r.Array, r.From, r.Stage) < 0 || r.Sender >= MaxSenders || max(r.Array, r.From) > last || r.Stage >= MaxStages {
				t.Errorf("an index is out of range in %+v", r)
			}
		}
	})
}

func FuzzRows(f *testing.F) {
	for name, plan := range map[string]*Plan{"part-folds": foldsPlan(), "part-ops": opsPlan()} {
		part := must(DecodePart(vector(f, name)))
		var types []byte
		for _, column := range plan.Manifest.Columns {
			types = append(types, byte(column.Type))
		}
		f.Add(types, must(must(part.ResultKey(readerKey1)).open(part.document, part.sealed, 0, 0)))
	}
	f.Fuzz(func(t *testing.T, types, plain []byte) {
		var columns []Column
		for _, kind := range types[:min(len(types), MaxColumns)] {
			columns = append(columns, Column{Type: Type(kind)})
		}
		header := append(begin(KindPart), make([]byte, len(ID{})+8+4+2)...)
		part := must(DecodePart(Key{}.aead().Seal(slices.Clone(header), nonce(0, 0), plain, header)))
		rows, err := bounded(t, plain, func([]byte) ([][]Value, error) {
			rows, _, err := part.Open(Key{}, columns)
			return rows, err
		})
		onlyMalformed(t, err)
		for _, row := range rows {
			equal(t, "values in a row", len(row), len(columns))
		}
	})
}

func FuzzDelivery(f *testing.F) {
	letter, frozen := sampleLetter(), vector(f, "delivery-first")
	must(letter.Open(frozen))
	header := frozen[:headerBytes+len(ID{})+8]
	f.Add(must(letter.aead.Open(nil, nonce(1, 0), frozen[len(header):], header)))
	f.Fuzz(func(t *testing.T, plain []byte) {
		delivery, err := bounded(t, letter.aead.Seal(slices.Clone(header), nonce(1, 0), plain, header), letter.Open)
		if onlyMalformed(t, err); err == nil {
			equal(t, "what is wrong with its topic", CheckTopic(delivery.Topic), nil)
		}
	})
}

func FuzzPacket(f *testing.F) {
	f.Add(vector(f, "packet-first"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		key, sealed, err := SplitPacket(packet)
		if onlyMalformed(t, err); err == nil && len(packet) <= MaxPacketBytes {
			RunOf(key)
			equal(t, "packet written again", Packet(key, sealed), packet)
		}
	})
}

func FuzzAccessPage(f *testing.F) {
	f.Add(vector(f, "access-page"))
	f.Fuzz(func(t *testing.T, page []byte) {
		list, err := bounded(t, page, func(page []byte) (*AccessList, error) { return OpenAccessList(sampleAccess.Root(), [][]byte{page}) })
		if err == nil {
			equal(t, "grants", list.Grants, sampleAccess.Grants)
		}
	})
}

func FuzzReplies(f *testing.F) {
	for _, call := range []string{"ingest", "merge", "export", "emit"} {
		f.Add(vector(f, call+".replies"))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		replies, err := bounded(t, output, func(output []byte) ([]Reply, error) {
			replies, _, err := DecodeReplies(output)
			return replies, err
		})
		onlyMalformed(t, err)
		for _, reply := range replies {
			reply.Reference()
			reply.Wanted()
			reply.FreeBytes()
			reply.Issued()
			reply.IngestedUnder(2)
			if _, outputs := reply.Ingested(); len(outputs) > 1+len(reply.Answer)/16 {
				t.Errorf("%d bytes gave %d arrays", len(reply.Answer), len(outputs))
			}
		}
	})
}

func FuzzLoginToken(f *testing.F) {
	now := time.Unix(1_800_000_000, 0)
	f.Add([]byte(readerKey1.LoginToken(fleetKey.Public(), now)))
	f.Fuzz(func(t *testing.T, token []byte) {
		key, err := bounded(t, token, func(token []byte) (Public, error) { return OpenLoginToken(string(token), fleetKey.Public(), now) })
		if err == nil {
			equal(t, "the signing key that logged in", key.Sign, readerKey1.Public().Sign)
		}
	})
}

func TestASegmentHoldsNoMoreThanALaneCanRecord(t *testing.T) {
	release := []byte{byte(RecordRelease), 0, 0}
	most := append([]byte{0}, slices.Repeat(release, maxRecordsBytes/len(release))...)
	equal(t, "records", len(must(boundedRecords(t, most))), maxRecordsBytes/len(release))
	_, err := decodeRecords(ID{}, append(most, release...))
	wantError(t, err, "more than a lane can have recorded")
}

func FuzzKeyText(f *testing.F) {
	f.Add(fleetKey.Public().String())
	f.Add(string(fleetKey.Export()))
	f.Fuzz(func(t *testing.T, text string) {
		// A key has one spelling, apart from white space.
		bare := strings.Join(strings.Fields(text), "")
		if public, err := ParsePublic(text); err == nil {
			equal(t, "public key", public.String(), bare)
		}
		if secret, err := ParseSecret([]byte(text)); err == nil {
			equal(t, "secret", string(secret.Export()), bare+"\n")
		}
	})
}
