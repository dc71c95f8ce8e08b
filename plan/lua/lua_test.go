package lua_test

import (
	"strconv"
	"strings"
	"testing"

	"tidelock.dev/tidelock/plan/lua"
)

var faults = map[string]string{
	"local a <const>, b <close> = 1 // 2 ~ 3, nil; ::top:: goto top":      "",
	"for i = 1, 2 do goto next; local a ::next:: end return 0x.8p-1, 1e5": "",
	"return [==[ ]] ]==], '\\u{7fffffff}\\z\n  \\255' --[[\n]] -- end":    "",
	"if a then\nb()\n": "line 2: 'end' expected (to close 'if' at line 1) near the end of the code",
	"\r\n\n\rx = = 1":  "line 3: unexpected symbol near '='",
	"x = 'a\nb'":       "line 1: unfinished string near ''a'",
	"\nx = [[":         "line 2: unfinished long string",
	"x = 3x":           "line 1: malformed number near '3x'",
	"x = '\\d'":        `line 1: invalid escape sequence near ''\\d'`,
	"x = '\\256'":      `line 1: decimal escape too large near ''\\256'`,
	"x = \x1b":         `line 1: unexpected symbol near '\x1b'`,
	"end function f()": "line 1: the end of the code expected near 'end'",
	"return 1 x()":     "line 1: the end of the code expected near 'x'",
	"while a do\nf(function() break end) end":      "line 2: break outside a loop",
	"goto a; local b ::a:: f()":                    "line 1: goto a jumps into the scope of local 'b'",
	"do ::a:: end\ngoto a":                         "line 2: no visible label 'a' for goto",
	"::a::\ndo ::a:: end":                          "line 2: label 'a' already defined on line 1",
	"local a <const> = 1\nf(function() a = 2 end)": "line 2: attempt to assign to const variable 'a'",
	"return function() return ... end":             "line 1: cannot use '...' outside a vararg function near '...'",
	"return " + strings.Repeat("(", 60_000):        "line 1: nested more than 100 deep near '('",
	strings.Repeat("local a ", 200):                "line 1: too many local variables (limit is 200) near the end of the code",
}

func TestAFaultHasItsLineAndItsCause(t *testing.T) {
	for code, want := range faults {
		got := ""
		if _, fault := lua.Check(code, "row"); fault != nil {
			got = fault.Error()
		}
		if got != want {
			t.Errorf("%.60q: got %q, want %q", code, got, want)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for code := range faults {
		f.Add(code[:min(len(code), 200)])
	}
	f.Fuzz(func(t *testing.T, code string) {
		if _, fault := lua.Check(code, "row"); fault != nil && strings.ContainsFunc(fault.Message, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Errorf("the message cannot be printed: %q", fault.Message)
		}
	})
}
