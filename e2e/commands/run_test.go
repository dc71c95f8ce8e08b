package commands

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
)

const head = `apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: test}
spec:
  sources:
    - name: in
      time: {from: [at], format: unix}
      fields: [{name: room, type: string}, {name: value, type: int64}]
`

const (
	totals   = head + "  window: {size: 1m}\n  steps:\n    - aggregate: {by: [room], values: {total: sum(value), mean: avg(value)}}\n"
	readings = "at,room,value\n1,lab,1\n2,hall,\n3,lab,2\nsoon,lab,9\n61,lab,4\n5,lab,8\n"
)

// A desk is a folder with some files, where tidelock runs.
type desk struct {
	*testing.T
	folder string
}

func newDesk(t *testing.T, namesAndContents ...string) desk {
	t.Parallel()
	d := desk{t, t.TempDir()}
	for i := 0; i < len(namesAndContents); i += 2 {
		d.check(os.WriteFile(d.path(namesAndContents[i]), []byte(namesAndContents[i+1]), 0o600))
	}
	d.check(os.Mkdir(d.path("tmp"), 0o700))
	return d
}

func (d desk) check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d desk) path(name string) string { return filepath.Join(d.folder, name) }

func (d desk) read(name string) string {
	content, err := os.ReadFile(d.path(name))
	d.check(err)
	return string(content)
}

func (d desk) command(line string) *exec.Cmd {
	command := program.Command(d, d.folder, "tidelock", strings.Fields(line)...)
	command.Env = []string{"TMPDIR=" + d.path("tmp"), "TZ=Asia/Tokyo"}
	return command
}

func (d desk) tidelock(status int, line string) *program.Process {
	d.Helper()
	return program.Run(d, status, d.command(line))
}

func (d desk) same(got, want string) {
	d.Helper()
	if got != want {
		d.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func (d desk) says(text string, phrases ...string) {
	d.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			d.Errorf("%q is not in\n%s", phrase, text)
		}
	}
}

func (d desk) leftNothing() {
	d.Helper()
	if left, _ := os.ReadDir(d.path("tmp")); len(left) > 0 {
		d.Errorf("the run left %v behind", left)
	}
}

func TestRunPrintsRowsAndAccountsForTheRest(t *testing.T) {
	d := newDesk(t, "p.yaml", totals, "a.csv", readings)
	run := d.tidelock(0, "run p.yaml --input in=a.csv -o json --report report.json --rejects rejects.jsonl")
	d.same(run.Stdout(), `{"window_start":"1970-01-01T00:00:00Z","window_end":"1970-01-01T00:01:00Z","room":"hall","mean":null,"total":null}
{"window_start":"1970-01-01T00:00:00Z","window_end":"1970-01-01T00:01:00Z","room":"lab","mean":1.5,"total":3}
{"window_start":"1970-01-01T00:01:00Z","window_end":"1970-01-01T00:02:00Z","room":"lab","mean":4.0,"total":4}
`)
	d.says(run.Stderr(), "a.csv:5: rejected", "6 read, 1 rejected, 1 late", "2 Verified", "only hardware protects")
	d.says(strings.Join(strings.Fields(d.read("report.json")), ""), `"rows":{"read":6,"rejected":1,"late":1}`,
		`"results":{"Verified":2,"Stale":0,"Partial":0,"Incorrect":0,"Pending":0}`, `"tee":"simulated"`)
	d.says(d.read("rejects.jsonl"), `"line":5`, `"text":"soon,lab,9"`)
	d.leftNothing()
}

func TestUsersTextStaysText(t *testing.T) {
	d := newDesk(t, "p.yaml", head+"  steps: [{select: [room, value]}]\n", "a=b.csv", "at,room,value\n1,=1+1,-2\n2,\"\x1b[2J,\"\"x\"\"\",3\n")
	d.same(d.tidelock(0, "run p.yaml -i a=b.csv -o csv").Stdout(), "room,value\n'=1+1,-2\n\"\x1b[2J,\"\"x\"\"\",3\n")
	d.same(d.tidelock(0, "run p.yaml -i a=b.csv -o json").Stdout(), `{"room":"=1+1","value":-2}`+"\n"+`{"room":"\u001b[2J,\"x\"","value":3}`+"\n")
	d.same(d.tidelock(0, "run p.yaml -i a=b.csv").Stdout(), "ROOM         VALUE  VERDICT\n=1+1            -2  Verified\n"+`\x1b[2J,"x"      3  Verified`+"\n")
}

