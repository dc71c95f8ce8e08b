package input

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"tidelock.dev/tidelock/wire"
)

// FuzzRead holds any input to what the sender relies on, however the reads are cut.
func FuzzRead(f *testing.F) {
	for _, text := range []string{
		clean, gzipped(f, clean), "\xff\xfet\x00", "Title\r" + replace(clean, ",", ";", ".", ",", "\n", "\r"),
		header + t0 + ",\"a\n\"\"b\",1e3\n\"", object0 + "\n" + object1, "[\n " + object0 + ",\n {\"a\":[1\n " + object1 + "]",
	} {
		f.Add([]byte(text), "", "", false)
	}
	f.Add([]byte(`"4 Mar 2024 515 pm CET" a 1`), "%e %b %Y %I%M %p %Z", "whitespace", true)
	f.Add([]byte("1.7e9  2"), "unix", " ", true)
	f.Fuzz(func(t *testing.T, data []byte, format, delimiter string, named bool) {
		source := rooms()
		source.Fields = append(source.Fields, field("celsius", wire.Int32))[:2+len(data)%2]
		source.Time.Format, source.Time.Zone, source.Text.Delimiter = format, "Europe/Berlin", delimiter
		if named {
			source.Text.Columns = roomColumns
		}
		whole, bytewise := transcript(bytes.NewReader(data), source), transcript(iotest.OneByteReader(bytes.NewReader(data)), source)
		if !slices.Equal(whole, bytewise) {
			t.Fatalf("read whole: %q\nbyte by byte: %q", whole, bytewise)
		}
		if text := strings.Join(whole, ""); strings.ContainsFunc(text, func(r rune) bool { return r < ' ' }) || !utf8.ValidString(text) {
			t.Fatalf("a message is not safe to print: %q", whole)
		}
		reader, err := Open(bytes.NewReader(data), "in", source)
		for err == nil || errors.As(err, new(*Rejection)) {
			var row Row
			if row, err = reader.Next(); err != nil {
				continue
			}
			room := row.Values[0].Text()
			if row.Time < wire.MinTime || row.Time > wire.MaxTime || len(room) > 64 || notUTF8(room) || math.IsInf(row.Values[1].Float(), 0) {
				t.Fatalf("line %d gave %s", row.Line, show(row, source))
			}
		}
	})
}
