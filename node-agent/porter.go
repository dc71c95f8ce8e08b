package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// The centre waits five seconds for a verdict. Patience grows with the time that the last request took, for a slow uplink.
	minFetchPatience, maxFetchPatience = 7 * time.Second, time.Minute
	maxFetchPause                      = 2 * time.Second
	// holdEvery is how often an instance with outlets asks whether it is to wait for them.
	holdEvery = time.Second
)

// link starts the work that ties an engine to other pipelines, before it runs. The caller must call done when it has stopped.
func (in *instance) link(ctx context.Context, e *engine.Engine, feeding *ingress.Instance) (done func()) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	for index, sender := range in.Senders {
		if _, linked := in.Behind(sender); linked {
			p := &porter{instance: in, feeding: feeding, fetch: wire.Fetch{UID: in.UID, Revision: in.Revision, Sender: sender.Name}}
			p.fetch.Started, p.fetch.Next = e.Started(index), e.Ack(index).Next
			running.Go(func() { p.run(ctx) })
		}
	}
	if len(in.Outlets) > 0 {
		running.Go(func() { in.heedOutlets(ctx, feeding) })
	}
	return func() {
		stop()
		running.Wait()
	}
}

// heedOutlets holds the senders back for as long as the centre asks. Offline it does not, as the uplink's spool then sets the limit.
func (in *instance) heedOutlets(ctx context.Context, feeding *ingress.Instance) {
	for held := false; pauseFor(ctx, holdEvery); {
		_, err := in.ask(ctx, wire.Fetch{UID: in.UID, Revision: in.Revision}, minFetchPatience)
		if _, refused := errors.AsType[*ingress.Refused](err); refused != held {
			held = refused
			feeding.Hold(held)
			in.Log.Info("back-pressure from downstream has changed", "pipeline", in.Manifest.Pipeline(), "held", held, "cause", err)
		}
	}
}

// ask returns the documents of the centre's answer, or its refusal.
func (in *instance) ask(ctx context.Context, fetch wire.Fetch, patience time.Duration) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	bundle, err := in.centre.request(ctx, bus.FetchPrefix+bus.NodeKey(in.Node), fetch.Encode())
	if err != nil {
		return nil, err
	}
	documents, err := wire.DecodeBundle(bundle)
	if len(documents) == 1 {
		if control, _ := wire.DecodeControl(documents[0]); control.Refusal != nil {
			return nil, &ingress.Refused{Refusal: *control.Refusal}
		}
	}
	return documents, err
}

// A porter fetches the frames of one upstream instance from the centre, no faster than the engine takes them.
type porter struct {
	*instance
	feeding *ingress.Instance
	// fetch is the next request. line is nil until a session has joined.
	fetch wire.Fetch
	line  *ingress.Line
}

func (p *porter) run(ctx context.Context) {
	defer p.hangUp()
	for pause, patience := time.Duration(0), minFetchPatience; pauseFor(ctx, pause); {
		asked := time.Now()
		documents, err := p.ask(ctx, p.fetch, patience)
		patience = min(max(2*time.Since(asked)-minFetchPatience/2, minFetchPatience), maxFetchPatience)
		if err == nil {
			if err = p.deliver(ctx, documents); err != nil {
				p.hangUp()
			}
		}
		if err == nil {
			pause = 0
		} else if pause = min(max(2*pause, minRestartPause), maxFetchPause); pause < maxFetchPause && ctx.Err() == nil {
			p.Log.Info("fetching upstream's results again", "pipeline", p.Manifest.Pipeline(), "sender", p.fetch.Sender, "cause", err)
		}
	}
}

// hangUp goes back to the first frame that is not known to be ingested.
func (p *porter) hangUp() {
	if p.line != nil {
		p.line.Close()
		p.fetch.Next, p.fetch.Session, p.line = p.line.Ack.Next, wire.Digest{}, nil
	}
}

func (p *porter) deliver(ctx context.Context, documents [][]byte) error {
	for _, document := range documents {
		var err error
		if wire.KindOf(document) == wire.KindControl {
			err = p.join(ctx, document)
		} else {
			err = p.send(ctx, document)
		}
		if err != nil {
			return err
		}
	}
	// Once the backlog is gone a refusal must be heard, or its frame would wait for upstream's next verdict.
	if p.line != nil && len(documents) < 2 {
		return p.line.Await(ctx, p.fetch.Next)
	}
	return nil
}

func (p *porter) join(ctx context.Context, document []byte) error {
	control, err := wire.DecodeControl(document)
	if err != nil || control.Join == nil {
		return fmt.Errorf("the centre's answer has no join where one is due: %w", errors.Join(wire.ErrMalformed, err))
	}
	hello, err := wire.DecodeHello(control.Join.Hello)
	// The join may begin another run, or give up frames, so all of those before it must be in.
	if err == nil && p.line != nil {
		err = p.line.Await(ctx, p.fetch.Next)
	}
	if err != nil {
		return err
	}
	p.hangUp()
	if p.line, err = p.feeding.Dial(ctx, control.Join); err != nil {
		return err
	}
	p.fetch.Started, p.fetch.Next, p.fetch.Session = hello.Started, p.line.Ack.Next, wire.DigestOfSigned(control.Join.Hello)
	return nil
}

func (p *porter) send(ctx context.Context, frame []byte) error {
	header, err := wire.DecodeFrameHeader(frame)
	if err != nil || p.line == nil {
		return fmt.Errorf("the centre's answer has no frame of the session: %w", errors.Join(wire.ErrMalformed, err))
	}
	p.fetch.Next = header.Sequence + 1
	return p.line.Send(ctx, header.Sequence, frame)
}

// pauseFor reports whether ctx has outlasted the pause.
func pauseFor(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return ctx.Err() == nil
	}
}
