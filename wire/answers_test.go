package wire

import (
	"crypto/sha256"
	"errors"
	"testing"
)

// What testdata/v1/ta.txt means. The Rust tests hold the TA to those bytes.

// cells turns rows into the Go values that the samples use.
func cells(rows [][]Value, columns []Column) (table [][]any) {
	for _, row := range rows {
		cells := make([]any, len(row))
		for i, value := range row {
			switch kind := columns[i].Type; {
			case value.Null():
			case kind == Bool:
				cells[i] = value.Bool()
			case kind == Float64:
				cells[i] = value.Float()
			case kind == String:
				cells[i] = string(value.Text())
			case kind == Time:
				cells[i] = value.Int()
			default:
				cells[i] = int(value.Int())
			}
		}
		table = append(table, cells)
	}
	return table
}

func openPart(t *testing.T, name string, reader *Secret, plan *Plan) (table [][]any, failedStep int) {
	t.Helper()
	part := must(DecodePart(vector(t, name)))
	rows, failedStep, err := part.Open(must(part.ResultKey(reader)), plan.Manifest.Columns)
	if err != nil {
		t.Fatal(err)
	}
	return cells(rows, plan.Manifest.Columns), failedStep
}

func TestEvidenceOfVersion1(t *testing.T) {
	document := vector(t, "evidence")
	equal(t, "evidence", must(OpenEvidence(document)), &Evidence{
		Nonce: counting(0xc0), Backend: Simulated, Build: Digest(document[49:]), Device: deviceKey.Public(), Fleet: fleetKey.Public(),
		Node: "edge-1.lab", Instances: []InstanceKey{{UID: sampleInstance.UID, Key: instanceKey.Public()}},
	})
}

func TestEveryFoldGivesItsValueToEachReader(t *testing.T) {
	for _, reader := range []*Secret{readerKey1, readerKey2} {
		rows, failedStep := openPart(t, "part-folds", reader, foldsPlan())
		equal(t, "failed step", failedStep, -1)
		equal(t, "rows", rows, [][]any{
			{"lab", 4, 3, 1<<53 + 17, 3.0, 1.25, 20.0, 18.0, "lab", newYear + 110*minute, true},
			{nil, 1, 0, nil, nil, nil, nil, nil, nil, newYear + 3*minute, nil},
			{"großküche", 1, 1, -5, 1.5, 7.0, -3.25, -3.25, "großküche", newYear + 5*minute, false},
			{"", 1, 1, 2, nil, 2.0, 1.0, 1.0, "", newYear + 111*minute, true},
		})
	}
}

func TestEveryOpGivesItsValue(t *testing.T) {
	var want []any
	for _, op := range sampleOps {
		want = append(want, op.want)
	}
	rows, failedStep := openPart(t, "part-ops", readerKey1, opsPlan())
	equal(t, "failed step", failedStep, 1)
	equal(t, "rows", rows, [][]any{want})
}

func TestAWindowThatOverflowedHasNoRowsAndTheSameSize(t *testing.T) {
	rows, failedStep := openPart(t, "part-failed", readerKey1, foldsPlan())
	equal(t, "failed step", failedStep, 1)
	equal(t, "rows", rows, nil)
	equal(t, "size", len(vector(t, "part-failed")), len(vector(t, "part-folds")))
}

func TestAFrameFromBeforeTheEpochIsRecordedAsCarried(t *testing.T) {
	key := must(must(DecodeLaneStart(vector(t, "lane-start-ops"))).AuditKey(fleetKey))
	records := must(must(DecodeSegment(vector(t, "segment-ops"))).Open(key))
	equal(t, "ingest without a window", records[1].Ingest, &IngestRecord{
		Finished: true, Carried: true, Stamp: newYear + 6*minute, Rows: 5, Rejected: 2, Outputs: []PaneArray{{0, 0}},
	})
}

