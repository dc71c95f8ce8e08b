package ingress

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/wire"
)

const (
	// A round gives each lane as many frames as fit in one switch of worlds.
	framesPerLane = 8
	inboxMessages = 128
	// While frames keep coming, a checkpoint that a sender asks for waits this long for a window to close.
	syncPatience = 200 * time.Millisecond
)

// An Instance feeds one engine from a router.
type Instance struct {
	router    *Router
	engine    *engine.Engine
	inbox     chan message
	stopped   chan struct{}
	welcome   atomic.Pointer[[]byte] // encoded once, as every connection may be writing it
	heartbeat atomic.Int64
	held      atomic.Bool
	// retime tells Run that one of those two may have changed.
	retime chan struct{}

	// Each sender has at most one connection: its latest.
	peers   map[int]peer
	senders map[peer]int
	acked   map[int]wire.Ack
	// control is the message that has ended the round, if one has.
	control message
	// syncAsked is since when a sender has waited for a checkpoint, if one has.
	syncAsked time.Time
	silence   *silence
	counted   time.Time
	last      chores
}

// NewInstance prepares to feed an engine. Certify and then Run must follow.
func (r *Router) NewInstance(e *engine.Engine) *Instance {
	return &Instance{
		router: r, engine: e, inbox: make(chan message, inboxMessages), stopped: make(chan struct{}), retime: make(chan struct{}, 1),
		peers: map[int]peer{}, senders: map[peer]int{}, acked: map[int]wire.Ack{}, silence: newSilence(e.Plan()),
	}
}

// Certify sets what senders are shown, and how often the TA gives a sign of life. Any goroutine may call it.
func (in *Instance) Certify(welcome wire.Welcome, heartbeat time.Duration) {
	in.welcome.Store(new(wire.Control{Welcome: &welcome}.Encode()))
	in.heartbeat.Store(int64(heartbeat))
	in.wake()
}

// Hold has senders wait, or lets them go on. Heartbeats and checkpoints do not stop. Any goroutine may call it.
func (in *Instance) Hold(held bool) {
	in.held.Store(held)
	in.wake()
}

func (in *Instance) wake() {
	select {
	case in.retime <- struct{}{}:
	default:
	}
}

// Run serves senders until the engine fails, or until ctx ends and a last checkpoint is taken.
func (in *Instance) Run(ctx context.Context) error {
	uid := in.engine.Plan().UID
	in.router.update(func() { in.router.instances[uid] = in })
	defer func() {
		close(in.stopped)
		in.router.update(func() { delete(in.router.instances, uid) })
		for sender := range in.peers {
			in.dismiss(sender, wire.Refusal{Message: "the instance has stopped"})
		}
	}()

	started := time.Now()
	in.last = chores{beat: started, checkpoint: started, idleCheckpoint: started, look: started}
	due := time.NewTimer(in.untilDue())
	defer due.Stop()
	for in.counted = started; ; {
		var work func() error
		inbox := in.inbox
		if in.held.Load() {
			inbox = nil
		}
		select {
		case <-ctx.Done():
			err := in.engine.Checkpoint()
			in.acknowledge()
			return err
		case m := <-inbox:
			work = func() error { return in.serve(ctx, m) }
		case <-in.retime:
			work = func() error {
				due.Reset(in.untilDue())
				return nil
			}
		case <-due.C:
			work = func() error {
				defer func() { due.Reset(max(in.untilDue(), minPause)) }()
				return in.doChores()
			}
		}
		if span := in.lap(); inbox == nil {
			in.silence.held()
		} else {
			in.silence.waited(span)
		}
		if err := work(); err != nil {
			return err
		}
		in.endTurn()
	}
}

// lap returns the time that the silence has not been told of.
func (in *Instance) lap() time.Duration {
	since := in.counted
	in.counted = time.Now()
	return in.counted.Sub(since)
}

// endTurn follows each stretch of work after which a frame would be served.
func (in *Instance) endTurn() {
	in.acknowledge()
	if span := in.lap(); in.silence.look > 0 {
		in.silence.follow(in.engine.Moves)
		in.silence.worked(span)
	}
}

