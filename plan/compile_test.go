package plan_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

func TestManifestHasDefaultsAndLabels(t *testing.T) {
	compiled := compile(t, header+`
  sources:
    - name: readings
      time: {from: [day, clock], format: "%d/%m/%Y %H:%M", maxDelay: 1m1.5s}
      text: {delimiter: ";", decimal: ",", nulls: [-999, "-"]}
      fields:
        - {name: room, type: string}
        - {name: celsius, type: float32, from: sensor.temperature}
  window: {size: 1d, every: 1h30m}
  steps:
    - {name: warm, filter: celsius > 0}
    - aggregate: {by: [room], values: {top: max(celsius)}}
`)
	want := wire.Manifest{
		Namespace: "default", Name: "test", Freshness: 10 * time.Second,
		Sources: []wire.Source{{
			Name: "readings",
			Fields: []wire.Field{
				{Name: "room", Type: wire.String, From: "room", MaxBytes: 64},
				{Name: "celsius", Type: wire.Float32, From: "sensor.temperature"},
			},
			Time: wire.SourceTime{From: []string{"day", "clock"}, Format: "%d/%m/%Y %H:%M", Zone: "UTC", MaxDelay: 61500 * time.Millisecond, MaxAhead: time.Minute},
			Text: wire.SourceText{Delimiter: ";", Decimal: ",", Nulls: []string{"-999", "-"}},
		}},
		Columns: []wire.Column{{Name: "room", Type: wire.String}, {Name: "top", Type: wire.Float64}},
		Steps:   []string{"steps[0] (filter warm)", "steps[1] (aggregate)"},
		Stages:  []string{"steps[0] (filter warm), steps[1] (aggregate)", "output"},
	}
	if diff := cmp.Diff(want, compiled.Manifest); diff != "" {
		t.Errorf("the manifest (-want +got):\n%s", diff)
	}
	program := compiled.Program
	if program.Size != 86400e6 || program.Every != 5400e6 || !cmp.Equal(program.Sources, []wire.Layout{want.Sources[0].Layout()}) {
		t.Errorf("the window is %d every %d, and the sources are %+v", program.Size, program.Every, program.Sources)
	}
}

func TestOnlyTheComputationChangesTheProgram(t *testing.T) {
	file := withSteps("map: {"+repeated(20, "c#: i + #", ", ")+"}", "aggregate: {values: {"+repeated(20, "s#: sum(c#)", ", ")+"}}")
	want := compile(t, file).Program.Encode()
	for sentence, test := range map[string]struct {
		file string
		same bool
	}{
		"the same spec":         {file, true},
		"freshness":             {file + "  freshness: 1h", true},
		"placement":             {file + "  placement: {nodeSelector: {site: lab}}", true},
		"a default spelled out": {strings.Replace(file, "from: [at]", "from: [at], zone: UTC, maxAhead: 60s", 1), true},
		"a constant":            {strings.Replace(file, "i + 7", "i + 8", 1), false},
		"the input's column":    {strings.Replace(file, "[at]", "[on_]", 1), false},
	} {
		if same := bytes.Equal(compile(t, test.file).Program.Encode(), want); same != test.same {
			t.Errorf("%s: the program is the same: %v", sentence, same)
		}
	}
}