func TestOnlyReadersOpenAResult(t *testing.T) {
	part, start := must(DecodePart(vector(t, "part-folds"))), must(DecodeLaneStart(vector(t, "lane-start")))
	for _, other := range []*Secret{fleetKey, senderKey} {
		if _, err := part.ResultKey(other); !errors.Is(err, ErrSeal) {
			t.Errorf("a key that is no reader's got %v", err)
		}
	}
	if _, _, err := part.Open(must(start.AuditKey(fleetKey)), foldsPlan().Manifest.Columns); !errors.Is(err, ErrSeal) {
		t.Errorf("the audit key got %v", err)
	}
	_, _, err := part.Open(must(part.ResultKey(readerKey1)), foldsPlan().Manifest.Columns[:3])
	wantError(t, err, "a row does not match its columns")
}

func TestAuditChainOfVersion1(t *testing.T) {
	previous := vector(t, "lane-start")
	start := must(DecodeLaneStart(previous))
	equal(t, "signature of the lane start", instanceKey.Public().Verify(previous), nil)
	equal(t, "plan", start.Plan, DigestOfSigned(vector(t, "plan-folds")))
	part := must(DecodePart(vector(t, "part-folds")))
	equal(t, "result", part.ResultID, ResultID{Lane: start.Lane})
	equal(t, "export", must(ChunkOrigin(vector(t, "chunk"))), ExportID{Lane: start.Lane})
	partDigest := sha256.Sum256(vector(t, "part-folds"))
	equal(t, "digest of the result", ResultDigest([]Digest{part.Digest()}), sha256.Sum256(partDigest[:]))

	hello := sampleHello()
	for index, want := range []struct {
		name    string
		records []Record
	}{
		{"segment-0", []Record{
			{Kind: RecordSession, UptimeMillis: 30, Sender: 1, ID: hello.Incarnation, Session: &SessionRecord{
				Previous: hello.Previous, Started: newYear - 1, Horizon: newYear - hour, Floor: newYear - hour,
			}},
			{Kind: RecordIngest, UptimeMillis: 30, Sender: 1, Number: 0, Ingest: &IngestRecord{
				Finished: true, Watermark: newYear - hour, Stamp: newYear + 6*minute, Rows: 5, Rejected: 2, Outputs: []PaneArray{{0, newYear}},
			}},
			{Kind: RecordIngest, UptimeMillis: 30, Sender: 1, Number: 1, Ingest: &IngestRecord{
				Finished: true, Watermark: newYear + hour, Stamp: newYear + 112*minute, Rows: 4, Late: 1,
				Outputs: []PaneArray{{0, newYear}, {1, newYear + hour}},
			}},
			{Kind: RecordIngest, UptimeMillis: 30, Sender: 1, Number: 2, Ingest: &IngestRecord{
				Finished: true, End: true, Watermark: newYear + hour, Stamp: newYear + 113*minute,
			}},
			{Kind: RecordMerge, UptimeMillis: 40, Array: 2, From: 0},
			{Kind: RecordMerge, UptimeMillis: 50, Array: 2, From: 1},
			{Kind: RecordExport, UptimeMillis: 50, Array: 2, Number: 0},
		}},
		{"segment-1", []Record{
			{Kind: RecordRelease, UptimeMillis: 60, Array: 1},
			{Kind: RecordImport, UptimeMillis: 60, Array: 1, ID: start.Lane, Number: 0},
			{Kind: RecordRun, UptimeMillis: 70, Stage: 1, Window: newYear, From: 1, Array: 3},
			{Kind: RecordEmit, UptimeMillis: 80, Number: 0, Window: newYear, Array: 3, Parts: 1, Digest: sha256.Sum256(partDigest[:])},
			{Kind: RecordCite, UptimeMillis: 80, ID: countingID(0xd0), Number: 5},
			{Kind: RecordGap, UptimeMillis: 80, Sender: 1, ID: countingID(0xb0), Number: 300},
			{Kind: RecordForget, UptimeMillis: 80, ID: countingID(0xe0), Number: 6},
		}},
	} {
		document := vector(t, want.name)
		segment := must(DecodeSegment(document))
		equal(t, "signature of "+want.name, instanceKey.Public().Verify(document), nil)
		equal(t, "header of "+want.name, []any{segment.Lane, segment.Index, segment.Previous}, []any{start.Lane, uint64(index), DigestOfSigned(previous)})
		equal(t, "records of "+want.name, must(segment.Open(must(start.AuditKey(fleetKey)))), want.records)
		previous = document
	}
}

