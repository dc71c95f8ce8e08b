package plan_test

import (
	"errors"
	"math"
	"strings"
	"testing"
)

// evaluate returns an expression's value for one row, or an overflow.
func evaluate(t tester, expression string, row []any) any {
	t.Helper()
	rows, err := runWindow(&compile(t, withSteps(mapStep(expression), "select: [out]")).Program, row)
	if failed := overflow(0); errors.As(err, &failed) {
		return failed
	}
	return rows[0][0]
}

func TestExpressions(t *testing.T) {
	const fails = overflow(0)
	usual := []any{1000, 7, 2.5, "kitchen", true}
	nulls := []any{1000, nil, nil, nil, nil}
	huge := []any{1000, math.MinInt64, math.MaxFloat64, "", false}

	for sentence, test := range map[string]struct {
		row  []any
		want map[string]any
	}{
		"integer arithmetic is exact, and division truncates": {usual, map[string]any{
			"i + 2 * 3": 13, "i - 10": -3, "i / 2": 3, "-i / 2": -3, "-i % 4": -3, "-(3)": -3, "abs(-i)": 7,
			"9007199254740993 + i": 9007199254741000, "-9223372036854775808": math.MinInt64,
		}},
		"integers and floats mix": {usual, map[string]any{
			"i + x": 9.5, "x - i": -4.5, "x * 2": 5.0, "i / 2.0": 3.5, "i % x": 2.0, "-x": -2.5, "-(1.5)": -1.5,
			"i > x": true, "i == 7.0": true, "ok ? i : x": 7.0, "x in [1, 2.5]": true,
		}},
		"functions keep or convert the type": {usual, map[string]any{
			"int(-x)": -2, "int(i)": 7, "double(i)": 7.0, "double(x)": 2.5, "int(ok)": 1, "double(ok)": 1.0, "abs(-x)": 2.5,
			"sqrt(i + 9)": 4.0, "floor(-x)": -3.0, "round(x)": 3.0, "round(-x)": -3.0, "floor(i)": 7, "round(i)": 7,
		}},
		"every comparison points the right way": {usual, map[string]any{
			"i < 7": false, "i <= 7": true, "i > 7": false, "i >= 7": true, "i > 6": true, "i >= 8": false, "i != 7": false,
			"x < 3": true, "x <= 2": false, "x > -3": true, "x >= 2.5": true, "x != 2": true, "-x < -1.0": true,
			`room < "l"`: true, `room >= "l"`: false, `room > "Z"`: true, `room != "hall"`: true, "ok == true": true, "ok > false": true,
		}},
		"strings are searched in either spelling": {usual, map[string]any{
			`room.startsWith("kit")`: true, `startsWith(room, "kit")`: true, `"kit".startsWith(room)`: false,
			`room.endsWith("hen")`: true, `endsWith(room, "kit")`: false, `contains(room, "tch")`: true, `room.contains("")`: true,
			`room in ["kit", "kitchen"]`: true, `room in ["kitchens", "itch"]`: false,
			`!ok ? room : "longer than eight, é"`: "longer than eight, é", `""`: "",
		}},
		"a time stays a time until it is calculated with": {usual, map[string]any{
			"time": micros(1000), "ok ? time : null": micros(1000), "ok ? time : time": micros(1000),
			"time + 1": 1001, "time / 2.0": 500.0, "ok ? time : 0": 1000, "int(time)": 1000, "floor(time)": 1000, "time > 999": true,
		}},
		"what has no answer is null": {usual, map[string]any{
			"i / 0": nil, "i % 0": nil, "x / 0": nil, "x % 0": nil, "sqrt(-1)": nil,
		}},
		"a bare null takes the type that it needs": {usual, map[string]any{
			"null": nil, "x + null": nil, "null * null": nil, "room < null": nil, "room.contains(null)": nil, "!null": nil, "-null": nil,
			"ok ? room : null": "kitchen", "ok ? null : x": nil, "null ? 1 : 2": 2, "null && false": false, "null == null": true,
			"i == null": false, "null != room": true, "i in [7, null]": true, "i in [1, null]": nil, "i in []": false,
		}},
		"nulls behave as in SQL": {nulls, map[string]any{
			"i + 1": nil, "x > 0": nil, "i == i": nil, "i != 1": nil, "!ok": nil, "i in [1]": nil, `room.contains("")`: nil,
			"ok && false": false, "ok && true": nil, "ok || true": true, "ok || false": nil, "ok ? 1 : 2": 2,
			"i == null": true, "room != null": false, "x + 1 == null": true,
		}},
		"an overflow fails, and is never wrapped": {huge, map[string]any{
			"i - 1": fails, "i + i": fails, "i * 2": fails, "i / -1": fails, "-i": fails, "abs(i)": fails, "-(-9223372036854775808)": fails,
			"x + x": fails, "-x - x": fails, "x * 2": fails, "x / 0.5": fails, "int(x)": fails,
			"i - 1 > 0": fails, "i - 1 == null": fails, "i - 1 > 0 ? 1 : 2": fails, "i % -1": 0,
		}},
		"an overflow that decides nothing does no harm": {huge, map[string]any{
			"ok ? i - 1 : 5": 5, "i - 1 > 0 && ok": false, "i - 1 > 0 || !ok": true,
		}},
	} {
		t.Run(sentence, func(t *testing.T) {
			for expression, want := range test.want {
				if got := evaluate(t, expression, test.row); got != want {
					t.Errorf("%s gives %T %[2]v, and want %T %[3]v", expression, got, want)
				}
			}
		})
	}
}

