package lua

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
)

var full = flag.Bool("full", false, "use all the flights, more rows and more ways to run, and run the tests that take a minute")

func runner(t testing.TB, flags string) Runner {
	return Runner{Program: program.Command(t, "", "tidelock").Path, Flags: flags}
}

// ways differ in all that no result may depend on. The last one spills.
func ways(t *testing.T, test func(*testing.T, Runner)) {
	flags := []string{"--lanes 1", "--lanes 3 --batch-rows 97", "--lanes 2 --secure-memory 1536Ki"}
	if *full {
		flags = append(flags, "--lanes 4", "--lanes 1 --batch-rows 7", "--lanes 4 --secure-memory 4Mi --batch-rows 1000")
	}
	for _, flags := range flags {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			test(t, runner(t, flags))
		})
	}
}

// cells returns the rows of some CSV without its header, in order of their text.
func cells(csv string) []string {
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(csv), "\n")[1:]))
}

func expectRows(t *testing.T, run *program.Process, want []string) {
	t.Helper()
	got := cells(run.Stdout())
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got %d rows, want %d:\n%.1000s\n%.1000s\n%s", len(got), len(want), strings.Join(got, "\n"), strings.Join(want, "\n"), run.Stderr())
	}
}

const firstHour = "1970-01-01T00:00:00Z,1970-01-01T01:00:00Z,"

func TestTheDelayedFlights(t *testing.T) {
	ways(t, func(t *testing.T, r Runner) {
		r.Flights(t, "flights-lua.yaml", *full)
		r.Flights(t, "flights-csv.yaml", *full)
	})
}

func TestEachBombEndsInANamedFailure(t *testing.T) { runner(t, "").Bombs(t) }

func TestAReduceSeesEachGroupInOrder(t *testing.T) {
	type row struct {
		n, at int
		text  string
	}
	random, groups := rand.New(rand.NewPCG(1, 2)), map[string][]row{}
	var rows strings.Builder
	for range 40_000 {
		r := row{random.IntN(1000), random.IntN(3600), fmt.Sprint("k", random.IntN(1+random.IntN(900)))}
		if r.text == "k7" {
			r.text = "" // the nulls are a group too
		}
		groups[r.text] = append(groups[r.text], r)
		fmt.Fprintf(&rows, "%d,%d,%s\n", r.at, r.n, r.text)
	}
	var want []string
	for key, group := range groups {
		slices.SortFunc(group, func(a, b row) int { return (a.n-b.n)*3600 + a.at - b.at })
		hash := 0
		for _, r := range group {
			hash = (hash*31 + r.n + r.at) % 1_000_003
		}
		want = append(want, fmt.Sprintf("%s%s,%d,%d,%s!", firstHour, key, hash, len(group), key))
	}
	pipeline := Pipeline("order", "1h",
		Step("reduce", `acc = acc or {hash = 0, rows = 0}
			calls = (calls or 0) + 1
			return {hash = (acc.hash * 31 + row.n + row.time // 1000000) % 1000003, rows = acc.rows + calls}`,
			"by: [text]", "fields: [{name: rows, type: int32}, {name: hash, type: int64}]"),
		Step("map", `return {loud = (row.text or "") .. "!"}`, "fields: [{name: loud, type: string}]"))
	ways(t, func(t *testing.T, r Runner) { expectRows(t, r.Run(t, 0, pipeline, rows.String()), slices.Clone(want)) })
}

func TestWhatAScriptReturnsGoesThroughTheOtherSteps(t *testing.T) {
	const rows = "1,1,ab\n2,2,cd\n3,3,ab\n4,,\n5,5,ef\n"
	upper := Step("map", "return row.text ~= 'ef' and {text = row.text and row.text:upper(), half = row.n and row.n / 2}",
		"fields: [{name: text, type: string, maxBytes: 8000}, {name: half, type: float32}]")
	count := Step("reduce", "return {rows = (acc and acc.rows or 0) + 1}", "fields: [{name: rows, type: int64}]")
	for name, test := range map[string]struct {
		steps []string
		want  string
	}{
		"expressions":      {[]string{upper, `{filter: 'text.startsWith("A") || text == null'}`, "{select: [text, half]}"}, "AB,0.5 AB,1.5 ,"},
		"keys and folds":   {[]string{upper, "{aggregate: {by: [text], values: {a: max(text), b: last(text), c: median(half)}}}"}, "AB,AB,AB,1.0 CD,CD,CD,1.0 ,,,"},
		"a top":            {[]string{upper, "{top: {k: 1, orderBy: [text desc]}}", "{select: [text]}"}, "CD"},
		"a union":          {[]string{"{union: {with: rows}}", upper, count}, "8"},
		"an order":         {[]string{"{sort: {orderBy: ['n desc']}}", upper, "{top: {k: 1, orderBy: [half]}}", "{select: [text]}"}, "AB"},
		"two reduces":      {[]string{strings.Replace(count, "fields", "by: [text], fields", 1), count}, "4"},
		"a smooth":         {[]string{count, "{smooth: {value: rows, alpha: 0.5}}"}, "5.0"},
		"an acc of nil":    {[]string{Step("reduce", "return nil", "fields: [{name: a, type: bool}, {name: b, type: string}]")}, ","},
		"a reduce of none": {[]string{"{filter: time < 0}", count}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var want []string
			for _, row := range strings.Fields(test.want) {
				want = append(want, firstHour+row)
			}
			expectRows(t, runner(t, "").Run(t, 0, Pipeline("p", "1h", test.steps...), rows), want)
		})
	}
}

