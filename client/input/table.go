package input

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// A table is the format of delimited text.
type table struct {
	splitter
	convert   *converter
	delimiter delimiter

	names   [][]byte // of all columns
	given   bool     // the names come from text.columns
	columns []int    // for each of the converter's paths
	started bool     // a row has been accepted
	pending []error  // rejections of rows above the header
}

func (t *table) unseen() []string { return nil }

func (t *table) next() (*Row, error) {
	if len(t.pending) > 0 {
		err := t.pending[0]
		t.pending = t.pending[1:]
		return nil, err
	}
	for {
		t.in.begin()
		d := t.delimiter
		if d == "" {
			var err error
			if d, err = t.guessDelimiter(); err != nil {
				return nil, err
			}
		}
		if err := t.split(d); err != nil {
			if _, ok := errors.AsType[malformed](err); ok {
				err = t.in.refuse(err)
			}
			return nil, err
		}
		if t.width() == 0 {
			continue
		}
		row, fault := t.row(d)
		// A header fails to convert, unless every field is a string. So good rows pay nothing here.
		if fault != nil || t.convert.onlyText {
			if header, err := t.takeHeader(); err != nil {
				return nil, err
			} else if header {
				continue
			}
		}
		if fault != nil {
			return nil, t.refuse(fault)
		}
		t.started = true
		return row, nil
	}
}

// row converts the cells that were just split.
func (t *table) row(d delimiter) (*Row, error) {
	if t.count() > len(t.names) && t.width() > len(t.names) {
		if t.given {
			return nil, fmt.Errorf("the row has %d cells, but text.columns names %d", t.width(), len(t.names))
		}
		return nil, fmt.Errorf("the row has %d cells, but the header has %d; quote a cell that holds the delimiter", t.width(), len(t.names))
	}
	convert := t.convert
	for i, column := range t.columns {
		var found cell
		if column < t.count() {
			text := t.untrimmed(column)
			if !tight(text) {
				text = t.cell(column)
			}
			if !convert.isNull(text) {
				found = cell{plain, text}
			}
		}
		convert.cells[i] = found
	}
	if convert.takesWhole {
		convert.whole = cell{plain, trimLine(bytes.TrimSuffix(t.in.row(), []byte("\n")))}
	}
	convert.numbers.delimiter = d
	return convert.row(t.in.first)
}

func (t *table) refuse(fault error) error {
	if t.width() > len(t.names) && t.in.line > t.in.first+1 {
		// Two stray quotes have paired up across rows.
		t.keepFirstLine()
		fault = errStrayQuote
	} else if t.given && !t.started && !slices.ContainsFunc(t.in.row(), isDigit) {
		fault = fmt.Errorf("%w; if this line is a header, remove text.columns", fault)
	}
	return t.in.refuse(fault)
}

// guessDelimiter picks the delimiter for a row of a file with no header.
// A title or a short row proves nothing, so only a row that fills the columns settles it.
func (t *table) guessDelimiter() (delimiter, error) {
	if len(t.names) == 1 {
		t.delimiter = t.defaultDelimiter()
		return t.delimiter, nil
	}
	best, most := t.defaultDelimiter(), 1
	for _, d := range usualDelimiters {
		if t.split(d) != nil || t.count() == 1 {
			continue
		}
		if t.count() >= len(t.names) && t.width() <= len(t.names) && t.fits(d) {
			t.delimiter = d
			return d, nil
		}
		if t.count() > most && (most == 1 || t.width() <= len(t.names)) {
			best, most = d, t.count()
		}
	}
	if most > 1 {
		return best, nil
	}
	for _, d := range []delimiter{" ", whitespace} {
		if t.split(d) == nil && t.width() == len(t.names) && t.fits(d) {
			return "", unusable(t.in.first, "%s", askForSpaces)
		}
	}
	return best, nil
}

// defaultDelimiter is for a single column, where there is nothing to go by.
func (t *table) defaultDelimiter() delimiter {
	if t.convert.numbers.mark == ',' {
		return ";"
	}
	return ","
}

// fits tries the cells as a row, and learns nothing from them.
func (t *table) fits(d delimiter) bool {
	numbers, timed := t.convert.numbers, t.convert.timed
	_, fault := t.row(d)
	t.convert.numbers, t.convert.timed = numbers, timed
	return fault == nil || isAmbiguity(fault)
}

// Neither is guessed: the wrong one would shift the columns after an empty cell.
const askForSpaces = `the cells are separated by spaces: set text.delimiter to "whitespace" if runs of them ` +
	`line up the columns, or to " " if two in a row mean an empty cell`
