package dataplane

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"tidelock.dev/tidelock/e2e/tell"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// The TA has quick ways for common shapes. These tests meet each, and the edges where it gives way to the general one.

func TestATopDropsOnlyRowsThatItsLimitWould(t *testing.T) {
	key := []string{"i"}
	over := func(steps func(m *model, in *table)) largeCase {
		return largeCase{build: func(m *model, c climate) []feed {
			in := m.source(0, keyField, bigField, tameField, wildField, shortField, longField)
			steps(m, in)
			c.spread, c.extremes, c.nulls = 300, 5, 10
			return []feed{c.drawn(in, 12_000, 2*second, func(_ int, r record) {
				if c.chance(50) { // half of the rows crowd into a few groups
					r["i"] = int64(c.IntN(4))
				}
			})}
		}}
	}
	of := func(k int, by []string, orderBy string) largeCase {
		return over(func(m *model, in *table) {
			m.top(m.project(in, append([]string{strings.Fields(orderBy)[0]}, by...)...), k, by, orderBy)
		})
	}
	cases := map[string]largeCase{
		"integers, the greatest": of(10, key, "big desc"),
		"integers, the least":    of(3, key, "big"),
		"floats, the greatest":   of(1, key, "x desc"),
		"floats, the least":      of(128, key, "w"),
		"past the tallied limit": of(129, key, "w"),
		"with no key":            of(50, nil, "x"),
		"by two keys":            of(2, []string{"s", "i"}, "w desc"),
		"strings with one start": of(4, key, "long desc"),
		"with more columns":      over(func(m *model, in *table) { m.top(in, 5, key, "x desc", "s") }),
		"in sliding windows": over(func(m *model, in *table) {
			m.size = 3 * second
			m.top(m.project(in, "i", "x"), 3, key, "x")
		}),
		"beside a later stage's rows": over(func(m *model, in *table) {
			other := m.project(m.top(in, 2, []string{"s"}, "w"), "i", "x")
			m.top(m.union(other, m.project(in, "i", "x")), 3, key, "x")
		}),
	}
	t.Run("cramped", func(t *testing.T) { runLargeCases(t, wire.MinLaneBytes, cases) })
	t.Run("roomy", func(t *testing.T) { runLargeCases(t, 4<<20, cases) })
}

func TestATopNeedsLittleMemoryForManyRows(t *testing.T) {
	const count = 100_000
	for name, test := range map[string]struct {
		steps     string
		batchRows int
	}{
		"the order's column alone": {"{select: [v]}, ", 5000},
		"with another column":      {"", 5000},
		"in small frames":          {"{select: [v]}, ", 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, oneField+"\n  window: {size: 10s}\n  steps: ["+test.steps+"{top: {k: 2, orderBy: [v desc]}}, {select: [v]}]", "a")
			n, s := w.newNode(1, wire.MinLaneBytes), w.newSender("a", nil)
			rows := make([]row, count)
			for i, value := range rand.New(rand.NewPCG(1, 2)).Perm(count) {
				rows[i] = at(1, int64(value))
			}
			s.stream(test.batchRows, rows)
			n.send(s)
			if spilled := n.trial.Meter.Usage().SpilledBytes; spilled > 0 || fmt.Sprint(tell.Rows(w.results[0])) != "[[99999] [99998]]" {
				t.Errorf("it spilled %d bytes, for %v", spilled, tell.Rows(w.results[0]))
			}
		})
	}
}

// The tallies of one batch can take more than a small lane has. They must leave room for some of its rows.
func TestATopOfManyGroupsGetsOnInASmallLane(t *testing.T) {
	const count = 2000
	w := newWorld(t, oneField+"\n  window: {size: 10s}\n  steps: [{map: {u: v + 1, w: v + 2}}, {top: {k: 70, by: [v], orderBy: [u, w]}}, "+
		"{aggregate: {values: {kept: count(w)}}}]", "a")
	n, s := w.newNode(1, wire.MinLaneBytes), w.newSender("a", nil)
	rows := make([]row, count)
	for i := range rows {
		rows[i] = at(1, int64(i))
	}
	s.stream(count, rows)
	n.send(s)
	if story, switches := fmt.Sprint(w.story()), n.switches.Load(); story != "[0 Verified [2000]]" || switches > 500 {
		t.Errorf("it gave %v in %d switches", story, switches)
	}
}

