package wire

// A Program is the computation that a TA runs: a chain of stages.
type Program struct {
	// Size and Every are the window and the pane in microseconds, or both 0 without a window.
	Size, Every int64
	Sources     []Layout
	// Text holds the bytes of all string constants.
	Text []byte
	// The last stage is the output, and its sink does not group.
	Stages []Stage
}

// A Layout is what the TA knows of a source. Its column 0 is the time, and field i is column i+1.
type Layout struct {
	// Schema is Source.Digest. A sender's hello must state the same.
	Schema   Digest
	MaxDelay int64
	Fields   []FieldLayout
}

// A FieldLayout is how a frame holds a field. MaxBytes bounds a String, and is otherwise 0.
type FieldLayout struct {
	Type     Type
	MaxBytes uint16
}

// A Stage runs its ops over each row of its input, and puts the rows that remain into its sink.
//
// A stage that reads a source runs as each frame is opened and yields one array for each pane;
// those arrays can be merged. A stage that reads an earlier stage runs once for each whole window.
type Stage struct {
	FromSource bool
	From       uint16
	// Op i writes register i, and reads only earlier registers.
	Ops  []Op
	Sink Sink
}

// A Sink stores what a stage keeps. Its output columns are its Columns followed by its Folds.
type Sink struct {
	// Grouped sinks keep one row for each distinct value of Columns. Only they have Folds.
	Grouped bool
	Columns []Cell
	Folds   []Fold
}

// A Cell stores a register in a column. Type is Bool, Int64, Float64, String or Time.
type Cell struct {
	Register uint16
	Type     Type
	// MaxBytes bounds a String, and is otherwise 0.
	MaxBytes uint16
}

// A Fold aggregates the non-null values of a register.
type Fold struct {
	Function Function
	Cell
}

// Function is an aggregate function. Over no values Count gives 0, and the others null.
type Function uint8

// The aggregate functions. Sum and Avg take Int64 or Float64; a total that overflows reads as
// failed in the next stage, which must therefore OpCheck that column.
const (
	Count Function = iota + 1 // count() is Count of a constant
	Sum
	Avg
	Min
	Max
)

// An Op is one vectorised instruction. A, B and C are registers unless the code says otherwise.
type Op struct {
	Code    OpCode
	A, B, C uint16
	Value   uint64
}

// OpCode says what an Op does.
//
// Each row of a register is a value, null, or failed (it overflowed). Unless noted, an op with a
// failed operand fails, and otherwise an op with a null operand gives null. Booleans are the
// integers 0 and 1, times are integers, and floats are always finite: an op that would leave that range fails.
type OpCode uint8

// The op codes. The values are part of the format.
const (
	OpColumn OpCode = iota + 1 // input column A, widened to 64 bits
	OpConst                    // Value, the bits of an integer or a float
	OpText                     // Program.Text[Value>>32:][:uint32(Value)]
	OpNull
	OpFilter // drops the rows where A is not true; gives no value
	OpCheck  // fails the window, blaming Manifest.Steps[Value], if A failed in a row not yet dropped; gives no value

	OpAddInt
	OpSubInt
	OpMulInt
	OpDivInt // truncates; null for a zero divisor
	OpModInt // has the sign of A; null for a zero divisor
	OpAbsInt

	OpAddFloat
	OpSubFloat
	OpMulFloat
	OpDivFloat // null for a zero divisor
	OpModFloat // null for a zero divisor
	OpAbsFloat
	OpSqrt  // null below zero
	OpFloor // float to float
	OpRound // float to float, halves away from zero
	OpToFloat
	OpToInt // truncates

	OpEqInt
	OpLtInt
	OpLeInt
	OpEqFloat
	OpLtFloat
	OpLeFloat
	OpEqText
	OpLtText
	OpLeText
	OpStartsWith
	OpEndsWith
	OpContains

	OpNot
	OpAnd    // false if either is false, even if the other is null or failed
	OpOr     // true if either is true, even if the other is null or failed
	OpIsNull // never null
	OpChoose // B if A is true, C if it is false or null; the branch not taken cannot fail it
)