func TestWrongExpressions(t *testing.T) {
	for expression, want := range map[string]string{
		"i + rom":             `at character 5 of "i + rom": unknown column "rom"; did you mean "room"?`,
		"ROOM":                `did you mean "room"?`,
		"pressure":            "choose from time, i, x, room, ok",
		`"é" == é`:            "at character 8 of `\"é\" == é`: unexpected \"é\"",
		"i +\n  rom":          `at character 7 of "i +\n  rom"`,
		"1 + sqtr(x)":         `at character 5 of "1 + sqtr(x)": unknown function "sqtr"; did you mean "sqrt"?`,
		"size(room)":          `unknown function "size"; choose from abs,`,
		"[1].all(v, v > 0)":   `unknown function "all"`,
		"has(room)":           "write x != null",
		"avg(x)":              "avg is an aggregate function",
		"round(x, 2)":         "round takes 1 argument, and has 2",
		"room.contains()":     "contains takes 2 arguments, and has 1",
		"x.abs()":             "write abs(x), not x.abs()",
		`room + "s"`:          "strings cannot be joined",
		"ok * 2":              "* needs a number, and has bool",
		"-room":               "- needs a number, and has string",
		"sqrt(room)":          "sqrt needs a number, and has string",
		"int(room)":           "int does not read strings",
		"ok && i":             "&& needs a bool, and has int64",
		"!x":                  "! needs a bool, and has float64",
		"room.contains(1)":    "contains needs a string, and has int64",
		"room == 1":           "cannot compare string with int64",
		"room > 1":            "cannot compare string with int64",
		"ok == 1":             "cannot compare bool with int64",
		`time > "2024"`:       "a time is a number of microseconds",
		`i in [1, "a"]`:       "at character 10 of",
		"i ? 1 : 2":           "? needs a bool before it",
		"ok ? room : 1":       "are string and int64",
		`"k" in room`:         "in needs a list",
		"[1, 2]":              "a list can only follow in",
		`{"a": 1}`:            "no maps or objects",
		"room[0]":             "cannot be indexed",
		"sensor.celsius":      "from is the dotted path",
		"1u":                  "no unsigned integers",
		`b"a"`:                "no byte strings",
		"ok == True":          "write true in lower case",
		"1e999":               "does not fit in 64 bits",
		"i = 1":               `at character 3 of "i = 1": unexpected "="; write == to compare`,
		"i => 1":              "write <= or >=",
		"i <> 1":              "write !=",
		"ok and i > 1":        "write && for and",
		"ok OR i > 1":         "write || for or",
		"ok & ok":             "write && for and",
		"not ok":              "write ! for not",
		"i not in [1]":        "write ! for not",
		"i is null":           "write x == null",
		"i in (1, 2)":         "write x in [1, 2]",
		"1 if ok else 2":      "write condition ? a : b",
		"x ** 2":              "no power operator",
		"room == “hall”":      "write straight quotes",
		"i – 1":               "write a plain - for minus",
		`room == "hall`:       "the string is never closed",
		"i +":                 "the expression ends too soon",
		"quantile(x":          "YAML ends an expression at a comma",
		"namespace == 1":      "namespace is a reserved word",
		" ":                   "the expression is empty",
		"i \x1b[2J":           `unexpected "\x1b"`,
		"9223372036854775808": "does not fit in 64 bits",

		strings.Repeat("(", 5000) + "i":     "more than 100 operations deep",
		strings.Repeat("i + ", 200) + "i":   "more than 100 operations deep",
		strings.Repeat("i + ", 90) + "oops": `at character 361 of "…i + i + `,
	} {
		t.Run(want, func(t *testing.T) {
			refused(t, withSteps(mapStep(expression)), "p.yaml:15: spec.steps[0].map.out: ", want)
		})
	}
}
