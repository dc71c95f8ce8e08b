package wire

import (
	"fmt"
	"math"
	"time"
)

// What testdata/v1/inputs.txt holds.

const (
	minute       int64 = 60_000000
	hour               = 60 * minute
	newYear      int64 = 1704067200_000000 // 2024-01-01T00:00:00Z
	sampleBudget       = 1 << 20
)

var sampleInstance = Instance{UID: "6f1c2b1e-8d5a-4c57-9a39-0b7c3f2d4e61", Node: "edge-1.lab"}

var sampleSource = Source{
	Name: "readings",
	Fields: []Field{
		{Name: "ok", Type: Bool, From: "ok"},
		{Name: "level", Type: Int32, From: "level"},
		{Name: "total", Type: Int64, From: "total"},
		{Name: "ratio", Type: Float32, From: "ratio"},
		{Name: "celsius", Type: Float64, From: "sensor.°C <raw>"},
		{Name: "room", Type: String, From: "room", MaxBytes: 16},
	},
	Time: SourceTime{From: []string{"day", "clock"}, Format: "%F %T", Zone: "UTC", MaxDelay: 10 * time.Minute, MaxAhead: time.Minute},
	Text: SourceText{Delimiter: ";", Decimal: ",", Columns: []string{"day", "clock"}, Nulls: []string{"-"}},
}

func sampleHello() Hello {
	return Hello{
		Sender: "lab/gateway", Schema: sampleSource.Digest(), Incarnation: countingID(0xa0), Previous: countingID(0xb0),
		Started: newYear - 1, Horizon: newYear - hour,
	}
}

func sampleAttestRequest() []byte {
	return AttestRequest(fleetKey.Public(), sampleInstance.Node, counting(0xc0), []string{sampleInstance.UID})
}

type sampleFrame struct {
	name     string
	progress Progress
	// Each row is its time, and then the fields of sampleSource.
	rows [][]any
}

var sampleFrames = []sampleFrame{
	{"frame-narrow", Progress{WatermarkBefore: Dawn, WatermarkAfter: newYear - 5*minute, Stamp: newYear + 6*minute, Rejected: 2, Revision: 2}, [][]any{
		{newYear + 2*minute, true, 3, 10, 0.5, 20.5, "lab"},
		{newYear + 1*minute, false, -4, 1<<53 + 1, 0.25, nil, "lab"},
		{newYear + 3*minute, nil, nil, nil, nil, nil, nil},
		{newYear + 4*minute, true, 1, 1, 1.0, 1.0, "test rig"},
		{newYear + 5*minute, false, 7, -5, 1.5, -3.25, "großküche"},
	}},
	{"frame-wide", Progress{WatermarkBefore: newYear - 5*minute, WatermarkAfter: newYear + 101*minute, Stamp: newYear + 112*minute, Revision: 3}, [][]any{
		{newYear + 30*minute, true, 4, 5, 2.0, 21.5, "lab"},
		{newYear + 110*minute, false, 2, 1, 0.25, 18.0, "lab"},
		{newYear + 20*minute, true, 9, 9, 9.0, 9.0, "lab"}, // late
		{newYear + 111*minute, true, 2, 2, nil, 1.0, ""},
	}},
	{"frame-end", Progress{WatermarkBefore: newYear + 101*minute, WatermarkAfter: newYear + 101*minute, Stamp: newYear + 113*minute, Revision: 3, End: true}, nil},
}

func (f sampleFrame) seal(session *Session) []byte {
	batch := NewBatch(sampleSource.Layout())
	for _, row := range f.rows {
		var values []Value
		for _, cell := range row[1:] {
			values = append(values, valueOf(cell))
		}
		batch.Add(row[0].(int64), values)
	}
	return session.Seal(f.progress, batch)
}

func valueOf(cell any) Value {
	switch cell := cell.(type) {
	case bool:
		return BoolValue(cell)
	case int:
		return IntValue(int64(cell))
	case float64:
		return FloatValue(cell)
	case string:
		return TextValue([]byte(cell))
	default:
		return Value{}
	}
}