func failures(run *program.Process) []string {
	return regexp.MustCompile(`Lua .*`).FindAllString(run.Stderr(), -1)
}

func TestAWindowFailsAlikeInAnyWay(t *testing.T) {
	var rows strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&rows, "%d,%d,some text that takes room\n", i%3*3600, i)
	}
	// The first window fails in both steps, and the second in the second. Many rows do, each in its own words.
	pipeline := Pipeline("alike", "1h",
		Step("filter", "if row.n % 300 == 0 then\nerror('first ' .. row.n)\nend return true"),
		Step("filter", "if row.n % 300 == 1 or row.n % 300 == 3 then error('second ' .. row.n) end return true"),
		"{sort: {orderBy: [text]}}", "{aggregate: {values: {rows: count(text), middle: 'median(n)'}}}")
	want := failures(runner(t, "--lanes 1").Run(t, 1, pipeline, rows.String()))
	if !regexp.MustCompile(`^Lua error in steps\[0\] \(lua\), line 2: first \d+,Lua error in steps\[1\] \(lua\), line 1: second \d+$`).MatchString(strings.Join(want, ",")) {
		t.Fatalf("got %q", want)
	}
	lines := strings.SplitAfter(rows.String(), "\n")
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	ways(t, func(t *testing.T, r Runner) {
		run := r.Run(t, 1, pipeline, strings.Join(lines, ""))
		if got := failures(run); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		expectRows(t, run, []string{"1970-01-01T02:00:00Z,1970-01-01T03:00:00Z,15000.5,10000"})
	})
}

func TestWithoutAWindowOnlyTheRowThatFailsIsLeftOut(t *testing.T) {
	var rows strings.Builder
	var want []string
	for i := range 3000 {
		if fmt.Fprintf(&rows, "0,%d,\n", i); i%100 > 1 {
			want = append(want, fmt.Sprint(i))
		}
	}
	pipeline := Pipeline("rows", "", Step("filter", "while row.n % 100 == 0 do end\nreturn 1 // (row.n % 100 - 1)"), "{select: ['n']}")
	ways(t, func(t *testing.T, r Runner) {
		run := r.Run(t, 1, pipeline, rows.String())
		if expectRows(t, run, slices.Clone(want)); len(failures(run)) == 0 {
			t.Errorf("no failure is reported:\n%s", run.Stderr())
		}
	})
}

// The lane pauses such a frame several times. No row may then be lost or counted twice, even if all so far were dropped.
func TestAFrameOfSlowRowsIsIngestedInTurns(t *testing.T) {
	t.Parallel()
	var rows strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&rows, "0,%d,\n", i)
	}
	slow := Step("filter", "for i = 1, 70000 do end return row.n >= 1500 and row.n % 500 == 0")
	expectRows(t, runner(t, "--lanes 1").Run(t, 0, Pipeline("slow", "", slow, "{select: ['n']}"), rows.String()), []string{"1500", "2000", "2500"})
	sum := "{aggregate: {values: {total: 'sum(n)'}}}"
	expectRows(t, runner(t, "--lanes 1").Run(t, 0, Pipeline("slow", "1h", slow, sum), rows.String()), []string{firstHour + "6000"})
}

// Were each row to run to its limit, this would take the run past its patience.
func TestAWindowOfEndlessLoopsRunsFewOfThem(t *testing.T) {
	var rows strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&rows, "%d,%d,\n", i%3600, i)
	}
	for kind, rest := range map[string]string{"filter": "", "reduce": "by: ['n'], fields: [{name: a, type: bool}]"} {
		run := runner(t, "").Run(t, 1, Pipeline("loops", "1h", Step(kind, "while row.n do end", rest)), rows.String())
		if got := failures(run); !slices.Equal(got, []string{"Lua instruction limit in steps[0] (lua), line 1"}) {
			t.Errorf("%s: got %q", kind, got)
		}
	}
}