// replay checks that the commands encode to those of a frozen call, and returns what the TA answered.
func replay(t *testing.T, call string, commands ...Command) ([]Reply, [][]byte) {
	t.Helper()
	var input []byte
	for _, command := range commands {
		before := len(input)
		input = command.Append(input)
		equal(t, "size of a command of "+call, command.Size(), len(input)-before)
	}
	equal(t, "commands of "+call, input, vector(t, call+".commands"))
	replies, segments, err := DecodeReplies(vector(t, call+".replies"))
	if err != nil {
		t.Fatal(err)
	}
	return replies, segments
}

func TestCommandsAndRepliesOfVersion1(t *testing.T) {
	done := Reply{Status: StatusDone, Answer: []byte{}}
	ingest := func(frame string) Command { return Command{Kind: CommandIngest, Sender: 1, Document: vector(t, frame)} }
	replies, _ := replay(t, "ingest", Command{Kind: CommandSession, Sender: 1, Time: newYear - 1, Document: vector(t, "hello")},
		ingest("frame-narrow"), ingest("frame-wide"), ingest("frame-end"))
	var watermarks [3]int64
	var outputs [3][]PaneReference
	for i, reply := range replies[1:] {
		watermarks[i], outputs[i] = reply.Ingested()
	}
	first, second := outputs[1][0].Array, outputs[1][1].Array
	equal(t, "watermarks", watermarks, [3]int64{newYear - hour, newYear + hour, Dusk})
	equal(t, "panes", outputs, [3][]PaneReference{{{Pane: newYear, Array: first}}, {{Pane: newYear, Array: first}, {Pane: newYear + hour, Array: second}}, nil})

	replies, _ = replay(t, "merge", Command{Kind: CommandMerge, From: first})
	window := replies[0].Reference()
	replies, segments := replay(t, "export",
		Command{Kind: CommandMerge, Array: window, From: second}, Command{Kind: CommandExport, Array: window}, Command{Kind: CommandFlush})
	equal(t, "merged array", replies[0].Reference(), window)
	equal(t, "replies of the export", replies[1:], []Reply{{Status: StatusDone, Answer: vector(t, "chunk")}, done})
	equal(t, "segments of the export", segments, [][]byte{vector(t, "segment-0")})

	replies, _ = replay(t, "import", Command{Kind: CommandRelease, Array: second}, Command{Kind: CommandImport, Document: vector(t, "chunk")})
	replies, _ = replay(t, "run", Command{Kind: CommandRun, Stage: 1, Time: newYear, From: replies[1].Reference()})
	replies, segments = replay(t, "emit",
		Command{Kind: CommandEmit, Time: newYear, Array: replies[0].Reference(), Last: true},
		Command{Kind: CommandCite, ID: countingID(0xd0), Number: 5},
		Command{Kind: CommandGap, Sender: 1, ID: countingID(0xb0), Number: 300},
		Command{Kind: CommandForget, ID: countingID(0xe0), Number: 6},
		Command{Kind: CommandFlush}, Command{Kind: CommandNext}, Command{Kind: CommandFlush})
	equal(t, "replies of the emit", replies, []Reply{{Status: StatusDone, Answer: vector(t, "part-folds")}, done, done, done, done, {Status: StatusOutOfOrder, Answer: []byte{}}})
	equal(t, "segments of the emit", segments, [][]byte{vector(t, "segment-1")})
}
