package courier

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// An answer has at most half of a sender's credit, so that a node can fetch the next while it ingests this one.
	maxFrames = wire.FrameCredit / 2
	// maxBytes leaves room in a bundle for one more frame.
	maxBytes = wire.MaxBundleBytes - wire.MaxFrameBytes
	// seekPause bounds what a node that keeps changing its mind costs the centre.
	seekPause = 250 * time.Millisecond
)

// A way is all that decides a route's frames.
type way struct {
	upstream, downstream wire.Instance
	revision             uint64
	sender               string
	address              wire.ID
	schema               wire.Digest
	key                  wire.Public
}

type request struct {
	way
	wire.Fetch
	answer func(bundle []byte)
}

// A route is the courier as one sender. It has one goroutine.
type route struct {
	*Courier
	requests chan request

	way
	// at is the next frame, if there are verdicts to read on from.
	at       place
	verdicts chan bus.Message
	stop     context.CancelFunc
	sought   time.Time
	// inHand is the verdict whose frames are going out.
	inHand  *consignment
	bundles bundleCache
	cursor  *bus.Cursor
	session *wire.Session
	// searched is the furthest bundle that find has read.
	searched    uint64
	searchAgain *rate.Limiter
}

func (r *route) serve(sender string) {
	defer r.leave()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-time.After(idleAfter):
			if r.retire(sender) {
				return
			}
		case asked := <-r.requests:
			for next := &asked; next != nil; {
				next = r.answer(*next)
			}
		}
	}
}

// answer returns the request that has overtaken this one, if any has.
func (r *route) answer(asked request) *request {
	var documents [][]byte
	err := r.turnTo(asked)
	for patience := time.After(Patience); err == nil && r.inHand == nil; {
		select {
		case message := <-r.verdicts:
			err = r.take(message)
		case next := <-r.requests:
			return &next
		case <-patience:
			r.rest()
			asked.answer(bundleOf(nil))
			return nil
		case <-r.ctx.Done():
			err = r.ctx.Err() // the empty answer sends the node on to the next verifier
		}
	}
	if err == nil {
		documents, err = r.load()
	}
	if err != nil {
		r.leave()
		r.complain(fmt.Errorf("carrying results from node %s: %w", r.upstream.Node, err))
	}
	asked.answer(bundleOf(documents))
	return nil
}

func bundleOf(documents [][]byte) []byte {
	bundle, _ := wire.EncodeBundle(documents)
	return bundle
}

// turnTo goes to the frame that a node wants. Mostly that is the next one.
func (r *route) turnTo(asked request) error {
	wanted := place{asked.Started, asked.Next}
	if r.session != nil && wire.DigestOfSigned(r.session.Hello) != asked.Session {
		r.session = nil
	}
	if r.verdicts != nil && r.way == asked.way && r.at == wanted {
		return nil
	}
	r.leave()
	select {
	case <-time.After(time.Until(r.sought.Add(seekPause))):
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
	r.way, r.at, r.sought = asked.way, wanted, time.Now()
	after, err := r.seek(wanted)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(r.ctx)
	verdicts, subject := make(chan bus.Message, maxFrames), bus.VerdictSubject(r.upstream)
	r.verdicts, r.stop = verdicts, stop
	r.running.Go(func() {
		defer close(verdicts)
		_ = r.bus.Pump(ctx, subject, after, verdicts) // take finds that it has ended
	})
	return nil
}

func (r *route) leave() {
	if r.stop != nil {
		r.stop()
	}
	r.rest()
	r.verdicts, r.stop, r.inHand, r.session = nil, nil, nil, nil
}

// load seals the frames that are at hand, as far as one session and one answer can take them.
func (r *route) load() (documents [][]byte, err error) {
	for bytes := 0; r.inHand != nil && len(documents) < maxFrames && bytes < maxBytes; {
		c := r.inHand
		if r.session == nil || c.place() != r.at {
			if len(documents) > 0 {
				break
			}
			join, err := r.join(c)
			if err != nil {
				return nil, err
			}
			documents = append(documents, wire.Control{Join: join}.Encode())
		}
		progress, cargo, err := r.next(c)
		if err != nil {
			return nil, err
		}
		frame := r.session.SealCargo(progress, cargo)
		documents, bytes, r.at = append(documents, frame), bytes+len(frame), c.place()
		if c.sent == c.run.Frames {
			r.inHand = nil
		}
		for r.inHand == nil && len(r.verdicts) > 0 {
			if err := r.take(<-r.verdicts); err != nil {
				return nil, err
			}
		}
	}
	return documents, nil
}

// join begins a session at a consignment's next frame. If some are missing before that, the offer has the engine declare them lost.
func (r *route) join(c *consignment) (*wire.Join, error) {
	newest, err := r.bus.Newest(r.ctx, bus.VerdictSubject(r.upstream))
	if err == nil {
		r.session, err = wire.ContinueSession(c.run.Hello(r.upstream, r.sender, r.schema), r.fleet, r.key, c.place().frame)
	}
	if err != nil {
		return nil, err
	}
	join := r.session.Join(r.downstream, c.place().frame)
	_, latest, ok := r.open(newest)
	join.Followed = ok && latest.Started > c.run.Started
	return join, nil
}
