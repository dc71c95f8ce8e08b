package dataplane

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/wire"
)

// These lies are not about one result's lineage, but about what the verifier, a sender or a reader is shown.

func TestAWindowCannotBeMadeToSeemEmpty(t *testing.T) {
	w := newWorld(t, sums, "a")
	s := w.newSender("a", nil)
	s.frame(at(1, 1))
	heartbeat, last := s.frame(), s.end(at(55, 2))
	c := w.newCheat(s)
	c.finish(50, c.ingest(0, heartbeat, last)[50])
	c.publish()
	w.expect("- Incorrect FrameMissing", "50 Verified [2]")
	w.catalogue(aboutWindows, "the only frame of a window is dropped, so that it seems empty")
}

func TestAnOverflowDoesNotShowInTheSizeOfAResult(t *testing.T) {
	size := func(value int64) (int, error) {
		w := newWorld(t, sums, "a")
		s := w.newSender("a", nil)
		c := w.newCheat(s)
		part := c.finish(0, c.ingest(0, s.end(at(1, value), at(2, value)))[0])
		c.publish()
		if result := w.results[0]; (result.Err == nil) != (len(result.Rows) == 1) {
			t.Errorf("the result has %d rows, and the error %v", len(result.Rows), result.Err)
		}
		return len(part), w.results[0].Err
	}
	fits, fine := size(1)
	overflows, failure := size(math.MaxInt64)
	if fine != nil || !errors.Is(failure, client.ErrOverflow) || fits != overflows {
		t.Errorf("a total that fits takes %d bytes (%v), and one that does not takes %d (%v)", fits, fine, overflows, failure)
	}
}

func TestAVerifiedResultOpensInWhateverOrderItsBytesCame(t *testing.T) {
	w := newWorld(t, sums, "a")
	s := w.newSender("a", nil)
	c := w.newCheat(s)
	arrays := c.ingest(0, s.end(at(1, 1), at(11, 2)))
	c.finish(0, arrays[0])
	c.finish(10, arrays[10])
	evidence, parts := without(wire.KindPart, c.take())
	w.arrive(append([][]byte{parts[1], parts[0]}, evidence...)...)
	w.expect("0 Verified [1]", "10 Verified [2]")
}

func TestAFalsePartBeforeItsLaneIsCaught(t *testing.T) {
	w := newWorld(t, sums, "a")
	s := w.newSender("a", nil)
	c := w.newCheat(s)
	forged := slices.Clone(c.finish(0, c.ingest(0, s.end(at(1, 1)))[0]))
	forged[len(forged)-1] ^= 1
	w.arrive(forged)
	c.publish()
	w.expect("0 Incorrect ResultAltered")
	w.catalogue(aboutStream, "false bytes for a result are sent ahead of the true ones")
}

func TestFramesOfAnEarlierComputationCannotBeCountedAgain(t *testing.T) {
	w := newWorld(t, strings.Replace(sums, "sum(v)", "max(v)", 1), "a")
	old := w.newSender("a", nil)
	old.end(at(1, 1))
	w.revise(sums, "a")
	again := w.newSender("a", nil)
	c := w.newCheat(old)
	c.ingest(0, old.frames...)
	c.admit(0, again, wire.Dawn)
	c.finish(0, c.ingest(0, again.end(at(1, 1)))[0])
	c.publish()
	w.expect("0 Partial ComputationChanged [2]")
	w.catalogue(aboutPlans, "frames that were sealed for an earlier computation are counted again")
}

func TestANodeCannotIgnoreARevisionThatAddsASender(t *testing.T) {
	w := newWorld(t, sums, "a")
	s := w.newSender("a", nil)
	c := w.newCheat(s)
	arrays := c.ingest(0, s.frame(at(1, 1), at(11, 2)))
	revision := w.plan
	w.revise(sums, "a", "b")
	w.now, w.plan = w.now.Add(time.Second), revision // the first sender is still shown the old certificate
	c.ingest(0, s.end())
	c.finish(0, arrays[0])
	c.finish(10, arrays[10])
	c.publish()
	w.expect("0 Verified [1]", "10 Partial RevisionOutdated [2]")
	w.catalogue(aboutPlans, "a revision that adds a sender is ignored")
}

func TestRemovingASenderDoesNotExcuseItsGaps(t *testing.T) {
	w := newWorld(t, sums, "a", "b")
	a, b := w.newSender("a", nil), w.newSender("b", nil)
	c := w.newCheat(a, b)
	first, _, last := b.frame(at(1, 1)), b.frame(at(2, 2)), b.end(at(3, 4))
	c.ingest(1, first)
	c.do(wire.Command{Kind: wire.CommandGap, Sender: 1, ID: b.hello.Incarnation, Number: 2})
	c.ingest(1, last)
	chunk := c.export(c.ingest(0, a.end(at(1, 8)))[0])
	c.publish()

	w.revise(sums, "a")
	c = w.newCheat()
	c.finish(0, c.load(chunk))
	c.publish()
	w.expect("- Partial FramesLost", "0 Partial FramesLost [13]")
}

func TestABystanderCannotHaveFramesGivenUp(t *testing.T) {
	w := newWorld(t, sums, "a")
	n, s := w.newNode(1, 1<<20), w.newSender("a", nil)
	forged := s.session.Join(instance, 0)
	forged.Offer = wire.Sign(senderKey("bystander"), wire.Offer{Instance: instance, Incarnation: s.hello.Incarnation, First: 99})
	for _, join := range []*wire.Join{forged, s.session.Join(wire.Instance{UID: instance.UID, Node: "another"}, 99)} {
		if _, err := n.Join(join); !errors.As(err, new(*engine.Refusal)) {
			t.Errorf("the join gave %v", err)
		}
	}
	s.end(at(1, 1))
	n.commit(s)
	w.expect("0 Verified [1]")
}

func TestANodeThatFloodsTheVerifierIsLetGo(t *testing.T) {
	w := newWorld(t, sums, "a")
	s := w.newSender("a", nil)
	c := w.newCheat(s)
	// Every other frame makes a lineage that does not coalesce, and each export is a copy of it.
	var array wire.Reference
	for range 2000 {
		s.frame()
		array = c.ingest(0, s.frame(at(1, 1)))[0]
	}
	_, err := c.Call(slices.Repeat([]wire.Command{{Kind: wire.CommandExport, Array: array}}, 12_000)...)
	w.check(err)
	c.publish()
	w.expectReport(wire.Stale, "Overloaded")
	w.catalogue(aboutStream, "the verifier is flooded with sealed arrays to keep track of")

	w.revise(strings.Replace(sums, "sum(v)", "max(v)", 1), "a")
	n, s := w.newNode(1, 1<<20), w.newSender("a", nil)
	s.end(at(1, 1))
	n.commit(s)
	w.expect("0 Verified [1]")
}
