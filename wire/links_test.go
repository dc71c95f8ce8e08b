package wire

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"os"
	"testing"
	"testing/cryptotest"
	"time"
)

// What testdata/v2/links.txt holds, and what testdata/v2/parcels.txt means. The Rust tests hold the TA to those bytes.

var (
	sampleOrigin = Origin{From: newYear, Until: newYear + 1, State: Stale, Trust: TrustDevelopment, Sealed: true, Verdict: 17, Results: 5, Bytes: 1<<53 + 1}
	sampleRun    = Run{Address: countingID(0xf0), Started: newYear, Previous: newYear - hour, Since: newYear - 2*hour, Horizon: newYear + minute, First: 9, Frames: 2}
	samplePeer   = &Peer{Instance: sampleInstance, Pipeline: "lab/rooms", Verdict: 17}
	sampleFetch  = Fetch{UID: sampleInstance.UID, Revision: 3, Sender: "pipeline:rooms:edge-1.lab", Started: newYear, Next: 1<<53 + 1, Session: counting(8)}
	followedJoin = Control{Join: &Join{UID: sampleInstance.UID, Hello: []byte("TLH\x01"), Offer: []byte("TLO\x01"), Followed: true}}
)

var linkStatements = []sampleStatement{
	sample("verdict-passed", Verdict{
		Instance: sampleInstance, Pipeline: "lab/rooms", Revision: 3, Number: 18, State: Partial, Passed: true, Trust: TrustHardware,
		Findings: []Finding{{Reason: "UpstreamPartial", Message: "it rests on another", Upstream: samplePeer, At: noon}},
		Handover: &Handover{
			From: Dawn, Until: newYear + 1, Before: newYear, After: Dusk, Stamp: newYear + minute, Results: 5, Bytes: 1<<53 + 1,
			Parcels: &Dispatch{Count: 6, Digest: counting(9), First: 40, Last: 41}, Runs: []Run{sampleRun},
		},
	}),
	sample("instance-report-linked", InstanceReport{
		Instance: sampleInstance, State: Stale, Reason: "HeldBack", Peer: samplePeer, ValidUntil: noon,
		Gave: []Flow{{Address: countingID(0xf0), Bytes: 9, Due: 4}}, Took: []Flow{{Address: countingID(0xe0), Node: "edge-2.lab", Bytes: 3}},
	}),
}

// linkedPlan is one of three workers that read foldsPlan. It has no window, and gives each row as it came.
func linkedPlan(partition int) *Plan {
	source := Source{Name: "rooms", Upstream: &Upstream{Name: "rooms", Workers: 3, By: []string{"room", "total"}}, Fields: []Field{
		{Name: "total", Type: Int64, From: "c3"}, {Name: "room", Type: String, From: "c0", MaxBytes: 16},
		{Name: "celsius", Type: Float64, From: "c6"}, {Name: "last", Type: Time, From: "c9"}, {Name: "ok", Type: Bool, From: "c10"}, NodeField,
	}}
	stage := Stage{FromSource: true}
	for column, kind := range []Type{Time, Int64, String, Float64, Time, Bool, String} {
		stage.Ops, stage.Sink.Columns = append(stage.Ops, Op{Code: OpColumn, A: uint16(column)}), append(stage.Sink.Columns, cellOf(column, kind))
	}
	plan := samplePlan(3, 2, Program{Stages: []Stage{stage}})
	plan.Program.Sources, plan.Manifest.Sources, plan.Manifest.Name = []Layout{source.Layout()}, []Source{source}, "total"
	plan.Manifest.Partition, plan.Manifest.Upstreams, plan.Manifest.Freshness = partition, map[string]string{"rooms": sampleInstance.UID}, time.Minute
	plan.Senders = []Sender{plan.Manifest.UpstreamSender(0, sampleInstance.Node, fleetKey.Public())}
	return plan
}

func outletsPlan() *Plan {
	plan := foldsPlan()
	for partition := range 3 {
		plan.Outlets = append(plan.Outlets, must(plan.OutletTo(linkedPlan(partition), 0, instanceKey.Public())))
	}
	return plan
}

// derivedForLinks are the vectors that have no randomness.
func derivedForLinks() map[string][]byte {
	var origin encoder
	origin.origin(sampleOrigin)
	plan := linkedPlan(1)
	address, hello := plan.Address(0, instanceKey.Public()), sampleRun.Hello(sampleInstance, "", Digest{})
	return map[string][]byte{
		"origin": origin, "schema": plan.Program.Sources[0].Schema[:], "address": address[:], "fetch": sampleFetch.Encode(),
		"run-incarnation": hello.Incarnation[:], "run-previous": hello.Previous[:], "control-join-followed": followedJoin.Encode(),
	}
}

func TestWriteVectorsOfLinks(t *testing.T) {
	if os.Getenv("TIDELOCK_VECTORS") != "write" {
		t.Skip("the vectors are frozen; testdata/README.md says how to write them")
	}
	cryptotest.SetGlobalRandom(t, 1)
	lines := derivedForLinks()
	lines["plan-outlets"], lines["plan-linked"] = must(outletsPlan().Sign(fleetKey)), must(linkedPlan(1).Sign(fleetKey))
	for _, sample := range linkStatements {
		lines[sample.name] = Sign(sample.signer, sample.statement)
	}
	writeVectors(t, "../v2/links.txt", "%x", lines)
}