// Windowed reports whether the program has a window.
func (p *Program) Windowed() bool { return p.Size > 0 }

// Floor returns the start of the pane that holds t. Dawn and Dusk stay as they are.
func (p *Program) Floor(t int64) int64 {
	if !p.Windowed() || t <= Dawn || t >= Dusk {
		return t
	}
	return t - (t%p.Every+p.Every)%p.Every
}

// FirstWindow returns the start of the earliest window that holds the pane.
func (p *Program) FirstWindow(pane int64) int64 { return pane + p.Every - p.Size }

// MaxRowBytes is the most secure memory that one row of the sink takes.
func (s *Sink) MaxRowBytes() int {
	words := headerWords(len(s.Columns))
	for _, cell := range s.Columns {
		words += 1 + wordsFor(int(cell.MaxBytes))
	}
	for _, fold := range s.Folds {
		switch fold.Function {
		case Count:
			words++
		case Sum, Avg:
			words += 3
		case Min, Max:
			words += 2 + wordsFor(int(fold.MaxBytes))
		}
	}
	return 8 * words
}

// Encode returns the bytes that a plan carries. Equal bytes mean the same computation.
func (p *Program) Encode() []byte {
	var e encoder
	e.i64(p.Size)
	e.i64(p.Every)
	e.count(len(p.Sources))
	for _, source := range p.Sources {
		e.raw(source.Schema[:])
		e.i64(source.MaxDelay)
		e.count(len(source.Fields))
		for _, field := range source.Fields {
			e.u8(uint8(field.Type))
			e.u16(field.MaxBytes)
		}
	}
	e.blob(p.Text)
	e.count(len(p.Stages))
	for _, stage := range p.Stages {
		e.stage(stage)
	}
	return e
}

func (e *encoder) stage(stage Stage) {
	cell := func(c Cell) {
		e.u16(c.Register)
		e.u8(uint8(c.Type))
		e.u16(c.MaxBytes)
	}
	e.flag(stage.FromSource)
	e.u16(stage.From)
	e.count(len(stage.Ops))
	for _, op := range stage.Ops {
		e.u8(uint8(op.Code))
		e.u16(op.A)
		e.u16(op.B)
		e.u16(op.C)
		e.u64(op.Value)
	}
	e.flag(stage.Sink.Grouped)
	e.count(len(stage.Sink.Columns))
	for _, column := range stage.Sink.Columns {
		cell(column)
	}
	e.count(len(stage.Sink.Folds))
	for _, fold := range stage.Sink.Folds {
		e.u8(uint8(fold.Function))
		cell(fold.Cell)
	}
}

func decodeProgram(encoded []byte) (Program, error) {
	d := &decoder{rest: encoded}
	p := Program{Size: d.i64(), Every: d.i64()}
	p.Sources = list(d, MaxSources, func() (source Layout) {
		d.fill(source.Schema[:])
		source.MaxDelay = d.i64()
		source.Fields = list(d, MaxColumns, func() FieldLayout { return FieldLayout{Type(d.u8()), d.u16()} })
		return source
	})
	if text := d.blob(); len(text) > 0 {
		p.Text = text
	}
	p.Stages = list(d, MaxStages, d.stage)
	if len(p.Stages) == 0 || (p.Size != 0 && (p.Every <= 0 || p.Size < p.Every || p.Size%p.Every != 0)) {
		d.fail("no stages, or a window that its panes do not divide")
	}
	return p, d.end(KindPlan)
}

func (d *decoder) stage() Stage {
	cell := func() Cell { return Cell{Register: d.u16(), Type: Type(d.u8()), MaxBytes: d.u16()} }
	return Stage{
		FromSource: d.flag(),
		From:       d.u16(),
		Ops: list(d, MaxStageOps, func() Op {
			return Op{Code: OpCode(d.u8()), A: d.u16(), B: d.u16(), C: d.u16(), Value: d.u64()}
		}),
		Sink: Sink{
			Grouped: d.flag(),
			Columns: list(d, MaxColumns, cell),
			Folds:   list(d, MaxColumns, func() Fold { return Fold{Function: Function(d.u8()), Cell: cell()} }),
		},
	}
}
