package input

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"tidelock.dev/tidelock/wire"
)

// A cell is what a row holds for one column or path.
type cell struct {
	kind cellKind
	text []byte
}

type cellKind uint8

const (
	absent    cellKind = iota
	plain              // any scalar, as text
	composite          // a JSON object or array
)

// A converter gives cells the source's types. The formats fill in cells, and call row.
type converter struct {
	paths    []string // those of the time, then one for each field that does not take the whole row
	cells    []cell   // one for each path
	onlyText bool     // there is no time, and every field is a string

	timePaths  int
	takesWhole bool // some field does
	whole      cell

	fields  []wire.Field
	current Row
	nulls   []string
	numbers numbers

	times  *timeParser
	joined []byte
	timed  bool // some row has had a good time
}

func newConverter(source wire.Source) (*converter, error) {
	c := &converter{
		paths:     append([]string(nil), source.Time.From...),
		onlyText:  len(source.Time.From) == 0,
		timePaths: len(source.Time.From),
		fields:    source.Fields,
		current:   Row{Values: make([]wire.Value, len(source.Fields))},
		nulls:     source.Text.Nulls,
	}
	for _, field := range source.Fields {
		if field.Type < wire.Bool || field.Type > wire.String {
			return nil, fmt.Errorf("field %s has type %q, which no input can hold", field.Name, field.Type)
		}
		if field.WholeRow {
			c.takesWhole = true
		} else {
			c.paths = append(c.paths, field.From)
		}
		c.onlyText = c.onlyText && field.Type == wire.String
	}
	c.cells = make([]cell, len(c.paths))
	switch decimal := source.Text.Decimal; decimal {
	case ".", ",":
		c.numbers.mark = decimal[0]
	case "":
	default:
		return nil, fmt.Errorf(`text.decimal is %q; it must be "." or ","`, decimal)
	}
	var err error
	c.times, err = newTimeParser(source.Time)
	return c, err
}

// isNull is for delimited text. JSON has its own null.
func (c *converter) isNull(text []byte) bool {
	for _, null := range c.nulls {
		if string(text) == null {
			return true
		}
	}
	return len(text) == 0
}

func (c *converter) row(line int) (*Row, error) {
	row := &c.current
	row.Line = line
	next := c.timePaths
	var err error
	if next > 0 {
		if row.Time, err = c.time(c.cells[:next]); err != nil {
			return nil, err
		}
	}
	for i := range c.fields {
		field, cell := &c.fields[i], &c.whole
		if !field.WholeRow {
			cell = &c.cells[next]
			next++
		}
		switch cell.kind {
		case absent:
			row.Values[i] = wire.Value{}
		case composite:
			return nil, fmt.Errorf("field %s: %q holds an object or an array; give the path of a value in it", field.Name, field.From)
		case plain:
			if row.Values[i], err = c.value(field, cell.text); err != nil {
				return nil, fmt.Errorf("field %s: %s %w", field.Name, quote(cell.text), err)
			}
		}
	}
	return row, nil
}

func (c *converter) time(cells []cell) (int64, error) {
	var text []byte
	for i := range cells {
		if cells[i].kind == composite {
			return 0, fmt.Errorf("time: %q holds an object or an array; give the path of a value in it", c.paths[i])
		}
		part := cells[i].text
		if !tight(part) {
			part = bytes.TrimSpace(part)
		}
		if cells[i].kind == absent || len(part) == 0 {
			return 0, fmt.Errorf("the row has no time: %q is empty or missing", c.paths[i])
		}
		if i > 0 {
			c.joined = append(append(append(c.joined[:0], text...), ' '), part...)
			part = c.joined
		}
		text = part
	}
	micros, err := c.times.parse(text, &c.numbers)
	if err != nil {
		if !c.timed && errors.Is(err, errNeedsFormat) {
			err = ambiguity{err}
		}
		return 0, fmt.Errorf("time: %s %w", quote(text), err)
	}
	c.timed = true
	return micros, nil
}

// value converts one cell. Its error completes a sentence that starts with the text.
func (c *converter) value(field *wire.Field, text []byte) (wire.Value, error) {
	switch field.Type {
	case wire.String:
		if len(text) > field.MaxBytes {
			return wire.Value{}, fmt.Errorf("takes %d bytes, and the field's maxBytes is %d", len(text), field.MaxBytes)
		}
		if notUTF8(text) {
			return wire.Value{}, errors.New("is not UTF-8; save the file as UTF-8")
		}
		return wire.TextValue(text), nil
	case wire.Bool:
		return parseBool(bytes.TrimSpace(text))
	}
	if value := c.numbers.short(text, field.Type); !value.Null() {
		return value, nil
	}
	var d decimal
	if err := c.numbers.scan(&d, text, field.Type == wire.Int32 || field.Type == wire.Int64); err != nil {
		if isNullNumber(text) {
			return wire.Value{}, nil
		}
		return wire.Value{}, err
	}
	if field.Type == wire.Float32 || field.Type == wire.Float64 {
		v := d.float(field.Type == wire.Float32)
		if math.IsInf(v, 0) {
			return wire.Value{}, fmt.Errorf("does not fit %s", field.Type)
		}
		return wire.FloatValue(v), nil
	}
	v, exact, fits := d.floor(0)
	if !fits || field.Type == wire.Int32 && v != int64(int32(v)) {
		return wire.Value{}, fmt.Errorf("does not fit %s", field.Type)
	}
	if !exact {
		return wire.Value{}, fmt.Errorf("is not a whole number, as %s needs", field.Type)
	}
	return wire.IntValue(v), nil
}

func isNullNumber(text []byte) bool {
	return isOneOf(bytes.TrimSpace(text), "", "na", "n/a", "nan", "null")
}

func parseBool(text []byte) (wire.Value, error) {
	switch {
	case len(text) == 0:
		return wire.Value{}, nil
	case isOneOf(text, "true", "1", "t", "yes", "y", "on", "1.0"):
		return wire.BoolValue(true), nil
	case isOneOf(text, "false", "0", "f", "no", "n", "off", "0.0"):
		return wire.BoolValue(false), nil
	}
	return wire.Value{}, errors.New("is not true or false")
}

// isOneOf compares text with ASCII words, in any case.
func isOneOf(text []byte, words ...string) bool {
	for _, word := range words {
		if len(text) == len(word) && bytes.EqualFold(text, []byte(word)) {
			return true
		}
	}
	return false
}

func notUTF8(text []byte) bool { return !utf8.Valid(text) }
