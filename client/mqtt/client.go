package mqtt

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	pingEvery = keepAliveSeconds * time.Second / 3
	// The pause before a client dials again doubles between these.
	minRedialPause, maxRedialPause = 20 * time.Millisecond, 2 * time.Second
)

// ErrClosed is the error of a Client that has been closed.
var ErrClosed = errors.New("the connection to the broker has been closed")

// A Client stays connected and subscribed, and publishes in order across its connections.
// One goroutine must keep calling Read, which also takes the broker's acknowledgements. Any may call the rest.
type Client struct {
	// Config is asked before each connection, so that a login can change.
	Config        func() (Config, error)
	Subscriptions []Subscription
	// Trouble is told why a connection ended or could not be made, and Refused of a message that the broker will not take.
	Trouble, Refused func(error)

	lock   sync.Mutex
	conn   *Conn
	pinger *time.Timer
	closed bool
	outbox

	// These belong to Read. unheard is how long it has waited for the connection's next packet.
	reading *Conn
	unheard time.Duration
	pause   time.Duration
	redial  time.Time
}

// A Receipt acknowledges one message. It is void once its connection has ended, as the broker then sends that message again.
type Receipt struct {
	conn *Conn
	id   uint16
}

// Connect dials once. It is for a caller that wants to hear at once of a wrong address or login.
func (c *Client) Connect(ctx context.Context) error {
	config, err := c.Config()
	if err != nil {
		return err
	}
	config.Publishes = true
	conn, err := Dial(ctx, config)
	if err != nil {
		return err
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.closed {
		conn.Close()
		return ErrClosed
	}
	c.conn, c.reading, c.unheard = conn, conn, 0
	c.pinger = time.AfterFunc(pingEvery, func() { c.ping(conn) })
	if len(c.Subscriptions) > 0 {
		_ = conn.dialect.subscribe(conn.out, c.Subscriptions) // a failed write shows in the flush
	}
	c.rewind()
	c.flush()
	return nil
}

func (c *Client) ping(conn *Conn) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.conn == conn {
		conn.Ping()
		c.flush()
		c.pinger.Reset(pingEvery)
	}
}

// Read returns the next message, or the Suback of a new connection. With neither in so long, it returns a packet of kind 0.
// It fails only when ctx ends or the client is closed.
func (c *Client) Read(ctx context.Context, wait time.Duration) (Packet, error) {
	for until := time.Now().Add(wait); ctx.Err() == nil; {
		p, err := c.read(ctx, until)
		switch {
		case err != nil && (ctx.Err() == nil || c.reading != nil):
			if c.drop() {
				return Packet{}, ErrClosed
			}
			c.Trouble(err)
		case p.Kind == Publish, p.Kind == Suback:
			return p, nil
		case p.Kind == Puback:
			c.acknowledged(&p)
		case p.Kind == 0 && ctx.Err() == nil && !time.Now().Before(until):
			return Packet{}, nil
		}
	}
	return Packet{}, context.Cause(ctx)
}

func (c *Client) read(ctx context.Context, until time.Time) (Packet, error) {
	conn, began := c.reading, time.Now()
	switch {
	case conn == nil && began.Before(c.redial):
		select {
		case <-ctx.Done():
		case <-time.After(min(c.redial.Sub(began), until.Sub(began))):
		}
		return Packet{}, nil
	case conn == nil:
		return Packet{}, c.Connect(ctx)
	case conn.in.Buffered() == 0:
		c.Flush()
		if came, err := conn.await(ctx, min(until.Sub(began), pingEvery)); !came {
			if c.unheard += time.Since(began); err == nil && c.unheard > pingEvery+Patience {
				err = fmt.Errorf("the broker has not answered a ping in %v", Patience)
			}
			return Packet{}, err
		}
	}
	p, err := conn.readWithin(3 * Patience)
	if p.Receipt = (Receipt{conn, p.ID}); err == nil && p.Kind == Pong {
		c.pause = 0 // and no sooner, or two clients of one name would take turns as fast as they can
	}
	c.unheard = 0
	return p, err
}

// More reports whether some of another packet is here already. Only Read's goroutine may call it.
func (c *Client) More() bool { return c.reading != nil && c.reading.in.Buffered() > 0 }

// drop ends the connection, and reports whether the client is closed.
func (c *Client) drop() bool {
	if c.reading != nil {
		c.reading.Close() // first, as a write may hold the lock
	}
	c.pause = min(max(2*c.pause, minRedialPause), maxRedialPause)
	c.reading, c.redial = nil, time.Now().Add(c.pause)
	c.lock.Lock()
	defer c.lock.Unlock()
	c.conn = nil
	return c.closed
}

// Connected reports whether the client has a connection, as far as it knows.
func (c *Client) Connected() bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.conn != nil
}

// Ack lets the broker forget messages. It waits for a Flush, or for Read to have nothing left.
func (c *Client) Ack(receipts ...Receipt) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, receipt := range receipts {
		if receipt.id != 0 && receipt.conn == c.conn {
			c.conn.Ack(receipt.id)
		}
	}
}

// Flush sends all that the broker has room for.
func (c *Client) Flush() {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.flush()
}

func (c *Client) flush() {
	if c.conn == nil {
		return
	}
	if c.send(c.conn); c.conn.Flush() != nil {
		c.conn.Close() // Read then dials again
		return
	}
	c.settle()
}

// Close leaves the broker. Read must have returned, and what the broker has not acknowledged is given up.
func (c *Client) Close() {
	c.lock.Lock()
	defer c.lock.Unlock()
	if conn := c.conn; conn != nil {
		c.pinger.Stop()
		conn.leave()
	}
	c.conn, c.closed = nil, true
	c.announce()
}
