package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"

	"tidelock.dev/tidelock/wire"
)

func field(from string, kind wire.Type) wire.Field {
	return wire.Field{Name: from, From: from, Type: kind, MaxBytes: 64}
}

// rooms is the source of most tests: time, room and celsius.
func rooms() wire.Source {
	return wire.Source{
		Time:   wire.SourceTime{From: []string{"time"}},
		Fields: []wire.Field{field("room", wire.String), field("celsius", wire.Float64)},
	}
}

func roomsWith(text wire.SourceText) wire.Source {
	source := rooms()
	source.Text = text
	return source
}

var roomColumns = []string{"time", "room", "celsius"}

func show(row Row, source wire.Source) string {
	var parts []string
	if len(source.Time.From) > 0 {
		parts = append(parts, time.UnixMicro(row.Time).UTC().Format(time.RFC3339Nano))
	}
	for i, value := range row.Values {
		switch kind := source.Fields[i].Type; {
		case value.Null():
			parts = append(parts, "null")
		case kind == wire.String:
			parts = append(parts, strconv.Quote(string(value.Text())))
		case kind == wire.Bool:
			parts = append(parts, fmt.Sprint(value.Bool()))
		case kind == wire.Float32 || kind == wire.Float64:
			parts = append(parts, fmt.Sprint(value.Float()))
		default:
			parts = append(parts, fmt.Sprint(value.Int()))
		}
	}
	return strings.Join(parts, " ")
}

// transcript has a line for each row, each rejection and the error that ends the input.
func transcript(r io.Reader, source wire.Source) []string {
	var lines []string
	reader, err := Open(r, "in", source)
	for err == nil {
		var row Row
		if row, err = reader.Next(); err == nil {
			lines = append(lines, show(row, source))
		} else if rejection, ok := errors.AsType[*Rejection](err); ok {
			lines, err = append(lines, "rejected "+rejection.Error()), nil
		}
	}
	if _, ok := errors.AsType[*UnusableError](err); ok {
		return append(lines, "unusable "+err.Error())
	} else if !errors.Is(err, io.EOF) {
		return append(lines, "failed "+err.Error())
	}
	return lines
}

// check reads text whole and byte by byte. In want, "…" stands for any text.
func check(t *testing.T, text string, source wire.Source, want ...string) {
	t.Helper()
	for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		got := transcript(r, source)
		for i := range min(len(got), len(want)) {
			if matches(got[i], want[i]) {
				got[i] = want[i]
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("reading %q (-want +got):\n%s", cut([]byte(text), 300), diff)
		}
	}
}

func matches(got, want string) bool {
	pieces := strings.Split(want, "…")
	rest, ok := strings.CutPrefix(got, pieces[0])
	for _, piece := range pieces[1:] {
		var found bool
		_, rest, found = strings.Cut(rest, piece)
		ok = ok && found
	}
	return ok && (rest == "" || strings.HasSuffix(want, "…"))
}

func gzipped(t testing.TB, text string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	w.Name = "readings.csv"
	_, err := io.WriteString(w, text)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}
