package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/valyala/fastjson"
)

type jsonLayout uint8

const (
	notJSON    jsonLayout = iota
	jsonLines             // an object on each line
	jsonValues            // arrays of objects, or objects that span lines
)

const denseValues = 200_000

// objects is the format of JSON input.
type objects struct {
	in      *lines
	framer  *framer // nil for JSON Lines
	convert *converter
	above   []skipped

	parser  fastjson.Parser
	parsed  int    // bytes since the parser was new
	dense   bool   // it has had a row of more than denseValues
	scalars []byte // the text of this row's numbers and booleans
	seen    []bool // for each path; nil before the first object
}

func newJSON(in *lines, layout jsonLayout, convert *converter, above []skipped) *objects {
	// The text settings are for delimited text only.
	convert.numbers = numbers{mark: '.'}
	o := &objects{in: in, convert: convert, above: above}
	if layout == jsonValues {
		o.framer = &framer{in: in}
	}
	return o
}

var (
	errNotObject = errors.New("the row is not a JSON object")
	errTooDeep   = fmt.Errorf("the row is nested deeper than the limit of %d", fastjson.MaxDepth)
)

func (o *objects) next() (*Row, error) {
	if len(o.above) > 0 {
		above := o.above[0]
		o.above = o.above[1:]
		return nil, refuse(above.line, above.text, errNotObject)
	}
	text, err := o.read()
	if errors.Is(err, errTooLong) {
		err = o.in.refuse(err)
	}
	if err != nil {
		return nil, err
	}
	row, fault := o.row(text)
	if fault != nil {
		return nil, o.in.refuse(fault)
	}
	return row, nil
}

func (o *objects) read() ([]byte, error) {
	if o.framer != nil {
		return o.framer.next()
	}
	for {
		o.in.begin()
		if line, err := o.in.next(); err != nil || len(bytes.TrimSpace(line)) > 0 {
			return line, err
		}
	}
}

func (o *objects) parse(text []byte) (*fastjson.Value, error) {
	// A parser keeps room for the largest value that it has met in each place, which would add up.
	if o.parsed += len(text); o.parsed > maxRowBytes {
		o.parser, o.parsed = fastjson.Parser{}, 0
		// It takes 400 bytes for each value of a row, and the collector would let two such parsers pile up.
		if o.dense {
			runtime.GC()
		}
		o.dense = false
	}
	o.dense = o.dense || len(text) > 2*denseValues && bytes.Count(text, []byte(","))+bytes.Count(text, []byte("[")) > denseValues
	root, err := o.parser.ParseBytes(text)
	// The parser is lenient. That lets in the bare NaN which Python writes, but must not let in a bad escape.
	if err == nil && bytes.IndexByte(text, '\\') >= 0 && fastjson.ValidateBytes(text) != nil {
		err = fastjson.ValidateBytes(bytes.ReplaceAll(text, []byte("NaN"), []byte("null")))
	}
	if err != nil {
		return nil, explainJSON(text)
	}
	return root, nil
}

func (o *objects) row(text []byte) (*Row, error) {
	root, err := o.parse(text)
	if err == nil {
		err = o.fill(root)
	}
	if err != nil {
		return nil, err
	}
	o.convert.whole = cell{plain, bytes.TrimSpace(text)}
	return o.convert.row(o.in.first)
}

// fill gives the converter an object's cells.
func (o *objects) fill(root *fastjson.Value) error {
	if root.Type() != fastjson.TypeObject {
		return errNotObject
	}
	if o.seen == nil {
		o.seen = make([]bool, len(o.convert.paths))
	}
	o.scalars = o.scalars[:0]
	for i, path := range o.convert.paths {
		value := find(root, path)
		o.seen[i] = o.seen[i] || value != nil
		o.convert.cells[i] = o.cell(value)
	}
	return nil
}

func (o *objects) cell(value *fastjson.Value) cell {
	if value == nil {
		return cell{}
	}
	switch value.Type() {
	case fastjson.TypeNull:
		return cell{}
	case fastjson.TypeString:
		return cell{plain, value.GetStringBytes()}
	case fastjson.TypeObject, fastjson.TypeArray:
		return cell{kind: composite}
	}
	start := len(o.scalars)
	o.scalars = value.MarshalTo(o.scalars) // a number keeps its digits
	if text := o.scalars[start:]; !isOneOf(text, "nan") {
		return cell{plain, text}
	}
	return cell{}
}

// explainJSON asks encoding/json, whose messages are made for people.
func explainJSON(text []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok && !strings.Contains(syntax.Error(), "max depth") {
		return fmt.Errorf("the row is not valid JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	return errTooDeep
}

func (o *objects) unseen() []string {
	var paths []string
	for i, seen := range o.seen {
		if path := o.convert.paths[i]; !seen && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
