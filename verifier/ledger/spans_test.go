package ledger

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// The model's positions are these, and all that lies between two of them goes with the first.
// They are the rows on both sides of the edges of frames.
var edges = func() (edges []position) {
	for frame := range uint64(6) {
		edges = append(edges, at(frame, 0), at(frame, 1), at(frame, 2), at(frame, 1<<rowBits-1))
	}
	return append(edges, at(6, 0))
}()

// A plainSet has a bit for each edge but the last.
type plainSet uint32

// spans returns the one right form of the set.
func (p plainSet) spans() (s spans) {
	for i := range len(edges) - 1 {
		switch {
		case p>>i&1 == 0:
		case len(s) > 0 && s[len(s)-1].to == edges[i]:
			s[len(s)-1].to = edges[i+1]
		default:
			s = append(s, span{edges[i], edges[i+1]})
		}
	}
	return s
}

func TestSpansAgreeWithAPlainSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 3000 {
		same := func(what string, got spans, want plainSet) {
			t.Helper()
			if !slices.Equal(got, want.spans()) {
				t.Fatalf("round %d: %s gives %x, and should give %x", round, what, []span(got), []span(want.spans()))
			}
		}
		var set spans
		var model plainSet
		for range random.IntN(7) {
			from := random.IntN(len(edges))
			to := min(from+random.IntN(8), len(edges)-1)
			added := plainSet(1<<to - 1<<from)
			same("the overlap of add", set.add(span{edges[from], edges[to]}), model&added)
			model |= added
			same("add", set, model)
		}

		other := plainSet(random.Uint32N(1 << (len(edges) - 1)))
		same("minus", set.minus(other.spans()), model&^other)

		frame := random.Uint64N(7)
		before, after := set.split(frame)
		same("the start of split", before, model&(1<<(4*frame)-1))
		same("the rest of split", after, model&^(1<<(4*frame)-1))

		var whole plainSet
		for frame := range 6 {
			if rows := plainSet(0b1111) << (4 * frame); model&rows != 0 {
				whole |= rows
			}
		}
		same("wholeFrames", set.wholeFrames(), whole)

		same("the overlap of addAll", set.addAll(other.spans()), model&other)
		same("addAll", set, model|other)
	}
}

func TestSpansNameTheirFrames(t *testing.T) {
	var many spans
	for frame := range uint64(10) {
		many.add(frames(2*frame, 2*frame+1))
	}
	for want, set := range map[string]spans{
		"3, 7-9": {{at(3, 5), at(3, 6)}, {at(7, 0), at(8, 1)}, frames(9, 10)},
		"0, 2, 4, 6, 8, 10, 12, 14, and 2 more runs": many,
	} {
		if got := set.String(); got != want {
			t.Errorf("the frames are named %q, and should be %q", got, want)
		}
	}
}
