package draft

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/plan"
)

// initialise runs the command on standard input.
func initialise(ctx context.Context, sample io.Reader, flags ...string) (yaml, said string, err error) {
	var stdout, stderr bytes.Buffer
	command := Command()
	command.SilenceErrors, command.SilenceUsage = true, true
	command.SetArgs(append(flags, "-"))
	command.SetIn(sample)
	command.SetOut(&stdout)
	command.SetErr(&stderr)
	err = command.ExecuteContext(ctx)
	return stdout.String(), stderr.String(), err
}

func TestADraftInFull(t *testing.T) {
	var sample strings.Builder
	for i := range 120 {
		fmt.Fprintf(&sample, `{"at":"2024-03-04T10:%02d:%02dZ","device":{"id":"pump-%d"},"°C":%d.5,"ok":true}`+"\n", i/60, i%60^1, i%2, i)
	}
	yaml, said, err := initialise(t.Context(), strings.NewReader(sample.String()))
	const want = `# Rows come up to 1s out of order. maxDelay keeps them, and holds back each result for that long.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: readings
spec:
  sources:
    - name: readings
      time: {from: [at], maxDelay: 1s}
      fields:
        - {name: device_id, type: string, from: device.id}
        - {name: c, type: float64, from: "°C"}
        - {name: ok, type: bool}
  window: {size: 10s}
  steps:
    - aggregate:
        by: [device_id]
        values:
          samples: count()
          mean_c: avg(c)
`
	if err != nil || yaml != want || said != "drafted from <stdin>: 120 rows read, 0 rejected\n" {
		t.Errorf("got %v, %q and\n%s", err, said, yaml)
	}
}

const t0, t1 = "2024-03-04T10:00:00Z", "2024-03-04T10:01:00Z"

