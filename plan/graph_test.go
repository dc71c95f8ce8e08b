package plan_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// withRooms is withSteps with a second source, whose rows are time, room, floor and area. Its first step is on line 16.
func withRooms(steps ...string) string {
	return strings.Replace(withSteps(steps...), "  window:",
		"    - {name: rooms, fields: [{name: room, type: string, maxBytes: 16}, {name: floor, type: int32}, {name: area, type: float32}]}\n  window:", 1)
}

func withoutWindow(file string) string { return strings.Replace(file, "window: {size: 1m}", "", 1) }

func columnsOf(compiled *plan.Compiled) string {
	return strings.Join(mapped(compiled.Manifest.Columns, func(c wire.Column) string { return c.Name + ":" + c.Type.String() }), " ")
}

func TestStepsOverWholeWindows(t *testing.T) {
	readings := [][]any{
		{30, 4, 2.5, "hall", false},
		{10, 1, 1.5, "hall", true},
		{20, 2, nil, "lab", false},
		{40, nil, 8.0, nil, nil},
		{10, 1, 0.5, "hall", true},
		{50, 10, nil, "hall", nil},
	}
	rooms := [][]any{{1, "hall", 1, 2.5}, {2, "a long corridor", 2, 4.0}, {3, nil, nil, 9.0}, {4, "lab", 2, 1.0}, {5, "lab", 3, nil}}
	for sentence, test := range map[string]struct {
		steps   []string
		columns string
		ordered bool
		want    [][]any
	}{
		"first and last go by time and then by value, and skip nulls": {
			[]string{"aggregate: {by: [room], values: {a: first(x), b: last(x), c: last(room), d: stddev(i)}}"},
			"room:string a:float64 b:float64 c:string d:float64", false,
			[][]any{{"hall", 0.5, 2.5, "hall", math.Sqrt(18)}, {"lab", nil, nil, "lab", nil}, {nil, 8.0, 8.0, nil, nil}},
		},
		"quantiles interpolate, and keep a group that has only nulls": {
			[]string{`aggregate: {by: [room], values: {a: median(i), b: "quantile(i, 0.75)", c: "quantile(x, 0)", d: "quantile(x, 1)", e: sum(i)}}`},
			"room:string a:float64 b:float64 c:float64 d:float64 e:int64", false,
			[][]any{{"hall", 2.5, 5.5, 0.5, 2.5, 16}, {"lab", 2.0, 2.0, nil, nil, 2}, {nil, nil, nil, 8.0, 8.0, nil}},
		},
		"countDistinct skips nulls": {
			[]string{"aggregate: {values: {a: countDistinct(room)}}"}, "a:int64", false, [][]any{{2}},
		},
		"every kind of value can share an aggregate": {
			[]string{"aggregate: {by: [ok], values: {a: countDistinct(i), b: median(-x), c: countDistinct(room), d: min(room), e: countDistinct(i)}}"},
			"ok:bool a:int64 b:float64 c:int64 d:string e:int64", false,
			[][]any{{false, 2, -2.5, 2, "hall", 2}, {true, 1, -1.0, 1, "hall", 1}, {nil, 1, -8.0, 1, "hall", 1}},
		},
		"they give no row for no rows": {
			[]string{"filter: false", "aggregate: {values: {a: countDistinct(i), b: median(x)}}"}, "a:int64 b:float64", false, nil,
		},
		"distinct keeps only by": {
			[]string{"distinct: {by: [ok, i]}"}, "ok:bool i:int64", false, [][]any{{false, 4}, {true, 1}, {false, 2}, {nil, nil}, {nil, 10}},
		},
		"nulls sort last either way, and ties go by the other columns in name order": {
			[]string{"select: [x, room, i]", "sort: {orderBy: [room DESC]}"}, "x:float64 room:string i:int64", true,
			[][]any{{nil, "lab", 2}, {0.5, "hall", 1}, {1.5, "hall", 1}, {2.5, "hall", 4}, {nil, "hall", 10}, {8.0, nil, nil}},
		},
		"a column that is dropped later still breaks ties": {
			[]string{"map: {a: -time}", "sort: {orderBy: [room asc]}", "filter: x != null", "select: [x]"}, "x:float64", true,
			[][]any{{2.5}, {0.5}, {1.5}, {8.0}},
		},
		"top gives its groups in order": {
			[]string{"top: {k: 2, by: [room], orderBy: [room desc, x desc]}", "select: [room, x]"}, "room:string x:float64", true,
			[][]any{{"hall", 2.5}, {"hall", 1.5}, {"lab", nil}, {nil, 8.0}},
		},
		"an aggregate ends an order": {
			[]string{"top: {k: 2, orderBy: [i desc]}", "aggregate: {values: {total: sum(i)}}"}, "total:int64", false, [][]any{{14}},
		},
		"a join drops time and null keys, and appends the other side by name": {
			[]string{"filter: i != 1 || i == null", "join: {with: rooms, by: [room]}"}, "i:int64 x:float64 room:string ok:bool area:float64 floor:int64", false,
			[][]any{{4, 2.5, "hall", false, 2.5, 1}, {10, nil, "hall", nil, 2.5, 1}, {2, nil, "lab", false, 1.0, 2}, {2, nil, "lab", false, nil, 3}},
		},
		"an integer joins a float, and keeps its type": {
			[]string{"map: {area: i}", "select: [area]", "join: {with: rooms, by: [area]}"}, "area:int64 floor:int64 room:string", false,
			[][]any{{1, 2, "lab"}, {1, 2, "lab"}, {4, 2, "a long corridor"}},
		},
		"time stays if it is in by": {
			[]string{"{name: times, distinct: {by: [time]}}", "{from: readings, join: {with: times, by: [time]}}", "filter: i > 2", "select: [time]"},
			"time:time", false, [][]any{{micros(30)}, {micros(50)}},
		},
		"sides with no columns still pair": {
			[]string{"{name: bare, select: [time]}", "join: {with: bare}", "aggregate: {values: {pairs: count()}}"}, "pairs:int64", false, [][]any{{36}},
		},
		"a step can be read twice": {
			[]string{
				"{name: each, aggregate: {by: [room], values: {rows: count()}}}", "{name: all, aggregate: {values: {total: sum(rows)}}}",
				"{from: each, join: {with: all}}", "filter: rows * 2 > total",
			},
			"room:string rows:int64 total:int64", false, [][]any{{"hall", 4, 6}},
		},
		"a union takes its order of columns from the left, and widens types": {
			[]string{"{from: rooms, filter: floor == 2}", "map: {i: area, ok: 'null'}", "{name: other, select: [room, ok, i]}", "{from: readings, filter: i > 2}", "select: [i, room, ok]", "union: {with: other}"},
			"i:float64 room:string ok:bool", false, [][]any{{4.0, "hall", false}, {10.0, "hall", nil}, {4.0, "a long corridor", nil}, {1.0, "lab", nil}},
		},
		"steps after a union see both sides": {
			[]string{"{name: other, from: rooms, select: [time, room]}", "{from: readings, select: [time, room]}", "union: {with: other}", "filter: room != null",
				"aggregate: {by: [room], values: {a: median(time), b: countDistinct(time), c: first(time)}}"},
			"room:string a:float64 b:int64 c:time", false, [][]any{{"a long corridor", 2.0, 1, micros(2)}, {"hall", 10.0, 4, micros(1)}, {"lab", 5.0, 3, micros(4)}},
		},
		"a step that nothing reads cannot fail the window": {
			[]string{"map: {j: i + 9223372036854775807}", "{from: rooms, filter: floor == 1}", "select: [room]"}, "room:string", false, [][]any{{"hall"}},
		},
	} {
		t.Run(sentence, func(t *testing.T) {
			compiled := compile(t, withRooms(test.steps...))
			if got := columnsOf(compiled); got != test.columns || compiled.Manifest.Ordered != test.ordered {
				t.Errorf("the columns are %s, and want %s; ordered is %v", got, test.columns, compiled.Manifest.Ordered)
			}
			got, err := (&machine{Program: &compiled.Program}).window(readings, rooms)
			if diff := cmp.Diff(test.want, got); err != nil || diff != "" {
				t.Errorf("error %v, rows (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestWithoutAWindowEachSideIsAnOutput(t *testing.T) {
	readings, rooms := [][]any{{1, 1, 1.0, "hall", true}}, [][]any{{2, "a long corridor", 1, 1.0}}
	for want, steps := range map[string][]string{
		"hall a long corridor": {"{name: other, from: rooms, select: [room]}", "{from: readings, select: [room]}", "union: {with: other}"},
		"hall hall":            {"{name: same, select: [room]}", "union: {with: same}"},
		"a long corridor":      {"{from: rooms, select: [room]}"},
	} {
		rows, err := (&machine{Program: &compile(t, withoutWindow(withRooms(steps...))).Program}).window(readings, rooms)
		if got := strings.Join(mapped(rows, func(row []any) string { return row[0].(string) }), " "); err != nil || got != want {
			t.Errorf("%q gives %q and %v, and want %q", steps, got, err, want)
		}
	}
}

func TestQuantilesOfExtremeValuesDoNotOverflow(t *testing.T) {
	const most = math.MaxFloat64
	program := &compile(t, withSteps(`aggregate: {values: {a: median(x), b: "quantile(x, 0.9999999999999999)"}}`, "select: [a]")).Program
	for _, test := range [][3]float64{{-most, most, 0}, {most, most, most}, {-most, -most, -most}, {0, most, most / 2}, {5e-324, 5e-324, 5e-324}} {
		got, err := runWindow(program, []any{0, 0, test[0], "", true}, []any{0, 0, test[1], "", true})
		if err != nil || got[0][0] != test[2] {
			t.Errorf("the median of %v is %v, with %v", test[:2], got, err)
		}
	}
}

func TestAnOverflowBlamesItsStepThroughTheGraph(t *testing.T) {
	row := []any{0, math.MaxInt64, math.MaxFloat64, "hall", false}
	for want, steps := range map[overflow][]string{
		0: {"aggregate: {values: {a: median(x), b: sum(i)}}", "select: [a]"},
		1: {"filter: i > 0", "aggregate: {values: {a: stddev(x)}}"},
		2: {"{name: a, select: [i]}", "union: {with: a}", "filter: i + 1 > 0"},
		3: {"{name: a, select: [i]}", "join: {with: a, by: [i]}", "sort: {orderBy: [i]}", "map: {j: i * 2}"},
	} {
		if _, err := runWindow(&compile(t, withSteps(steps...)).Program, row, row); !errors.Is(err, want) {
			t.Errorf("%q gives %v, and want %v", steps, err, want)
		}
	}
}

// Each stage is "the steps that it serves: the columns that it stores".
func TestNoStageOrColumnIsWasted(t *testing.T) {
	for want, steps := range map[string][]string{
		"0: room i | 0: room | output: room a": {"aggregate: {by: [room], values: {a: countDistinct(i)}}"},
		"0: | 0: x | 0: | output: a b":         {`aggregate: {values: {a: median(x), b: "quantile(x, 0.9)"}}`},
		"0: x i ok | 1: ok":                    {"sort: {orderBy: [x]}", "select: [ok]"},
		"2: room x | 0 2: room | 2 3: x":       {"{name: all, select: [room, time]}", "sort: {orderBy: [room]}", "{from: readings, join: {with: all, by: [room]}}", "select: [x]"},
	} {
		compiled := compile(t, withSteps(steps...))
		var stages []string
		for i, label := range compiled.Manifest.Stages {
			served := mapped(strings.Split(label, ", "), func(step string) string {
				number, _, _ := strings.Cut(strings.TrimPrefix(step, "steps["), "]")
				return number
			})
			stages = append(stages, strings.TrimSpace(strings.Join(served, " ")+": "+strings.Join(compiled.Outlines[i].Columns, " ")))
		}
		if got := strings.Join(stages, " | "); got != want {
			t.Errorf("%q gives %s, and want %s", steps, got, want)
		}
	}
}

func TestCheckNotesTheStagesThatCanBeProbed(t *testing.T) {
	const totals = "{name: totals, aggregate: {by: [room], values: {total: sum(x), typical: median(x), kinds: countDistinct(i)}}}"
	for want, pipelines := range map[bool][][]string{
		false: {
			{"filter: ok", totals, "map: {half: total / 2}", "smooth: {by: [room], value: half, alpha: 0.5}"},
			{"sort: {orderBy: [x]}"},
			{"join: {with: rooms, by: [room]}", "filter: ok"},
			{totals, "{from: readings, select: [x]}", "join: {with: totals}"},
		},
		true: {
			{totals, "filter: typical > 1"},
			{totals, "sort: {orderBy: [total]}"},
			{totals, "smooth: {by: [room], value: total, alpha: 0.5}", "distinct: {by: [kinds]}"},
			{totals, "top: {k: 1, orderBy: [total]}"},
			{totals, "{from: rooms, join: {with: totals, by: [room]}}"},
			{totals, `map: {size: 'total > 1 ? "large" : "wee"'}`},
			{"top: {k: 1, orderBy: [x]}", "filter: x > 1"},
		},
	} {
		for _, steps := range pipelines {
			var description strings.Builder
			if compile(t, withRooms(steps...)).Describe(&description); strings.Contains(description.String(), "note:") != want {
				t.Errorf("%q gives:\n%s", steps, &description)
			}
		}
	}
}

func TestCheckSaysWhatGrows(t *testing.T) {
	var description strings.Builder
	compile(t, withRooms("top: {k: 3, by: [room], orderBy: [x desc]}", "aggregate: {by: [room], values: {mid: median(x * 2)}}", "smooth: {by: [room], value: mid, alpha: 1}")).Describe(&description)
	for _, want := range []string{
		"Stage 0, on each frame of rooms\n  keeps:  nothing,",
		"the first 3 rows for each room in each open pane, ordered by x desc\n",
		"every row, ordered by room and the argument of mid\n",
		"Stage 4, on each window of stage 3, joined with stage 2 by room\n",
		"Stage 6, on what stage 7 kept in the window before\n",
		"Stage 7, on each window of stages 5 and 6\n",
		"a row for each room ever seen",
	} {
		if !strings.Contains(description.String(), want) {
			t.Errorf("the description lacks %q:\n%s", want, &description)
		}
	}
}