func TestWrongSourcesAndWindows(t *testing.T) {
	for file, want := range map[string]string{
		header:                              "spec.sources: a pipeline needs a source",
		header + "  sources: [fields: []]":  "a source needs a name",
		header + "  sources: [name: a=b]":   "cannot name a source",
		withSource("}, {name: s"):           `spec.sources[1].name: there is already a source or step called "s"`,
		withSource("pipeline: {name: p}"):   `there is no pipeline "p"`,
		withSource("fields: [type: bool]"):  "a field needs a name",
		withSource("fields: [name: a]"):     "a field needs a type",
		withSource("time: {format: unix}"):  "format and zone need from",
		withSource(`time: {from: [" "]}`):   "from[0]: is blank",
		withSource("time: {maxDelay: -1s}"): `maxDelay: "-1s" is not a duration`,
		withSource("time: {maxAhead: 1w}"):  `maxAhead: "1w" is not a duration`,
		withSource(`text: {decimal: "'"}`):  "is not a decimal mark",

		withSource(`text: {delimiter: '\t'}`):                                 `a tab is "\t", in double quotes`,
		withSource(`text: {delimiter: '"'}`):                                  "cannot separate cells",
		withSource("fields: [{name: a, type: float}]"):                        `fields[0].type: unknown type "float"; choose from bool,`,
		withSource("fields: [{name: a, type: time}]"):                         `unknown type "time"`,
		withSource("fields: [{name: time, type: int64}]"):                     "the column time is the row's own time",
		withSource("fields: [{name: a-b, type: bool}]"):                       "a field's from can hold any name",
		withSource("fields: [{name: a, type: bool}, {name: a, type: bool}]"):  "fields[1].name: there is already a field",
		withSource("fields: [{name: a, type: bool, wholeRow: true}]"):         "takes the whole row is a string",
		withSource("fields: [{name: a, type: bool, maxBytes: 1}]"):            "only a string has maxBytes",
		withSource("fields: [{name: a, type: string, maxBytes: 0}]"):          "must be from 1 to 16384",
		withSource("time: {from: [t], format: YYYY-MM-DD}"):                   "use unix, unixMilli",
		withSource(`time: {from: [t], format: "%Y %Q"}`):                      `unknown directive "%Q"`,
		withSource(`time: {from: [t], format: "%Y%"}`):                        `unknown directive "%"`,
		withSource("time: {from: [t], zone: Local}"):                          "would differ from one machine to the next",
		withSource("time: {from: [t], zone: Europe/Atlantis}"):                "unknown zone",
		withSource("") + "  window: {every: 1m}":                              ":6: spec.window: a window needs a size",
		withSource("") + "  window: {size: 0s}":                               "size: must be longer than 0s",
		withSource("") + "  window: {size: 0.0001ms}":                         "not a whole number of microseconds",
		withSource("") + "  window: {size: 1m, every: 7s}":                    "7s does not divide",
		withSource("") + "  window: {size: 1m, every: 2m}":                    "2m does not divide",
		withSource("") + "  window: {size: 1d, zone: Berlin}":                 `:6: spec.window.zone: unknown zone "Berlin"`,
		withSource("") + "  window: {size: 1h, zone: Europe/Berlin}":          "size: a window with a zone is made of local days, and 1h is not",
		withSource("") + "  window: {size: 1d, every: 6h, zone: UTC}":         "every: a window with a zone is made of local days, and 6h is not",
		withSource("") + "  freshness: 0ms":                                   "spec.freshness: must be longer",
		withSource("") + "  placement: {nodeSelector: {site: the first lab}}": "nodeSelector.site: no node can have this label",
	} {
		t.Run(want, func(t *testing.T) { refused(t, file, want) })
	}
}