func TestWhatIsReadFromASample(t *testing.T) {
	wide := strings.Repeat("x", 10_000)
	for name, test := range map[string]struct {
		sample, flags string
		// want is in the draft or on standard error. Unless it says otherwise, no row is rejected.
		want []string
	}{
		"the last row can widen a type": {sample: "a,b,c\n" + strings.Repeat("1,1,x\n", 20_000) + "1.5,1x," + strings.Repeat("x", 200) + "\n",
			want: []string{"a, type: float64}", `b, type: string} # mostly numbers, but line 20002 has "1x"`, "c, type: string, maxBytes: 256}"}},
		"numbers that are codes": {sample: "zip,sim,big,huge\n01067,89490200001234567890,9007199254740993,1e999\n",
			want: []string{"zip, type: string", "sim, type: string", "big, type: int64", "huge, type: string"}},
		"placeholders":                 {sample: "a,b\n1,NA\n2,1\nERR,2\n", want: []string{"nulls: [ERR]", "a, type: int64", "b, type: int64"}},
		"a placeholder that is a word": {sample: "a,state\n1,ok\n2,ok\nERR,ERR\n", want: []string{"a, type: string"}},
		"a title, units and a total": {sample: "Export, site 4\n\ntime,v\nUTC,volts\n" + t0 + ",1\n" + t0 + ",1\n" + t1 + ",2\nTotal,4.5\n",
			want: []string{"from: [time]}", "v, type: int64", "5 rows read, 2 rejected"}},
		"decimal commas":             {sample: "a;b\n1,234;x\n2,5;y\n", want: []string{`{delimiter: ";", decimal: ","}`, "a, type: float64"}},
		"one column of them":         {sample: "a\n1,5\n2,5\n", want: []string{`decimal: ","`, "a, type: float64"}},
		"commas that leave a doubt":  {sample: "a\tb\n1,234\t1\n", want: []string{`delimiter: "\t"`, "a, type: string} # numbers with commas"}},
		"a sep line":                 {sample: "sep=:\na:b\n1:2\n", want: []string{`delimiter: ":"`, "b, type: int64"}},
		"single spaces":              {sample: "1 2 3\n1  3\n1 2 3\n", want: []string{`delimiter: " ", columns: [column_1, column_2, column_3]`}},
		"aligned columns":            {sample: "a   b\n1   2\n10  2\n", want: []string{"delimiter: whitespace}"}},
		"names with spaces":          {sample: "who\nAda King\nAlan Turing\n", want: []string{"who, type: string"}},
		"an index with no name":      {sample: ",v\n" + t0 + ",1\n", want: []string{"from: [column_1]", "columns: [column_1, v]"}},
		"a name that is there twice": {sample: "a,b,a\n1,2,x\n3,4,y\n", want: []string{"a, type: int64", "column_3, type: string"}},
		"files joined":               {sample: "a,b\n1,x\n2,x\n3,x\nb,a\ny,4\n", want: []string{"a, type: int64", "4 rows read"}},
		"more than a row can hold":   {sample: "a,b,c\n" + wide + "," + wide + ",1\n", want: []string{"a, type: string, maxBytes: 16384", `1, from "b" on`, "c, type: int64"}},

		"a 13th settles the order": {sample: "d,v\n" + strings.Repeat("03/04/2024 10:00,1\n", 20_000) + "03/13/2024 10:00,1\n", want: []string{`"%m/%d/%Y %H:%M"`}},
		"a format that is given":   {sample: "d,v\n03/04/2024,1\n", flags: "--time-format %d/%m/%Y --time-zone Europe/Paris", want: []string{`{from: [d], format: "%d/%m/%Y", zone: Europe/Paris}`}},
		"a column that is given":   {sample: "a,b\n" + t0 + ",5\n", flags: "--time B --time-format unix", want: []string{"{from: [b], format: unix}"}},
		"a date and a time of day": {sample: "Date;Time;v\n02.03.2024;9:00;1\n", want: []string{`{from: [Date, Time], format: "%d.%m.%Y %H:%M"}`, "day first", "set time.zone"}},
		"a date in parts":          {sample: "year,month,day,hour\n2024,3,4,5\n", want: []string{`from: [year, month, day, hour], format: "%Y %m %d %H"`}},
		"the unit of a number":     {sample: `[{"ts":1709546400000}]`, want: []string{"format: unixMilli", "starts at " + t0}},
		"the time that is in order": {sample: "made,start,end\n" + t0 + "," + t1 + "," + t0 + "\n" + t0 + "," + t0 + "," + t1 + "\n",
			want: []string{"{from: [end]}", "start, type: string} # this could be the time too"}},
		"what only looks like a time": {sample: "serial,firmware,t\n1709546400,8.1.10,5\n1609546400,8.1.11,6\n",
			want: []string{"sender's clock", "t, type: int64} # if this is the time"}},
		"a clock that was not set": {sample: "t\n" + t1 + "\n1970-01-01T00:00:00Z\n" + t0 + "\n", want: []string{"maxDelay: 1m}", "long enough for 1 of the rows"}},
		"local times to the east":  {sample: "t\n" + time.Now().UTC().Add(150*time.Minute).Format(time.DateTime) + "\n", want: []string{"maxAhead: 3h}"}},
		"a stray date":             {sample: "t\n" + t0 + "\n2999-01-01\n" + t1 + "\n", want: []string{"{from: [t]}", "3 rows read, 1 rejected"}},

		"paths": {sample: "{\n \"a\": {\"b.c\": [1, {\"d\": null}, 3, 4, 5]},\n \"in\": \"21.5\"\n}",
			want: []string{"from: a.b.c.0}", "from: a.b.c.1.d} # it is always null", "first 4 elements", "in_2, type: float64, from: in}"}},
		"a path of two kinds": {sample: `{"p":"on"}` + "\n" + `{"p":{"v":1}}`, want: []string{`"p" is left out`, "from: p.v}"}},
		"a bad message":       {sample: `1}` + "\n" + `{"v":1}` + "\n" + `{"v":` + "\n" + `{"w":2}`, want: []string{"w, type: int64", "4 rows read, 2 rejected"}},
	} {
		t.Run(name, func(t *testing.T) {
			yaml, said, err := initialise(t.Context(), strings.NewReader(test.sample), strings.Fields(test.flags)...)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.HasSuffix(test.want[len(test.want)-1], "rejected") {
				test.want = append(test.want, " 0 rejected")
			}
			for _, want := range test.want {
				if !strings.Contains(yaml+said, want) {
					t.Errorf("%q is not in\n%s%s", want, yaml, said)
				}
			}
		})
	}
}

func TestASampleThatGivesNoDraftSaysWhy(t *testing.T) {
	for _, test := range []struct{ sample, flags, want string }{
		{"d\n03/04/2024 10:00\n", "", "--time-format '%d/%m/%Y %H:%M', or\n--time-format '%m/%d/%Y %H:%M'"},
		{"d\n13/04/24\n", "--time d", "--time-format '%y/%m/%d'"},
		{"t\n5\n", "--time t", `"5" is a bare number`},
		{"t\n2024-03-04 10:00 CET\n", "--time t", "set time.zone"},
		{"stamp\n5\n", "--time stmap", `the nearest is "stamp"`},
		{"t\n5\n", "--time-format %H:%M", "no column holds times"},
		{"t\n5\n", "--time-format %Q", "unknown directive"},
		{"t\n5\n", "--time-zone Mars", "not an IANA zone"},
		{"", "", "no rows"},
		{"a,b\n", "", "no rows"},
		{"[]", "", "no row"},
		{"PK\x03\x04", "", "not text"},
		{"caf\xe9,b\n1,2\n", "", "UTF-8"},
		{"a,b\ncaf\xe9,2\n", "", "every row was rejected"},
		{`[{"a":1},`, "", "never closed"},
		{strings.Repeat("1,", 1024) + "1\n", "", "the limit for a sample is 1024"},
	} {
		yaml, _, err := initialise(t.Context(), strings.NewReader(test.sample), strings.Fields(test.flags)...)
		if exit.Status(err) != 2 || !strings.Contains(err.Error(), test.want) || yaml != "" {
			t.Errorf("%.40q %s: got %v and %q, want %q", test.sample, test.flags, err, yaml, test.want)
		}
	}
}

