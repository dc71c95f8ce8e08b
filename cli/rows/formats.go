package rows

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"tidelock.dev/tidelock/wire"
)

// Formats ignore errors from their bufio.Writer, which keeps the first for Flush.

func appendTime(to []byte, micros int64) []byte {
	return time.UnixMicro(micros).UTC().AppendFormat(to, time.RFC3339Nano)
}

// appendPlain writes a value that is not null in full, with no quoting.
func appendPlain(to []byte, kind wire.Type, value *wire.Value) []byte {
	switch kind {
	case wire.Bool:
		return strconv.AppendBool(to, value.Bool())
	case wire.Float64:
		return appendFloat(to, value.Float())
	case wire.String:
		return append(to, value.Text()...)
	case wire.Time:
		return appendTime(to, value.Int())
	default:
		return strconv.AppendInt(to, value.Int(), 10)
	}
}

// appendFloat writes the shortest digits that read back as the same float, and never as an integer.
func appendFloat(to []byte, value float64) []byte {
	switch size := math.Abs(value); {
	case size != 0 && (size < 1e-6 || size >= 1e15):
		return strconv.AppendFloat(to, value, 'e', -1, 64)
	case value == math.Trunc(value):
		return strconv.AppendFloat(to, value, 'f', 1, 64)
	default:
		return strconv.AppendFloat(to, value, 'f', -1, 64)
	}
}

// Printable escapes whatever in a text could move a terminal's cursor or reorder its line.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) || r == utf8.RuneError }) {
		return text
	}
	quoted := strconv.QuoteToGraphic(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

type jsonLines struct {
	columns []wire.Column
	keys    [][]byte
}

func (j *jsonLines) begin(_ *bufio.Writer, columns []wire.Column, _ [][]wire.Value) {
	j.columns, j.keys = columns, nil
	for i, column := range columns {
		j.keys = append(j.keys, append(appendJSONText([]byte{"{,"[min(i, 1)]}, column.Name), ':'))
	}
}

func appendJSONText(to []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // any string has an encoding
	return append(to, quoted...)
}

func (j *jsonLines) row(out *bufio.Writer, row []wire.Value) {
	line := out.AvailableBuffer()
	for i, column := range j.columns {
		switch line = append(line, j.keys[i]...); {
		case row[i].Null():
			line = append(line, "null"...)
		case column.Type == wire.String:
			line = appendJSONText(line, string(row[i].Text()))
		case column.Type == wire.Time:
			line = append(appendTime(append(line, '"'), row[i].Int()), '"')
		default:
			line = appendPlain(line, column.Type, &row[i])
		}
	}
	_, _ = out.Write(append(line, "}\n"...))
}

type commaSeparated struct {
	columns []wire.Column
	cells   []string
}

func (c *commaSeparated) begin(out *bufio.Writer, columns []wire.Column, _ [][]wire.Value) {
	c.columns, c.cells = columns, make([]string, len(columns))
	for i, column := range columns {
		c.cells[i] = column.Name
	}
	_ = csv.NewWriter(out).Write(c.cells) // csv writes straight into a bufio.Writer
}

func (c *commaSeparated) row(out *bufio.Writer, row []wire.Value) {
	for i, column := range c.columns {
		switch c.cells[i] = ""; {
		case row[i].Null():
		case column.Type == wire.String:
			c.cells[i] = Inert(string(row[i].Text()))
		default:
			c.cells[i] = string(appendPlain(nil, column.Type, &row[i]))
		}
	}
	_ = csv.NewWriter(out).Write(c.cells)
}

// Inert puts an apostrophe before a text that a spreadsheet would run as a formula.
func Inert(text string) string {
	if start := strings.TrimLeft(text, " "); start != "" && strings.ContainsRune("=+-@\t\r\n", rune(start[0])) {
		return "'" + text
	}
	return text
}

// A table prints as rows come, so it sizes its columns by the first result, and widens them when it must.
type table struct {
	columns []wire.Column
	widths  []int
}

// floatWidth holds the eight significant digits that a table shows, with a sign and a point.
const floatWidth = 10

func (t *table) begin(out *bufio.Writer, columns []wire.Column, sample [][]wire.Value) {
	t.columns, t.widths = columns, make([]int, len(columns))
	for i, column := range columns {
		if t.widths[i] = len(column.Name); column.Type == wire.Float64 {
			t.widths[i] = max(t.widths[i], floatWidth)
		}
		for _, row := range sample {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(tableCell(column.Type, &row[i])))
		}
	}
	t.line(out, func(i int) string { return strings.ToUpper(columns[i].Name) })
}

func (t *table) row(out *bufio.Writer, row []wire.Value) {
	t.line(out, func(i int) string { return tableCell(t.columns[i].Type, &row[i]) })
}

func (t *table) line(out *bufio.Writer, cell func(column int) string) {
	var line []byte
	for i, column := range t.columns {
		text := cell(i)
		width := utf8.RuneCountInString(text)
		t.widths[i] = max(t.widths[i], width)
		padding := strings.Repeat(" ", t.widths[i]-width)
		if column.Type == wire.Int64 || column.Type == wire.Float64 {
			text, padding = padding, text
		}
		line = append(append(append(line, text...), padding...), "  "...)
	}
	_, _ = out.WriteString(strings.TrimRight(string(line), " ") + "\n")
}

func tableCell(kind wire.Type, value *wire.Value) string {
	switch {
	case value.Null():
		return "null"
	case kind == wire.Float64:
		return strconv.FormatFloat(value.Float(), 'g', 8, 64)
	default:
		return Printable(string(appendPlain(nil, kind, value)))
	}
}
