package python

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/statefile"
)

const meters = "testdata/pipeline.yaml"

func TestTheVectorsAndTheUnits(t *testing.T) {
	t.Parallel()
	command := python(t, program.Root(t, "python"), "-m", "pytest", "-q", "-p", "no:cacheprovider")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func (r *rig) dial(name string) *client.Sender {
	ctx, cancel := context.WithTimeout(r.Context(), program.Patience)
	defer cancel()
	return must(client.Dial(ctx, client.SenderConfig{
		Endpoint: r.endpoint, Pipeline: "default/" + name, Fleet: r.fleet.Public(), Key: r.client, StateDir: r.path("state"),
	}))
}

// send sends the rows of testdata/send.py. Some are late, some ahead of the clock, and some do not fit.
func (r *rig) send(name string) {
	sender := r.dial(name)
	for i := range int64(60_000) {
		at := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(i) * 10 * time.Millisecond)
		values := []wire.Value{
			wire.TextValue(fmt.Append(nil, "zähler-", i%2000)), wire.BoolValue(i%3 == 0), wire.IntValue(i%200 - 100),
			wire.IntValue(1<<62 + i), wire.FloatValue(float64(i%10) / 10), wire.FloatValue(float64(i) / 4),
		}
		for field, every := range map[int]int64{0: 97, 1: 11, 2: 13, 3: 17, 5: 19} {
			if i%every == 0 {
				values[field] = wire.Value{}
			}
		}
		switch {
		case i%1000 == 999:
			at = at.Add(-2 * time.Minute)
		case i%5000 == 7:
			at = at.AddDate(1000, 0, 0)
		case i%5000 == 8:
			values[0] = wire.TextValue([]byte("far too long a name"))
		}
		if err := sender.Send(at.UnixMicro(), values); !errors.As(err, new(*client.RowError)) {
			check(r.T, err)
		}
	}
	check(r.T, sender.Close(r.Context()))
}

// read returns what testdata/read.py should print.
func (r *rig) read(name string) string {
	ctx, cancel := context.WithTimeout(r.Context(), program.Patience)
	defer cancel()
	var out strings.Builder
	drained := errors.New("drained")
	config := client.ReaderConfig{Bus: r.enter(bus.Access{Reader: r.client}), Pipeline: "default/" + name, Fleet: r.fleet.Public(), Key: r.client}
	err := client.Read(ctx, config, func(result *client.Result) error {
		if counts := result.Verdict.Rows; result.Drained {
			fmt.Fprintln(&out, "drained", counts.Read, counts.Rejected, counts.Late)
			return drained
		}
		var lines []string
		for _, row := range result.Rows {
			cells := make([]string, len(row))
			for i, value := range row {
				cells[i] = text(result.Columns[i].Type, value)
			}
			lines = append(lines, strings.Join(cells, " "))
		}
		slices.Sort(lines)
		fmt.Fprintln(&out, "window", result.Window.Start.UnixMicro(), result.State, result.Trust)
		fmt.Fprintln(&out, strings.Join(lines, "\n"))
		return result.Err
	})
	if !errors.Is(err, drained) {
		r.Fatal(err)
	}
	return out.String()
}

func text(kind wire.Type, value wire.Value) string {
	switch {
	case value.Null():
		return "None"
	case kind == wire.Bool:
		return []string{"False", "True"}[value.Int()]
	case kind == wire.Float64:
		return fmt.Sprintf("%016x", math.Float64bits(value.Float()))
	case kind == wire.String:
		return string(value.Text())
	default:
		return fmt.Sprint(value.Int())
	}
}

// reference runs the rows through Go's sender and reader.
func (r *rig) reference() string {
	r.place("go", meters, 1)
	r.send("go")
	want := r.read("go")
	if strings.Count(want, " Verified simulated\n") != 10 || !strings.HasSuffix(want, "drained 60000 24 60\n") {
		r.Fatalf("Go's results are %q", regexp.MustCompile("(window|drained).*").FindAllString(want, -1))
	}
	return want
}

func same(t *testing.T, what, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got+"the end", "\n"), strings.Split(want+"the end", "\n")
	for i, line := range wantLines {
		if gotLines[i] != line {
			t.Fatalf("%s: line %d is %q, and should be %q", what, i+1, gotLines[i], line)
		}
	}
}

