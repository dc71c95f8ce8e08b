package wire

import (
	"math"
	"math/rand/v2"
	"testing"
)

func newTestSession() *Session { return &Session{aead: Key{}.aead()} }

// fill adds rows until the batch refuses one. It returns the last that it tried.
func fill(batch *Batch, row func() (int64, []Value)) (int64, []Value) {
	for {
		if time, values := row(); !batch.Add(time, values) {
			return time, values
		}
	}
}

func TestAFullFrameIsNearItsLimitAndNeverPastIt(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, MaxStringBytes)
	for range 60 {
		layout := Layout{Fields: make([]FieldLayout, 1+random.IntN(1<<random.IntN(8)))}
		for i := range layout.Fields {
			layout.Fields[i].Type = Bool + Type(random.IntN(int(String)))
		}
		longest, span, nullsIn := 1<<random.IntN(11), int64(1)<<(28+random.IntN(8)), 1+random.IntN(50)
		values := make([]Value, len(layout.Fields))
		batch := NewBatch(layout)
		time, refused := fill(batch, func() (int64, []Value) {
			for i, field := range layout.Fields {
				switch {
				case random.IntN(nullsIn) == 0:
					values[i] = Value{}
				case field.Type == String:
					values[i] = TextValue(text[:random.IntN(longest)])
				default:
					values[i] = IntValue(1)
				}
			}
			return random.Int64N(span), values
		})
		frame := newTestSession().Seal(Progress{}, batch)
		if len(frame) > MaxFrameBytes || len(frame) < MaxFrameBytes*3/4 {
			t.Errorf("%d rows of %v made a frame of %d bytes", batch.Rows(), layout.Fields, len(frame))
		}
		if batch.Reset(); !batch.Add(time, refused) {
			t.Errorf("the row of %v that was refused does not fit the next frame", layout.Fields)
		}
	}
}

func TestARowThatWouldWidenEveryTimeIsRefusedAndLeavesNoTrace(t *testing.T) {
	batch := NewBatch(Layout{Fields: []FieldLayout{{Type: Bool}}})
	for range 40_000 {
		batch.Add(0, []Value{BoolValue(true)})
	}
	before := newTestSession().Seal(Progress{}, batch)
	equal(t, "added", batch.Add(math.MaxUint32+1, []Value{{}}), false)
	equal(t, "frame", newTestSession().Seal(Progress{}, batch), before)
	equal(t, "added", batch.Add(math.MaxUint32, []Value{{}}), true)
}

func TestRowsOfOnlyATimeFillAFrame(t *testing.T) {
	batch := NewBatch(Layout{})
	fill(batch, func() (int64, []Value) { return MinTime, nil })
	frame := newTestSession().Seal(Progress{}, batch)
	if batch.Rows() > MaxFrameRows || len(frame) != MaxFrameBytes {
		t.Errorf("%d rows made a frame of %d bytes", batch.Rows(), len(frame))
	}
	equal(t, "header", must(DecodeFrameHeader(frame)), FrameHeader{})
	_, err := DecodeFrameHeader(append(frame, 0))
	wantError(t, err, "it is too large")
}

func TestABatchThatWasResetIsLikeANewOne(t *testing.T) {
	layout := Layout{Fields: []FieldLayout{{Type: String, MaxBytes: 8}}}
	used, fresh := NewBatch(layout), NewBatch(layout)
	used.Add(MinTime, []Value{{}})
	used.Add(MaxTime, []Value{TextValue([]byte("earlier"))})
	used.Reset()
	for _, batch := range []*Batch{used, fresh} {
		batch.Add(5, []Value{TextValue([]byte("a"))})
		batch.Add(6, []Value{{}})
	}
	equal(t, "frame", newTestSession().Seal(Progress{}, used), newTestSession().Seal(Progress{}, fresh))
}

func TestNaNIsNull(t *testing.T) {
	equal(t, "null", [2]bool{FloatValue(math.NaN()).Null(), FloatValue(0).Null()}, [2]bool{true, false})
}
