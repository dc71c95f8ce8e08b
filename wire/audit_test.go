package wire

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// What testdata/v2/codec-1.txt means. The Rust tests hold the TA to those bytes.

// frozenSegments gives the lane start of each segment that is frozen in both codecs.
var frozenSegments = map[string]string{
	"segment-0": "lane-start", "segment-1": "lane-start", "segment-ops": "lane-start-ops",
	"segment-join": "lane-start-graph", "segment-spill": "lane-start-graph", "segment-emit": "lane-start-graph",
}

func frozenSegment(t testing.TB, start, name string) (*Segment, Key) {
	return must(DecodeSegment(vector(t, name))), must(must(DecodeLaneStart(vector(t, start))).AuditKey(fleetKey))
}

func plainOf(t testing.TB, start, name string) []byte {
	segment, key := frozenSegment(t, start, name)
	return must(key.open(segment.signed, segment.sealed, segment.Index, 0))
}

func recordsOf(t testing.TB, start, name string) []Record {
	segment, key := frozenSegment(t, start, name)
	return must(segment.Open(key))
}

func boundedRecords(t *testing.T, plain []byte) ([]Record, error) {
	t.Helper()
	return bounded(t, plain, func(plain []byte) ([]Record, error) { return decodeRecords(ID{}, plain) })
}

func TestBothCodecsGiveTheSameRecords(t *testing.T) {
	for name, start := range frozenSegments {
		equal(t, "codecs of "+name, []byte{plainOf(t, start, name)[0], plainOf(t, start, name+".codec-1")[0]}, []byte{0, 1})
		want := recordsOf(t, start, name)
		for i := range want {
			want[i].SharedClock = true
		}
		equal(t, "records of "+name, recordsOf(t, start, name+".codec-1"), want)
	}
}

func TestTheExtremesOfCodec1(t *testing.T) {
	want := []Record{
		{Kind: RecordIngest, UptimeMillis: 10_280, Number: 1, Ingest: &IngestRecord{ToRow: 103, Outputs: []PaneArray{{0, 100}}}},
		{Kind: RecordRelease, UptimeMillis: 10_290, Array: 1},
		{Kind: RecordIngest, UptimeMillis: 10_290, Number: 1, Ingest: &IngestRecord{
			FromRow: 103, Finished: true, Watermark: Dawn, Rows: 105, Rejected: math.MaxUint32, Late: 100, Outputs: []PaneArray{{1, 200}},
		}},
	}
	// The eighth id takes the place of the first, which must then be written out again.
	for _, lane := range []byte{1, 2, 3, 4, 5, 6, 7, 1, 8, 1, 8} {
		want = append(want, Record{Kind: RecordCite, UptimeMillis: 10_290, ID: ID(slices.Repeat([]byte{lane}, 16)), Number: uint64(lane) << 61})
	}
	for i := range want {
		want[i].SharedClock = true
	}
	equal(t, "records", recordsOf(t, "lane-start-extremes.codec-1", "segment-extremes.codec-1"), want)
}

// spell makes a segment's plaintext in codec 1 from its bits, in the order in which they are read.
func spell(text ...string) []byte {
	plain := []byte{1}
	for i, bit := range strings.ReplaceAll(strings.Join(text, ""), " ", "") {
		if i%8 == 0 {
			plain = append(plain, 0)
		}
		plain[len(plain)-1] |= byte(bit-'0') << (i % 8)
	}
	return plain
}

// Each begins a record of another kind, at the uptime that is predicted.
const (
	beginSession = "1 1000 1"
	beginIngest  = "1 0100 1"
	beginRelease = "1 0001 1"
	beginCite    = "1 1001 1"
	beginScan    = "1 0011 1"
	// sameAgain is a whole record, of the kind before and with every field as predicted.
	sameAgain = "0 1 0"
	// changed says that the first field has a new value. Its change follows, and then whether another field misses.
	changed = "1 1 1"
)

func TestRecordsThatBreakCodec1(t *testing.T) {
	equal(t, "a heartbeat", len(must(decodeRecords(ID{}, spell()))), 0)
	equal(t, "a release", must(decodeRecords(ID{}, spell(beginRelease, changed+"011 0 0"))), []Record{{Kind: RecordRelease, SharedClock: true, Array: 1}})
	for _, c := range []struct {
		message string
		plain   []byte
	}{
		{"cut short", spell(beginCite, "0 1 00000000")},
		{"cut short", spell(beginRelease, "0 1")},
		{"cut short", spell(beginRelease, "0 0 00000000")},
		{"cut short", spell(beginScan, changed, "0001 110 000000000 0")}, // with none of its 256 inputs
		{"an unknown record", spell(sameAgain)},
		{"cut short", spell("1 1111 1 0")},                                                   // a dispatch with no digest
		{"an index is out of range", spell("1 1111 1", changed, "001 10 000 0")},             // a fifth kind of note
		{"an index is out of range", spell(beginRelease, changed, "010 0")},                  // slot -1
		{"an index is out of range", spell(beginRelease, changed, "0001 101 00000000000 0")}, // slot 1024
		{"an index is out of range", spell(beginCite, "0 011 0")},                            // an id that was never written
		{"a number is too long", spell(beginRelease, changed, "0000001 010000", strings.Repeat("0", 64))},
		{"a number is too long", spell(beginRelease, changed, strings.Repeat("0", 200))},
		{"an index is out of range", spell(beginIngest, "1 0 0 1 1 011 0 0", "00000 000")}, // finished, with secrets of no known size
	} {
		_, err := boundedRecords(t, c.plain)
		wantError(t, err, c.message)
	}
}

func TestCodec1GivesNoMoreThanALaneCanRecord(t *testing.T) {
	const ownID, fullScan = "010", changed + "0001 110 000000000 0" // the scan has 256 inputs
	inputs := strings.Repeat("0", MaxScanInputs)
	for name, c := range map[string]struct {
		first, next string
		most        int
	}{
		"releases": {beginRelease + "0", sameAgain, maxEntries},
		"sessions": {beginSession + "0" + ownID + ownID, sameAgain + ownID + ownID, maxEntries},
		"scans":    {beginScan + fullScan + inputs, sameAgain + inputs, maxEntries / (1 + MaxScanInputs)},
	} {
		equal(t, name, len(must(boundedRecords(t, spell(c.first, strings.Repeat(c.next, c.most-1))))), c.most)
		_, err := boundedRecords(t, spell(c.first, strings.Repeat(c.next, c.most)))
		wantError(t, err, "more than a lane can have recorded")
	}
}