func TestTheDocumentsOfLinksKeepTheirBytes(t *testing.T) {
	for name, fresh := range derivedForLinks() {
		equal(t, name, fresh, vector(t, name))
	}
	for name, want := range map[string]*Plan{"plan-outlets": outletsPlan(), "plan-linked": linkedPlan(1)} {
		frozen := vector(t, name)
		read := must(OpenPlan(fleetKey.Public(), frozen))
		equal(t, name, []any{read.Outlets, read.Senders, read.Manifest}, []any{want.Outlets, want.Senders, want.Manifest})
		equal(t, name+" written again", signedPart(must(want.Sign(fleetKey))), signedPart(frozen))
	}
	for _, sample := range linkStatements {
		equal(t, sample.name, must(sample.open(vector(t, sample.name))), sample.statement)
	}
	equal(t, "versions", []byte{vector(t, "plan-linked")[3], vector(t, "plan-outlets")[3]}, []byte{1, 2})
	equal(t, "request", must(DecodeFetch(vector(t, "fetch"))), sampleFetch)
	equal(t, "join", must(DecodeControl(vector(t, "control-join-followed"))), followedJoin)
}

func TestTheCentreSealsTheFramesThatTheTATook(t *testing.T) {
	hello := vector(t, "hello-centre")
	session := &Session{incarnation: must(DecodeHello(hello)).Incarnation, aead: sessionKey(hello).aead()}
	progress := Progress{WatermarkBefore: newYear, WatermarkAfter: newYear + hour, Stamp: newYear + 2*hour, Revision: 3}
	layout := linkedPlan(1).Program.Sources[0]
	for i := range 3 {
		cargo, frozen := Cargo{Origin: sampleOrigin, Time: newYear + 1, Node: sampleInstance.Node, Parcel: vector(t, fmt.Sprint("parcel-", i))}, vector(t, fmt.Sprint("frame-cargo-", i))
		equal(t, "frame", session.SealCargo(progress, cargo), frozen)
		equal(t, "its sequence, and whether it has rows", []any{must(DecodeFrameHeader(frozen)).Sequence, layout.HasRows(frozen)}, []any{uint64(i), true})
	}
	equal(t, "rows of a frame with no parcel", layout.HasRows(session.SealCargo(progress, Cargo{})), false)
}

// partitionOf follows docs/formats.md, for a string and an integer.
func partitionOf(room string, total int, partitions uint64) int {
	words := []uint64{uint64(len(room))}
	for padded := append([]byte(room), make([]byte, -len(room)&7)...); len(padded) > 0; padded = padded[8:] {
		words = append(words, binary.LittleEndian.Uint64(padded))
	}
	var hash uint64
	for _, word := range append(words, uint64(total), 0) {
		hash = (bits.RotateLeft64(hash, 32) ^ word) * 0x9e3779b97f4a7c15
	}
	return int(hash >> 32 * partitions >> 32)
}

func TestEachRowComesOutOfTheParcelOfItsPartition(t *testing.T) {
	want := make([][][]any, 3)
	for _, row := range [][]any{
		{newYear + 1, 1<<53 + 11, "lab", 20.5, newYear + 2*minute, true, "edge-1.lab"},
		{newYear + 1, nil, nil, nil, newYear + 3*minute, nil, "edge-1.lab"},
		{newYear + 1, -5, "großküche", -3.25, newYear + 5*minute, false, "edge-1.lab"},
	} {
		total, _ := row[1].(int)
		room, _ := row[2].(string)
		want[partitionOf(room, total, 3)] = append(want[partitionOf(room, total, 3)], row)
	}
	for i, outlet := range outletsPlan().Outlets {
		parcel := must(DecodeParcel(vector(t, fmt.Sprint("parcel-", i))))
		equal(t, "index and address", []any{parcel.Index, parcel.Address}, []any{uint32(i), outlet.Address})
		var rows [][]any
		if name := fmt.Sprint("part-linked-", i); vectorLines()[name] != "" {
			rows, _ = openPart(t, name, readerKey1, linkedPlan(i))
		}
		equal(t, fmt.Sprint("rows of partition ", i), rows, want[i])
	}
}

func TestNotesOnParcels(t *testing.T) {
	records := func(start, segment string) []Record {
		records := must(must(DecodeSegment(vector(t, segment))).Open(must(must(DecodeLaneStart(vector(t, start))).AuditKey(fleetKey))))
		for i := range records {
			records[i].UptimeMillis, records[i].SharedClock = 0, false
		}
		return records
	}
	var digests []Digest
	for i := range 3 {
		digests = append(digests, must(DecodeParcel(vector(t, fmt.Sprint("parcel-", i)))).Digest())
	}
	upstream, downstream := records("lane-start-outlets", "segment-dispatch"), records("lane-start-linked", "segment-origin")
	// A session, an ingest and a run come first.
	equal(t, "dispatch", upstream[3], Record{Kind: RecordDispatch, Parts: 3, Digest: ResultDigest(digests)})
	equal(t, "what follows it", upstream[4].Kind, RecordEmit)
	for frame := range 3 {
		equal(t, "origin", downstream[1+4*frame], Record{Kind: RecordOrigin, Number: uint64(frame), Origin: &sampleOrigin})
		equal(t, "what follows it", downstream[2+4*frame].Kind, RecordIngest)
	}
}

func TestAnOriginOfALaterReleaseReadsAsTheWorst(t *testing.T) {
	bytes := [originBytes]byte(vector(t, "origin"))
	bytes[40], bytes[41], bytes[42] = 4, 3, 2
	origin := decodeOrigin(bytes)
	equal(t, "origin", []any{origin.State, origin.Trust, origin.Sealed}, []any{Incorrect, TrustSimulated, false})
}