func samplePlan(revision, epoch uint64, program Program) *Plan {
	program.Sources = []Layout{sampleSource.Layout()}
	plan := &Plan{
		Instance: sampleInstance, Revision: revision, Epoch: epoch, Program: program,
		Senders: []Sender{{Name: "lab/spare", Key: readerKey2.Public()}, {Name: "lab/gateway", Key: senderKey.Public()}},
		Readers: []Reader{{Name: "lab/dashboard", Key: readerKey1.Public()}, {Name: "lab/archive", Key: readerKey2.Public()}},
		Manifest: Manifest{
			Namespace: "lab", Name: "rooms", Freshness: 5 * time.Second, Sources: []Source{sampleSource},
			Steps: []string{"steps[0]", "steps[1]"},
		},
	}
	for i, stage := range program.Stages {
		plan.Manifest.Stages, plan.Manifest.Columns = append(plan.Manifest.Stages, fmt.Sprint("stage ", i)), nil
		for j, cell := range stage.Sink.Columns {
			plan.Manifest.Columns = append(plan.Manifest.Columns, Column{Name: fmt.Sprint("c", j), Type: cell.Type})
		}
	}
	return plan
}

// foldsPlan drops the rooms that start with "test", groups by room in sliding windows, and uses every fold.
func foldsPlan() *Plan {
	const when, ok, level, total, ratio, celsius, room = 0, 1, 2, 3, 4, 5, 6
	aggregate := Stage{FromSource: true}
	for column := range uint16(7) {
		aggregate.Ops = append(aggregate.Ops, Op{Code: OpColumn, A: column})
	}
	aggregate.Ops = append(aggregate.Ops,
		Op{Code: OpText, Value: 2<<32 | 4},    // 7
		Op{Code: OpStartsWith, A: room, B: 7}, // 8
		Op{Code: OpNot, A: 8},                 // 9
		Op{Code: OpIsNull, A: room},           // 10
		Op{Code: OpOr, A: 9, B: 10},           // 11
		Op{Code: OpFilter, A: 11},             // 12
		Op{Code: OpConst, Value: 1},           // 13
	)
	aggregate.Sink = Sink{Grouped: true, Columns: []Cell{{room, String, 16}}, Folds: []Fold{
		{Count, Cell{13, Int64, 0}, 0}, {Count, Cell{celsius, Float64, 0}, 0},
		{Sum, Cell{total, Int64, 0}, 0}, {Sum, Cell{ratio, Float64, 0}, 0},
		{Avg, Cell{level, Int64, 0}, 0}, {Avg, Cell{celsius, Float64, 0}, 0},
		{Min, Cell{celsius, Float64, 0}, 0}, {Min, Cell{room, String, 16}, 0},
		{Max, Cell{when, Time, 0}, 0}, {Max, Cell{ok, Bool, 0}, 0},
	}}

	var output Stage
	for i, kind := range []Type{String, Int64, Int64, Int64, Float64, Float64, Float64, Float64, String, Time, Bool} {
		output.Ops = append(output.Ops, Op{Code: OpColumn, A: uint16(i)})
		output.Sink.Columns = append(output.Sink.Columns, cellOf(i, kind))
	}
	output.Ops = append(output.Ops, Op{Code: OpCheck, A: 3, Value: 1})
	return samplePlan(3, 2, Program{Size: 2 * hour, Every: hour, Text: []byte("latest"), Stages: []Stage{aggregate, output}})
}

func cellOf(register int, kind Type) Cell {
	if kind == String {
		return Cell{uint16(register), kind, 16}
	}
	return Cell{uint16(register), kind, 0}
}

// The registers of opsPlan that hold operands.
const (
	minus7 uint16 = iota
	three
	minus7Half
	two
	twoAndHalf
	four
	textAB
	textA
	textB
	yes
	no
	null

	none uint16 = 0 // an operand that the op does not read
)

