package ledger

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"tidelock.dev/tidelock/wire"
)

// smoothWindow gives the next window a frame and a result, and returns its state.
func (r *rig) smoothWindow(before []wire.Input) []wire.Input {
	seconds := 10 * int64(r.frames)
	r.frame((seconds+10)*second, wire.PaneArray{Array: 1, Pane: seconds * second})
	return r.smooth(seconds, 2, []wire.Input{spent(1)}, before)
}

// smoothWindows does so many, and settles each if told to.
func (r *rig) smoothWindows(count int, settle bool, state []wire.Input) []wire.Input {
	for range count {
		if state, r.verdicts = r.smoothWindow(state), nil; settle {
			r.play(wire.Record{Kind: wire.RecordSettle, Window: 10 * second * int64(r.frames-1)})
		}
	}
	return state
}

// scatter gives the window at 0 so many frames, no two of them neighbours, and returns them sealed in runs.
func (r *rig) scatter(frames, runs int) (sealed []wire.Input) {
	for range frames / runs {
		for array := range runs {
			r.frame(0, wire.PaneArray{Array: array})
			r.frame(0)
		}
	}
	r.frame(wire.Dusk)
	for array := range runs {
		sealed = append(sealed, r.pack(spent(array)))
	}
	return sealed
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSettledWindowsLeaveNothingBehind(t *testing.T) {
	r := newRig(t, trend)
	state := r.smoothWindows(10, true, nil)
	counted, held := r.stateBytes(), heapBytes()
	r.smoothWindows(5000, true, state)
	if now, grown := r.stateBytes(), heapBytes()-held; now != counted || grown > 64<<10 {
		t.Errorf("the count went from %d to %d bytes, and the heap grew by %d", counted, now, grown)
	}
	r.expectVerified(t, 5010)
}

func TestTheCountIsNearWhatIsHeld(t *testing.T) {
	for name, fill := range map[string]func(r *rig){
		"windows that are not settled": func(r *rig) { r.smoothWindows(3000, false, nil) },
		"the parts of one job":         func(r *rig) { r.spill(1, 0, 20_000, r.scatter(2000, 10)...) },
		"jobs of a large window": func(r *rig) {
			sealed := r.scatter(2000, 10)
			for range 200 {
				r.spill(1, 0, 1, sealed...)
			}
		},
		"states that wait for their windows": func(r *rig) {
			for window := range int64(10_000) {
				r.play(scanOf(), run(3, wire.Scanned, 1, 10*window))
			}
		},
		"open panes": func(r *rig) {
			for pane := range int64(10_000) {
				r.frame(wire.Dawn, wire.PaneArray{Array: 1, Pane: 10 * second * pane})
				r.pack(spent(1))
			}
		},
	} {
		r := newRig(t, trend)
		before := heapBytes()
		fill(r)
		held := heapBytes() - before
		counted := r.stateBytes()
		if t.Logf("%s: %d bytes are held, and %d counted", name, held, counted); 2*counted < held || counted > 3*held {
			t.Fail()
		}
	}
}

func TestStatesThatCanNoLongerCountAreLetGo(t *testing.T) {
	r := newRig(t, trend)
	for window := range int64(100) {
		r.play(scanOf(), run(3, wire.Scanned, 1, 10*window))
	}
	if r.book.spoil("the test says so"); len(r.book.unchecked.at) > 0 {
		t.Errorf("the states of %d windows are still held", len(r.book.unchecked.at))
	}
}

func TestARunThatSpillsWithoutEndIsLetGo(t *testing.T) {
	r := newRig(t, trend)
	r.play(scanOf(), wire.Record{Kind: wire.RecordSpill, Parts: math.MaxUint32}, run(1, wire.Scanned, wire.Scanned, 0))
	if r.overloaded == "" {
		t.Errorf("the ledger holds %d bytes, and is not overloaded", r.stateBytes())
	}
}

// Each pane is in 4,096 windows, so a few bytes of records can pass over millions.
func TestPassingOverEndlessWindowsIsLetGo(t *testing.T) {
	r := rigOf(planOf(t, "{size: 4096s, every: 1s}", sums, wire.Sender{Name: "meter"}))
	const panes, apart = 40, 4096 * second
	for pane := range int64(panes) {
		r.frame(wire.Dawn, wire.PaneArray{Array: 1, Pane: pane * apart})
	}
	r.frame(wire.Dusk, wire.PaneArray{Array: 2, Pane: panes * apart})
	r.play(run(1, 2, 3, panes*apart/second), emit(3, panes*apart/second))
	if report := r.Report(r.now); r.overloaded == "" || len(r.verdicts) > maxIssued/2 || report.Results.Verified > 0 || report.Reason != "ResultWithheld" {
		t.Errorf("after %d verdicts, the report is %+v", len(r.verdicts), report)
	}
}

func BenchmarkAWindowOfManyFramesAndRuns(b *testing.B) {
	for b.Loop() {
		r := newRig(b, trend)
		var merged []wire.Input
		for some := range slices.Chunk(r.scatter(20_000, 800), 20) {
			merged = append(merged, r.pack(some...))
		}
		r.smooth(0, wire.MaxScanInputs-1, merged, nil)
		r.expectVerified(b, 1)
	}
}

func BenchmarkManyOpenPanes(b *testing.B) {
	const panes = 50_000
	for b.Loop() {
		r, sealed := newRig(b, sums), make([]wire.Input, panes)
		for _, pane := range rand.New(rand.NewPCG(1, 2)).Perm(panes) {
			r.frame(wire.Dawn, wire.PaneArray{Array: 1, Pane: 10 * second * int64(pane)})
			sealed[pane] = r.pack(spent(1))
		}
		r.frame(wire.Dusk)
		for pane, array := range sealed {
			r.play(scanOf(array), run(1, wire.Scanned, 1, 10*int64(pane)), emit(1, 10*int64(pane)))
		}
		r.expectVerified(b, panes)
	}
}
