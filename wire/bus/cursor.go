package bus

import (
	"context"
	"sync"
	"time"
)

const (
	// cursorPatience is how long a cursor waits for a message before it asks whether there is one.
	cursorPatience = time.Second
	// Within so many sequences, reading on is quicker than a new consumer.
	cursorReach = 256
)

// A Cursor gives what Bus.Next does, for one caller that mostly reads on. It is far quicker
// for large messages, which Next gets as base64 in JSON, but holds a consumer and what that has pulled.
type Cursor struct {
	bus     *Bus
	subject string
	// messages follow the sequence at. It is nil while there is no consumer.
	messages chan Message
	at       uint64
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Cursor returns one for a subject. The caller must Close it.
func (b *Bus) Cursor(subject string) *Cursor { return &Cursor{bus: b, subject: subject} }

// Next returns the first message after a sequence. If there is none, its Sequence is 0.
func (c *Cursor) Next(ctx context.Context, after uint64) (Message, error) {
	if c.messages == nil || after < c.at || after > c.at+cursorReach {
		c.follow(ctx, after)
	}
	for {
		select {
		case message := <-c.messages:
			if c.at = message.Sequence; c.at > after {
				return message, nil
			}
		case <-time.After(cursorPatience):
			c.Close()
			return c.bus.Next(ctx, c.subject, after)
		case <-ctx.Done():
			return Message{}, ctx.Err()
		}
	}
}

func (c *Cursor) follow(ctx context.Context, after uint64) {
	c.Close()
	messages := make(chan Message)
	ctx, c.stop = context.WithCancel(ctx)
	c.messages, c.at = messages, after
	c.running.Go(func() { _ = c.bus.Pump(ctx, c.subject, after, messages) }) // if it fails, Next asks directly
}

// Close lets go of the consumer. The cursor can be used again.
func (c *Cursor) Close() {
	if c.messages != nil {
		c.stop()
		c.running.Wait()
		c.messages = nil
	}
}
