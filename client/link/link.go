// Package link carries one sender's sealed frames to a node over ZeroMQ, and keeps each until the
// node has it in a checkpoint. It runs in the sender, and trusts nothing that the node says unsigned.
//
// Most programs want client.Sender, which also makes the frames.
package link

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/wire"
)

const (
	// Frames that are not yet durable may take this much memory. Past half, the link asks for a checkpoint.
	bufferBytes = 128 << 20
	// frameOverhead is charged for each frame, so that tiny ones are bounded too.
	frameOverhead = 1 << 10
	// A node that owes an answer for this long is knocked at again.
	knockPatience, ackPatience = 2 * time.Second, 10 * time.Second
	maxRetryPause              = 2 * time.Second
)

// Config says where to send, and whom to trust.
type Config struct {
	// Endpoint is the node's, such as tcp://edge-1:7447.
	Endpoint string
	// Pipeline is "namespace/name".
	Pipeline string
	// Node, if set, is the only node to accept. Source is needed only by a key that may send to several.
	Node, Source string
	Fleet, Key   wire.Public
	// Waiting, if set, is told why each time the link must try again.
	Waiting func(reason error)
}

// A Link is a sender's way to one instance.
type Link struct {
	config Config
	socket *socket
	grant  atomic.Pointer[Grant]

	// buffer holds the frames from durable on. The node has ingested those before acked, and this
	// connection has carried those before sent.
	buffer                   [][]byte
	durable, acked, sent     uint64
	bufferedBytes, sentBytes int
	// syncing is the frame up to which a checkpoint was asked for.
	syncing uint64
}

// Dial knocks until the node shows a certificate and a plan that admit this sender, or ctx ends.
// The caller must Close the link.
func Dial(ctx context.Context, config Config) (*Link, error) {
	l := &Link{config: config}
	if err := l.retry(ctx, func() error { return nil }); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Grant returns the newest that the node has shown. Any goroutine may call it.
func (l *Link) Grant() *Grant { return l.grant.Load() }

// Close drops the connection. It must not overlap Run.
func (l *Link) Close() error {
	socket := l.socket
	l.socket = nil
	return socket.close()
}

// Run sends an incarnation's frames, through any number of broken connections. It returns once the
// channel is closed and every frame is durable.
func (l *Link) Run(ctx context.Context, session *wire.Session, frames <-chan []byte) error {
	return l.retry(ctx, func() error {
		if err := l.join(ctx, session); err != nil {
			return err
		}
		return l.stream(ctx, &frames)
	})
}

// retry runs work on a welcomed connection. Each attempt has a socket of its own, so no answer to an earlier one can reach it.
func (l *Link) retry(ctx context.Context, work func() error) error {
	var reason error
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, maxRetryPause) {
		acked := l.acked
		err := l.knock(ctx)
		if err == nil {
			err = work()
		}
		if err == nil || errors.As(err, new(final)) {
			return err
		}
		if ctx.Err() == nil {
			if reason = err; l.config.Waiting != nil {
				l.config.Waiting(reason)
			}
		}
		if err := l.Close(); err != nil {
			return err
		}
		if l.acked > acked {
			pause = 10 * time.Millisecond
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if reason == nil {
				return ctx.Err()
			}
			return fmt.Errorf("%w (%w)", reason, ctx.Err())
		}
	}
}

func (l *Link) knock(ctx context.Context) (err error) {
	if l.socket != nil {
		return nil
	}
	if l.socket, err = connect(l.config.Endpoint); err != nil {
		return final{err}
	}
	answer, err := l.socket.ask(ctx, wire.Control{Knock: &wire.Knock{Pipeline: l.config.Pipeline}}, knockPatience)
	if err != nil {
		return err
	}
	if answer.Welcome == nil {
		return errors.New("the node answered a knock with something else")
	}
	return l.welcome(answer.Welcome)
}

func (l *Link) welcome(welcome *wire.Welcome) error {
	grant, err := l.config.check(welcome)
	if earlier := l.Grant(); err == nil && earlier != nil {
		err = grant.follows(earlier)
	}
	if err == nil {
		l.grant.Store(grant)
	}
	return err
}

