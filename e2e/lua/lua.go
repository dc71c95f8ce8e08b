// Package lua tests the lua steps from end to end, on the simulated TA. e2e/guest runs the checks here under OP-TEE too.
package lua

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
)

// A Runner is bin/tidelock, or what stands in for it, with the flags that it gives to `run`.
type Runner struct {
	Program string
	Flags   string
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(program.Root(t, path...))
	if err == nil && strings.HasSuffix(path[len(path)-1], ".gz") {
		var unpacked *gzip.Reader
		if unpacked, err = gzip.NewReader(bytes.NewReader(content)); err == nil {
			content, err = io.ReadAll(unpacked)
		}
	}
	check(t, err)
	return string(content)
}

func write(t testing.TB, folder, name, content string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Pipeline returns a file whose rows have a time in seconds called at, an integer n and a string text.
// Unless its window is empty, that is its size. Its steps are in YAML's flow style.
func Pipeline(name, window string, steps ...string) string {
	if window != "" {
		window = "  window: {size: " + window + "}\n"
	}
	return "apiVersion: tidelock.dev/v1alpha1\nkind: StreamPipeline\nmetadata: {name: " + name + "}\nspec:\n" +
		"  sources: [{name: rows, time: {from: [at], format: unix, maxDelay: 1d}, fields: [{name: 'n', type: int64}, {name: text, type: string}]}]\n" +
		window + "  freshness: 1h\n  steps: [" + strings.Join(steps, ", ") + "]\n"
}

// Step returns a lua step. What follows the code is the rest of its mapping.
func Step(kind, code string, rest ...string) string {
	quoted, _ := json.Marshal(code)
	return fmt.Sprintf("{lua: {%s: %s, %s}}", kind, quoted, strings.Join(rest, ", "))
}

// Run runs a pipeline over rows of CSV without their header, and expects this exit status.
func (r Runner) Run(t testing.TB, status int, pipeline, rows string) *program.Process {
	t.Helper()
	folder := t.TempDir()
	arguments := []string{"run", write(t, folder, "p.yaml", pipeline), "-o", "csv", "--input", write(t, folder, "rows.csv", "at,n,text\n"+rows)}
	return program.Run(t, status, exec.Command(r.Program, append(arguments, strings.Fields(r.Flags)...)...))
}

// Bombs gives each script of ta/lua/tests/bombs.txt a line of one step, and a window. The last window has none.
func (r Runner) Bombs(t *testing.T) {
	names := map[string]string{"Steps": "instruction limit", "Memory": "memory limit", "Recursion": "recursion limit", "Error": "error"}
	bombs := strings.Split(strings.TrimSpace(read(t, "ta", "lua", "tests", "bombs.txt")), "\n")[1:]
	var code, rows strings.Builder
	for i, bomb := range bombs {
		_, script, _ := strings.Cut(bomb, ": ")
		fmt.Fprintf(&code, "if row.n == %d then %s end\n", i, script)
		fmt.Fprintf(&rows, "%d,%d,\n", 60*i, i)
	}
	step := Step("map", code.String()+"return {alive = true}", "fields: [{name: alive, type: bool}]")
	run := r.Run(t, 1, Pipeline("bombs", "1m", step, "{select: [alive]}"), rows.String()+"7200,-1,\n")
	for i, bomb := range bombs {
		kind, _, _ := strings.Cut(bomb, ":")
		if want := fmt.Sprintf("T00:%02d:00Z: Lua %s in steps[0] (lua), line %d", i, names[kind], i+1); !strings.Contains(run.Stderr(), want) {
			t.Errorf("%s\nis not reported as %q", bomb, want)
		}
	}
	want := "window_start,window_end,alive\n1970-01-01T02:00:00Z,1970-01-01T02:01:00Z,true\n"
	if run.Stdout() != want || !strings.Contains(run.Stderr(), fmt.Sprintf("results: %d Verified;", len(bombs)+1)) || t.Failed() {
		t.Errorf("it printed\n%s\n%s", run.Stdout(), run.Stderr())
	}
}

// Libraries returns the CSV that testdata/libraries.lua gives for the rows from 1 to count.
func (r Runner) Libraries(t *testing.T, count int) string {
	var rows strings.Builder
	for n := range count {
		fmt.Fprintf(&rows, "0,%d,\n", n+1)
	}
	step := Step("map", read(t, "e2e", "lua", "testdata", "libraries.lua"), "fields: [{name: out, type: string, maxBytes: 4096}]")
	return r.Run(t, 0, Pipeline("libraries", "", step, "{select: [out]}"), rows.String()).Stdout()
}

// Flights holds the job of bench/stages to the answers of the case flights-delayed: all, or those of its first window.
func (r Runner) Flights(t *testing.T, pipeline string, all bool) {
	checker := filepath.Join(program.Root(t), "..", "shared", "cases", "check")
	if _, err := os.Stat(checker); err != nil {
		t.Skip("the flights are in ../shared, which is not there")
	}
	const firstEnd = "2013-01-15T00:00:00Z"
	var rows strings.Builder
	count := -1
	for line := range strings.Lines(read(t, "..", "shared", "data", "flights", "nycflights13-flights.csv.gz")) {
		if all || count < 0 || line[strings.LastIndexByte(line, ',')+1:] < firstEnd {
			rows.WriteString(line)
			count++
		}
	}
	var answers bytes.Buffer
	packer := gzip.NewWriter(&answers)
	for line := range strings.Lines(read(t, "..", "shared", "cases", "flights-delayed", "expected.jsonl.gz")) {
		if all || strings.Contains(line, `"window_end": "`+firstEnd) {
			fmt.Fprint(packer, line)
		}
	}
	check(t, packer.Close())

	folder := t.TempDir()
	write(t, folder, "pipeline.yaml", read(t, "bench", "stages", pipeline))
	write(t, folder, "flights.csv", rows.String())
	write(t, folder, "expected.jsonl.gz", answers.String())
	write(t, folder, "case.json", fmt.Sprintf(`{"inputs": ["flights=flights.csv"], "rows": {"read": %d, "rejected": 0, "late": 0}, "ordered": false}`, count))
	output, err := exec.Command(checker, append([]string{r.Program, folder, "--"}, strings.Fields(r.Flags)...)...).CombinedOutput()
	if err != nil || !strings.Contains(string(output), ": ok") {
		t.Errorf("%v\n%s", err, output)
	}
}
