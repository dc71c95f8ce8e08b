package engine

import (
	"cmp"
	"slices"

	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/wire"
)

const (
	// offerBytes leaves room in one switch of worlds for the chunk that is wanted, and for the commands.
	offerBytes = 896 << 10
	fewOffers  = 4
	// aheadChunks is shared among the inputs. It bounds what wrong guesses keep in memory.
	aheadChunks = fewOffers * wire.MaxScanInputs
)

// A supply brings a scan the chunks of its sealed inputs. A switch of worlds for each would cost more than
// reading it, so the supply also offers those that it expects to be wanted next. Only the TA knows their
// order, but most inputs are used up at a steady pace. A wrong guess costs a copy.
type supply struct {
	// tapes has one for each input, with no reader for a resident one.
	tapes []tape
	// clock counts the chunks that the scan has had, and most is how many to offer.
	clock, most int
}

type tape struct {
	*spill.Reader
	// next is the chunk that it will want, unless a join goes back.
	next, chunks int
	// It had the one before at last, and lately one every pace.
	last, pace float64
}

// newSupply opens the inputs that are not in the lane. The caller must close it.
func newSupply(l *lane, inputs []input) *supply {
	s, total := &supply{tapes: make([]tape, len(inputs)), most: fewOffers}, 0
	for i, in := range inputs {
		if in.lane != l {
			s.tapes[i] = tape{Reader: in.sealed.Open(), next: 1, chunks: in.sealed.Chunks()}
			total += in.sealed.Chunks()
		}
	}
	for i := range s.tapes {
		s.tapes[i].pace = float64(total) / float64(max(1, s.tapes[i].chunks))
	}
	return s
}

func (s *supply) close() {
	for _, t := range s.tapes {
		if t.Reader != nil {
			t.Close()
		}
	}
}

// note books the offers that a call has used, and offers more or fewer from now on to match.
func (s *supply) note(replies []wire.Reply) {
	before := s.clock
	for _, reply := range replies {
		for _, want := range reply.Taken {
			s.book(want)
		}
	}
	s.most = min((s.clock-before)*3/2+fewOffers, wire.MaxOffers)
}

func (s *supply) book(want wire.Want) {
	t := &s.tapes[want.Input]
	s.clock++
	t.pace = (t.pace + float64(s.clock) - t.last) / 2
	t.next, t.last = want.Chunk+1, float64(s.clock)
	t.Pass(want.Chunk)
}

// answer returns the command that supplies a chunk.
func (s *supply) answer(want wire.Want) (wire.Command, error) {
	s.book(want)
	chunk, err := s.tapes[want.Input].Chunk(want.Chunk)
	return wire.Command{Kind: wire.CommandSupply, Document: chunk}, err
}

// offers returns the commands that offer the likeliest chunks.
func (s *supply) offers() (commands []wire.Command, err error) {
	bytes := 0
	for _, want := range s.forecast() {
		chunk, err := s.tapes[want.Input].Chunk(want.Chunk)
		if bytes += len(chunk); err != nil || bytes > offerBytes {
			return commands, err
		}
		commands = append(commands, wire.Command{Kind: wire.CommandOffer, Want: want, Document: chunk})
	}
	return commands, nil
}

// forecast returns the chunks that are due soonest. An input that is overdue is expected to stay still as long again.
func (s *supply) forecast() (wants []wire.Want) {
	type guess struct {
		wire.Want
		due float64
	}
	var queue []guess
	soonest := func(a, b guess) int { return cmp.Compare(a.due, b.due) }
	for i, t := range s.tapes {
		if due := t.last + t.pace; t.next < t.chunks {
			queue = append(queue, guess{wire.Want{Input: i, Chunk: t.next}, max(due, 2*float64(s.clock)-due)})
		}
	}
	for slices.SortStableFunc(queue, soonest); len(queue) > 0 && len(wants) < s.most; {
		first := queue[0]
		wants, queue = append(wants, first.Want), queue[1:]
		t := &s.tapes[first.Input]
		if first.Chunk, first.due = first.Chunk+1, first.due+t.pace; first.Chunk < min(t.chunks, t.next+aheadChunks/len(s.tapes)) {
			at, _ := slices.BinarySearchFunc(queue, first, soonest)
			queue = slices.Insert(queue, at, first)
		}
	}
	return wants
}
