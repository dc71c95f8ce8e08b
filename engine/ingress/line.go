package ingress

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"tidelock.dev/tidelock/wire"
)

var errStopped = errors.New("the instance has stopped")

// A Line is a connection to an instance for a sender in this process. Like any other it may join once, and ends with a refusal.
type Line struct {
	instance   *Instance
	connection *connection
	// Ack is the latest that Await has seen.
	Ack wire.Ack
}

// Dial joins on a new line, and waits for the first Ack. The caller must Close the line.
func (in *Instance) Dial(ctx context.Context, join *wire.Join) (*Line, error) {
	c := &connection{router: in.router, name: peer(rand.Text()), opened: time.Now(), close: func() {}, posted: make(chan struct{}, 1)}
	in.router.update(func() { in.router.connections[c.name] = c })
	l := &Line{instance: in, connection: c}
	err := l.pass(ctx, message{control: &wire.Control{Join: join}})
	if err == nil {
		err = l.listen(ctx)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close ends the line.
func (l *Line) Close() {
	router := l.instance.router
	router.update(func() { delete(router.connections, l.connection.name) })
}

// Send passes a frame on, once there is credit for it. The frame's bytes are then the instance's.
func (l *Line) Send(ctx context.Context, sequence uint64, frame []byte) error {
	if err := l.Await(ctx, max(sequence+1, wire.FrameCredit)-wire.FrameCredit); err != nil {
		return err
	}
	return l.pass(ctx, message{document: frame[:len(frame):len(frame)]})
}

// Await returns once the frames before next are ingested. Its error is a *Refused if they will not be.
func (l *Line) Await(ctx context.Context, next uint64) error {
	for l.Ack.Next < next || len(l.connection.posted) > 0 {
		if err := l.listen(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Refused is why the instance has ended a line.
type Refused struct{ wire.Refusal }

func (r *Refused) Error() string { return r.Message }

func (l *Line) listen(ctx context.Context) error {
	select {
	case <-l.connection.posted:
	case <-l.instance.stopped:
		return errStopped
	case <-ctx.Done():
		return ctx.Err()
	}
	ack, refusal := l.connection.answers()
	if ack != nil {
		l.Ack = *ack.Ack
	}
	if refusal != nil {
		return &Refused{*refusal.Refusal}
	}
	return nil
}

func (l *Line) pass(ctx context.Context, m message) error {
	m.from = l.connection.name
	select {
	case l.instance.inbox <- m:
		return nil
	case <-l.instance.stopped:
		return errStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}
