package ingress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"tidelock.dev/tidelock/wire"
)

// maxControlBytes is several times the largest honest join. Only a peer that has joined may send more at once.
const maxControlBytes = 16 << 10

// A connection holds one message at a time. While that waits for its instance, TCP slows this peer and no other.
type connection struct {
	router *Router
	name   peer
	opened time.Time
	socket net.Conn
	// close ends it, from any goroutine.
	close   context.CancelFunc
	writing sync.Mutex

	// An instance never waits for a peer, so it leaves its answers here. A later ack makes the one before needless.
	lock         sync.Mutex
	ack, refusal *wire.Control
	posted       chan struct{}
}

// serve returns once the connection has ended, and counts why if that was the peer's fault.
func (c *connection) serve(ctx context.Context) {
	var writer sync.WaitGroup
	defer writer.Wait()
	defer c.close()
	context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	from := bufio.NewReader(c.socket)
	err := c.socket.SetDeadline(time.Now().Add(c.router.patience))
	if err == nil {
		err = shakeHands(from, c.socket)
	}
	if err == nil {
		err = c.socket.SetDeadline(time.Time{})
		writer.Go(func() { c.forward(ctx) })
	}
	for err == nil {
		if err = c.receive(ctx, from); errors.Is(err, errMultipart) || errors.Is(err, errTooLarge) || errors.Is(err, errBusy) {
			_ = c.refuse("%v", err) // the connection ends either way
		}
	}
	for cause, reason := range reasons {
		if errors.Is(err, cause) {
			dropped.WithLabelValues(reason).Inc()
		}
	}
}

var (
	errBusy = errors.New("the instance is busy")
	reasons = map[error]string{
		errNotZMTP: "NotZeroMQ", errMultipart: "Multipart", errTooLarge: "TooLarge", errBusy: "InstanceBusy", os.ErrDeadlineExceeded: "TimedOut",
	}
)

func (c *connection) receive(ctx context.Context, from *bufio.Reader) error {
	size, command, err := readHeader(from)
	if err != nil {
		return err
	}
	if size > maxControlBytes && c.router.find(message{from: c.name}) == nil {
		// libzmq reconnects unasked, and goes on with the frames that it has queued.
		if _, err := from.Discard(size); err != nil {
			return err
		}
		return c.refuse(restarted)
	}
	document, err := readBody(from, size)
	if err != nil {
		return err
	}
	if !command {
		return c.route(ctx, message{from: c.name, document: document})
	}
	if answer := answerTo(document); answer != nil {
		return c.write(flagCommand, answer)
	}
	return nil
}

const restarted = "the instance has restarted"

func (c *connection) route(ctx context.Context, m message) error {
	if wire.KindOf(m.document) != wire.KindFrame {
		if len(m.document) > maxControlBytes {
			return errTooLarge
		}
		control, err := wire.DecodeControl(m.document)
		if err != nil {
			return c.refuse("%v", err)
		}
		m.control = &control
	}
	instance, knock := c.router.find(m), m.control != nil && m.control.Knock != nil
	switch {
	case knock && instance == nil:
		return c.refuse("this node does not run the pipeline %.512q; it may be suspended or not placed here, or the node may wait for approval", m.control.Knock.Pipeline)
	case instance == nil:
		return c.refuse(restarted)
	case knock:
		return c.write(0, *instance.welcome.Load())
	}
	select {
	case instance.inbox <- m:
	case <-instance.stopped:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(c.router.patience):
		return errBusy // its sender has given this connection up by now, and they must not pile up
	}
	return nil
}

func (c *connection) refuse(format string, args ...any) error {
	return c.write(0, wire.Control{Refusal: &wire.Refusal{Message: fmt.Sprintf(format, args...)}}.Encode())
}

func (c *connection) write(flags byte, body []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.socket.SetWriteDeadline(time.Now().Add(c.router.patience)); err != nil {
		return err
	}
	return writePart(c.socket, flags, body)
}

// post leaves an ack or a refusal for forward. It never waits.
func (c *connection) post(control wire.Control) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if control.Ack != nil {
		c.ack = &control
	} else if c.refusal == nil {
		c.refusal = &control
	}
	select {
	case c.posted <- struct{}{}:
	default:
	}
}

// answers takes what was posted.
func (c *connection) answers() (ack, refusal *wire.Control) {
	c.lock.Lock()
	defer c.lock.Unlock()
	ack, refusal, c.ack, c.refusal = c.ack, c.refusal, nil, nil
	return ack, refusal
}

func (c *connection) forward(ctx context.Context) {
	defer c.close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.posted:
		}
		ack, refusal := c.answers()
		for _, answer := range [...]*wire.Control{ack, refusal} {
			if answer != nil && c.write(0, answer.Encode()) != nil {
				return
			}
		}
	}
}
