package dataplane

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
)

var seeds = flag.Int("seeds", 120, "how many seeds each property tries")

func forEachSeed(t *testing.T, property func(t *testing.T, d dice)) {
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			property(t, dice{rand.New(rand.NewPCG(uint64(seed), 0))})
		})
	}
}

// A trial is a random pipeline with its senders' frames sealed, and its answers known.
type trial struct {
	*world
	model   *model
	senders []*sender
	frames  [][][]byte
	windows map[int64][]record
	late    int64
}

func (d dice) trial(t *testing.T, rows, spread int) *trial {
	names := []string{"a", "b", "c"}[:1+d.IntN(3)]
	m := d.model()
	tr := &trial{world: newWorld(t, m.spec, names...), model: m}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(m.spec)
		}
	})
	var all [][]record
	extremes, span := d.chance(30), pick(d, 10, 100)*second
	for _, name := range names {
		s, count := tr.newSender(name, nil), d.IntN(rows+1)
		var records []record
		var pending []row
		for i, batch := 0, 1+d.IntN(min(rows, 3000)); i < count; i++ {
			// Times drift upwards from before the epoch, and some are out of order.
			r, sent := d.record(int64(i*span/count-5*second-d.IntN(pick(d, 1, 1, 8*second))), spread, extremes)
			if records, pending = append(records, r), append(pending, sent); len(pending) == batch {
				s.frame(pending...)
				pending = nil
			}
		}
		s.end(pending...)
		all, tr.senders, tr.frames, s.frames = append(all, records), append(tr.senders, s), append(tr.frames, s.frames), nil
	}
	tr.windows, tr.late = m.windows(all)
	return tr
}

// canonical writes rows in an order and to a precision in which the product and the model must agree.
func canonical(columns []wire.Column, records []record) []string {
	lines := make([]string, len(records))
	for i, r := range records {
		var line strings.Builder
		for _, column := range columns {
			if value, ok := r[column.Name].(float64); ok {
				fmt.Fprintf(&line, "%s=%.12g ", column.Name, value+0)
			} else {
				fmt.Fprintf(&line, "%s=%#v ", column.Name, r[column.Name])
			}
		}
		lines[i] = line.String()
	}
	slices.Sort(lines)
	return lines
}

// compare holds the results of one window, or all of those without one, against the model.
func (tr *trial) compare(start int64, results ...*client.Result) {
	tr.t.Helper()
	columns := tr.plan.Manifest.Columns
	var got []record
	failed := false
	for _, result := range results {
		if failed = failed || result.Err != nil; result.Err != nil && !errors.Is(result.Err, client.ErrOverflow) {
			tr.t.Fatal(result.Err)
		}
		for _, row := range result.Rows {
			r := record{}
			for i, value := range plain(columns, row) {
				r[columns[i].Name] = value
			}
			got = append(got, r)
		}
	}
	want, overflowed := tr.model.answer(tr.windows[start])
	gotLines, wantLines := canonical(columns, got), canonical(columns, want)
	if failed != overflowed || len(got) != len(want) {
		tr.t.Fatalf("window %d has %d rows and overflow %v, and should have %d and %v", start, len(got), failed, len(want), overflowed)
	}
	for i := range wantLines {
		if gotLines[i] != wantLines[i] {
			tr.t.Fatalf("window %d has the row\n%s, and should have\n%s", start, gotLines[i], wantLines[i])
		}
	}
}

func windowOf(result *client.Result) int64 {
	if result.Window == nil {
		return 0
	}
	return result.Window.Start.UnixMicro()
}

