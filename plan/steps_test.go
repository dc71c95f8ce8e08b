package plan_test

import (
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSteps(t *testing.T) {
	input := [][]any{
		{10, 1, 1.5, "hall", true},
		{20, 2, nil, "lab", false},
		{30, 4, 2.5, "hall", false},
		{40, nil, 8.0, nil, nil},
	}
	for sentence, test := range map[string]struct {
		steps   []string
		columns string
		want    [][]any
	}{
		"no steps give the source's rows": {
			nil, "time:time i:int64 x:float64 room:string ok:bool",
			[][]any{{micros(10), 1, 1.5, "hall", true}, {micros(20), 2, nil, "lab", false}, {micros(30), 4, 2.5, "hall", false}, {micros(40), nil, 8.0, nil, nil}},
		},
		"a filter drops false and null, and select keeps the order listed": {
			[]string{"filter: x < 5", "select: [room, i]"}, "room:string i:int64",
			[][]any{{"hall", 1}, {"hall", 4}},
		},
		"a map sees its input, replaces in place and adds by name": {
			[]string{"filter: ok", "select: [i, x]", "map: {z: i, i: x, x: i, a: 1}", "map: {b: z + a}"}, "i:float64 x:int64 a:int64 z:int64 b:int64",
			[][]any{{1.5, 1, 1, 1, 2}},
		},
		"aggregates skip nulls, which form a group": {
			[]string{"aggregate: {by: [room], values: {rows: count(), xs: count(x), total: sum(i), mean: avg(i), twice: sum(x * 2)}}"},
			"room:string mean:float64 rows:int64 total:int64 twice:float64 xs:int64",
			[][]any{{"hall", 2.5, 2, 5, 8.0, 2}, {"lab", 2.0, 1, 2, nil, 0}, {nil, nil, 1, nil, 16.0, 1}},
		},
		"min and max keep any type": {
			[]string{"aggregate: {values: {a: min(room), b: max(room), c: min(ok), d: max(time), e: min(-x), f: count(room), g: sum(time)}}"},
			"a:string b:string c:bool d:time e:float64 f:int64 g:int64",
			[][]any{{"hall", "lab", false, micros(40), -8.0, 3, 100}},
		},
		"an aggregate needs no values": {
			[]string{"aggregate: {by: [room]}"}, "room:string", [][]any{{"hall"}, {"lab"}, {nil}},
		},
		"an aggregate over no rows gives none": {
			[]string{"filter: false", "aggregate: {values: {rows: count()}}"}, "rows:int64", nil,
		},
		"steps follow an aggregate, and from may spell out the chain": {
			[]string{
				"{name: rooms, from: readings, aggregate: {by: [room], values: {total: sum(x)}}}",
				"{from: rooms, filter: total != null}",
				"aggregate: {values: {mean: avg(total), room: max(room)}}",
				`map: {node: 'room == "hall"'}`,
			},
			"mean:float64 room:string node:bool", [][]any{{6.0, "hall", true}},
		},
	} {
		t.Run(sentence, func(t *testing.T) {
			compiled := compile(t, withSteps(test.steps...))
			if got := columnsOf(compiled); got != test.columns {
				t.Errorf("the columns are %s, and want %s", got, test.columns)
			}
			got, err := runWindow(&compiled.Program, input...)
			if diff := cmp.Diff(test.want, got); err != nil || diff != "" {
				t.Errorf("error %v, rows (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestOverflowBlamesItsStep(t *testing.T) {
	row := []any{0, math.MaxInt64, math.MaxFloat64, "hall", false}
	for sentence, test := range map[string]struct {
		steps []string
		want  error
	}{
		"a filter cannot drop its own overflow":    {[]string{"filter: i + 1 > 0"}, overflow(0)},
		"a later filter cannot hide one":           {[]string{"map: {j: i + 1}", "filter: ok"}, overflow(0)},
		"nor can a select":                         {[]string{"map: {j: i + 1}", "select: [room]"}, overflow(0)},
		"an earlier filter prevents one":           {[]string{"filter: ok", "map: {j: i + 1}"}, nil},
		"a value is blamed where it is made":       {[]string{"map: {j: i + 1}", "map: {k: j * 2}"}, overflow(0)},
		"a shared op is checked where it is used":  {[]string{`map: {j: "ok ? i + 1 : 0"}`, "map: {k: i + 1}"}, overflow(1)},
		"an aggregate's argument is checked":       {[]string{"filter: i > 0", "aggregate: {values: {c: count(i + 1)}}"}, overflow(1)},
		"a sum is checked though nothing reads it": {[]string{"filter: i > 0", "aggregate: {by: [ok], values: {s: sum(i)}}", "filter: ok", "select: [ok]"}, overflow(1)},
		"an average is checked":                    {[]string{"aggregate: {values: {s: avg(x)}}"}, overflow(0)},
	} {
		t.Run(sentence, func(t *testing.T) {
			if _, err := runWindow(&compile(t, withSteps(test.steps...)).Program, row, row); !errors.Is(err, test.want) {
				t.Errorf("got %v, and want %v", err, test.want)
			}
		})
	}
}

func TestNoWorkIsWasted(t *testing.T) {
	for sentence, pair := range map[string][2][]string{
		"a repeated expression is computed and checked once": {
			{"map: {a: i * 2}", "map: {b: i * 2}"}, {"map: {a: i * 2}", "map: {b: a}"},
		},
		"a column that nothing needs is not computed": {
			{`map: {a: 'room == "hall"'}`, "select: [i]"}, {"select: [i]"},
		},
		"literals are converted and negated beforehand": {
			{"filter: x > -(40)"}, {"filter: x > -40.0"},
		},
	} {
		t.Run(sentence, func(t *testing.T) {
			if diff := cmp.Diff(compile(t, withSteps(pair[1]...)).Program, compile(t, withSteps(pair[0]...)).Program); diff != "" {
				t.Errorf("the programs differ (-plain +wasteful):\n%s", diff)
			}
		})
	}
}

func TestWrongSteps(t *testing.T) {
	for step, want := range map[string]string{
		"name: idle":                                    "spec.steps[0]: a step needs one of",
		"{filter: ok, select: [i]}":                     "has both filter and select",
		"{name: readings, filter: ok}":                  `name: there is already a source or step called "readings"`,
		"{name: a b, filter: ok}":                       "cannot name a source or a step",
		"{from: reading, filter: ok}":                   `did you mean "readings"?`,
		"filter: i":                                     `a filter must be true or false, and "i" is int64`,
		"filter: rom":                                   `unknown column "rom"`,
		"map: {}":                                       "map: names no columns",
		"map: {a: 1, b: a}":                             `map.b: at character 1 of "a": unknown column`,
		"map: {dew point: x}":                           `map["dew point"]: "dew point" cannot name a column`,
		"map: {window_end: x}":                          "window_end is added to every row",
		`map: {"false": x}`:                             "YAML reads those as booleans",
		"select: []":                                    "select: names no columns",
		"select: [i, rooms]":                            `select[1]: unknown column "rooms"; did you mean "room"?`,
		"select: [i, i]":                                "select[1]: i is listed twice",
		"aggregate: {}":                                 "needs by, values or both",
		"aggregate: {by: [i], values: {i: max(i)}}":     "values.i: i is in by too",
		"aggregate: {values: {v: x}}":                   "must be one call",
		"aggregate: {values: {v: sum(x) / count()}}":    "in a map step after this one",
		"aggregate: {values: {v: round(avg(x))}}":       "must be one call",
		"aggregate: {values: {v: max(avg(x))}}":         "avg is an aggregate function",
		"aggregate: {values: {v: cuont()}}":             `did you mean "count"?`,
		"aggregate: {values: {v: count(*)}}":            "write count() to count rows",
		"aggregate: {values: {v: sum()}}":               "sum takes 1 argument, and has 0",
		"aggregate: {values: {v: avg(room)}}":           "avg needs a number, and has string",
		"aggregate: {values: {v: sum(ok)}}":             "int(x) is 1 where x is true",
		"aggregate: {values: {v: meidan(x)}}":           `did you mean "median"?`,
		"aggregate: {values: {v: count_distinct(x)}}":   `did you mean "countDistinct"?`,
		"aggregate: {values: {v: median(room)}}":        "median needs a number, and has string",
		"aggregate: {values: {v: quantile(x)}}":         "quantile takes 2 arguments, as in quantile(x, 0.95), and has 1",
		`aggregate: {values: {v: "quantile(x, 95)"}}`:   `at character 13 of "quantile(x, 95)": a quantile is a plain number from 0 to 1`,
		`aggregate: {values: {v: "quantile(x, -0.5)"}}`: "a quantile is a plain number",
		`aggregate: {values: {v: "quantile(x, x)"}}`:    "a quantile is a plain number",
		`aggregate: {values: {v: "quantile(x, true)"}}`: "a quantile is a plain number",
		"distinct: {}":                                  "distinct.by: names no columns",
		"distinct: {by: [rom]}":                         `distinct.by[0]: unknown column "rom"; did you mean "room"?`,
		"sort: {}":                                      "sort.orderBy: names no columns",
		"sort: {orderBy: [i, rooom desc]}":              `orderBy[1]: unknown column "rooom"; did you mean "room"?`,
		"sort: {orderBy: [i, i desc]}":                  "orderBy[1]: i is listed twice",
		"sort: {orderBy: [-x]}":                         `"-x" is not a column, which asc or desc may follow`,
		"sort: {orderBy: [x descending]}":               `"x descending" is not a column`,
		"top: {orderBy: [x]}":                           "top.k: must be 1 or more",
		"top: {k: 1, by: [rom], orderBy: [x]}":          `top.by[0]: unknown column "rom"; did you mean`,
		"join: {by: [i]}":                               "join.with: must name a source or an earlier step; choose from readings",
		"union: {with: redings}":                        `union.with: no source or earlier step is called "redings"; did you mean "readings"?`,
		"{name: me, union: {with: me}}":                 `the step "me" does not come before this one`,
		"join: {with: readings, by: [i]}":               `"readings" and this step's input both have a column "ok"`,
		"smooth: {alpha: 1}":                            "smooth.value: smooth needs a value",
		"smooth: {value: rom, alpha: 1}":                `smooth.value: at character 1 of "rom": unknown column "rom"; did you mean`,
		"smooth: {value: room, alpha: 1}":               `smooth needs a number, and "room" is string`,
		"smooth: {value: x * 2, alpha: 1}":              "smooth.as: the average of an expression needs a name",
		"smooth: {value: x, by: [i], as: i, alpha: 1}":  "smooth.as: i is in by too",
		"smooth: {value: x, as: window_end, alpha: 1}":  "smooth.as: window_end is added to every row",
		"smooth: {value: x}":                            "smooth.alpha: must be a number above 0 and at most 1",
		"smooth: {value: x, alpha: 30}":                 `at most 1, such as 0.3, and is "30"`,
		"smooth: {value: x, alpha: NaN}":                `at most 1, such as 0.3, and is "NaN"`,
		"smooth: {value: x, alpha: 1}":                  "smooth needs one row for each window, and its input may have more; put an aggregate",
	} {
		t.Run(want, func(t *testing.T) { refused(t, withSteps(step), "p.yaml:15: ", want) })
	}
}

func TestWrongChains(t *testing.T) {
	for sentence, test := range map[string]struct{ file, want string }{
		"an aggregate drops the time": {withSteps("aggregate: {by: [i]}", "select: [time]"), `:16: spec.steps[1].select[0]: unknown column "time"`},
		"so does a sort":              {withoutWindow(withSteps("sort: {orderBy: [i]}")), ":15: spec.steps[0].sort: the sort step needs a window"},
		"first needs the time":        {withSteps("select: [x]", "aggregate: {values: {a: first(x)}}"), `:16: spec.steps[1].aggregate.values.a: at character 1 of "first(x)": first goes by the column time, which an earlier step has dropped`},
		"as a whole number":           {withSteps("map: {time: x}", "aggregate: {values: {a: last(x)}}"), "an earlier step has made it float64"},
		"a key is on both sides":      {withRooms("map: {flor: i}", "join:\n        with: rooms\n        by:\n          - room\n          - flor"), `:21: spec.steps[1].join.by[1]: "rooms" has no column "flor"; did you mean "floor"?`},
		"with types that compare":     {withRooms("map: {room: i}", "join: {with: rooms, by: [room]}"), `:17: spec.steps[1].join.by[0]: room is int64 in this step's input and string in "rooms"`},
		"a union lacks no column":     {withRooms("map: {flor: i}", "select: [flor]", "union: {with: rooms}"), `:18: spec.steps[2].union.with: "rooms" has no column "flor", though it has "floor"`},
		"and has none to spare":       {withRooms("select: [room]", "union: {with: rooms}"), `:17: spec.steps[1].union.with: "rooms" has a column "time", and this step's input has none`},
		"and their types agree":       {withRooms("map: {room: ok}", "select: [room]", "union: {with: rooms}"), `room is bool in this step's input and string in "rooms"`},
		"the output has a column":     {withSteps("{name: a, select: [time]}", "join: {with: a}"), ":16: spec.steps[1]: the output has no columns"},
		"an unread step is checked":   {withSteps("filter: rom", "{from: readings, filter: ok}"), `:15: spec.steps[0].filter: at character 1`},
		"an aggregate needs a window": {withSource("") + "  steps: [aggregate: {by: [time]}]", ":6: spec.steps[0].aggregate: the aggregate step needs a window"},
	} {
		t.Run(sentence, func(t *testing.T) { refused(t, test.file, test.want) })
	}
}
