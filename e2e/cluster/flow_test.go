package cluster

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"tidelock.dev/tidelock/e2e/program"
)

const meters = `
spec:
  sources:
    - name: readings
      time: {from: [at], format: unix}
      fields: [{name: meter, type: string}, {name: watts, type: int64}]
  window: {size: 1m}
  steps:
    - aggregate: {by: [meter], values: {total: sum(watts), samples: count()}}
`

// A flow is a pipeline whose senders and reader run for the whole step, outside the cluster.
// Each node's open window always has a row, so whatever a step does could lose one.
type flow struct {
	*pipeline
	reader *program.Process
	meters [2]*meter
}

type meter struct {
	*program.Process
	input io.WriteCloser
	// minute is that of the open window. Its rows are minute+1 and 1000 watts.
	minute int
}

// A row is what the reader prints.
type row struct {
	Start                time.Time `json:"window_start"`
	Node, Verdict, Trust string
	Total, Samples, Peak int
}

func (r *rig) newFlow(name string) *flow {
	r.Helper()
	return r.newFlowOf(name, meters)
}

func (r *rig) newFlowOf(name, spec string) *flow {
	r.Helper()
	f := &flow{pipeline: r.newPipeline(name, spec)}
	f.reader = r.start("tidelock", "watch", name, "--key", f.key("reader"), "-o", "json")
	for edge := range f.meters {
		f.startMeter(edge, 0)
	}
	f.tick(0, 1)
	return f
}

func (f *flow) startMeter(edge, minute int) {
	command := f.command(f.Context(), f.send(edge, "--timeout", "0")...)
	input, err := command.StdinPipe()
	f.check(err)
	f.meters[edge] = &meter{program.Start(f.T, command), input, minute}
	f.write(edge, fmt.Sprintf("at,meter,watts\n%d,main,%d\n", 60*minute, minute+1))
}

func (f *flow) write(edge int, lines string) {
	f.Helper()
	_, err := io.WriteString(f.meters[edge].input, lines)
	f.check(err)
}

// advance gives a node's open window its last row, and the next its first. It returns the minute that closes.
func (f *flow) advance(edge int) int {
	m := f.meters[edge]
	m.minute++
	f.write(edge, fmt.Sprintf("%d,main,1000\n%d,main,%d\n", 60*m.minute-1, 60*m.minute, m.minute+1))
	return m.minute - 1
}

// tick closes a window on these nodes, which must then be whole and Verified.
func (f *flow) tick(edges ...int) {
	f.Helper()
	for _, edge := range edges {
		f.advance(edge)
	}
	for _, edge := range edges {
		f.expect(edge, f.meters[edge].minute-1)
	}
}

// expect waits for a window's row, which must be whole and Verified, and come once.
func (f *flow) expect(edge, minute int) row {
	f.Helper()
	want := row{Start: time.Unix(60*int64(minute), 0).UTC(), Node: f.edges[edge], Verdict: "Verified", Trust: "simulated", Total: minute + 1001, Samples: 2}
	var got []row
	f.await(fmt.Sprintf("the reader has minute %d of %s", minute, want.Node), func() error {
		for _, row := range parse[row](f.rig, f.reader.Stdout()) {
			if row.Verdict == "Incorrect" {
				f.Fatalf("an honest node gave %+v", row)
			}
			if row.Node == want.Node && row.Start.Equal(want.Start) {
				got = append(got, row)
			}
		}
		return unless(len(got) > 0, "it has printed\n%s", f.reader.Stdout())
	})
	if want.Peak = got[0].Peak; len(got) > 1 || got[0] != want {
		f.Fatalf("the reader printed %+v, and should have %+v", got, want)
	}
	return got[0]
}

// outlastChange feeds a node whose instance has begun anew until its windows are Verified again. Those
// with rows that were sealed before the sender heard of the change are Partial.
func (f *flow) outlastChange(edge int) {
	f.Helper()
	since := time.Unix(60*int64(f.meters[edge].minute), 0)
	f.await(f.edges[edge]+" gives whole results again", func() error {
		f.advance(edge)
		return unless(slices.ContainsFunc(parse[row](f.rig, f.reader.Stdout()), func(row row) bool {
			return row.Node == f.edges[edge] && row.Start.After(since) && row.Verdict == "Verified"
		}), "the reader has printed\n%s", f.reader.Stdout())
	})
}

// expectNoLoss checks every window that has closed once more, and that the verifier has counted just those.
func (f *flow) expectNoLoss() {
	f.Helper()
	for edge, m := range f.meters {
		for minute := range m.minute {
			f.expect(edge, minute)
		}
		f.await("the status counts each window as Verified", func() error {
			results := f.instances()[f.edges[edge]].Status.Results
			return unless(results.Verified == int64(m.minute) && results.Stale+results.Partial+results.Incorrect == 0, "%+v of %d", results, m.minute)
		})
	}
}

// parse reads JSON Lines, up to the last whole one.
func parse[T any](r *rig, text string) (rows []T) {
	r.Helper()
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		var row T
		r.check(json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}