// sampleOps tell each op code from every other. Their values are the columns of opsPlan.
var sampleOps = []struct {
	code    OpCode
	a, b, c uint16
	want    any
}{
	{OpAddInt, minus7, three, none, -4}, {OpSubInt, minus7, three, none, -10}, {OpMulInt, minus7, three, none, -21},
	{OpDivInt, minus7, three, none, -2}, {OpModInt, minus7, three, none, -1}, {OpAbsInt, minus7, none, none, 7},
	{OpDivInt, three, no, none, nil},

	{OpAddFloat, minus7Half, two, none, -5.5}, {OpSubFloat, minus7Half, two, none, -9.5}, {OpMulFloat, minus7Half, two, none, -15.0},
	{OpDivFloat, minus7Half, two, none, -3.75}, {OpModFloat, minus7Half, two, none, -1.5}, {OpAbsFloat, minus7Half, none, none, 7.5},
	{OpSqrt, four, none, none, 2.0}, {OpSqrt, minus7Half, none, none, nil}, {OpFloor, minus7Half, none, none, -8.0},
	{OpFloor, twoAndHalf, none, none, 2.0}, {OpRound, twoAndHalf, none, none, 3.0},
	{OpToFloat, minus7, none, none, -7.0}, {OpToInt, minus7Half, none, none, -7},

	{OpEqInt, three, three, none, true}, {OpEqInt, minus7, three, none, false},
	{OpLtInt, three, three, none, false}, {OpLtInt, minus7, three, none, true},
	{OpLeInt, three, three, none, true}, {OpLeInt, minus7, three, none, true}, {OpLeInt, three, minus7, none, false},
	{OpEqFloat, two, two, none, true}, {OpEqFloat, minus7Half, two, none, false},
	{OpLtFloat, two, two, none, false}, {OpLtFloat, minus7Half, two, none, true},
	{OpLeFloat, two, two, none, true}, {OpLeFloat, minus7Half, two, none, true}, {OpLeFloat, two, minus7Half, none, false},
	{OpEqText, textA, textA, none, true}, {OpEqText, textAB, textB, none, false},
	{OpLtText, textA, textA, none, false}, {OpLtText, textAB, textB, none, true},
	{OpLeText, textA, textA, none, true}, {OpLeText, textA, textB, none, true}, {OpLeText, textAB, textA, none, false},
	{OpStartsWith, textAB, textA, none, true}, {OpStartsWith, textAB, textB, none, false},
	{OpEndsWith, textAB, textA, none, false}, {OpEndsWith, textAB, textB, none, true},
	{OpContains, textAB, textA, none, true}, {OpContains, textAB, textB, none, true}, {OpContains, textA, textB, none, false},

	{OpNot, yes, none, none, false}, {OpAnd, null, no, none, false}, {OpAnd, null, yes, none, nil},
	{OpOr, null, yes, none, true}, {OpOr, null, no, none, nil}, {OpIsNull, null, none, none, true},
	{OpChoose, yes, textA, textB, "a"}, {OpChoose, null, textA, textB, "b"},
}

// opsPlan has no window, and uses every op. Of the narrow frame, it keeps the row whose level is 3,
// and another row overflows in step 1.
func opsPlan() *Plan {
	integer := func(v int64) Op { return Op{Code: OpConst, Value: uint64(v)} }
	float := func(v float64) Op { return Op{Code: OpConst, Value: math.Float64bits(v)} }
	stage := Stage{FromSource: true, Ops: []Op{
		minus7: integer(-7), three: integer(3), minus7Half: float(-7.5), two: float(2), twoAndHalf: float(2.5), four: float(4),
		textAB: {Code: OpText, Value: 2}, textA: {Code: OpText, Value: 1}, textB: {Code: OpText, Value: 1<<32 | 1},
		yes: integer(1), no: integer(0), null: {Code: OpNull},
		12: {Code: OpColumn, A: 3}, 13: {Code: OpMulInt, A: 12, B: 12}, 14: {Code: OpCheck, A: 13, Value: 1},
		15: {Code: OpColumn, A: 2}, 16: {Code: OpEqInt, A: 15, B: three}, 17: {Code: OpFilter, A: 16},
	}}
	for _, op := range sampleOps {
		kind := Int64
		switch op.want.(type) {
		case bool:
			kind = Bool
		case float64:
			kind = Float64
		case string:
			kind = String
		}
		stage.Sink.Columns = append(stage.Sink.Columns, cellOf(len(stage.Ops), kind))
		stage.Ops = append(stage.Ops, Op{Code: op.code, A: op.a, B: op.b, C: op.c})
	}
	return samplePlan(4, 4, Program{Text: []byte("ab"), Stages: []Stage{stage}})
}
