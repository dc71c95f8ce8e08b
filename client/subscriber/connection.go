package subscriber

import (
	"cmp"
	"context"
	"fmt"
	"sort"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
)

const (
	// inboxPackets may wait for the sender. Past that, TCP slows the broker.
	inboxPackets = 32
	tickEvery    = 25 * time.Millisecond
	// pingEvery is how long a quiet sensor's window may stay open for want of the broker's word, and livePulse how long that word lasts.
	pingEvery, livePulse = 300 * time.Millisecond, 100 * time.Millisecond
	// flushAfter is long past a node's own checkpoint. Asking for one then shows whether the sender has failed.
	flushAfter = 15 * time.Second
	// leavePatience is how long a stop waits for the broker to hang up.
	leavePatience = time.Second
)

// A connection is a subscriber's time with a broker, from one login until it breaks.
type connection struct {
	*Subscriber
	conn  *mqtt.Conn
	inbox chan mqtt.Packet
	// broken is why inbox was closed.
	broken error
	// before is the number of the last message of earlier connections.
	before     int
	subscribed bool

	// owed are the messages to acknowledge, in the order in which they came.
	owed   []debt
	window window
	// flushing is set while the sender is asked to make rows safe, and gives the answer.
	flushing chan error
	ping     ping
	// heard is when any packet last came, active when a message last came or was acknowledged, and live when the clock was last let in.
	heard, active, live time.Time
}

// A debt is a message that can be acknowledged once the sender has made mark rows safe.
type debt struct {
	id     uint16
	number int
	mark   uint64
	came   time.Time
}

// A ping asks the broker whether it has more. Its answer comes after all that the broker had for this subscriber by then.
type ping struct {
	sent    time.Time
	waiting bool
	// number is that of the last message before it.
	number int
	// acked went out just before it, when the broker looked stalled with so many outstanding, or else 0.
	acked   []debt
	stalled int
	// idle says that nothing had happened for a while.
	idle bool
}

func newConnection(s *Subscriber, conn *mqtt.Conn) *connection {
	now := time.Now()
	return &connection{Subscriber: s, conn: conn, inbox: make(chan mqtt.Packet, inboxPackets), before: s.number, window: window{size: askedWindow}, heard: now, active: now}
}

// run returns when the connection breaks or ctx ends.
func (c *connection) run(ctx, grace context.Context) error {
	go c.read()
	defer func() {
		c.sender.SetLive(false)
		c.conn.Close()
		for range c.inbox { // the broker will send these again
			continue
		}
	}()
	flushes, cancel := context.WithCancel(grace)
	defer cancel()
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()

	err := c.subscribe()
	for err == nil {
		select {
		case <-ctx.Done():
			return c.leave(grace)
		case p, open := <-c.inbox:
			if !open {
				return c.broken
			}
			err = c.handle(&p)
		case err = <-c.flushing:
			if c.flushing = nil; err != nil {
				return fatal{err}
			}
		case <-ticker.C:
			err = c.tick()
		}
		if err == nil {
			err = c.settle(flushes)
		}
	}
	return err
}

func (c *connection) read() {
	defer close(c.inbox)
	for {
		var p mqtt.Packet
		if p, c.broken = c.conn.Read(); c.broken != nil {
			return
		}
		c.inbox <- p
	}
}

// subscribe does so even in a session that the broker has kept, as the last run may have stopped before it could.
func (c *connection) subscribe() (err error) {
	filter := c.config.Topic.Filter()
	if c.conn.Resumed && c.state.Filter != "" && c.state.Filter != filter {
		err = c.conn.Unsubscribe(c.state.Filter)
	}
	return cmp.Or(err, c.conn.Subscribe(filter), c.conn.Flush())
}

func (c *connection) handle(p *mqtt.Packet) error {
	switch c.heard = time.Now(); p.Kind {
	case mqtt.Publish:
		c.sender.SetLive(false)
		outcome, err := c.take(p)
		if err != nil {
			return fatal{err}
		}
		c.config.Count(outcome)
		c.active = time.Now() // the sender may have kept it waiting
		if c.heard = c.active; p.QoS > 0 {
			c.owed = append(c.owed, debt{p.ID, c.number, c.sender.Mark(), c.active})
			c.window.took(c.active, len(c.owed))
		}
	case mqtt.Suback:
		c.subscribed = true
		if c.config.Subscribed(c.conn.Version); p.QoS == 0 {
			c.config.Warn("the broker grants only QoS 0, so it keeps nothing for this subscriber while that is away")
		}
		if filter := c.config.Topic.Filter(); c.state.Filter != filter {
			c.state.Filter = filter
			return c.saveOrFail()
		}
	case mqtt.Pong:
		c.pong()
	}
	return nil
}

