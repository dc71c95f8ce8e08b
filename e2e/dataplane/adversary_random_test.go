package dataplane

import (
	"slices"
	"strconv"
	"testing"

	"tidelock.dev/tidelock/wire"
)

// forFewerSeeds is forEachSeed for a slow property, which gets a third of them.
func forFewerSeeds(t *testing.T, property func(t *testing.T, d dice)) {
	for seed := *firstSeed; seed < *firstSeed+(*seeds+2)/3; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			property(t, seeded(seed))
		})
	}
}

// carryingTrial draws a small trial. Half of those with a window end in a smooth.
func carryingTrial(t *testing.T, d dice) *trial {
	s := d.sketch(false)
	if s.size > 0 && d.chance(50) {
		s.drawSmooth(s.output())
	}
	return newTrial(t, s.evaluation(10), func() int { return 1 + d.IntN(4) })
}

// A fumbler is a cheat that follows the plan, but for slips percent of its moves.
type fumbler struct {
	*cheat
	dice
	slips int
	// forges says that it slips often where it computes windows again, which no result shows.
	forges bool
	// pool is every array that a stage has been due, of any window or run.
	pool []holding
}

func (f *fumbler) times() int {
	if f.chance(f.slips) {
		return pick(f.dice, 0, 2)
	}
	return 1
}

func (f *fumbler) tamper(_ int, inputs []holding) []holding {
	if f.pool = append(f.pool, inputs...); len(inputs) == 0 || !f.chance(f.slips) {
		return inputs
	}
	i := f.IntN(len(inputs))
	switch f.IntN(4) {
	case 0:
		return slices.Delete(inputs, i, i+1)
	case 1:
		return slices.Insert(inputs, i, inputs[i])
	case 2:
		return butStage(inputs[i].stage)(inputs)
	}
	inputs[i] = pick(f.dice, ofStages(f.pool, 1<<inputs[i].stage, inputs[i].right)...)
	return inputs
}

// closeAll gives each window its result. Now and then it goes back and computes some again, as after a crash.
func (f *fumbler) closeAll(arrays []holding) {
	program := &f.plan.Program
	var starts []int64
	for _, h := range arrays {
		for start := program.FirstWindow(h.pane); start <= h.pane; start += program.Every {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	starts = slices.Compact(starts)

	// states[i] is what window i is given. No crash goes back before window safe.
	states, safe := make([][]holding, len(starts)+1), 0
	for i, start := range starts {
		if f.chance(20) {
			forger := *f
			if f.forges {
				forger.slips = 15
			}
			for again := max(safe, i-1-f.IntN(3)); again < i; again++ {
				states[again+1] = f.compute(starts[again], arrays, states[again], forger.tamper)
			}
		}
		if i > 0 && f.chance(20) {
			f.do(wire.Command{Kind: wire.CommandSettle, Time: starts[i-1]})
			if !f.chance(5 * f.slips) {
				safe = i
			}
		}
		states[i+1] = states[i]
		for range f.times() {
			states[i+1] = f.closeWindow(start, arrays, states[i], f.tamper)
		}
	}
}

// This engine runs any program with scans, from frames that two lanes took. Now and then it leaves
// out an input, a stage's whole output or a window, repeats one, or takes one of another run.
func TestARandomCheatOfAGraphIsNeverVerifiedWrongly(t *testing.T) {
	forEachSeed(t, func(t *testing.T, d dice) {
		tr := carryingTrial(t, d)
		f, other := &fumbler{cheat: tr.newCheatIn(4<<20, tr.senders...), dice: d, slips: pick(d, 0, 0, 1, 3, 8)}, tr.newCheat(tr.senders...)
		f.forges = d.chance(50)
		// With slips in ingesting too, few windows would be left for the other slips to spoil.
		careless := d.chance(25)
		var arrays []holding
		for sender, frames := range tr.frames {
			for _, frame := range frames {
				times := 1
				if careless {
					times = f.times()
				}
				for range times {
					if tr.want.size > 0 {
						arrays = append(arrays, pick(d, f.cheat, other).foldApart(sender, frame)...)
						continue
					}
					made := f.tamper(0, f.foldApart(sender, frame))
					for i := range made {
						f.emitAll(0, made[i:i+1], i == len(made)-1)
					}
				}
			}
		}
		if other.publish(); tr.want.size > 0 {
			f.closeAll(arrays)
		}
		if f.publish(); (f.slips == 0 && !f.forges) || (tr.drained && tr.ledger.Report(tr.now).Results.AllCorrect()) {
			tr.expectModel()
		}
		tr.expectCorrectToMatch()
	})
}

func (tr *trial) expectCorrectToMatch() {
	tr.t.Helper()
	for _, result := range tr.results {
		if result.State.Correct() && tr.want.size > 0 {
			tr.compare(boundsOf(result), result)
		}
	}
}

func TestAnHonestNodeThatLosesItsDiskIsNeverIncorrect(t *testing.T) {
	forFewerSeeds(t, func(t *testing.T, d dice) {
		tr := carryingTrial(t, d)
		n := tr.newNode(1+d.IntN(2), 1<<20)
		n.slow = true
		for open := slices.Clone(tr.senders); len(open) > 0; {
			s := pick(d, open...)
			all := tr.frames[slices.Index(tr.senders, s)]
			s.frames = all[:min(len(all), len(s.frames)+1+d.IntN(2))]
			if n.send(s); d.chance(40) {
				tr.check(n.Checkpoint())
				tr.check(n.Heartbeat())
			}
			switch {
			case d.chance(15):
				if d.chance(60) {
					// Senders that have ended come back, to say which frames they no longer have.
					n.disk, open = disk{}, slices.Clone(tr.senders)
				}
				n.crash(d.IntN(len(n.unsent) + 1))
			case len(s.frames) == len(all):
				n.commit(s)
				open = slices.DeleteFunc(open, func(other *sender) bool { return other == s })
			}
		}
		tr.check(n.Sync())
		if report := tr.ledger.Report(tr.now); report.Results.Incorrect > 0 {
			t.Fatalf("the instance is %s: %s", report.Reason, report.Message)
		}
		tr.expectCorrectToMatch()
	})
}
