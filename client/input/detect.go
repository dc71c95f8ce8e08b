package input

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// open reads up to where the rows start, and returns their format.
func open(r io.Reader, source wire.Source) (*lines, format, error) {
	convert, err := newConverter(source)
	if err != nil {
		return nil, nil, unusable(0, "%v", err)
	}
	given, err := parseDelimiter(source.Text.Delimiter)
	if err != nil {
		return nil, nil, unusable(0, "%v", err)
	}
	in, err := decode(r)
	if err != nil {
		return nil, nil, err
	}
	format, err := detect(in, convert, given, source.Text.Columns)
	return in, format, err
}

func detect(in *lines, convert *converter, given delimiter, columns []string) (format, error) {
	table := &table{splitter: splitter{in: in}, convert: convert, delimiter: given}
	var search headerSearch
	for !search.hopeless(len(convert.paths)) {
		in.begin()
		if layout := sniffJSON(in); layout != notJSON {
			return newJSON(in, layout, convert, search.above), nil
		}
		switch content, err := leadingLine(in, len(search.above) == 0, &table.delimiter); {
		case errors.Is(err, io.EOF) && len(search.above) > 0:
			return nil, search.failure(convert.paths)
		case err != nil:
			return nil, err
		case !content:
			continue
		}
		in.rewind()
		if convert.takesWhole && len(convert.paths) == 0 {
			return wholeLines{in, convert}, nil
		}
		if len(columns) > 0 {
			return table, table.useColumns(columns)
		}
		if found, err := search.try(table); found || err != nil {
			return table, err
		}
	}
	return nil, search.failure(convert.paths)
}

// leadingLine reads a line from before the rows, and reports whether it has content.
// One that names the delimiter, as Excel writes it, sets d unless that is known.
func leadingLine(in *lines, first bool, d *delimiter) (bool, error) {
	line, err := in.next()
	switch {
	case errors.Is(err, errTooLong):
		return false, unusable(in.first, "the line is longer than the limit of 1 MiB; %s", accepted)
	case err != nil:
		return false, err
	case first && slices.ContainsFunc(line[:min(len(line), signatureBytes)], isBinary):
		return false, unusable(in.first, "this is not text; %s", accepted)
	case len(line) == len("sep=;") && bytes.HasPrefix(line, []byte("sep=")):
		*d = cmp.Or(*d, delimiter(line[len("sep="):]))
		return false, nil
	}
	return len(bytes.TrimSpace(line)) > 0, nil
}

const accepted = "save it as CSV, TSV or JSON in UTF-8, plain or gzipped"

const signatureBytes = 12

// isBinary is true of bytes that archives, workbooks and UTF-16 without its mark begin with.
func isBinary(b byte) bool { return b < '\a' && b != '\x01' } // Hive separates cells with \x01

// sniffJSON judges by the first two visible bytes of the line, as a whole array can be one line.
func sniffJSON(in *lines) jsonLayout {
	var opening byte
	for i := range maxRowBytes {
		b, more := in.peek(i)
		switch {
		case b == ' ' || b == '\t' || b == '\r':
		case opening == 0 && (b == '{' || b == '['):
			opening = b
		case opening == 0:
			return notJSON
		case !more || b == '\n':
			return jsonValues
		case opening == '{' && (b == '"' || b == '}' || b == '\''):
			return jsonLines
		case opening == '[' && (b == '{' || b == '[' || b == ']' || b == '"'):
			return jsonValues
		default:
			return notJSON
		}
	}
	return notJSON
}
