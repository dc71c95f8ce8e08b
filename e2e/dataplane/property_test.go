package dataplane

import (
	"flag"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"tidelock.dev/tidelock/wire"
)

var (
	seeds     = flag.Int("seeds", 120, "how many seeds each property tries")
	firstSeed = flag.Int("first-seed", 0, "the seed that each property starts from")
)

func seeded(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 0))} }

func forEachSeed(t *testing.T, property func(t *testing.T, d dice)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			property(t, seeded(seed))
		})
	}
}

func TestTheCompilerGivesTheModelsColumns(t *testing.T) {
	forEachSeed(t, func(t *testing.T, d dice) {
		m := d.sketch(false)
		var columns []wire.Column
		for _, c := range m.output().columns {
			columns = append(columns, wire.Column{Name: c.name, Type: []wire.Type{wire.Bool, wire.Int64, wire.Float64, wire.String, wire.Time}[c.kind]})
		}
		manifest := compileSpec(t, m.spec()).Manifest
		if !slices.Equal(manifest.Columns, columns) || manifest.Ordered != m.output().ordered {
			t.Fatalf("the columns are %v, and should be %v; ordered is %v, in%s", manifest.Columns, columns, manifest.Ordered, m.spec())
		}
	})
}

// An honest node gives the model's answers, all Verified, whatever its lanes, memory, frames, rounds and crashes.
func TestAnHonestNodeMatchesTheModel(t *testing.T) {
	forEachSeed(t, func(t *testing.T, d dice) {
		// The large trials fill the least memory that a lane can have several times over.
		most := pick(d, 5, 60, 60, 60, 400, 400, 1500, 9000)
		tr := newTrial(t, d.sketch(false).evaluation(most), func() int { return 1 + most/100 + d.IntN(pick(d, 1+most/10, most)) })
		least := leastLane(&tr.plan.Program)
		tr.play(d, 1+d.IntN(4), max(least, pick(d, 0, 0, 1<<20, 3<<20)), pick(d, 0, 15))
		tr.expectModel()
	})
}

// leastLane allows for wide unions. A stage holds a chunk of each that it reads, and the least lane has room for three.
func leastLane(program *wire.Program) int {
	inputs := 3
	for _, stage := range program.Stages {
		inputs = max(inputs, bits.OnesCount64(uint64(stage.Left()))+bits.OnesCount64(uint64(stage.Join)))
	}
	return wire.MinLaneBytes + (inputs-3)*64<<10
}

// A list of lies finds only what its author thought of. This engine works towards each window's
// result on two lanes, and now and then leaves out a command, repeats one, or takes the wrong array.
func TestARandomCheatIsNeverVerifiedWrongly(t *testing.T) {
	forEachSeed(t, func(t *testing.T, d dice) {
		tr := newTrial(t, d.sketch(true).evaluation(12), func() int { return 1 + d.IntN(12) })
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

		for start := -20 * tr.want.every; start < 20*tr.want.every; start += tr.want.every {
			var merged wire.Reference
			for _, piece := range pieces {
				if start <= piece.Pane && piece.Pane < start+tr.want.size {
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
			if merged == 0 && !d.chance(slips) {
				continue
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

		judged := map[bounds]bool{}
		for _, result := range tr.results {
			if judged[boundsOf(result)] = true; result.State.Correct() {
				tr.compare(boundsOf(result), result)
			} else if slips == 0 {
				t.Fatalf("with no slip, a result is %s: %+v", result.State, result.Findings)
			}
		}
		// If no verdict objects and the verifier says that all is judged, no window was withheld.
		for window, want := range tr.want.answers {
			if (len(want.rows) > 0 || want.failed) && !judged[window] && tr.drained && tr.ledger.Report(tr.now).Results.AllCorrect() {
				t.Fatalf("window %v was withheld, and nothing says so", window)
			}
		}
	})
}
