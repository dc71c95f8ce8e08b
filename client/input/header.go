package input

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"
)

// sameName compares column names whatever their case, surrounding spaces and way of composing accents.
func sameName(a, b []byte) bool {
	// Each rejected row is compared with the header, cell by cell, and most differ in their first letter.
	visible := func(name []byte) bool { return len(name) > 0 && name[0] > ' ' && name[0] < utf8.RuneSelf }
	if visible(a) && visible(b) && a[0]|0x20 != b[0]|0x20 {
		return false
	}
	return bytes.EqualFold(norm.NFC.Bytes(bytes.TrimSpace(a)), norm.NFC.Bytes(bytes.TrimSpace(b)))
}

func indexOfName(names [][]byte, name []byte) int {
	return slices.IndexFunc(names, func(other []byte) bool { return sameName(other, name) })
}

// missing returns the paths that are not among the names.
func missing(names [][]byte, paths []string) []string {
	var lacking []string
	for _, path := range paths {
		if indexOfName(names, []byte(path)) < 0 {
			lacking = append(lacking, path)
		}
	}
	return lacking
}

func cloneNames(cells [][]byte) [][]byte {
	names := make([][]byte, len(cells))
	for i, cell := range cells {
		names[i] = bytes.Clone(bytes.TrimSpace(cell))
	}
	return names
}

// useColumns takes the names from text.columns.
func (t *table) useColumns(columns []string) error {
	names := make([][]byte, len(columns))
	for i, column := range columns {
		names[i] = []byte(column)
	}
	t.given = true
	return t.bind(names, 0, "text.columns")
}

// bind finds the source's columns among the names.
func (t *table) bind(names [][]byte, line int, owner string) error {
	if lacking := missing(names, t.convert.paths); len(lacking) > 0 {
		return unusable(line, "%s %s", owner, describeMissing(names, lacking))
	}
	t.names, t.columns = cloneNames(names), t.columns[:0]
	for _, path := range t.convert.paths {
		var alike, exact []int
		for i, name := range t.names {
			if string(name) == path {
				exact = append(exact, i)
			}
			if sameName(name, []byte(path)) {
				alike = append(alike, i)
			}
		}
		if len(exact) == 1 {
			alike = exact
		}
		if len(alike) > 1 {
			return unusable(line, "%s has %q twice, as columns %d and %d; give each its own name in text.columns",
				owner, path, alike[0]+1, alike[1]+1)
		}
		t.columns = append(t.columns, alike[0])
	}
	return nil
}

// takeHeader reports whether the cells are a header among the rows, as where files were joined,
// and follows it if it moves the columns.
func (t *table) takeHeader() (bool, error) {
	cells, named, inPlace := t.cells(), 0, 0
	for i, name := range t.names {
		if len(name) > 0 {
			named++
			if i < len(cells) && sameName(cells[i], name) {
				inPlace++
			}
		}
	}
	// A row of strings may hold a column's name by chance, so it takes more than one.
	if t.convert.onlyText && named == 1 {
		return t.given && !t.started && inPlace == 1, nil
	}
	if inPlace == named {
		return true, nil
	}
	// text.columns may name a column that the header leaves blank, as pandas does its index.
	if t.given && !t.started && !t.convert.onlyText && inPlace > 0 && inPlace == filled(cells) {
		return true, nil
	}
	needed, moved := 0, false
	for _, column := range t.columns {
		name := t.names[column]
		if column < len(cells) && sameName(cells[column], name) {
			needed++
		} else if indexOfName(cells, name) >= 0 {
			needed++
			moved = true
		}
	}
	switch {
	case needed < 2 || t.convert.onlyText && needed < len(t.columns):
		return false, nil
	case t.given && moved:
		return false, unusable(t.in.first, "this header puts the columns in another order than text.columns; remove text.columns to go by the header")
	case t.given:
		return true, nil
	case moved || needed == len(t.columns):
		return true, t.bind(cells, t.in.first, "the header")
	}
	return false, nil
}

func filled(cells [][]byte) (count int) {
	for _, cell := range cells {
		count += min(1, len(cell))
	}
	return count
}

func describeMissing(names [][]byte, lacking []string) string {
	var wanted, found []string
	for i, path := range lacking {
		if slices.Contains(lacking[:i], path) {
			continue
		}
		if name := nearest(names, path); name != nil {
			wanted = append(wanted, fmt.Sprintf("%q (the nearest is %s)", path, quote(name)))
		} else {
			wanted = append(wanted, fmt.Sprintf("%q", path))
		}
	}
	const shown = 40
	for _, name := range names[:min(len(names), shown)] {
		found = append(found, quote(name))
	}
	if len(names) > shown {
		found = append(found, fmt.Sprintf("and %d more", len(names)-shown))
	}
	return fmt.Sprintf("has no column %s; its columns are %s", strings.Join(wanted, " or "), strings.Join(found, ", "))
}

// nearest returns the name that is most like path, or nil if none is like it at all.
func nearest(names [][]byte, path string) []byte {
	var best []byte
	least := 0.6 // edits for each byte
	want := strings.ToLower(path)
	for _, name := range names {
		have := strings.ToLower(cut(name, 256))
		distance := float64(levenshtein.ComputeDistance(have, want)) / float64(max(len(have), len(want)))
		if len(have) > 2 && (strings.Contains(have, want) || strings.Contains(want, have)) {
			distance /= 2
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return best
}
