package wire

import (
	"iter"
	"math/bits"
	"slices"
)

// A Program is the computation that a TA runs: stages, each of which reads a source or other stages.
type Program struct {
	// Size and Every are the window and the pane in microseconds, or both 0 without a window.
	Size, Every int64
	// Shifts make the panes local days. See Grid.
	Shifts  []Shift
	Sources []Layout
	// Text holds the bytes of all string constants.
	Text []byte
	// With a window the last stage is the output. Without one, every stage reads a source and is
	// an output, and all have one layout. An output neither groups nor orders.
	Stages []Stage
	// Scripts are the Lua steps. Only the large TA runs a program that has any.
	Scripts []Script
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
// those arrays can be merged. Every source has at least one. Any other stage runs once for each
// window that has rows, even if its own input has none, and reads all that its inputs gave for it.
type Stage struct {
	FromSource bool
	From       uint16
	// Also are further earlier stages, whose sinks have the layout of From's. The stage reads them
	// as if they had all filled one sink: groups are combined, and the order and the limit span them.
	Also StageSet
	// Previous says that the stage reads what From gave for the last window before this one that had
	// rows, without its failure. From is then a later stage, whose sink neither groups nor orders.
	Previous bool
	// Join, unless it is empty, pairs each row with every row of these earlier stages, which share
	// a layout, that is equal in the first Keys columns. Null equals null here. Both sinks must
	// order those columns ascending, with the same types. Join's has no limit, and if it groups,
	// no other columns. The input's columns are the left row's, the right row's, and then the left
	// row's rank from 0 among those with its key.
	Join StageSet
	Keys int
	// Op i writes register i, and reads only earlier registers.
	Ops  []Op
	Sink Sink
}

// A StageSet has bit i set for stage i.
type StageSet uint64

// Has reports whether the stage is in the set.
func (s StageSet) Has(stage int) bool { return s>>stage&1 == 1 }

// All yields the stages in order.
func (s StageSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(s); rest != 0 && yield(bits.TrailingZeros64(rest)); {
			rest &= rest - 1
		}
	}
}

// Left returns the stages that give the stage its rows, or the left ones of its pairs.
func (s *Stage) Left() StageSet {
	if s.FromSource {
		return 0
	}
	return 1<<s.From | s.Also
}

// A Sink stores what a stage keeps. Its output columns are its Columns followed by its Folds.
// Two sinks have one layout if they differ only in their registers.
//
// A sink that neither groups nor orders keeps its rows in the order in which the stage read them.
type Sink struct {
	// Grouped sinks keep one row for each distinct value of Columns. Only they have Folds.
	// They have no Order, but a join reads them as if all their columns were Ascending.
	Grouped bool
	Columns []Cell
	Folds   []Fold
	// Order has an entry for each of the first Columns. The rows are read in that order, with nulls last.
	Order []Direction
	// Limit, unless it is 0, keeps only so many of the rows that are equal in the first Per columns of the order.
	Limit uint32
	Per   int
}

// Direction says which way a column is ordered.
type Direction bool

// The directions.
const (
	Ascending  Direction = false
	Descending Direction = true
)

// Plain reports whether the sink neither groups nor orders.
func (s *Sink) Plain() bool { return !s.Grouped && len(s.Order) == 0 }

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
	// By is the integer register that First and Last go by. They skip a row in which it is null.
	By uint16
}

// Function is an aggregate function. Over no values Count gives 0, and the others null.
type Function uint8

// The aggregate functions. Sum, Avg and Stddev take Int64 or Float64; one that overflows reads as
// failed in the next stage, which must therefore OpCheck that column.
const (
	Count Function = iota + 1 // count() is Count of a constant
	Sum
	Avg
	Min
	Max
	First  // the value of the least pair (By, value)
	Last   // the value of the greatest
	Stddev // of a sample, so null for one value
)

// Windowed reports whether the program has a window.
func (p *Program) Windowed() bool { return p.Size > 0 }

// IsOutput reports whether results are made of the stage's rows.
func (p *Program) IsOutput(stage int) bool { return !p.Windowed() || stage == len(p.Stages)-1 }

// Fed returns the stages that read a source. A frame goes through them in order.
func (p *Program) Fed(source uint16) (stages StageSet) {
	for i := range p.Stages {
		if p.Stages[i].FromSource && p.Stages[i].From == source {
			stages |= 1 << i
		}
	}
	return stages
}

// Carried returns the stages whose rows cross from one window to the next.
func (p *Program) Carried() (stages StageSet) {
	for i := range p.Stages {
		if p.Stages[i].Previous {
			stages |= 1 << p.Stages[i].From
		}
	}
	return stages
}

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
		case First, Last:
			words += 3 + wordsFor(int(fold.MaxBytes))
		case Stddev:
			words += 4
		}
	}
	return 8 * words
}

// Version returns the first version of the format that can hold the program. Encode uses that one,
// so a pipeline keeps its bytes, and with them its state, when a later version is added.
func (p *Program) Version() int {
	if len(p.Scripts) > 0 {
		return 3
	}
	for i, stage := range p.Stages {
		chained := stage.FromSource == (i == 0) && int(stage.From) == max(0, i-1) && stage.Also|stage.Join == 0 && !stage.Previous
		if !chained || len(stage.Sink.Order) > 0 || len(p.Shifts) > 0 ||
			slices.ContainsFunc(stage.Sink.Folds, func(f Fold) bool { return f.Function > Max }) {
			return 2
		}
	}
	return 1
}
