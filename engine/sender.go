package engine

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A Refusal is an error in what a sender offered. The engine goes on.
type Refusal struct {
	wire.Refusal
	// Held says that nothing is wrong with the sender's frames, but that they must wait.
	Held bool
}

func (r *Refusal) Error() string { return r.Message }

func refuse(final bool, format string, args ...any) *Refusal {
	return &Refusal{Refusal: wire.Refusal{Message: fmt.Sprintf(format, args...), Final: final}}
}

// progress is how far a sender's current incarnation has got. It is part of the checkpoint.
type progress struct {
	Incarnation wire.ID
	Started     int64
	// Next is the first frame that no lane has ingested, and Watermark the one after the frame before it.
	Next      uint64
	Watermark int64
	// Ahead holds the watermarks of later frames that were ingested while an earlier one was refused.
	Ahead map[uint64]int64
}

// advance moves past the frames that are now in order.
func (p *progress) advance() {
	for watermark, ok := p.Ahead[p.Next]; ok; watermark, ok = p.Ahead[p.Next] {
		delete(p.Ahead, p.Next)
		p.Next, p.Watermark = p.Next+1, max(p.Watermark, watermark)
	}
}

type sender struct {
	progress
	// durable is Next as of the last checkpoint.
	durable uint64
	// hello is the one whose key the lanes hold for this incarnation, or nil.
	hello []byte
	// overtaken says that windows have closed without it since then.
	overtaken bool
	// followed says that the centre has a later run of this upstream instance to give.
	followed bool
	moves    uint64
}

// Join admits a sender's incarnation. It returns the sender's index in the plan.
func (e *Engine) Join(join *wire.Join) (int, error) {
	hello, err := wire.DecodeHello(join.Hello)
	if err != nil {
		return 0, refuse(true, "%v", err)
	}
	index := slices.IndexFunc(e.plan.Senders, func(s wire.Sender) bool { return s.Name == hello.Sender })
	if index < 0 || e.plan.Senders[index].Key.Verify(join.Hello) != nil {
		return 0, refuse(false, "the plan on this node has no sender %q with that key", hello.Sender)
	}
	offer, err := wire.Open[wire.Offer](e.plan.Senders[index].Key, join.Offer)
	if err != nil || offer.Instance != e.plan.Instance || offer.Incarnation != hello.Incarnation {
		return 0, refuse(true, "the hello of sender %q came without its offer to this instance", hello.Sender)
	}
	s, first := e.senders[index], offer.First
	if s.Incarnation != hello.Incarnation {
		if s.Incarnation != hello.Previous && hello.Started <= s.Started {
			return 0, refuse(true, "a later run of sender %q has taken over", hello.Sender)
		}
		s.progress = progress{Incarnation: hello.Incarnation, Started: hello.Started, Watermark: wire.Dawn}
		s.hello = nil
		e.change(pressing)
		// Once the verifier hears of an incarnation, no window may close without it, even after a crash.
		if err := e.Checkpoint(); err != nil {
			return 0, err
		}
	}
	if s.hello != nil && !bytes.Equal(s.hello, join.Hello) {
		// A sender that restarts goes on under a new key. The verifier must first have the windows that explain its floor.
		if err := e.Checkpoint(); err != nil {
			return 0, err
		}
		s.hello = nil
	}
	if s.hello == nil {
		if err := e.admit(index, join.Hello); err != nil {
			return 0, err
		}
		s.moves++
	}
	_, linked := e.plan.Behind(e.plan.Senders[index])
	if s.followed = join.Followed && linked; first > s.Next {
		// An earlier engine acknowledged these, and its checkpoint is gone.
		e.lanes[0].queue(wire.Command{Kind: wire.CommandGap, Sender: index, ID: s.Incarnation, Number: first})
		// What came ahead of them is in the panes already, and must not be taken again.
		maps.DeleteFunc(s.Ahead, func(frame uint64, _ int64) bool { return frame < first })
		s.Next = first
		e.change(pressing)
		s.advance()
		if err := e.closeWindows(); err != nil {
			return 0, err
		}
		if err := e.Checkpoint(); err != nil {
			return 0, err
		}
	}
	return index, nil
}

func (e *Engine) admit(index int, hello []byte) error {
	for _, lane := range e.lanes {
		replies, err := lane.call(wire.Command{Kind: wire.CommandSession, Sender: index, Time: e.frontier, Document: hello})
		if err != nil {
			return err
		}
		if status := replies[0].Status; status.Refused() {
			return refuse(true, "the hello of sender %q: %v", e.plan.Senders[index].Name, status)
		}
	}
	e.senders[index].hello, e.senders[index].overtaken = hello, false
	return nil
}

// Ack returns what to tell a sender of its progress.
func (e *Engine) Ack(index int) wire.Ack {
	return wire.Ack{Next: e.senders[index].Next, Durable: e.senders[index].durable}
}

// Started returns when the sender's incarnation did, or 0 if it has had none.
func (e *Engine) Started(index int) int64 {
	if e.senders[index].Incarnation == (wire.ID{}) {
		return 0
	}
	return e.senders[index].Started
}

// watermark is the least of all senders'. No row before it is still to come, or to be waited for.
func (e *Engine) watermark() int64 {
	least := wire.Dusk
	for index := range e.senders {
		least = min(least, e.passed(index))
	}
	return least
}