func (c *connection) saveOrFail() error {
	if err := c.save(); err != nil {
		return fatal{err}
	}
	return nil
}

func (c *connection) pong() {
	ping, more := c.ping, c.number > c.ping.number
	c.ping.waiting, c.ping.acked = false, nil
	for _, paid := range ping.acked {
		if c.taken[paid.id].number == paid.number {
			delete(c.taken, paid.id)
		}
	}
	if wide := !c.window.narrow(); ping.stalled > 0 {
		if c.window.tested(ping.stalled, more); wide && c.window.narrow() && c.config.Sender.SpoolBytes == 0 {
			c.config.Warn(fmt.Sprintf("the broker sends only %d messages ahead of their acknowledgements, and each such batch costs the node a checkpoint: "+
				"raise the broker's in-flight limit to %d or more", c.window.size, narrowWindow))
		}
	}
	// The clock may close windows only just after the broker, with room to send, has had nothing. A link that has died unnoticed gives no such word.
	if ping.waiting && ping.idle && !more && c.subscribed && c.window.open(len(c.owed)) && time.Since(ping.sent) < time.Second {
		c.caughtUp(c.before)
		c.live = time.Now()
		c.sender.SetLive(true)
	}
}

func (c *connection) tick() error {
	if time.Since(c.live) > livePulse {
		c.sender.SetLive(false)
	}
	c.clock.certified(c.sender.Certificate().Issued)
	if len(c.inbox) == 0 && c.ping.waiting && min(time.Since(c.heard), time.Since(c.ping.sent)) > mqtt.Patience {
		return fmt.Errorf("the broker has said nothing for %v", mqtt.Patience)
	}
	if c.clocked && time.Since(c.saved) > clockLease-time.Second {
		return c.saveOrFail()
	}
	return nil
}

// settle acknowledges what it can, and has rows made safe if the broker may be waiting for that.
func (c *connection) settle(ctx context.Context) error {
	// No broker may leave more unacknowledged, but some do with a backlog. A pong then waits behind all of that.
	if len(c.owed) >= 1<<16 {
		return c.payAll(ctx)
	}
	now, safe := time.Now(), c.sender.Safe()
	pressing := len(c.owed) > 0 && (len(c.inbox) == 0 || 2*len(c.owed) >= c.window.size) && c.window.pressing(now, len(c.owed))
	paid := c.payable(safe)
	if !c.ping.waiting && (paid > 0 || now.Sub(c.ping.sent) >= pingEvery) {
		return c.pay(paid, now)
	}
	if overdue := paid < len(c.owed) && now.Sub(c.owed[paid].came) > flushAfter; c.flushing == nil && (overdue || pressing && paid == 0) {
		flushing := make(chan error, 1)
		c.flushing = flushing
		go func() { flushing <- c.sender.Flush(ctx) }()
	}
	return nil
}

func (c *connection) payable(safe uint64) int {
	return sort.Search(len(c.owed), func(i int) bool { return c.owed[i].mark > safe })
}

// pay acknowledges the oldest messages, and pings.
func (c *connection) pay(count int, now time.Time) error {
	c.ping = ping{sent: now, waiting: true, number: c.number, acked: c.owed[:count:count], idle: count == 0 && now.Sub(c.active) >= livePulse}
	if count > 0 {
		if c.active = now; len(c.inbox) == 0 && c.window.stalled(now, len(c.owed)) {
			c.ping.stalled = len(c.owed)
		}
	}
	for _, paid := range c.ping.acked {
		c.conn.Ack(paid.id)
	}
	c.owed = c.owed[count:]
	c.conn.Ping()
	return c.conn.Flush()
}

// payAll makes all rows safe, and acknowledges their messages. It reads none meanwhile.
func (c *connection) payAll(ctx context.Context) error {
	if err := c.sender.Flush(ctx); err != nil {
		return fatal{fmt.Errorf("the last rows are not safe: %w", err)}
	}
	for _, paid := range c.owed {
		c.conn.Ack(paid.id)
	}
	c.owed, c.heard = nil, time.Now()
	return c.conn.Flush()
}

// leave acknowledges all that it can, as a broker counts what is outstanding against its queue. It takes
// messages until the broker hangs up, since those at QoS 0 will not come again.
func (c *connection) leave(grace context.Context) error {
	c.sender.SetLive(false)
	if err := c.payAll(grace); err != nil {
		return err
	}
	c.conn.Leave()
	if err := c.conn.Flush(); err != nil {
		return err
	}
	defer time.AfterFunc(leavePatience, c.conn.Close).Stop()
	for p := range c.inbox {
		if p.Kind == mqtt.Publish {
			if err := c.handle(&p); err != nil {
				return err
			}
		}
	}
	return nil
}