// serve takes the frames that are waiting as one round. A slow stream so gets rounds of one frame, and no delay.
func (in *Instance) serve(ctx context.Context, m message) error {
	err := in.ingest(ctx, in.takeFrames(m, framesPerLane*in.engine.Lanes()))
	if err == nil && !in.syncAsked.IsZero() {
		in.syncAsked, err = time.Time{}, in.engine.Checkpoint()
	}
	if m, in.control = in.control, (message{}); err != nil || m.control == nil {
		return err
	}
	switch {
	case m.control.Join != nil:
		return in.join(m.from, m.control.Join)
	case m.control.Live != nil:
		if sender, ok := in.senders[m.from]; ok {
			in.silence.heard(sender)
			in.silence.setLive(sender, *m.control.Live)
		}
	}
	return nil
}

// takeFrames returns up to so many frames, from m on through those that wait. It stops at a control message, and notes that.
func (in *Instance) takeFrames(m message, most int) (frames []engine.Frame) {
	for ; m.control == nil; m = <-in.inbox {
		if sender, ok := in.senders[m.from]; ok {
			in.silence.heard(sender)
			frames = append(frames, engine.Frame{Sender: sender, Sealed: m.document, Release: recycleBody})
		}
		if len(in.inbox) == 0 || len(frames) == most {
			return frames
		}
	}
	if m.control.Join != nil || !m.control.Sync {
		in.control = m
	} else if in.syncAsked.IsZero() {
		in.syncAsked = time.Now()
	}
	return frames
}

// more keeps the lanes busy for as long as nothing else wants the engine.
func (in *Instance) more(ctx context.Context) engine.Source {
	return func(most int, wake <-chan struct{}) (frames []engine.Frame, _ engine.Until) {
		if in.endTurn(); in.until(ctx) != engine.UntilNow && (wake != nil || len(in.inbox) > 0) {
			select {
			case <-wake:
			case m := <-in.inbox:
				frames = in.takeFrames(m, most)
			}
		}
		return frames, in.until(ctx)
	}
}

func (in *Instance) until(ctx context.Context) engine.Until {
	syncing := !in.syncAsked.IsZero()
	switch {
	case in.control.control != nil, in.held.Load(), in.untilDue() <= 0, ctx.Err() != nil, syncing && time.Since(in.syncAsked) > syncPatience:
		return engine.UntilNow
	case syncing:
		return engine.UntilWindow
	default:
		return engine.UntilDry
	}
}

func (in *Instance) ingest(ctx context.Context, frames []engine.Frame) error {
	if len(frames) == 0 {
		return nil
	}
	refusals, err := in.engine.Stream(frames, in.more(ctx))
	for sender, refusal := range refusals {
		if in.dismiss(sender, refusal.Refusal); refusal.Held {
			in.silence.follow(in.engine.Moves)
			in.silence.awaitRejoin(sender)
		}
	}
	if err != nil {
		return err
	}
	return in.engine.Announce()
}

func (in *Instance) join(from peer, join *wire.Join) error {
	if sender, ok := in.senders[from]; ok {
		in.dismiss(sender, wire.Refusal{Message: "a connection may join only once"})
		return nil
	}
	sender, err := in.engine.Join(join)
	if refusal, ok := errors.AsType[*engine.Refusal](err); ok {
		in.router.send(from, wire.Control{Refusal: &refusal.Refusal})
		return nil
	}
	if err != nil {
		return err
	}
	in.dismiss(sender, wire.Refusal{Message: "the sender has joined on another connection"})
	in.peers[sender], in.senders[from] = from, sender
	// Senders of earlier releases do not say.
	plan := in.engine.Plan()
	source := &plan.Manifest.Sources[plan.Senders[sender].Source]
	in.silence.setLive(sender, join.Live || len(source.Time.From) == 0 && source.Upstream == nil)
	in.router.update(func() { in.router.joined[from] = in })
	return nil
}

// dismiss ends a sender's connection, if it has one.
func (in *Instance) dismiss(sender int, why wire.Refusal) {
	from, ok := in.peers[sender]
	if !ok {
		return
	}
	delete(in.peers, sender)
	delete(in.senders, from)
	delete(in.acked, sender)
	in.router.update(func() { delete(in.router.joined, from) })
	in.router.send(from, wire.Control{Refusal: &why})
}

// acknowledge tells each sender what is new to it.
func (in *Instance) acknowledge() {
	for sender, to := range in.peers {
		ack := in.engine.Ack(sender)
		if last, ok := in.acked[sender]; !ok || ack != last {
			in.acked[sender] = ack
			in.router.send(to, wire.Control{Ack: &ack})
		}
	}
}
