package input

import (
	"errors"
	"io"

	"github.com/valyala/fastjson"
)

// A framer finds where each row of a JSON array ends, and leaves judging it to the parser.
// A JSON decoder would stop for good at the first bad row, and buffer one of any size.
type framer struct {
	in      *lines
	inArray bool
	column  int    // bytes since the line began
	open    []byte // the brackets that are open in this row
}

// next returns the text of the next row.
func (f *framer) next() ([]byte, error) {
	if err := f.seek(); err != nil {
		return nil, err
	}
	indent := f.column
	f.open = f.open[:0]
	var last byte // the last visible one
	var inString, escaped, lineStart bool
	for {
		b, ok := f.in.peek(0)
		switch {
		case !ok && errors.Is(f.in.err, io.EOF) && len(f.open) == 0:
			return f.in.row(), nil
		case len(f.open) > fastjson.MaxDepth && (!ok && errors.Is(f.in.err, io.EOF) || len(f.in.row()) >= maxRowBytes):
			return nil, unusable(f.in.first, "the JSON value that starts here is nested deeper than the limit of %d, and has no end within the limit of 1 MiB", fastjson.MaxDepth)
		case !ok && errors.Is(f.in.err, io.EOF):
			return nil, unusable(f.in.first, "the JSON value that starts here is never closed; the input is cut short or a bracket is missing")
		case !ok:
			return nil, f.in.err
		case len(f.in.row()) >= maxRowBytes:
			return nil, unusable(f.in.first, "the JSON value that starts here is longer than the limit of 1 MiB, or a bracket is missing")
		case b == '\n' && len(f.open) == 0:
			return f.in.row(), nil
		case b == '\n':
			// No string spans lines, so an unbalanced quote does its harm to one row only.
			inString, escaped, lineStart = false, false, true
		case inString:
			inString, escaped = escaped || b != '"', !escaped && b == '\\'
		case isBlank(b):
		case len(f.open) == 0 && last != 0 && f.inArray && (b == ',' || b == ']'):
			return f.in.row(), nil
		case lineStart && f.startsAnew(b, last, indent):
			return f.in.row(), nil
		default:
			last, lineStart, inString = b, false, b == '"'
			if f.nest(b) {
				f.advance(b)
				return f.in.row(), nil
			}
		}
		if f.advance(b); inString && !escaped {
			f.skipText()
		}
	}
}

// skipText passes the bytes of a string that have been read and mean nothing here, up to the row's limit.
func (f *framer) skipText() {
	text, n := f.in.buf[f.in.pos:min(len(f.in.buf), f.in.start+maxRowBytes)], 0
	for n < len(text) && text[n] != '"' && text[n] != '\\' && text[n] != '\n' {
		n++
	}
	f.in.pos, f.column = f.in.pos+n, f.column+n
}

// startsAnew reports whether the first byte of a line shows that the row before it was left open:
// it is not indented as a part of that row, and cannot continue it.
func (f *framer) startsAnew(b, last byte, indent int) bool {
	inObject := f.open[len(f.open)-1] == '{'
	switch {
	case f.column > indent:
		return false
	case b == ']':
		return inObject && f.inArray
	case b != '{':
		return false
	case inObject:
		return last != ':'
	}
	return last != ',' && last != '['
}

// nest follows the brackets, and reports whether b closes the row.
func (f *framer) nest(b byte) bool {
	switch b {
	case '{', '[':
		f.open = append(f.open, b)
	case '}', ']':
		if len(f.open) > 0 {
			f.open = f.open[:len(f.open)-1]
			return len(f.open) == 0
		}
	}
	return false
}

// seek skips the array's own punctuation, up to the start of a row.
func (f *framer) seek() error {
	for {
		f.in.begin()
		b, ok := f.in.peek(0)
		switch {
		case !ok && f.inArray && errors.Is(f.in.err, io.EOF):
			return unusable(f.in.line, "the JSON array is never closed; the input is cut short")
		case !ok:
			return f.in.err
		case b == '[' && !f.inArray, b == ']' && f.inArray:
			f.inArray = !f.inArray
		case b != ',' && b != '\n' && !isBlank(b):
			return nil
		}
		f.advance(b)
	}
}

func (f *framer) advance(b byte) {
	f.in.pos++
	f.column++
	if b == '\n' {
		f.in.line++
		f.column = 0
	}
}
