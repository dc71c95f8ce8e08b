package input

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// A headerSearch looks for the first line that names every column of the source.
// Titles, comments and export details may stand above it.
type headerSearch struct {
	above []skipped
	best  candidate // for the message, if there is no header
	rows  int       // lines after best that are as wide as it
}

// A skipped line stands above the header, or above the first JSON value.
type skipped struct {
	line int
	text []byte
}

// A candidate is a line as one delimiter splits it.
type candidate struct {
	line      int
	delimiter delimiter
	names     [][]byte
	matches   int
	better    delimiter // one that was not on offer, and with which the line is the header
}

func (c candidate) beats(other candidate) bool {
	return c.matches > other.matches || c.matches == other.matches && len(c.names) > len(other.names)
}

// try reads one line, and binds the table to it if it is the header.
func (s *headerSearch) try(t *table) (bool, error) {
	paths := t.convert.paths
	read := func(d delimiter) candidate {
		if t.split(d) != nil {
			return candidate{}
		}
		cells := t.cells()
		matches := len(paths) - len(missing(cells, paths))
		return candidate{line: t.in.first, delimiter: d, names: cloneNames(cells), matches: matches}
	}
	var this candidate
	if t.delimiter != "" {
		this = read(t.delimiter)
	} else {
		this = read(t.defaultDelimiter())
		for _, d := range usualDelimiters {
			if other := read(d); other.beats(this) {
				this = other
			}
		}
	}
	if this.names != nil && this.matches == len(paths) {
		t.delimiter = this.delimiter
		if err := t.split(t.delimiter); err != nil {
			return false, err
		}
		if err := t.bind(this.names, this.line, "the header"); err != nil {
			return false, err
		}
		s.rejectRowsAbove(t)
		return true, nil
	}
	for _, d := range append([]delimiter{whitespace}, usualDelimiters...) {
		if other := read(d); other.matches == len(paths) {
			this.line, this.better = t.in.first, d
		}
	}
	t.keepFirstLine()
	s.note(this, t.in)
	return false, nil
}

func (s *headerSearch) note(this candidate, in *lines) {
	s.above = append(s.above, skipped{in.first, []byte(cut(in.row(), 4096))})
	switch {
	case this.better != "", this.beats(s.best) && (s.best.better == "" || this.matches > 0):
		s.best, s.rows = this, 0
	case this.matches == 0 && len(this.names) == len(s.best.names):
		s.rows++
	}
}

// hopeless ends the search early when rows follow something much like the header,
// so that a misspelt column is reported at once on a slow pipe too.
func (s *headerSearch) hopeless(paths int) bool {
	likely := len(s.best.names) > 2 && s.best.matches*2 >= paths || s.best.matches*2 > paths
	return len(s.above) > maxTitleLines || likely && s.rows >= 2
}

// rejectRowsAbove keeps data above the header from being dropped in silence, as if it were a title.
func (s *headerSearch) rejectRowsAbove(t *table) {
	in := t.in
	for _, above := range s.above {
		t.in = newLines(bytes.NewReader(above.text))
		t.in.begin()
		if t.split(t.delimiter) == nil && t.width() == len(t.names) && t.width() > 1 && t.fits(t.delimiter) {
			fault := fmt.Errorf("the row stands above the header, which is on line %d", in.first)
			t.pending = append(t.pending, refuse(above.line, above.text, fault))
		}
	}
	t.in = in
}

func (s *headerSearch) failure(paths []string) error {
	best := s.best
	switch {
	case best.better == whitespace:
		return unusable(best.line, "%s", askForSpaces)
	case best.better != "":
		return unusable(best.line, "the header is separated by %q: set text.delimiter to that, or remove it", best.better)
	case best.names == nil:
		return unusable(s.above[0].line, "there is no header: %v", errStrayQuote)
	}
	advice := []string{"correct the source's `from`"}
	if len(best.names) == 1 {
		advice = append(advice, "set text.delimiter if this is more than one column")
	}
	if best.matches == 0 {
		advice = append(advice, "set text.columns if the file has no header")
	}
	lacking := describeMissing(best.names, missing(best.names, paths))
	if slices.ContainsFunc(best.names, notUTF8) {
		advice = []string{"save the file as UTF-8"}
	}
	return unusable(best.line, "the header %s; %s", lacking, strings.Join(advice, ", or "))
}