func TestAJoinOfNumbersPairsTheSameInBands(t *testing.T) {
	joined := func(left, right int, key func(c climate, side, i int) int64) largeCase {
		return largeCase{build: func(m *model, c climate) []feed {
			var feeds []feed
			for side, count := range []int{left, right} {
				value := column{name: fmt.Sprint("v", side), kind: integer, declared: "int64"}
				feeds = append(feeds, c.drawn(m.source(0, bigField, value), count, second, func(i int, r record) { r["big"] = key(c, side, i) }))
			}
			m.join(feeds[0].source, feeds[1].source, "big")
			return feeds
		}}
	}
	among := func(keys int64) func(climate, int, int) int64 {
		return func(c climate, _, _ int) int64 { return c.Int64N(keys) - keys/2 }
	}
	cases := map[string]largeCase{
		"few keys match":    joined(15_000, 15_000, among(60_000)),
		"one to one":        joined(15_000, 15_000, func(_ climate, _, i int) int64 { return int64(i) << 40 }),
		"many to many":      joined(4000, 4000, among(900)),
		"many to few":       joined(20_000, 300, among(400)),
		"few to many":       joined(300, 20_000, among(400)),
		"the sides are far": joined(8000, 8000, func(_ climate, side, i int) int64 { return int64(7900*side + i) }),
		"some keys are hot": joined(12_000, 12_000, func(c climate, side, _ int) int64 {
			if c.chance(1 + 9*side) {
				return pick[int64](c.dice, math.MinInt64, 0, 9000, math.MaxInt64)
			}
			return c.Int64N(20_000)
		}),
	}
	t.Run("cramped", func(t *testing.T) { runLargeCases(t, wire.MinLaneBytes, cases) })
	t.Run("roomy", func(t *testing.T) { runLargeCases(t, 2<<20, cases) })
}

// An olderDevice runs a TA that does not know offers.
type olderDevice struct{ tee.Device }

type olderPort struct{ tee.Port }

func (d olderDevice) Start() (tee.Port, error) {
	port, err := d.Device.Start()
	return olderPort{port}, err
}

func (p olderPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	if input := p.Input()[:size]; entry == wire.EntryCall {
		for _, command := range decodeCommands(input) {
			if command.Kind == wire.CommandOffer {
				input[0] = 0xff
			}
			input = input[command.Size():]
		}
	}
	return p.Port.Enter(entry, size)
}

func TestOffersSpareSwitchesOfWorlds(t *testing.T) {
	// closing returns the result, and the switches that it took to close the window.
	closing := func(older bool) (story []string, switches int64) {
		w := newWorld(t, oneField+"\n  window: {size: 10s}\n  steps: [{aggregate: {values: {middle: median(v)}}}]", "a")
		n, s := w.newNode(1, 2<<20, func(n *node) {
			if older {
				n.device = olderDevice{n.device}
			}
		}), w.newSender("a", nil)
		rows := make([]row, 400_001)
		for i, value := range rand.New(rand.NewPCG(1, 2)).Perm(len(rows)) {
			rows[i] = at(1, int64(value))
		}
		s.stream(10_000, rows)
		w.check(n.offer(s, len(s.frames)-1, 8))
		before := n.switches.Load()
		n.send(s)
		return w.story(), n.switches.Load() - before
	}
	story, switches := closing(false)
	olderStory, olderSwitches := closing(true)
	if want := "[0 Verified [200000]]"; fmt.Sprint(story) != want || fmt.Sprint(olderStory) != want || switches > olderSwitches/8 {
		t.Errorf("it gave %v in %d switches, and with an older TA %v in %d", story, switches, olderStory, olderSwitches)
	}
}