func TestAnOverflowFailsOnlyItsWindow(t *testing.T) {
	d := newDesk(t, "p.yaml", totals, "a.csv", "at,room,value\n1,lab,9223372036854775807\n2,lab,1\n61,lab,4\n")
	run := d.tidelock(1, "run p.yaml -i a.csv -o csv")
	d.same(run.Stdout(), "window_start,window_end,room,mean,total\n1970-01-01T00:01:00Z,1970-01-01T00:02:00Z,lab,4.0,4\n")
	d.says(run.Stderr(), "window 1970-01-01T00:00:00Z: a value overflowed in steps[0]")
}

func TestAnInputWithNoRowsIsAnEmptyRun(t *testing.T) {
	d := newDesk(t, "p.yaml", totals, "a.csv", "at,room,value\n")
	run := d.tidelock(0, "run p.yaml -i a.csv")
	d.same(run.Stdout(), "")
	d.says(run.Stderr(), "0 read", "results: none")
}

func TestRunStreamsFromAPipeAndStopsWhenInterrupted(t *testing.T) {
	d := newDesk(t, "p.yaml", totals)
	command := d.command("run p.yaml -i - -o csv")
	pipe, err := command.StdinPipe()
	d.check(err)
	run := program.Start(t, command)
	_, err = io.WriteString(pipe, "at,room,value\n1,lab,1\n61,lab,2\n")
	d.check(err)
	program.Eventually(t, "the first window is printed", func() (string, bool) { return run.Stdout(), strings.HasSuffix(run.Stdout(), ",lab,1.0,1\n") })
	run.Signal(syscall.SIGINT)
	run.Expect(1)
	d.says(run.Stderr(), "interrupt")
	d.leftNothing()
}

func TestRunCanBeInterruptedBeforeItsFirstLine(t *testing.T) {
	d := newDesk(t, "p.yaml", totals)
	d.check(syscall.Mkfifo(d.path("pipe"), 0o600))
	run := program.Start(t, d.command("run p.yaml -i pipe"))
	pipe, err := os.OpenFile(d.path("pipe"), os.O_WRONLY, 0) // which returns once run has opened it
	d.check(err)
	defer pipe.Close()
	run.Signal(syscall.SIGINT)
	run.Expect(1)
}

func TestAQuietSensorsLastWindowClosesByTheClock(t *testing.T) {
	spec := strings.NewReplacer("      time: {from: [at], format: unix}\n", "", "1m", "200ms").Replace(totals)
	d := newDesk(t, "p.yaml", spec)
	command := d.command("run p.yaml -i - -o csv")
	pipe, err := command.StdinPipe()
	d.check(err)
	run := program.Start(t, command)
	_, err = io.WriteString(pipe, `{"room":"lab","value":7}`+"\n")
	d.check(err)
	program.Eventually(t, "the window is printed", func() (string, bool) { return run.Stdout(), strings.HasSuffix(run.Stdout(), ",lab,7.0,7\n") })
	d.check(pipe.Close())
	run.Expect(0)
}