func TestAnInterruptEndsASampleFromAPipe(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	pipe, writer := io.Pipe()
	defer func() { _ = writer.Close() }()
	go func() {
		// The second write returns only once the first has been taken in.
		_, _ = io.WriteString(writer, `[{"a":1},{"a":2},{"a":`)
		_, _ = io.WriteString(writer, `"cut`)
		interrupt()
	}()
	yaml, _, err := initialise(ctx, pipe)
	if err != nil || !strings.Contains(yaml, "a, type: int64") || !strings.Contains(yaml, "first 2 rows") {
		t.Errorf("got %v and\n%s", err, yaml)
	}
}

// compiled also checks that the draft is safe to print.
func compiled(t interface{ Fatalf(string, ...any) }, yaml string) *plan.Compiled {
	compiled, err := plan.CompileFile("draft", []byte(yaml))
	if err != nil || strings.ContainsFunc(yaml, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		t.Fatalf("got %v from\n%q", err, yaml)
	}
	return compiled
}

func TestAnyNameStaysAName(t *testing.T) {
	awkward := []string{
		"time", "window_start", "samples", "mean_v", "v", "V", "n", "On", "null", "~", "in", "if", "int", "avg", "1e3", "_1", "0x1F", ".inf", "<<", "a.b", "a_b",
		"$", "*a", "&a", "!a", "a: b", "a #b", "x}\n  freshness: 1s", "%s", `"`, `\`, "\x1b[2J", "\u2028x", "a\u0085b", "温度", "湿度", "Größe (m²)", strings.Repeat("long", 60),
	}
	name := rapid.OneOf(rapid.SampledFrom(awkward), rapid.StringOfN(rapid.RuneFrom(nil, unicode.L, unicode.P, unicode.S, unicode.N), 1, 20, -1))
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(name, 2, 8, rapid.ID).Draw(t, "names")
		var sample bytes.Buffer
		asJSON, table := rapid.Bool().Draw(t, "JSON"), csv.NewWriter(&sample)
		if !asJSON {
			names = append([]string{"first"}, names...) // a file that starts with a bracket is JSON
			_ = table.Write(names)
		}
		for row := range 6 {
			cells, object := make([]string, len(names)), map[string]string{}
			for i, name := range names {
				cells[i] = []string{"1.5", "a", "2.5", "b"}[row%2*2+i%2]
				object[name] = cells[i]
			}
			if asJSON {
				_ = json.NewEncoder(&sample).Encode(object)
			} else {
				_ = table.WriteAll([][]string{cells})
			}
		}
		yaml, said, err := initialise(context.Background(), &sample)
		if err != nil || !strings.Contains(said, "6 rows read, 0 rejected") {
			t.Fatalf("got %v and %q", err, said)
		}
		var got []string
		for _, field := range compiled(t, yaml).Manifest.Sources[0].Fields {
			got = append(got, strings.TrimSpace(field.From))
		}
		for i := range names {
			names[i] = strings.TrimSpace(names[i])
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(names))) {
			t.Fatalf("the fields are from %q in\n%s", got, yaml)
		}
	})
}

// FuzzDraft holds any sample to a clear refusal, or a draft that compiles.
func FuzzDraft(f *testing.F) {
	for _, sample := range []string{"t,a\n" + t0 + ",1\n", "x\nd;c;v\n2.3.2024;9:00;1,5\n", "1  2\n10 ERR\n3  4\n", `{"a":{"b":[1]},"ts":1709546400}`, `[{"":1}]`} {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, sample string) {
		yaml, _, err := initialise(t.Context(), strings.NewReader(sample))
		if err == nil {
			compiled(t, yaml)
		} else if exit.Status(err) != 2 || strings.Contains(err.Error(), "no pipeline can be drafted") {
			t.Fatal(err)
		}
	})
}
