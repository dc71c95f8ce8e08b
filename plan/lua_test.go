package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/wire"
)

const oneField = "fields: [{name: a, type: int64}]"

func TestWrongLuaSteps(t *testing.T) {
	wide := "fields: [" + repeated(5, "{name: s#, type: string, maxBytes: 16384}", ", ") + "]"
	for step, want := range map[string]string{
		"{}":                                     "lua: a lua step needs code in one of filter, map and reduce",
		"{filter: return true, map: return row}": "this has both filter and map",
		"{filter: return true, " + oneField + "}":                     "lua.fields: a filter has no fields",
		"{map: return row}":                                           "a map needs fields",
		"{map: return row, by: [i], " + oneField + "}":                "lua.by: only a reduce has by",
		"{reduce: return row, by: [rom], " + oneField + "}":           `lua.by[0]: unknown column "rom"; did you mean "room"?`,
		"{reduce: return row, by: [i], fields: [{name: i}]}":          "fields[0].name: i is in by too",
		"{map: return row, fields: [{name: a}]}":                      "fields[0]: a field needs a type",
		"{map: return row, fields: [{name: a b, type: bool}]}":        `"a b" cannot name a column`,
		"{map: return row, fields: [{name: a, type: bool}, name: a]}": `there is already a field called "a"`,
		"{map: return row, " + wide + "}":                             "could take 81920 bytes for one row, and the limit is 65536",
		"{filter: row.i > 0}":                                         "lua.filter: Lua syntax error at line 1: syntax error near '>'; the code is the body of a function, so begin it with return",
		"{filter: return row.i != 0}":                                 "near '!'; Lua writes != as ~=",
		"{filter: return " + strings.Repeat("1 + ", 1<<14) + "1}":     "passes the limit of 65536 bytes for all of a pipeline's Lua",
	} {
		t.Run(want, func(t *testing.T) { refused(t, withSteps("lua: "+step), "p.yaml:15: ", want) })
	}
	refused(t, withoutWindow(withSteps("lua: {reduce: return row, "+oneField+"}")), "lua.reduce: a reduce needs a window")
}

func TestASyntaxErrorNamesItsLineInTheFileAndInTheCode(t *testing.T) {
	refused(t, withSteps("lua:\n        filter: |\n\n          local a = 1\n          return a a\n"), "p.yaml:19: spec.steps[0].lua.filter: Lua syntax error at line 3")
}

func TestAScriptIsGivenOnlyWhatItCanRead(t *testing.T) {
	for code, want := range map[string]string{
		"return row.x > 0 and row.room:find('row.i')": "room x",
		"return true -- row":                          "",
		"return row['x']":                             "i ok room time x",
		"local r = row return r.x":                    "i ok room time x",
		"return (...).x":                              "i ok room time x",
	} {
		var names []string
		for _, input := range compile(t, withSteps(fmt.Sprintf("lua: {filter: %q}", code))).Program.Scripts[0].Inputs {
			names = append(names, input.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s is given %q, want %q", code, got, want)
		}
	}
}

func TestAReduceKeepsOnlyTheColumnsThatOrderWhatItReads(t *testing.T) {
	compiled := compile(t, withSteps("lua: {reduce: 'return {a = row.room}', by: [x], "+oneField+"}"))
	if got, want := compiled.Outlines[0].Columns, []string{"x", "i", "ok", "room"}; !slices.Equal(got, want) || len(compiled.Program.Stages[0].Sink.Order) != 4 {
		t.Errorf("it orders by %v, want %v", got, want)
	}
}

func TestOnlyLuaThatTheOutputDependsOnNeedsTheLargeTA(t *testing.T) {
	const step = "lua: {filter: return true}"
	used, unused := compile(t, withSteps(step)).Program, compile(t, withSteps(step, "{from: readings, filter: ok}")).Program
	if used.Flavour() != wire.Lua || used.Version() != 3 || unused.Flavour() != wire.Core || unused.Version() == 3 {
		t.Errorf("got %v in version %d, and %v in version %d", used.Flavour(), used.Version(), unused.Flavour(), unused.Version())
	}
}
