package wire

import "encoding/binary"

// A row is 64-bit words. Its header holds its length in 16 bits, and then one null bit for each column.
const rowLengthBits = 16

func headerWords(columns int) int { return (rowLengthBits + columns + 63) / 64 }
func wordsFor(bytes int) int      { return (bytes + 7) / 8 }

// Rows are those of one part, as the TA wrote them. They are known to match their columns.
type Rows struct {
	bytes   []byte
	columns []Column
	count   int

	failedStep int
	script     *ScriptFailure
}

// ScriptFailure returns why a step failed, if the part says so and that step runs Lua.
func (r *Rows) ScriptFailure(step int) *ScriptFailure {
	if step != r.failedStep {
		return nil
	}
	return r.script
}

// rows takes all that is left.
func (d *decoder) rows(columns []Column) Rows {
	rows := Rows{bytes: d.take(len(d.rest)), columns: columns}
	for rest := rows.bytes; len(rest) > 0; rows.count++ {
		size := 8 * headerWords(len(columns))
		for i := range columns {
			if size += 8; columns[i].Type == String && size <= len(rest) {
				size += 8 * wordsFor(stringBytes(rest[size-8:]))
			}
		}
		if size > len(rest) || size != 8*int(binary.LittleEndian.Uint16(rest)) {
			d.fail("a row does not match its columns")
			return Rows{}
		}
		rest = rest[size:]
	}
	return rows
}

func stringBytes(cell []byte) int { return int(min(binary.LittleEndian.Uint64(cell), MaxStringBytes)) }

// Len counts the rows.
func (r *Rows) Len() int { return r.count }

// Next decodes the first row into one that has a value for each column, and drops it. It is false if there was none.
func (r *Rows) Next(into []Value) bool {
	if r.count == 0 {
		return false
	}
	row, at := r.bytes, 8*headerWords(len(r.columns))
	for i := range r.columns {
		value, bit := IntValue(int64(binary.LittleEndian.Uint64(row[at:]))), uint(rowLengthBits+i)
		if at += 8; r.columns[i].Type == String {
			size := stringBytes(row[at-8:])
			value, at = TextValue(row[at:at+size]), at+8*wordsFor(size)
		}
		if row[bit/8]>>(bit%8)&1 != 0 {
			value = Value{}
		}
		into[i] = value
	}
	r.bytes, r.count = row[at:], r.count-1
	return true
}

// Decode returns all the rows.
func (r Rows) Decode() [][]Value {
	if r.count == 0 {
		return nil
	}
	width := len(r.columns)
	rows, cells := make([][]Value, r.count), make([]Value, r.count*width)
	for i := range rows {
		rows[i], cells = cells[:width:width], cells[width:]
		r.Next(rows[i])
	}
	return rows
}
