package wire

import (
	"math"
	"os"
	"testing"
	"testing/cryptotest"
)

// What testdata/v2/inputs.txt holds, and what testdata/v2/scans.txt means. The Rust tests hold the TA to those bytes.

// graphPlan has every part of a program of version 2. It pairs each room's three warmest rows with its first and last
// temperature and their spread, and adds the window before's output. The grid is an hour ahead from 01:00 on.
func graphPlan() *Plan {
	const when, celsius, room = 0, 1, 2
	const warmest, summary, pairs, state, output = 0, 1, 2, 3, 4
	loads := func(columns ...uint16) (ops []Op) {
		for _, column := range columns {
			ops = append(ops, Op{Code: OpColumn, A: column})
		}
		return ops
	}
	var sink Sink
	for register, kind := range []Type{String, Float64, Float64, Float64, Float64, Int64, Bool} {
		sink.Columns = append(sink.Columns, cellOf(register, kind))
	}
	key, value, all := cellOf(room, String), cellOf(celsius, Float64), loads(0, 1, 2, 3, 4, 5, 6)
	return samplePlan(3, 2, Program{Size: 3 * hour, Every: hour, Shifts: []Shift{{0, 0}, {newYear + hour, hour}}, Stages: []Stage{
		warmest: {FromSource: true, Ops: loads(0, 5, 6), Sink: Sink{
			Columns: []Cell{key, value}, Order: []Direction{Ascending, Descending}, Limit: 3, Per: 1,
		}},
		summary: {FromSource: true, Ops: loads(0, 5, 6), Sink: Sink{
			Grouped: true, Columns: []Cell{key}, Folds: []Fold{{First, value, when}, {Last, value, when}, {Stddev, value, 0}},
		}},
		pairs:  {From: warmest, Join: 1 << summary, Keys: 1, Ops: append(loads(0, 1, 3, 4, 5, 6), Op{Code: OpIntact}), Sink: sink},
		state:  {From: output, Previous: true, Ops: all, Sink: sink},
		output: {From: pairs, Also: 1 << state, Ops: all, Sink: sink},
	}})
}

func TestWriteVectorsOfVersion2(t *testing.T) {
	if os.Getenv("TIDELOCK_VECTORS") != "write" {
		t.Skip("the vectors are frozen; testdata/README.md says how to write them")
	}
	cryptotest.SetGlobalRandom(t, 1)
	writeVectors(t, "../v2/inputs.txt", "%x", map[string][]byte{"plan-graph": must(graphPlan().Sign(fleetKey))})
}

func TestAProgramOfVersion2KeepsItsBytes(t *testing.T) {
	frozen := vector(t, "plan-graph")
	equal(t, "program", must(OpenPlan(fleetKey.Public(), frozen)).Program, graphPlan().Program)
	equal(t, "bytes", signedPart(must(graphPlan().Sign(fleetKey))), signedPart(frozen))
}

func TestAGraphGivesItsRows(t *testing.T) {
	rows, failedStep := openPart(t, "part-graph", readerKey1, graphPlan())
	equal(t, "failed step", failedStep, -1)
	// The lab had 20.5, 21.5 and 18 degrees, whose variance is 3.25.
	spread := math.Sqrt(3.25)
	equal(t, "rows", rows, [][]any{
		{"", 1.0, 1.0, 1.0, nil, 0, true},
		{"großküche", -3.25, -3.25, -3.25, nil, 0, true},
		{"lab", 21.5, 20.5, 18.0, spread, 0, true},
		{"lab", 20.5, 20.5, 18.0, spread, 1, true},
		{"lab", 18.0, 20.5, 18.0, spread, 2, true},
		{"test rig", 1.0, 1.0, 1.0, nil, 0, true},
		{nil, nil, nil, nil, nil, 0, true},
	})
}

