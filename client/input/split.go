package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// A delimiter is one character, or whitespace. It is empty while it is unknown.
type delimiter string

const whitespace delimiter = "whitespace"

// usualDelimiters are tried when text.delimiter is not set. The comma comes last and so loses a tie,
// because it also occurs in the numbers of files that use the others.
var usualDelimiters = []delimiter{"\t", ";", "|", ","}

func parseDelimiter(setting string) (delimiter, error) {
	d := delimiter(setting)
	if d != whitespace && (utf8.RuneCountInString(setting) > 1 || d == `"` || d == "\n" || d == "\r") {
		return "", fmt.Errorf("text.delimiter is %q; it must be \"whitespace\" or one character, other than a quote or a line end", setting)
	}
	return d, nil
}

// cut splits text round its first delimiter.
func (d delimiter) cut(text []byte) (before, after []byte, found bool) {
	if d != whitespace {
		return bytes.Cut(text, []byte(d))
	}
	for i, b := range text {
		if isBlank(b) {
			return text[:i], text[i+1:], true
		}
	}
	return text, nil, false
}

// skipPadding drops the blanks before a cell, but not those that separate cells one by one.
func (d delimiter) skipPadding(text []byte) []byte {
	for len(text) > 0 && isBlank(text[0]) && text[0] != d[0] {
		text = text[1:]
	}
	return text
}

func isBlank(b byte) bool { return b <= ' ' && (b == ' ' || b == '\t' || b == '\r') }

func trimBlanks(text []byte) []byte {
	for len(text) > 0 && isBlank(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isBlank(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

// A malformed error says why a row has no cells. Only its first line is given up.
type malformed struct{ error }

var (
	errOpenQuote  = malformed{fmt.Errorf("a quote is not closed within %d lines or 1 MiB", maxRowLines)}
	errStrayQuote = malformed{errors.New(`a quote is unbalanced; inside a quoted cell, write " as ""`)}
	errTooWide    = malformed{fmt.Errorf("the row has more cells than the limit of %d", maxCells)}
)

// A splitter cuts rows into cells. Unlike encoding/csv it allocates nothing, knows runs of
// whitespace, and can go back to the line after an unbalanced quote.
type splitter struct {
	in     *lines
	cells  [][]byte // unquoted and trimmed; valid until the next split
	copied []byte
}

// split reads the current row, from its start, into s.cells.
func (s *splitter) split(d delimiter) error {
	s.in.rewind()
	s.cells = s.cells[:0]
	line, err := s.in.next()
	switch {
	case err == nil && len(d) == 1 && len(line) < maxCells && bytes.IndexByte(line, '"') < 0:
		s.splitPlain(line, d[0])
		return nil
	case err == nil:
		if err = s.splitQuoted(line, d); err != nil {
			s.keepFirstLine()
		}
	case errors.Is(err, errTooLong):
		return malformed{err}
	}
	return err
}

// keepFirstLine gives back the lines that a quote has drawn into the row.
func (s *splitter) keepFirstLine() {
	s.in.rewind()
	_, _ = s.in.next() // it was read before
}

// splitPlain is the fast path. It looks for the separator in eight bytes at a time.
func (s *splitter) splitPlain(line []byte, separator byte) {
	const ones, lows = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	cells, start, i := s.cells, 0, 0
	for ; i+8 <= len(line); i += 8 {
		word := binary.LittleEndian.Uint64(line[i:]) ^ ones*uint64(separator)
		// The top bit of each byte of hits is set where word has a zero byte.
		for hits := ^((word&lows + lows) | word | lows); hits != 0; hits &= hits - 1 {
			end := i + bits.TrailingZeros64(hits)/8
			cells, start = append(cells, trimBlanks(line[start:end])), end+1
		}
	}
	for ; i < len(line); i++ {
		if line[i] == separator {
			cells, start = append(cells, trimBlanks(line[start:i])), i+1
		}
	}
	cells = append(cells, trimBlanks(line[start:]))
	s.cells = cells
}

// splitQuoted copies every cell, as reading a further line moves the ones before it.
func (s *splitter) splitQuoted(rest []byte, d delimiter) error {
	s.copied = s.copied[:0]
	for more := true; more; {
		if len(s.cells) == maxCells {
			return errTooWide
		}
		start := len(s.copied)
		rest = d.skipPadding(rest)
		quoted := len(rest) > 0 && rest[0] == '"'
		if quoted {
			var err error
			if rest, err = s.unquote(rest[1:]); err != nil {
				return err
			}
		}
		var bare []byte
		bare, rest, more = d.cut(rest)
		if bare = trimBlanks(bare); quoted && len(bare) > 0 {
			return errStrayQuote
		}
		s.copied = append(s.copied, bare...)
		s.cells = append(s.cells, s.copied[start:])
	}
	return nil
}

// unquote copies a cell up to its closing quote, and returns the rest of that line.
func (s *splitter) unquote(rest []byte) ([]byte, error) {
	for {
		text, after, found := bytes.Cut(rest, []byte{'"'})
		s.copied = append(s.copied, text...)
		switch {
		case found && len(after) > 0 && after[0] == '"':
			s.copied, rest = append(s.copied, '"'), after[1:]
		case found:
			return after, nil
		case s.in.line-s.in.first >= maxRowLines:
			return nil, errOpenQuote
		default:
			s.copied = append(s.copied, '\n')
			var err error
			// A read error is met again once the lines before it have had their turn.
			if rest, err = s.in.next(); err != nil {
				return nil, errOpenQuote
			}
		}
	}
}

// width counts the cells up to the last that is not empty.
func (s *splitter) width() int {
	n := len(s.cells)
	for n > 0 && len(s.cells[n-1]) == 0 {
		n--
	}
	return n
}