func TestWhatIsWrongExitsWith2AndIsNamed(t *testing.T) {
	for line, phrases := range map[string][]string{
		"run typo.yaml -i a.csv":                     {"typo.yaml:11:", "valeu", "value"},
		"run lua.yaml -i a.csv":                      {"lua.yaml:11:", "lua", "syntax error at line 1"},
		"check lua.yaml":                             {"lua.yaml:11:", "lua", "syntax error at line 1"},
		"run absent.yaml -i a.csv":                   {"absent.yaml", "no such file"},
		"run p.yaml":                                 {"--input"},
		"run p.yaml a.csv":                           {"one pipeline file"},
		"run p.yaml -i absent.csv":                   {"absent.csv", "no such file"},
		"run p.yaml -i tmp":                          {"tmp is a folder"},
		"run p.yaml -i out=a.csv":                    {`no source "out"`, "it has in"},
		"run p.yaml -i - -i -":                       {"only once"},
		"run p.yaml -i other.csv":                    {"other.csv: line 1", "value"},
		"run p.yaml -i rejected.csv":                 {"rejected.csv:2", "every row was rejected"},
		"run p.yaml -i future.csv":                   {"future.csv:2", "maxAhead"},
		"run p.yaml -i cut.csv.gz":                   {"cut.csv.gz", "gzip"},
		"run p.yaml -i a.csv -o xml":                 {"--output", "table, json or csv"},
		"run p.yaml -i a.csv --lanes -1":             {"--lanes", "1 to 64"},
		"run p.yaml -i a.csv --lanes many":           {"--lanes", "many"},
		"run p.yaml -i a.csv --batch-rows 0":         {"--batch-rows", "at least 1"},
		"run p.yaml -i a.csv --secure-memory 12":     {"--secure-memory", "768 KiB"},
		"run p.yaml -i a.csv --secure-memory plenty": {"--secure-memory", "12Mi"},
		"run p.yaml -i a.csv --tee sgx":              {"--tee", "simulated or optee"},
		"run p.yaml -i a.csv --lames 2":              {"--lames"},
		"run p.yaml -i a.csv --report a.csv":         {"--report", "overwrite"},
		"run p.yaml -i a.csv --report no/r.json":     {"--report", "no such file"},
		"run p.yaml -i a.csv --evidence .":           {"--evidence", "new or empty"},
		"send p --to localhost":                      {"--key"},
		"send p --key a.csv --fleet-key a.csv":       {"--key", "not a private key"},
		"verify absent":                              {"absent is not a folder"},
		"bench median":                               {"no workload", "topk, join, power"},
		"bench --hints maybe":                        {"--hints", "on, off or both"},
		"bench --windows 0":                          {"--windows"},
		"frobnicate":                                 {"unknown command"},
	} {
		t.Run(line, func(t *testing.T) {
			d := newDesk(t, "p.yaml", totals, "a.csv", readings,
				"typo.yaml", strings.Replace(totals, "sum(value)", "sum(valeu)", 1),
				"lua.yaml", head+"  window: {size: 1m}\n  steps:\n    - lua: {filter: return true true}\n",
				"other.csv", "at,room,celsius\n1,lab,2\n", "rejected.csv", "at,room,value\n1,lab,warm\n",
				"future.csv", "at,room,value\n99999999999,lab,1\n", "cut.csv.gz", "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x4b")
			run := d.tidelock(2, line)
			d.says(run.Stderr(), phrases...)
			d.same(run.Stdout()+d.read("a.csv"), readings)
			d.leftNothing()
		})
	}
}

func TestRunNeverFallsBackToTheSimulator(t *testing.T) {
	if _, err := os.Stat("/dev/tee0"); err == nil {
		t.Skip("this machine has a TEE")
	}
	d := newDesk(t, "p.yaml", totals, "a.csv", readings)
	run := d.tidelock(1, "run p.yaml -i a.csv --tee optee")
	d.same(run.Stdout(), "")
	d.says(run.Stderr(), "/dev/tee0")
}

func TestEachExampleGivesTheOutputBesideIt(t *testing.T) {
	for _, example := range program.Examples(t) {
		t.Run(example.Name, func(t *testing.T) {
			d := newDesk(t)
			d.same(program.Run(t, 0, program.Command(t, d.folder, "tidelock", example.Arguments...)).Stdout(), example.Output)
		})
	}
}

func TestRunTakesThePipelinesBudgetUnlessTheFlagIsGiven(t *testing.T) {
	d := newDesk(t, "p.yaml", totals+"  secureMemory: 1Mi\n", "in.csv", readings)
	d.tidelock(0, "run p.yaml -i in.csv")
	d.tidelock(0, "run p.yaml -i in.csv --lanes 2 --secure-memory 12Mi")
	if said := d.tidelock(2, "run p.yaml -i in.csv --lanes 2").Stderr(); !strings.Contains(said, "spec.secureMemory: 1024 KiB of secure memory for 2 lanes") {
		t.Errorf("it said %q", said)
	}
}
