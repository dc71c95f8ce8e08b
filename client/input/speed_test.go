package input

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

func TestDelimitedRowsAllocateNothing(t *testing.T) {
	patterned := rooms()
	patterned.Time.Format, patterned.Time.Zone, patterned.Fields[1].Type = "%F %T.%f", "Europe/Berlin", wire.Float32
	for name, test := range map[string]struct {
		line   string
		source wire.Source
	}{
		"plain":                     {line0, rooms()},
		"quoted, with a null":       {`"` + t0 + `","a, b",NA` + "\n", rooms()},
		"with a pattern and a zone": {"2024-03-04 10:00:00.5,a,2.15e1\n", patterned},
		"of strings only":           {line0, wire.Source{Fields: rooms().Fields[:1]}},
	} {
		text := header + strings.Repeat(test.line, 2000)
		reader, err := Open(strings.NewReader(text), "in", test.source)
		if err != nil {
			t.Fatal(err)
		}
		allocations := testing.AllocsPerRun(1000, func() {
			if _, err := reader.Next(); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations for each row", name, allocations)
		}
	}
}

const rows = 200_000

// generate writes the rows by a format that takes a time, a room's number and a temperature.
func generate(head, format string) string {
	text := []byte(head)
	for i := range rows {
		at := time.Unix(1709528767+int64(i), int64(i%1000)*1e6).UTC()
		text = fmt.Appendf(text, format, at.Format("2006-01-02 15:04:05.000"), i*7%54, 20+10*math.Sin(float64(i)))
	}
	return string(text)
}

func BenchmarkRead(b *testing.B) {
	csv := generate(header, "%s,room %d,%.4f\n")
	for _, input := range []struct{ name, text string }{
		{"csv", csv},
		{"csv.gz", gzipped(b, csv)},
		{"quoted", generate(header, "\"%s\",\"room %d\",\"%.4f\"\n")},
		{"jsonl", generate("", `{"time":"%s","room":"room %d","celsius":%.4f}`+"\n")},
		{"array", generate("[", `{"time":"%s","room":"room %d","celsius":%.4f},`) + "]"},
	} {
		b.Run(input.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				var got counts
				if err := got.add(strings.NewReader(input.text), rooms()); err != nil || got != (counts{Read: rows}) {
					b.Fatalf("got %+v and %v", got, err)
				}
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
