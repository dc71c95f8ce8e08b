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
	in *lines
	// text holds the cells, with one byte between each two. They are only marked, as most sources read just a few.
	text   []byte
	starts []int // of each cell, and of one more
	padded bool  // the cells have yet to be trimmed
	copied []byte
	listed [][]byte
}

// split reads the current row, from its start.
func (s *splitter) split(d delimiter) error {
	s.in.rewind()
	s.starts = append(s.starts[:0], 0)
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

// splitPlain is the fast path. It takes 64 bytes at once: a loop over the separators of each word would be mispredicted.
func (s *splitter) splitPlain(line []byte, separator byte) {
	starts := s.starts
	for at := 0; at < len(line); at += 64 {
		for hits := where(line[at:min(at+64, len(line))], separator); hits != 0; hits &= hits - 1 {
			starts = append(starts, at+bits.TrailingZeros64(hits)+1)
		}
	}
	starts = append(starts, len(line)+1)
	s.text, s.starts, s.padded = line, starts, true
}

// where returns a bit for each of up to 64 bytes, which is set if that byte is b. It compares eight at a time.
func where(text []byte, b byte) (hits uint64) {
	if len(text) < 8 {
		for i := range text {
			if text[i] == b {
				hits |= 1 << i
			}
		}
		return hits
	}
	all, end := 0x0101010101010101*uint64(b), len(text)
	for ; end > 8; end -= 8 {
		hits = hits<<8 | zeroBytes(binary.LittleEndian.Uint64(text[end-8:end])^all)
	}
	return hits<<end | zeroBytes(binary.LittleEndian.Uint64(text)^all) // the first word may overlap the second
}

// zeroBytes returns a bit for each byte of a word, which is set if that byte is zero.
func zeroBytes(word uint64) uint64 {
	const lows, gather = 0x7f7f7f7f7f7f7f7f, 0x0002040810204081
	return ^((word&lows + lows) | word | lows) * gather >> 56
}

// splitQuoted copies every cell, as reading a further line moves the ones before it.
func (s *splitter) splitQuoted(rest []byte, d delimiter) error {
	s.copied, s.padded = s.copied[:0], false
	for more := true; more; {
		if s.count() == maxCells {
			return errTooWide
		}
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
		s.copied = append(append(s.copied, bare...), 0)
		s.text, s.starts = s.copied, append(s.starts, len(s.copied))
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

// count returns how many cells the row has.
func (s *splitter) count() int { return len(s.starts) - 1 }

// cell returns one, unquoted and trimmed. It is valid until more is read.
func (s *splitter) cell(i int) []byte {
	if s.padded {
		return trimBlanks(s.untrimmed(i))
	}
	return s.untrimmed(i)
}

func (s *splitter) untrimmed(i int) []byte { return s.text[s.starts[i] : s.starts[i+1]-1] }

// tight reports that text starts and ends in visible ASCII, so that no trimming need be called.
func tight(text []byte) bool {
	return len(text) > 0 && text[0]-'!' < 0x5e && text[len(text)-1]-'!' < 0x5e
}

// cells returns them all, until the next call.
func (s *splitter) cells() [][]byte {
	s.listed = s.listed[:0]
	for i := range s.count() {
		s.listed = append(s.listed, s.cell(i))
	}
	return s.listed
}

// width counts the cells up to the last that is not empty.
func (s *splitter) width() int {
	n := s.count()
	for n > 0 && !tight(s.untrimmed(n-1)) && len(s.cell(n-1)) == 0 {
		n--
	}
	return n
}