func TestResultsEqualGos(t *testing.T) {
	r := newRig(t)
	want := r.reference()
	for form, rejected := range map[string]string{"rows": "12 12", "numpy": "12 12", "arrow": "12 12", "paused": "8 8"} {
		r.place(form, meters, 1)
		sender := r.start("send.py", r.endpoint, "default/"+form, form)
		sender.goOn()
		sender.Expect(0)
		sender.prints("rejected " + rejected + "\n")
		same(t, "sending "+form, r.read(form), want)
	}
	reader := r.start("read.py", r.url, "default/go")
	reader.Expect(0)
	same(t, "reading", reader.Stdout(), want)
}

func TestNothingIsLostWithTheAgentOrNATS(t *testing.T) {
	r := newRig(t)
	want := r.reference()
	r.place("meters", meters, 1)
	reader, sender := r.start("read.py", r.url, "default/meters"), r.start("send.py", r.endpoint, "default/meters", "rows")
	reader.prints("window")
	r.agent.Signal(syscall.SIGKILL)
	r.agent.Wait()
	r.place("meters", meters, 2)
	r.restartNATS()
	sender.goOn()
	r.startAgent()
	sender.Expect(0)
	reader.Expect(0)
	same(t, "after the faults", reader.Stdout(), want)
	if !strings.Contains(sender.Stderr(), "waiting for the node") || !strings.Contains(reader.Stderr(), "waiting for NATS") {
		t.Errorf("the faults went unreported:\n%s%s", sender.Stderr(), reader.Stderr())
	}
}

func TestRowsWithNoTime(t *testing.T) {
	r := newRig(t)
	const head = `{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: x},
spec: {sources: [{name: in, fields: [{name: v, type: int64}]}], freshness: 1h, secureMemory: 2Mi, `
	r.write("each.yaml", head+`steps: [{map: {twice: v * 2}}]}}`)
	r.write("live.yaml", head+`window: {size: 1s}, steps: [{aggregate: {values: {total: sum(v)}}}]}}`)
	r.place("each", r.path("each.yaml"), 1)
	r.place("live", r.path("live.yaml"), 1)
	r.start("clocked.py", r.endpoint, r.url).Expect(0)
}

func TestGoAndPythonShareASendersState(t *testing.T) {
	r := newRig(t)
	r.place("meters", meters, 1)
	sender := r.dial("meters")
	second := r.start("send.py", r.endpoint, "default/meters", "rows")
	if second.Expect(1); !strings.Contains(second.Stderr(), "another sender is running") {
		t.Fatal("Python did not meet Go's lock")
	}
	check(t, sender.Close(t.Context()))

	second = r.start("send.py", r.endpoint, "default/meters", "rows")
	second.goOn()
	second.Expect(0)
	var saved struct{ Horizon int64 }
	path := strings.TrimSuffix(must(filepath.Glob(r.path("state/*.lock")))[0], ".lock")
	check(t, statefile.File{Path: path, Format: "sender", Version: 1}.Load(&saved))
	if got := time.UnixMicro(saved.Horizon).UTC().Format(time.DateTime); got != "2024-01-01 00:10:00" {
		t.Errorf("Go reads Python's horizon as %s", got)
	}
}

func TestTheWaysInToNATS(t *testing.T) {
	r := newRig(t)
	r.place("meters", meters, 1)
	r.readable.Store("default/granted", "")
	r.send("meters")
	r.read("meters")

	open := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}))
	t.Cleanup(func() { open.Shutdown(); open.WaitForShutdown() })
	if open.Start(); !open.ReadyForConnections(program.Patience) {
		t.Fatal("NATS did not start")
	}
	other := must(bus.Connect(open.ClientURL(), "centre"))
	t.Cleanup(other.Close)
	check(t, other.Provision(t.Context()))
	must(must(other.Bucket(t.Context(), bus.Pipelines)).PutString(t.Context(), bus.PipelineKey("default", "meters"), "uid"))
	must(other.JetStream.Publish(t.Context(), bus.VerdictSubject(wire.Instance{UID: "uid", Node: node}), wire.Sign(r.client, wire.Verdict{})))

	access := r.start("access.py", r.url, open.ClientURL())
	access.prints("revoke")
	r.revoked.Store(true)
	open.Shutdown()
	access.goOn()
	if access.Expect(0); strings.Contains(access.Stderr(), "waiting for NATS") {
		t.Error("a reader reported an outage, and there was none")
	}
}