// An honest node gives the model's answers, all Verified, whatever its lanes, memory, rounds and crashes.
func TestAnHonestNodeMatchesTheModel(t *testing.T) {
	forEachSeed(t, func(t *testing.T, d dice) {
		// The large trials fill the least memory that a lane can have, so frames are ingested in several goes.
		tr := d.trial(t, pick(d, 5, 60, 60, 1500, 1500, 9000), pick(d, 3, 12))
		n := tr.newNode(1+d.IntN(3), pick(d, wire.MinLaneBytes, 2<<20))
		n.slow = true
		for open := slices.Clone(tr.senders); len(open) > 0; {
			s := pick(d, open...)
			all := tr.frames[slices.Index(tr.senders, s)]
			s.frames = all[:min(len(all), len(s.frames)+1+d.IntN(1+len(all)/4))]
			n.sync(s, 1+d.IntN(8))
			switch {
			case d.chance(15):
				n.crash(d.IntN(len(n.unsent) + 1))
			case len(s.frames) == len(all):
				n.commit(s)
				open = slices.DeleteFunc(open, func(other *sender) bool { return other == s })
			case d.chance(30):
				tr.check(n.Checkpoint())
			}
		}
		tr.check(n.Sync())

		byWindow := map[int64][]*client.Result{}
		for _, result := range tr.results {
			if byWindow[windowOf(result)] = append(byWindow[windowOf(result)], result); result.State != wire.Verified {
				t.Fatalf("a result is %s: %+v", result.State, result.Findings)
			}
		}
		for start := range tr.windows {
			tr.compare(start, byWindow[start]...)
			delete(byWindow, start)
		}
		if report := tr.ledger.Report(tr.now); len(byWindow) > 0 || !tr.drained || report.Rows.Late != tr.late || report.Results.Pending > 0 {
			t.Fatalf("%d windows should have no result, drained is %v, %d rows should be late, and the report is %+v", len(byWindow), tr.drained, tr.late, report)
		}
	})
}

// A list of lies finds only what its author thought of. This engine works towards each window's
// result on two lanes, and now and then leaves out a command, repeats one, or takes the wrong array.
func TestARandomCheatIsNeverVerifiedWrongly(t *testing.T) {
	forEachSeed(t, func(t *testing.T, d dice) {
		tr := d.trial(t, 12, 3)
		for tr.model.size == 0 {
			tr = d.trial(t, 12, 3)
		}
		closer, other := tr.newCheat(tr.senders...), tr.newCheat(tr.senders...)
		slips := pick(d, 0, 2, 10)
		times := func() int { return map[bool]int{false: 1, true: pick(d, 0, 2)}[d.chance(slips)] }

		held := map[*cheat]map[wire.Reference]int64{closer: {}, other: {}}
		for sender, frames := range tr.frames {
			for _, frame := range frames {
				for range times() {
					lane := pick(d, closer, other)
					for pane, array := range lane.ingest(sender, frame) {
						held[lane][array] = pane * second
					}
				}
			}
		}
		var pieces []wire.PaneReference
		for _, lane := range []*cheat{closer, other} {
			for array, pane := range held[lane] {
				if lane == other {
					array = closer.load(other.export(array))
				}
				pieces = append(pieces, wire.PaneReference{Pane: pane, Array: array})
			}
		}
		slices.SortStableFunc(pieces, func(a, b wire.PaneReference) int { return int(a.Pane - b.Pane) })
		other.publish()

		for start := int64(-200 * second); start < 200*second; start += tr.model.every {
			var merged wire.Reference
			for _, piece := range pieces {
				if start <= piece.Pane && piece.Pane < start+tr.model.size {
					for range times() {
						if d.chance(slips) {
							piece = pick(d, pieces...)
						}
						if reply := closer.try(wire.Command{Kind: wire.CommandMerge, Array: merged, From: piece.Array}); reply.Status == wire.StatusDone {
							merged = reply.Reference()
						}
					}
				}
			}
			for stage := 1; stage < len(tr.plan.Program.Stages); stage++ {
				for range times() {
					if reply := closer.try(wire.Command{Kind: wire.CommandRun, Stage: stage, Time: start, From: merged}); reply.Status == wire.StatusDone {
						merged = reply.Reference()
					}
				}
			}
			for i := times(); i > 0; i-- {
				if reply := closer.try(wire.Command{Kind: wire.CommandEmit, Time: start, Array: merged, Last: i == 1}); reply.Status == wire.StatusDone {
					closer.log = append(closer.log, reply.Answer)
				}
			}
		}
		closer.publish()

		judged := map[int64]bool{}
		for _, result := range tr.results {
			if judged[windowOf(result)] = true; result.State.Correct() {
				tr.compare(windowOf(result), result)
			} else if slips == 0 {
				t.Fatalf("with no slip, a result is %s: %+v", result.State, result.Findings)
			}
		}
		// If no verdict objects and the verifier says that all is judged, no window was withheld.
		for start, records := range tr.windows {
			want, failed := tr.model.answer(records)
			if (len(want) > 0 || failed) && !judged[start] && tr.drained && tr.ledger.Report(tr.now).Results.AllCorrect() {
				t.Fatalf("window %d was withheld, and nothing says so", start)
			}
		}
	})
}
