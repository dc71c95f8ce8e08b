package dataplane

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/wire"
)

// audited returns a node with one lane, and the records that it has sent so far.
func (w *world) audited(laneBytes int) (*node, *[]wire.Record) {
	var records []wire.Record
	w.overhear = w.auditor(func(_ wire.ID, more []wire.Record) { records = append(records, more...) })
	return w.newNode(1, laneBytes), &records
}

func TestTheVerifierIsToldWhichStateACheckpointHolds(t *testing.T) {
	w := newWorld(t, strings.Replace(sums, "}}}]", "}}}, {smooth: {value: total, alpha: 0.5, as: level}}]", 1), "a")
	n, records := w.audited(1 << 20)
	s := w.newSender("a", nil)
	s.frame(at(1, 1), at(11, 2), at(41, 4))
	n.commit(s)
	s.frame(at(51, 8))
	n.send(s)
	n.crash(0)
	n.commit(s)
	w.check(n.Heartbeat())
	var settled []int64
	for _, record := range *records {
		if record.Kind == wire.RecordSettle {
			settled = append(settled, record.Window/second)
		}
	}
	if want := []int64{10, 10, 40}; !slices.Equal(settled, want) {
		t.Errorf("it settled %v, and should settle %v: at a checkpoint, at the restart, and at the next checkpoint", settled, want)
	}
	w.expectReport(wire.Verified, "")
}

func TestASlidingWindowSortsEachPaneOnce(t *testing.T) {
	w := newWorld(t, oneField+"\n  window: {size: 50s, every: 10s}\n  steps: [{sort: {orderBy: [v]}}]", "a")
	n, records := w.audited(1 << 20)
	s := w.newSender("a", nil)
	s.end(at(1, 2), at(2, 1), at(11, 4), at(12, 3), at(31, 5))
	n.send(s)
	// A scan sorts those of its inputs that are resident. The emits' inputs are not ordered.
	sorts, resident := 0, 0
	for _, record := range *records {
		switch record.Kind {
		case wire.RecordScan:
			resident = len(slices.DeleteFunc(record.Inputs, func(input wire.Input) bool { return input.Sealed }))
		case wire.RecordRun, wire.RecordExport:
			sorts += resident
		}
	}
	if sorts != 3 || len(w.results) != 8 {
		t.Errorf("3 panes were sorted %d times for %d windows", sorts, len(w.results))
	}
	w.expectReport(wire.Verified, "")
}

func TestASmallWindowTakesFewSwitchesOfWorlds(t *testing.T) {
	for spec, want := range map[string]int64{
		sums: 4, // the frame, the stage, the result and the flush
		strings.Replace(sums, "size: 10s", "size: 500s, every: 10s", 1): 5, // and one to add up 50 panes
	} {
		w := newWorld(t, spec, "a")
		n, s := w.newNode(2, 1<<20), w.newSender("a", nil)
		for pane := range int64(60) {
			s.frame(at(10*pane, 1))
		}
		w.check(n.offer(s, 59, 1))
		before := n.switches.Load()
		if n.send(s); n.switches.Load()-before != want || len(w.results) != 59 {
			t.Errorf("window %d took %d switches, and should take %d, in%s", len(w.results), n.switches.Load()-before, want, spec)
		}
	}
}

// savedArrays takes a checkpoint, and counts its arrays.
func (n *node) savedArrays() int {
	var saved struct{ Pieces []struct{ Pane int64 } }
	n.check(n.Checkpoint())
	n.check(n.store.Load(&saved))
	return len(saved.Pieces)
}

func TestRowsInAnyOrderOfTimeLeaveFewArraysAndFiles(t *testing.T) {
	const panes, count = 700, 40_000
	w := newWorld(t, strings.NewReplacer("maxDelay: 0s", "maxDelay: 1d", "5s", "1h").Replace(sums), "a")
	n, s := w.newNode(2, 1<<20), w.newSender("a", nil)
	random, totals := rand.New(rand.NewPCG(1, 2)), make([]int64, panes)
	rows := make([]row, count)
	for i := range rows {
		pane := random.Int64N(panes)
		rows[i], totals[pane] = at(10*pane, int64(i)), totals[pane]+int64(i)
	}
	s.stream(1000, rows)
	w.check(n.offer(s, len(s.frames)-1, 8))
	if arrays, files := n.savedArrays(), len(n.spillFiles()); arrays > 11*panes || files > 2 || n.switches.Load() > count/8 {
		t.Errorf("%d panes took %d arrays, %d files and %d switches", panes, arrays, files, n.switches.Load())
	}
	n.crash(0)
	n.commit(s)
	var want []string
	for pane, total := range totals {
		want = append(want, fmt.Sprintf("%d Verified [%d]", 10*pane, total))
	}
	w.expect(want...)
}

func TestHintsSaveSecureMemory(t *testing.T) {
	peak := func(noHints bool) int64 {
		w := newWorld(t, strings.Replace(sums, "values:", "by: [v], values:", 1), "a")
		n, s := w.newNode(1, 16<<20, func(n *node) { n.trial.NoHints = noHints }), w.newSender("a", nil)
		rows := make([]row, 20_000)
		for i := range rows {
			rows[i] = at(1, int64(i))
		}
		s.stream(len(rows), rows)
		n.send(s)
		w.expectReport(wire.Verified, "")
		return n.trial.Meter.Usage().PeakSecureBytes
	}
	if with, without := peak(false), peak(true); with == 0 || with > without*9/10 {
		t.Errorf("the peak is %d bytes with hints, and %d without", with, without)
	}
}
