package input

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// headRows are enough to tell the layout by, below the longest title.
const headRows = 2 * maxTitleLines

// A record is a row as one delimiter splits it, without its empty last cells.
type record struct {
	line  int
	cells []string
	// split counts the empty last cells too.
	split int
}

// findLayout tells JSON from delimited text, and finds the latter's delimiter and header.
func (s *surveyor) findLayout() error {
	json, err := s.findStart()
	if json || err != nil {
		return err
	}
	head, err := s.findDelimiter()
	if err != nil {
		return err
	}
	if len(head) == 0 {
		return unusable(0, "%v", errNoRows)
	}
	if s.delimiter != "," {
		s.Text.Delimiter = string(s.delimiter)
	}
	header, rows := splitHeader(head)
	return s.nameColumns(header, rows)
}

// findStart sets firstLine to that of the first JSON value, if one comes soon, and else to the first with content.
func (s *surveyor) findStart() (json bool, err error) {
	in, err := decode(s.sample())
	for seen := 0; err == nil && seen <= maxTitleLines; {
		if in.begin(); sniffJSON(in) != notJSON {
			s.firstLine, s.delimiter = in.first, ""
			return true, nil
		}
		var content bool
		if content, err = leadingLine(in, seen == 0, &s.delimiter); content {
			if seen++; seen == 1 {
				s.firstLine = in.first
			}
			// This passes over the further lines of a quoted cell, which may look like JSON.
			_ = (&splitter{in: in}).split(",")
		}
	}
	if s.firstLine > 0 {
		return false, nil // what is wrong further down is met again
	}
	if err = atEnd(err); err == nil {
		err = unusable(0, "%v", errNoRows)
	}
	return false, err
}

// head splits the first rows.
func (s *surveyor) head(d delimiter) (records []record, _ error) {
	in, err := decode(s.sample())
	split := splitter{in: in}
	for size := 0; err == nil && len(records) < headRows && size < 4*maxRowBytes; {
		in.begin()
		if err = split.split(d); errors.As(err, new(malformed)) {
			err = nil
		} else if err == nil && in.first >= s.firstLine && split.width() > 0 {
			r := record{line: in.first, split: split.count()}
			for _, text := range split.cells()[:split.width()] {
				r.cells = append(r.cells, string(text))
			}
			if d == whitespace {
				r.split = len(r.cells)
			}
			records, size = append(records, r), size+len(in.row())
		}
	}
	return records, atEnd(err)
}

// findDelimiter takes the one that gives most rows the same number of cells.
func (s *surveyor) findDelimiter() ([]record, error) {
	if s.delimiter != "" {
		return s.head(s.delimiter)
	}
	var best []record
	most := 0.0
	for _, d := range append(slices.Clone(usualDelimiters), " ", whitespace) {
		head, err := s.head(d)
		if err != nil {
			return nil, err
		}
		width, share := commonest(head, func(r record) int { return r.split })
		if d == " " || d == whitespace {
			// Spaces are in names and dates too, so they count only where nothing else does, and between numbers.
			if slices.Contains(usualDelimiters, s.delimiter) || width < 2 || !slices.Contains(columnShapes(head), numeric) {
				continue
			}
			// Where both fit, a column that is always empty is padding.
			if d == whitespace && s.delimiter == " " && width < best[len(best)-1].split {
				share += 0.01
			}
		}
		if d == "," && best == nil && width == 2 && isOneColumnOfDecimals(head) {
			s.delimiter = ";"
			return s.head(s.delimiter)
		}
		if width > 1 && share > most {
			best, most, s.delimiter = head, share, d
		}
	}
	if best == nil {
		s.delimiter = ","
		return s.head(s.delimiter)
	}
	return best, nil
}

// isOneColumnOfDecimals is true of one name above rows such as 21,5.
func isOneColumnOfDecimals(head []record) bool {
	return len(head[0].cells) == 1 && !slices.ContainsFunc(head[1:], func(r record) bool { return shapeOf(strings.Join(r.cells, ",")) != numeric })
}

// commonest returns the value that most records have, or the greatest of several, and its share.
func commonest(records []record, of func(record) int) (value int, share float64) {
	counts := map[int]int{}
	for _, r := range records {
		v := of(r)
		if counts[v]++; counts[v] > counts[value] || counts[v] == counts[value] && v > value {
			value = v
		}
	}
	return value, float64(counts[value]) / float64(max(1, len(records)))
}

// A shape is what a cell looks like, which is enough to tell a header from a row.
type shape uint8

const (
	blank shape = iota
	wordy
	numeric
	dated
)