func (l *Link) join(ctx context.Context, session *wire.Session) error {
	answer, err := l.socket.ask(ctx, wire.Control{Join: session.Join(l.Grant().Plan.Instance, l.durable)}, ackPatience)
	if err != nil {
		return err
	}
	if answer.Ack == nil {
		return errors.New("the node answered a join with something else")
	}
	// A node that restarted needs again what it had ingested since its checkpoint.
	l.sent, l.sentBytes, l.syncing = l.durable, 0, l.durable
	for l.sent < min(answer.Ack.Next, l.end()) {
		l.sent, l.sentBytes = l.sent+1, l.sentBytes+cost(l.buffer[l.sent-l.durable])
	}
	return l.acknowledge(answer.Ack)
}

func (l *Link) end() uint64 { return l.durable + uint64(len(l.buffer)) }

func cost(frame []byte) int { return len(frame) + frameOverhead }

func (l *Link) acknowledge(ack *wire.Ack) error {
	if ack.Next > l.sent || ack.Durable > ack.Next || ack.Next < l.durable {
		return fmt.Errorf("the node says that frame %d is due, and it must be from %d to %d", ack.Next, l.durable, l.sent)
	}
	for l.acked = ack.Next; l.durable < ack.Durable; l.durable++ {
		l.bufferedBytes, l.sentBytes = l.bufferedBytes-cost(l.buffer[0]), l.sentBytes-cost(l.buffer[0])
		l.buffer[0], l.buffer = nil, l.buffer[1:]
	}
	return nil
}

// stream sends and listens on one connection. It sets *frames to nil once that channel is closed.
func (l *Link) stream(ctx context.Context, frames *<-chan []byte) error {
	heard, knocked := time.Now(), time.Now()
	for *frames != nil || l.durable < l.end() {
		if err := l.transmit(*frames == nil); err != nil {
			return err
		}
		if l.acked == l.sent && l.syncing <= l.durable {
			heard = time.Now() // the node owes nothing
		}
		// Knocking again brings the renewed certificate.
		if time.Since(knocked) > l.Grant().Certificate.Heartbeat() {
			knocked = time.Now()
			if err := l.socket.send(wire.Control{Knock: &wire.Knock{Pipeline: l.config.Pipeline}}.Encode()); err != nil {
				return err
			}
		}
		answer, err := l.socket.receive(ctx, l.take(ctx, frames))
		switch {
		case err != nil:
		case answer.Ack != nil:
			heard, err = time.Now(), l.acknowledge(answer.Ack)
		case answer.Welcome != nil:
			err = l.welcome(answer.Welcome)
		case time.Since(heard) > ackPatience:
			err = fmt.Errorf("%s has acknowledged nothing for %v", l.config.Endpoint, ackPatience)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take waits briefly for a frame, if one could be sent at once. It returns how long to wait for the node instead.
func (l *Link) take(ctx context.Context, frames *<-chan []byte) time.Duration {
	const slice = 100 * time.Millisecond
	if *frames == nil || l.bufferedBytes >= bufferBytes || l.sent < l.end() {
		return slice
	}
	select {
	case frame, open := <-*frames:
		if open {
			l.buffer, l.bufferedBytes = append(l.buffer, frame), l.bufferedBytes+cost(frame)
		} else {
			*frames = nil
		}
	case <-time.After(slice):
	case <-ctx.Done():
	}
	return 0
}

// transmit sends what the credit allows, and asks for a checkpoint when it needs one.
func (l *Link) transmit(ending bool) error {
	for ; l.sent < min(l.end(), l.acked+wire.FrameCredit); l.sent++ {
		frame := l.buffer[l.sent-l.durable]
		if err := l.socket.send(frame); err != nil {
			return err
		}
		l.sentBytes += cost(frame)
	}
	if l.syncing <= l.durable && l.durable < l.sent && (l.sentBytes >= bufferBytes/2 || (ending && l.sent == l.end())) {
		l.syncing = l.sent
		return l.socket.send(wire.Control{Sync: true}.Encode())
	}
	return nil
}
