package wire

import (
	"fmt"
	"math"
	"slices"
)

// Type is the type of a field or a column.
type Type uint8

// The types. Int32 and Float32 exist only in frames, and Time only in output columns.
const (
	Bool Type = iota + 1
	Int32
	Int64
	Float32
	Float64
	String
	Time
)

var typeNames = []string{"", "bool", "int32", "int64", "float32", "float64", "string", "time"}

func (t Type) String() string {
	if int(t) >= len(typeNames) {
		return ""
	}
	return typeNames[t]
}

// MarshalText writes the type's name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a type's name.
func (t *Type) UnmarshalText(name []byte) error {
	index := slices.Index(typeNames, string(name))
	if index <= 0 {
		return fmt.Errorf("unknown type %q", name)
	}
	*t = Type(index)
	return nil
}

// A Column names and types one value of a row.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// A Value is one cell of a row. Its column says how to read it. The zero Value is null.
type Value struct {
	bits uint64
	// text is nil only in a null. A flag would make a fifth word, and Go keeps at most four in registers.
	text []byte
}

// IntValue is a value of an integer or time column.
func IntValue(v int64) Value { return Value{uint64(v), []byte{}} }

// FloatValue is a value of a float column. NaN is null.
func FloatValue(v float64) Value {
	if math.IsNaN(v) {
		return Value{}
	}
	return Value{math.Float64bits(v), []byte{}}
}

// TextValue is a value of a string column. It refers to text, and does not copy it.
func TextValue(text []byte) Value {
	if text == nil {
		text = []byte{}
	}
	return Value{text: text}
}

// BoolValue is a value of a bool column.
func BoolValue(v bool) Value {
	if v {
		return IntValue(1)
	}
	return IntValue(0)
}

// Null reports whether the value is missing.
func (v Value) Null() bool { return v.text == nil }

// Int reads a value of an integer or time column.
func (v Value) Int() int64 { return int64(v.bits) }

// Float reads a value of a float column.
func (v Value) Float() float64 { return math.Float64frombits(v.bits) }

// Bool reads a value of a bool column.
func (v Value) Bool() bool { return v.bits != 0 }

// Text reads a value of a string column.
func (v Value) Text() []byte { return v.text }