// Each limit admits its last value, with a plan that package wire reads back, and refuses the next.
func TestLimits(t *testing.T) {
	steps := func(n int, step string) []string { return strings.Split(repeated(n, step, "\n"), "\n") }
	inList := func(n int) string { return `filter: "i in [` + repeated(n, "#", ",") + `]"` }
	doubled := func(n int) []string {
		return strings.Split(repeated(n, "{name: u#, filter: ok}\nunion: {with: u#}", "\n"), "\n")
	}
	fleet := wire.NewSecret()
	for want, test := range map[string]struct {
		last int
		file func(n int) string
	}{
		"has 128 fields": {127, func(n int) string { return withSource("fields: [" + repeated(n, "{name: f#, type: bool}", ",") + "]") }},
		"must be from 1 to 16384": {wire.MaxStringBytes, func(n int) string {
			return withSource("fields: [{name: a, type: string, maxBytes: " + strconv.Itoa(n) + "}]")
		}},
		"fields: one row could take": {31, func(n int) string {
			return withSource("fields: [" + repeated(n, "{name: f#, type: string, maxBytes: 1024}", ",") + "]")
		}},
		"steps[0]: one row could take": {31, func(n int) string {
			return withSource("fields: [{name: s, type: string, maxBytes: 1024}]") + "  steps: [map: {" + repeated(n-1, "c#: s", ",") + "}]"
		}},
		"4097 panes":                   {wire.MaxWindowPanes, func(n int) string { return withSource("") + "  window: {every: 1s, size: " + strconv.Itoa(n) + "s}" }},
		"longer than the limit, 3660d": {3660, func(n int) string { return withSource("") + "  window: {size: " + strconv.Itoa(n) + "d}" }},
		"has 65 steps":                 {64, func(n int) string { return withSteps(steps(n, "filter: ok")...) }},
		"at most 64 stages":            {63, func(n int) string { return withSteps(steps(n, "aggregate: {by: [i]}")...) }},
		"has 17 sources":               {wire.MaxSources, func(n int) string { return header + "  sources: [" + repeated(n, "name: s#", ",") + "]" }},
		"steps[0]: a pipeline has at most 64 stages": {31, func(n int) string {
			return withSteps("aggregate: {values: {" + repeated(n, "c#: countDistinct(i == #)", ",") + "}}")
		}},
		"union.with: a pipeline has at most 64 stages": {6, func(n int) string { return withoutWindow(withSteps(doubled(n)...)) }},
		"are read too many times": {4, func(n int) string {
			unread := steps(n, "{from: u5, filter: ok}")
			return withSteps(slices.Concat([]string{inList(900)}, doubled(5), []string{"{name: u5, filter: ok}"}, unread, []string{"{from: readings, filter: ok}"})...)
		}},
		"steps[1]: has 129 columns to store": {123, func(n int) string {
			return withSteps("map: {"+repeated(n, "c#: i + #", ",")+"}", "sort: {orderBy: [i]}")
		}},
		"steps[0]: has 129 columns": {127, func(n int) string {
			return withSteps("aggregate: {by: [i], values: {" + repeated(n, "c#: count()", ",") + "}}")
		}},
		"steps[0]: this step passes the limit of 1024 operations": {339, func(n int) string { return withSteps(inList(n)) }},
		"steps[4]: this step passes the limit of 1024 operations in a stage or 2048": {81, func(n int) string {
			return withSteps(inList(300), "aggregate: {by: [i]}", inList(300), "aggregate: {by: [i]}", inList(n))
		}},
		"string constants": {wire.MaxTextBytes / 2, func(n int) string {
			return withSteps(`filter: room < "`+strings.Repeat("a", wire.MaxTextBytes/2)+`"`, `filter: room < "`+strings.Repeat("b", n)+`"`)
		}},
		"filter: has 16385 bytes":         {16384, func(n int) string { return withSteps(`filter: "ok` + strings.Repeat(" ", n-2) + `"`) }},
		"all of a pipeline's expressions": {4, func(n int) string { return withSteps(steps(n, `filter: "ok`+strings.Repeat(" ", 16382)+`"`)...) }},
		"bytes once compiled": {504, func(n int) string {
			return withSource("text: {columns: [" + repeated(n, strings.Repeat("c", 256), ",") + "]}")
		}},
		"a file takes at most": {plan.MaxFileBytes, func(n int) string { return preamble + strings.Repeat("#", n-len(preamble)) }},
	} {
		t.Run(want, func(t *testing.T) {
			compiled := compile(t, test.file(test.last))
			signed, err := (&wire.Plan{Program: compiled.Program, Manifest: compiled.Manifest}).Sign(fleet)
			if err == nil {
				_, err = wire.OpenPlan(fleet.Public(), signed)
			}
			if err != nil {
				t.Errorf("the plan at the limit: %v", err)
			}
			refused(t, test.file(test.last+1), want)
		})
	}
}

func TestSharedCasesCompile(t *testing.T) {
	files, _ := filepath.Glob("../../shared/cases/*/pipeline.yaml")
	if len(files) == 0 {
		t.Skip("there is no ../shared beside the repository")
	}
	for _, file := range files {
		if _, err := plan.CompileFile(file, must(os.ReadFile(file))); err != nil {
			t.Error(err)
		}
	}
}

func TestTheReferenceShowsWhatCheckPrints(t *testing.T) {
	page, err := os.ReadFile("../docs/pipelines.md")
	if err != nil {
		t.Fatal(err)
	}
	block := func(language string) string {
		return string(regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)[1])
	}
	var got strings.Builder
	compile(t, block("yaml")).Describe(&got)
	if diff := cmp.Diff(block("text"), got.String()); diff != "" {
		t.Errorf("the description (-page +got):\n%s", diff)
	}
	steps := regexp.MustCompile("(?s)```yaml\n(  steps:.*?)```").FindSubmatch(page)[1]
	compile(t, withSource("fields: [{name: plug, type: int64}, {name: load, type: float64}]")+"  window: {size: 1m}\n"+string(steps))
}
