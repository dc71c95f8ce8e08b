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
	// checkpointEvery bounds what senders must send again after a crash. They can ask for one sooner.
	checkpointEvery = 5 * time.Second
	// minPause leaves time for frames, however long a checkpoint takes.
	minPause = 100 * time.Millisecond
	// A round gives each lane as many frames as fit in one switch of worlds.
	framesPerLane = 8
	inboxMessages = 128
)

// An Instance feeds one engine from a router.
type Instance struct {
	router    *Router
	engine    *engine.Engine
	inbox     chan message
	stopped   chan struct{}
	welcome   atomic.Pointer[wire.Welcome]
	heartbeat atomic.Int64
	// retime tells Run that the heartbeat may have changed.
	retime chan struct{}

	// Each sender has at most one connection: its latest.
	peers   map[int]peer
	senders map[peer]int
	acked   map[int]wire.Ack
	round   []engine.Frame
}

// NewInstance prepares to feed an engine. Certify and then Run must follow.
func (r *Router) NewInstance(e *engine.Engine) *Instance {
	return &Instance{
		router: r, engine: e, inbox: make(chan message, inboxMessages), stopped: make(chan struct{}), retime: make(chan struct{}, 1),
		peers: map[int]peer{}, senders: map[peer]int{}, acked: map[int]wire.Ack{},
	}
}

// Certify sets what senders are shown, and how often the TA gives a sign of life. Any goroutine may call it.
func (in *Instance) Certify(welcome wire.Welcome, heartbeat time.Duration) {
	in.welcome.Store(&welcome)
	in.heartbeat.Store(int64(heartbeat))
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

	lastBeat, lastCheckpoint := time.Now(), time.Now()
	untilDue := func() time.Duration {
		return min(checkpointEvery-time.Since(lastCheckpoint), time.Duration(in.heartbeat.Load())-time.Since(lastBeat))
	}
	due := time.NewTimer(untilDue())
	defer due.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			err = in.engine.Checkpoint()
			in.acknowledge()
			return err
		case m := <-in.inbox:
			err = in.serve(m)
		case <-in.retime:
			due.Reset(untilDue())
		case <-due.C:
			now := time.Now()
			if now.Sub(lastCheckpoint) >= checkpointEvery {
				lastCheckpoint, err = now, in.engine.Checkpoint()
			}
			if err == nil && now.Sub(lastBeat) >= time.Duration(in.heartbeat.Load()) {
				lastBeat, err = now, in.engine.Heartbeat()
			}
			due.Reset(max(untilDue(), minPause))
		}
		if err != nil {
			return err
		}
		in.acknowledge()
	}
}

// serve takes the frames that are waiting as one round. A slow stream so gets rounds of one frame, and no delay.
func (in *Instance) serve(m message) error {
	for m.control == nil {
		if sender, ok := in.senders[m.from]; ok {
			in.round = append(in.round, engine.Frame{Sender: sender, Sealed: m.document})
		}
		if len(in.inbox) == 0 || len(in.round) == framesPerLane*in.engine.Lanes() {
			return in.ingest()
		}
		m = <-in.inbox
	}
	if err := in.ingest(); err != nil {
		return err
	}
	switch {
	case m.control.Join != nil:
		return in.join(m.from, m.control.Join)
	case m.control.Sync:
		return in.engine.Checkpoint()
	}
	return nil
}

func (in *Instance) ingest() error {
	if len(in.round) == 0 {
		return nil
	}
	refusals, err := in.engine.Ingest(in.round)
	clear(in.round)
	in.round = in.round[:0]
	for sender, refusal := range refusals {
		in.dismiss(sender, refusal.Refusal)
	}
	return err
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
