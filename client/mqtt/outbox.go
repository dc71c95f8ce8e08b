package mqtt

import (
	"context"
	"fmt"
	"math"
)

// A client's outbox is full when this many messages, or bytes of them, wait for the broker.
const outboxMessages, outboxBytes = 8192, 8 << 20

// Messages have the identifiers after those of subscriptions, as MQTT lets no two packets that are under way share one.
const firstMessageID, messageIDs = unsubscribeID + 1, math.MaxUint16 - unsubscribeID

// A Message is to be published. Its payload is the client's from then on.
type Message struct {
	Topic   string
	Payload []byte
	QoS     byte
	Retain  bool
}

// An outbox keeps messages until the broker has them: at QoS 1 until it says so, and at QoS 0 until they are written.
type outbox struct {
	queue []queued
	bytes int
	// first numbers queue[0]. The connection has been given the first sent, of which flying are not acknowledged.
	first        uint64
	sent, flying int
	// changed is closed when the queue has grown shorter, if anybody waits for that.
	changed chan struct{}
}

type queued struct {
	Message
	done bool
}

// id is unique among the messages in flight, as the queue is far shorter than its range.
func (o *outbox) id(index int) uint16 {
	return uint16((o.first+uint64(index))%messageIDs) + firstMessageID
}

func (o *outbox) rewind() { o.sent, o.flying = 0, 0 }

func (c *Client) send(conn *Conn) {
	for ; c.sent < min(len(c.queue), messageIDs); c.sent++ {
		m := &c.queue[c.sent]
		switch size := len(m.Topic) + len(m.Payload); {
		case m.done:
		case !conn.fits(size):
			m.done = true // it would hang up, now and each time that the message was sent again
			c.Refused(fmt.Errorf("the broker takes no packet over %d bytes, and one has more than %d", conn.limits.packetBytes, size))
		case m.QoS == 0:
			conn.publish(&m.Message, 0)
			m.done = true
		case c.flying == conn.limits.quota:
			return
		default:
			conn.publish(&m.Message, c.id(c.sent))
			c.flying++
		}
	}
}

func (c *Client) acknowledged(p *Packet) {
	c.lock.Lock()
	defer c.lock.Unlock()
	index := (int(p.ID) - int(c.id(0)) + messageIDs) % messageIDs
	if p.ID < firstMessageID || index >= c.sent || c.queue[index].done {
		return
	}
	if c.queue[index].done, c.flying = true, c.flying-1; p.Refusal != nil {
		c.Refused(p.Refusal)
	}
}

// settle forgets the messages that the broker has, up to the first that it has not.
func (o *outbox) settle() {
	count := 0
	for ; count < o.sent && o.queue[count].done; count++ {
		o.bytes -= len(o.queue[count].Payload)
	}
	if count > 0 {
		clear(o.queue[:count])
		o.queue, o.first, o.sent = o.queue[count:], o.first+uint64(count), o.sent-count
		o.announce()
	}
}

func (o *outbox) announce() {
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

func (o *outbox) full() bool { return len(o.queue) >= outboxMessages || o.bytes >= outboxBytes }

// Publish queues a message until the next Flush, however many there are. AwaitRoom is what bounds them.
func (c *Client) Publish(m Message) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.queue, c.bytes = append(c.queue, queued{Message: m}), c.bytes+len(m.Payload)
}

// Full reports whether AwaitRoom would wait.
func (c *Client) Full() bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.full()
}

// AwaitRoom waits while the outbox is full.
func (c *Client) AwaitRoom(ctx context.Context) error {
	return c.await(ctx, func() bool { return !c.full() })
}

// Published counts the messages so far, for AwaitTaken.
func (c *Client) Published() uint64 {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.first + uint64(len(c.queue))
}

// AwaitTaken waits until the broker has taken, or refused, the first count messages.
func (c *Client) AwaitTaken(ctx context.Context, count uint64) error {
	return c.await(ctx, func() bool { return c.first >= count })
}

func (c *Client) await(ctx context.Context, done func() bool) error {
	c.lock.Lock()
	defer c.lock.Unlock()
	for !done() {
		switch c.flush(); {
		case done():
			return nil
		case c.closed:
			return ErrClosed
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case c.changed == nil:
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.lock.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.lock.Lock()
	}
	return nil
}
