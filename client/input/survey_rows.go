package input

import (
	"errors"
	"slices"
	"strconv"

	"github.com/valyala/fastjson"
)

// scan shows visit the first rows of the sample, with a cell for each column known so far.
// It skips those that a Reader would reject whatever the types.
func (s *surveyor) scan(rows int, visit func(line int, cells []cell)) error {
	in, err := decode(s.sample())
	if err != nil {
		return atEnd(err)
	}
	for in.begin(); in.first < s.firstLine; in.begin() {
		if _, err := in.next(); err != nil {
			return atEnd(err)
		}
	}
	next := s.tableRows(in)
	if s.delimiter == "" {
		next = s.objectRows(in)
	}
	for rows > 0 {
		cells, err := next()
		if err != nil {
			return atEnd(err)
		}
		if cells != nil {
			in.yielded()
			visit(in.first, cells)
			rows--
		}
	}
	return nil
}

// tableRows returns a function that reads a row, and gives its cells or nil.
func (s *surveyor) tableRows(in *lines) func() ([]cell, error) {
	split, cells := splitter{in: in}, make([]cell, len(s.columns))
	places := make([]int, len(s.columns)) // the column of each cell
	for i := range places {
		places[i] = i
	}
	unnamed := func(text []byte) bool { _, ok := s.index[string(text)]; return !ok }
	return func() ([]cell, error) {
		in.begin()
		if err := split.split(s.delimiter); errors.As(err, new(malformed)) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		texts := split.cells()[:split.width()]
		if len(texts) == 0 || len(texts) > len(cells) {
			return nil, nil
		}
		if len(texts) == len(cells) && !slices.ContainsFunc(texts, unnamed) {
			for i, name := range texts { // the header again, as where files were joined
				places[i] = s.index[string(name)]
			}
			return nil, nil
		}
		clear(cells)
		for i, text := range texts {
			if len(text) > 0 {
				cells[places[i]] = cell{plain, text}
			}
		}
		return cells, nil
	}
}

// objectRows is tableRows for JSON. It adds a column for each path that it meets.
func (s *surveyor) objectRows(in *lines) func() ([]cell, error) {
	w := &walk{surveyor: s, objects: objects{in: in}, cells: make([]cell, len(s.columns), maxSampleColumns)}
	if sniffJSON(in) == jsonValues {
		w.objects.framer = &framer{in: in}
	}
	return func() ([]cell, error) {
		text, err := w.objects.read()
		if errors.Is(err, errTooLong) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		root, fault := w.objects.parse(text)
		if fault != nil {
			return nil, nil
		}
		clear(w.cells)
		w.objects.scalars = w.objects.scalars[:0]
		root.GetObject().Visit(func(key []byte, child *fastjson.Value) { w.visit(append(w.path[:0], key...), child) })
		return w.cells, nil
	}
}

// A walk lays an object's values out by their paths.
type walk struct {
	*surveyor
	objects objects
	cells   []cell
	path    [maxNameBytes]byte
}

func (w *walk) visit(path []byte, value *fastjson.Value) {
	column, known := w.index[string(path)]
	if !known {
		if len(w.columns) == maxSampleColumns || !isName(path) {
			w.unlisted = true
			return
		}
		column = len(w.columns)
		w.index[string(path)], w.columns, w.cells = column, append(w.columns, newProfile(string(path))), append(w.cells, cell{})
	}
	w.cells[column] = w.objects.cell(value)
	value.GetObject().Visit(func(key []byte, child *fastjson.Value) { w.visit(append(append(path, '.'), key...), child) })
	elements := value.GetArray()
	for i, element := range elements[:min(len(elements), maxElements)] {
		w.visit(strconv.AppendInt(append(path, '.'), int64(i), 10), element)
	}
	w.longArrays = w.longArrays || len(elements) > maxElements
}
