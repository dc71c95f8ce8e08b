package dataplane

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/wire"
)

// trickle gives a Stream these frames one at a time.
func trickle(frames [][]byte) engine.Source {
	return func(_ int, wake <-chan struct{}) ([]engine.Frame, engine.Until) {
		if len(frames) > 0 {
			defer func() { frames = frames[1:] }()
			return []engine.Frame{{Sealed: frames[0]}}, engine.UntilDry
		}
		if wake != nil {
			<-wake
		}
		return nil, engine.UntilDry
	}
}

func TestOtherLanesIngestWhileAWindowCloses(t *testing.T) {
	w := newWorld(t, sums, "a")
	n, s := w.newNode(2, 1<<20), w.newSender("a", nil)
	index := must(n.Join(s.session.Join(instance, 0)))
	for _, second := range []int64{1, 11, 12, 3, 13, 21, 22, 31} {
		s.frame(at(second, second))
	}
	// The first result's lane is held up until the frames before the next pane are in.
	ingested := make(chan struct{})
	release := sync.OnceFunc(func() { close(ingested) })
	n.overhear = func([][]byte) {
		if len(w.results) == 1 {
			<-ingested
		}
	}
	_, err := n.Stream([]engine.Frame{{Sealed: s.frames[0]}, {Sealed: s.frames[1]}}, func(_ int, wake <-chan struct{}) ([]engine.Frame, engine.Until) {
		next := n.Ack(index).Next
		if next == 5 {
			release()
		}
		if wake != nil && (next == 0 || next == 8) {
			<-wake
		}
		if next == 0 || next == 8 {
			return nil, engine.UntilDry
		}
		return []engine.Frame{{Sealed: s.frames[next]}}, engine.UntilDry
	})
	w.check(err)
	w.expect("0 Verified [1]", "10 Verified [36]", "20 Verified [43]")
	if late := w.ledger.Report(w.now).Rows.Late; late != 1 {
		t.Errorf("%d rows are late, and one should be", late)
	}
}

func TestAFrameThatComesAgainWhileALaneHasItCountsOnce(t *testing.T) {
	w := newWorld(t, sums, "a")
	n, s := w.newNode(3, 1<<20), w.newSender("a", nil)
	must(n.Join(s.session.Join(instance, 0)))
	var frames [][]byte
	for second := range int64(20) {
		frames = append(frames, slices.Repeat([][]byte{s.frame(at(second, 1))}, 3)...)
	}
	refusals, err := n.Stream(nil, trickle(append(frames, s.end())))
	if w.check(err); len(refusals) > 0 {
		t.Fatal(refusals)
	}
	w.expect("0 Verified [10]", "10 Verified [10]")
}

func TestAForgedFrameInAStreamCostsOnlyItself(t *testing.T) {
	w := newWorld(t, sums, "a")
	n, s := w.newNode(2, 1<<20), w.newSender("a", nil)
	must(n.Join(s.session.Join(instance, 0)))
	for second := range int64(15) {
		s.frame(at(second, 1))
	}
	frames := slices.Clone(s.frames)
	frames[4] = append(slices.Clone(frames[4]), 0)
	refusals, err := n.Stream(nil, trickle(frames))
	if w.check(err); len(refusals) != 1 || len(w.results) > 0 {
		t.Fatalf("the refusals are %v, after %d results", refusals, len(w.results))
	}
	n.send(s)
	w.expect("0 Verified [10]")
}

func TestAStreamPausesToFileManyPieces(t *testing.T) {
	const panes, count = 5000, 30_000
	w := newWorld(t, strings.NewReplacer("maxDelay: 0s", "maxDelay: 1d", "5s", "1h").Replace(sums), "a")
	n, s := w.newNode(2, wire.MinLaneBytes, func(n *node) { n.streams = true }), w.newSender("a", nil)
	random, total := rand.New(rand.NewPCG(1, 2)), int64(0)
	rows := make([]row, count)
	for i := range rows {
		rows[i] = at(10*random.Int64N(panes), 1)
	}
	s.stream(3000, rows)
	n.send(s)
	for _, result := range w.results {
		total += result.Rows[0][0].Int()
	}
	if w.expectReport(wire.Verified, ""); total != count {
		t.Errorf("the windows have %d rows of %d", total, count)
	}
}

func TestAStreamCanEndWithAWindow(t *testing.T) {
	w := newWorld(t, sums, "a")
	n, s := w.newNode(2, 1<<20), w.newSender("a", nil)
	index := must(n.Join(s.session.Join(instance, 0)))
	for second := range int64(40) {
		s.frame(at(second, 1))
	}
	_, err := n.Stream(nil, func(_ int, wake <-chan struct{}) ([]engine.Frame, engine.Until) {
		if wake != nil {
			<-wake
			return nil, engine.UntilWindow
		}
		return []engine.Frame{{Sealed: s.frames[n.Ack(index).Next]}}, engine.UntilWindow
	})
	if w.check(err); n.Ack(index).Next != 11 {
		t.Errorf("it took %d frames, and the 11th ends the pane", n.Ack(index).Next)
	}
	w.expect("0 Verified [10]")
}
