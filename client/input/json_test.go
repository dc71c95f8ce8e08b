package input

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"tidelock.dev/tidelock/wire"
)

const (
	object0 = `{"time":"` + t0 + `","room":"caf\u00e9","celsius":21.5}`
	object1 = `{"celsius":"-3","note":"]}\",{","room":"hall","time":"` + t1 + `","more":[{},[]]}`
)

func TestEveryLayoutOfJSONGivesTheSameRows(t *testing.T) {
	spread := func(object string) string { return "{\n" + replace(object[1:], `,"r`, ",\n\"r", `[{`, "[\n{") }
	for name, text := range map[string]string{
		"lines":                         object0 + "\n" + object1,
		"lines with CRLF and gaps":      "\ufeff\r\n " + object0 + "\r\n \r\n" + object1 + "\r\n",
		"gzipped lines":                 gzipped(t, object0+"\n"+object1),
		"an array on one line":          "[" + object0 + "," + object1 + "]",
		"an array with a row a line":    "[\n  " + object0 + ",\n  " + object1 + ",\n]\n",
		"an array that is not indented": "[\n" + spread(object0) + ",\n" + spread(object1) + "\n]",
		"an array in UTF-16":            utf16(t, unicode.LittleEndian, "[ "+object0+" , "+object1+" ]"),
		"an array on each line":         "[" + object0 + "]\n[]\n[" + object1 + "]\n",
		"objects that span lines":       spread(object0) + "\n" + spread(object1),
	} {
		t.Run(name, func(t *testing.T) { check(t, text, rooms(), row0, row1) })
	}
}

func TestOneBadJSONRowCostsOneRow(t *testing.T) {
	for name, test := range map[string]struct{ row, cause string }{
		"it is cut in a string":    {`{"time":"2024`, "the row is not valid JSON: …"},
		"it is cut in an array":    {`{"more":[1`, "the row is not valid JSON: …"},
		"it lacks its last brace":  {`{"room":"a"`, "the row is not valid JSON: …"},
		"it lacks a colon":         {`{"room" 1}`, "the row is not valid JSON: invalid character '1' after object key, at byte 9"},
		"it has a bad escape":      {`{"room":"\d"}`, "the row is not valid JSON: …escape…"},
		"it is a comment":          {`// exported`, "the row is not valid JSON: …"},
		"it is a number":           {`5`, "the row is not a JSON object"},
		"it has no time":           {`{"time":null}`, "the row has no time…"},
		"it has an object as room": {`{"time":"` + t0 + `","room":{}}`, `field room: "room" holds an object…`},
		"it nests too deeply":      {`{"a":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}", "the row is nested deeper than the limit of 300"},
	} {
		t.Run(name, func(t *testing.T) {
			rejected := "rejected line 2: " + test.cause
			check(t, object0+"\n"+test.row+"\n"+object1, rooms(), row0, rejected, row1)
			if !strings.Contains(test.row, "[1") { // there, the next row would be valid as an element
				check(t, "["+object0+",\n"+test.row+",\n"+object1+"]", rooms(), row0, rejected, row1)
			}
		})
	}
}

func TestTheEndsOfJSONInput(t *testing.T) {
	check(t, "[]", rooms())
	check(t, `21.5}`+"\n"+object1, rooms(), "rejected line 1: the row is not a JSON object", row1)
	check(t, "[\n"+object0+",\n{\"a\":1\n]", rooms(), row0, "rejected line 3: …")
	check(t, "["+object0+",\n", rooms(), row0, "unusable in: line 2: the JSON array is never closed…")
	check(t, "["+object0+",\n"+object1[:20], rooms(), row0, "unusable in: line 2: …cut short…")
}

func TestJSONValues(t *testing.T) {
	for name, test := range map[string]struct {
		path   string
		kind   wire.Type
		object string
		want   string
	}{
		"a path is dotted":                   {"a.b-c", wire.Int32, `{"a":{"b-c":1}}`, "1"},
		"a key may hold a dot":               {"air.pm2.5", wire.Int32, `{"air":{"pm2":7,"pm2.5":1}}`, "1"},
		"the longest key wins":               {"a.b", wire.Int32, `{"a.b":1,"a":{"b":2}}`, "1"},
		"the last of two equal keys wins":    {"a", wire.Int32, `{"a":2,"a":1}`, "1"},
		"a key may be escaped":               {"é", wire.Int32, `{"\u00e9":1}`, "1"},
		"an index may follow a dot":          {"a.1.b", wire.Int32, `{"a":[0,{"b":1}]}`, "1"},
		"or stand in brackets":               {"a[1][0]", wire.Int32, `{"a":[0,[1]]}`, "1"},
		"an index past the end is null":      {"a.2", wire.Int32, `{"a":[0,1]}`, "null"},
		"a path through a number is null":    {"a.b", wire.Int32, `{"a":1}`, "null"},
		"keys keep their case":               {"a", wire.Int32, `{"A":1}`, "null"},
		"a large integer is exact":           {"a", wire.Int64, `{"a":9007199254740993}`, "9007199254740993"},
		"21.0 fits an integer":               {"a", wire.Int32, `{"a":21.0}`, "21"},
		"Python's NaN is null":               {"a", wire.Float64, `{"a":NaN,"b":"\n"}`, "null"},
		"an empty string is null in numbers": {"a", wire.Float64, `{"a":""}`, "null"},
		"but is a string":                    {"a", wire.String, `{"a":""}`, `""`},
		"a number fits a string as written":  {"a", wire.String, `{"a":1.50}`, `"1.50"`},
		"a bool is a bool":                   {"a", wire.Bool, `{"a":false}`, "false"},
		"and is no number":                   {"a", wire.Int32, `{"a":true}`, `rejected line 1: field a: "true" is not a number`},
		"there are no decimal commas":        {"a", wire.Float64, `{"a":"1,5"}`, `rejected line 1: field a: "1,5" is not a number`},
	} {
		t.Run(name, func(t *testing.T) {
			check(t, test.object, wire.Source{Fields: []wire.Field{field(test.path, test.kind)}}, test.want)
		})
	}
}

func TestUnseenListsPathsThatNoObjectHolds(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                    nil,
		"[]":                                  nil,
		clean:                                 nil,
		`{"room":null}`:                       {"time", "celsius"},
		`{"room":"a"}` + "\n" + `{"time":""}`: {"celsius"},
	} {
		reader, err := Open(strings.NewReader(text), "in", rooms())
		if err != nil {
			t.Fatal(err)
		}
		for err == nil || errors.As(err, new(*Rejection)) {
			_, err = reader.Next()
		}
		if got := reader.Unseen(); !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}
