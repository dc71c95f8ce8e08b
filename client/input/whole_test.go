package input

import (
	"strings"
	"testing"

	"tidelock.dev/tidelock/wire"
)

func TestAFieldCanTakeAllOfARow(t *testing.T) {
	whole := wire.Field{Name: "raw", WholeRow: true, Type: wire.String, MaxBytes: 64}
	source, alone := timed("at", "unix", whole, field("n", wire.Int64)), wire.Source{Fields: []wire.Field{whole}}
	const at = "1970-01-01T00:00:01Z "
	check(t, "n,at,b\r\n5,1, x\r\n\r\n6,1,\"y\nz\"", source, at+`"5,1, x" 5`, at+`"6,1,\"y\nz\"" 6`)
	check(t, `{"at": 1, "n": 5}`+"\n", source, at+`"{\"at\": 1, \"n\": 5}" 5`)
	check(t, `[{"a": 1}, {"a": [2]}]`, alone, `"{\"a\": 1}"`, `"{\"a\": [2]}"`)
	expectLines(t, decoded(t, source, `[{"at": 1, "n": 5}, {"at": 1}]`), at+`"{\"at\":1,\"n\":5}" 5`, at+`"{\"at\":1}" null`)
	check(t, "$,at\n5,1", timed("at", "unix", wire.Field{Name: "price", From: "$", Type: wire.Int64}), at+"5")

	// With nothing else to find in it, text needs no header and no delimiter.
	lines := transcript(strings.NewReader("a \"b, c\r\n\n"+strings.Repeat("x", 65)+"\nd"), alone)
	if len(lines) != 3 || lines[0] != `"a \"b, c"` || !strings.Contains(lines[1], "maxBytes is 64") || lines[2] != `"d"` {
		t.Errorf("got %q", lines)
	}
}