func TestCommandsAndRepliesOfScans(t *testing.T) {
	input := func(array Reference) Command { return Command{Kind: CommandInput, Array: array, Spent: true} }
	sealed := func(chunk []byte) Command { return Command{Kind: CommandInput, Document: chunk} }
	run := func(stage int) Command { return Command{Kind: CommandRun, Stage: stage, Time: newYear} }
	lane := must(DecodeLaneStart(vector(t, "lane-start-graph"))).Lane

	replies, _ := replay(t, "scan-ingest", Command{Kind: CommandSession, Sender: 1, Time: newYear - 1, Document: vector(t, "hello")},
		Command{Kind: CommandIngest, Sender: 1, Document: vector(t, "frame-narrow")},
		Command{Kind: CommandIngest, Sender: 1, Document: vector(t, "frame-wide")})
	watermark, made := replies[2].IngestedUnder(2)
	equal(t, "watermark", watermark, newYear+2*hour)
	equal(t, "panes", made, []PaneReference{
		{newYear, made[0].Array, 0}, {newYear + 2*hour, made[1].Array, 0}, {newYear, made[2].Array, 1}, {newYear + 2*hour, made[3].Array, 1},
	})

	replies, _ = replay(t, "scan-pack", input(made[0].Array), input(made[1].Array), Command{Kind: CommandExport}, Command{Kind: CommandUsage})
	packed := replies[2].Answer
	equal(t, "packed chunk", must(DecodeChunkHeader(packed)), ChunkHeader{Origin: ExportID{lane, 0}, Last: true, Packed: true})
	// Each of the four arrays took one block of 512 bytes, and the two with groups had indexes of that size.
	if peak, free := replies[3].PeakBytes(), replies[3].FreeBytes(); peak < 6*512 || peak > 12*512 || free < sampleBudget/8 || free > sampleBudget/2 {
		t.Errorf("the lane had a peak of %d bytes, and %d free", peak, free)
	}

	right := func(array Reference) Command { return Command{Kind: CommandInput, Array: array, Right: true} }
	replies, _ = replay(t, "scan-join", sealed(packed), right(made[2].Array), right(made[3].Array), run(2), run(3), Command{Kind: CommandFlush})
	replies, segments := replay(t, "scan-spill", input(replies[4].Reference()), Command{Kind: CommandInput, Array: replies[3].Reference()},
		run(4), Command{Kind: CommandNext}, Command{Kind: CommandNext}, Command{Kind: CommandFlush})
	equal(t, "segments of the spill", segments, [][]byte{vector(t, "segment-spill")})
	first, second := replies[2].Answer, replies[3].Answer
	equal(t, "statuses of the spill", []Status{replies[2].Status, replies[3].Status, replies[4].Status}, []Status{StatusMore, StatusMore, StatusDone})
	equal(t, "first chunk", must(DecodeChunkHeader(first)), ChunkHeader{Origin: ExportID{lane, 1}, Packed: true})
	equal(t, "second chunk", must(DecodeChunkHeader(second)), ChunkHeader{Origin: ExportID{lane, 1}, Index: 1, Last: true, Packed: true})
	equal(t, "what is not sealed", replies[4].Reference(), 0)

	replies, _ = replay(t, "scan-wants", sealed(first), Command{Kind: CommandEmit, Time: newYear, Last: true})
	wantedInput, wantedChunk := replies[1].Wanted()
	equal(t, "what is wanted", []int{int(replies[1].Status), wantedInput, wantedChunk}, []int{int(StatusWants), 0, 1})
	replies, segments = replay(t, "scan-supply",
		Command{Kind: CommandSupply, Document: second}, Command{Kind: CommandSettle, Time: newYear + hour}, Command{Kind: CommandFlush})
	equal(t, "part", replies[0], Reply{Status: StatusDone, Answer: vector(t, "part-graph")})
	equal(t, "segments of the emit", segments, [][]byte{vector(t, "segment-emit")})
}

func TestRecordsOfScans(t *testing.T) {
	start := must(DecodeLaneStart(vector(t, "lane-start-graph")))
	records := func(segment string) []Record {
		records := must(must(DecodeSegment(vector(t, segment))).Open(must(start.AuditKey(fleetKey))))
		for i := range records {
			records[i].UptimeMillis = 0
		}
		return records
	}
	sealed := func(number uint64) Input { return Input{Sealed: true, Export: ExportID{start.Lane, number}} }
	wide := func(stage int, outputs ...PaneArray) Record {
		return Record{Kind: RecordIngest, Sender: 1, Number: 1, Ingest: &IngestRecord{
			Stage: stage, Finished: true, Watermark: newYear + 2*hour, Stamp: newYear + 112*minute, Rows: 4, Late: 1, Outputs: outputs,
		}}
	}
	// The session and the first frame's two records come before these.
	equal(t, "records of the join", records("segment-join")[3:], []Record{
		wide(0, PaneArray{0, newYear}, PaneArray{2, newYear + 2*hour}),
		wide(1, PaneArray{1, newYear}, PaneArray{3, newYear + 2*hour}),
		{Kind: RecordScan, Inputs: []Input{{Array: 0, Spent: true}, {Array: 2, Spent: true}}},
		{Kind: RecordExport, Array: Scanned, Number: 0},
		{Kind: RecordScan, Inputs: []Input{sealed(0), {Array: 1, Right: true}, {Array: 3, Right: true}}},
		{Kind: RecordRun, Stage: 2, Window: newYear, From: Scanned, Array: 0},
		{Kind: RecordScan},
		{Kind: RecordRun, Stage: 3, Window: newYear, From: Scanned, Array: 2},
	})
	equal(t, "records of the spill", records("segment-spill"), []Record{
		{Kind: RecordScan, Inputs: []Input{{Array: 2, Spent: true}, {Array: 0}}},
		{Kind: RecordSpill, Number: 1, Parts: 1},
		{Kind: RecordRun, Stage: 4, Window: newYear, From: Scanned, Array: Scanned},
	})
	part := must(DecodePart(vector(t, "part-graph")))
	equal(t, "records of the emit", records("segment-emit"), []Record{
		{Kind: RecordScan, Inputs: []Input{sealed(1)}},
		{Kind: RecordEmit, Window: newYear, Array: Scanned, Parts: 1, Digest: ResultDigest([]Digest{part.Digest()})},
		{Kind: RecordSettle, Window: newYear + hour},
	})
}