var dateOrClock = regexp.MustCompile(`^\d+[-/.]\w+[-/.]\d|\d:\d\d`)

func shapeOf(text string) shape {
	switch {
	case isNullNumber([]byte(text)):
		return blank
	case new(decimal).scan([]byte(text)):
		return numeric
	case dateOrClock.MatchString(text):
		return dated
	}
	return wordy
}

// columnShapes returns the commonest shape in each column, going by the later half of the records.
func columnShapes(records []record) []shape {
	var counts [][dated + 1]int
	for _, r := range records[len(records)/2:] {
		for i, text := range r.cells {
			if i == len(counts) {
				counts = append(counts, [dated + 1]int{})
			}
			counts[i][shapeOf(text)]++
		}
	}
	shapes := make([]shape, len(counts))
	for i, count := range counts {
		shapes[i] = wordy + shape(slices.Index(count[wordy:], slices.Max(count[wordy:])))
	}
	return shapes
}

// isRow reports whether a record has numbers and times where the columns do.
func (r record) isRow(shapes []shape) bool {
	agree, differ := 0, 0
	for i, text := range r.cells[:min(len(r.cells), len(shapes))] {
		switch this := shapeOf(text); {
		case this == dated && shapes[i] == dated:
			return true
		case this == blank || shapes[i] == wordy:
		case this == shapes[i]:
			agree++
		default:
			differ++
		}
	}
	return agree > 0 && differ == 0
}

// splitHeader picks the header, if there is one, from among the titles and units above the first row.
func splitHeader(head []record) (header *record, rows []record) {
	shapes := columnShapes(head)
	width, _ := commonest(head, func(r record) int { return len(r.cells) })
	first := slices.IndexFunc(head, func(r record) bool { return 2*len(r.cells) >= width && r.isRow(shapes) })
	if first < 0 { // all is text, so the first full line must do
		first = 1 + slices.IndexFunc(head, func(r record) bool { return len(r.cells) >= width })
	}
	best := 0
	for i, r := range head[:first] {
		score := 4 * len(slices.DeleteFunc(slices.Clone(r.cells), func(name string) bool { return name == "" }))
		if slices.ContainsFunc(r.cells, timeName.MatchString) {
			score++
		}
		if !strings.HasPrefix(r.cells[0], "#") {
			score += 2
		}
		if len(r.cells) >= width && score > best {
			header, best = &head[i], score
		}
	}
	return header, head[first:]
}

// isName reports whether a field's from can hold the text.
func isName(text []byte) bool {
	return len(bytes.TrimSpace(text)) > 0 && len(text) <= maxNameBytes && !notUTF8(text)
}

// nameColumns takes the header's names. If one cannot be used, text.columns gives them all.
func (s *surveyor) nameColumns(header *record, rows []record) error {
	width := 0
	for _, r := range rows {
		width = max(width, len(r.cells))
	}
	var names []string
	switch {
	case len(rows) == 0:
		return unusable(0, "%v", errNoRows)
	case header == nil:
		s.firstLine = rows[0].line
		s.note("The sample has no header. Give the columns their names in text.columns, and wherever those are used.")
	case s.delimiter == whitespace && len(header.cells) > width:
		s.firstLine = rows[0].line
		s.note("The header on line %d has more words than the rows have cells, so it is rejected as a row. Name the columns in text.columns.", header.line)
	case slices.ContainsFunc(header.cells, func(name string) bool { return notUTF8([]byte(name)) }):
		return unusable(header.line, "the header is not UTF-8; save the file as UTF-8")
	default:
		s.firstLine, names, width = header.line+1+strings.Count(strings.Join(header.cells, ""), "\n"), header.cells, len(header.cells)
	}
	if width > maxSampleColumns {
		return unusable(s.firstLine, "the rows have %d columns, and the limit for a sample is %d", width, maxSampleColumns)
	}
	renamed, taken := false, map[string]bool{}
	for i := range width {
		var name string
		if names != nil {
			name = strings.TrimSpace(names[i])
			s.index[names[i]] = i
		}
		for n := i + 1; !isName([]byte(name)) || taken[name]; n++ {
			name, renamed = fmt.Sprintf("column_%d", n), true
		}
		taken[name] = true
		s.columns, s.Text.Columns = append(s.columns, newProfile(name)), append(s.Text.Columns, name)
	}
	if !renamed {
		s.Text.Columns = nil
	} else if names != nil {
		s.note("A name in the header is empty, too long or there twice, so text.columns names the columns.")
	}
	return nil
}
