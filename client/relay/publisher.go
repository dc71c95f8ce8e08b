package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
)

const (
	// recentRuns cover more messages than an outbox holds.
	recentRuns = 32
	// longestPause is between the questions of a Flush.
	longestPause = 10 * time.Minute
)

// A Publisher seals messages to a relay's TA. Any goroutine may use it.
type Publisher struct {
	config Config
	client *mqtt.Client
	stop   context.CancelFunc
	done   chan struct{}

	lock sync.Mutex
	// news is closed, and replaced, when a welcome or an answer has come.
	news chan struct{}
	attested
	// to is the instance that the runs, one for each QoS, are sealed to.
	to   *instance
	runs [2]*run
	// recent are those and the ones just before, whose refusals may still come.
	recent []*run
	// asks are those that wait, and whether each has its answer.
	asks map[wire.ID]bool
	// sent counts messages, and settled those of them that a Flush has covered or that were given up.
	sent, settled uint64
	// closing refuses messages, and closed all else.
	closing, closed bool

	// refusals has a lock of its own, as the broker's come while lock is held.
	refusals refusals
}

// DialPublisher connects to the broker, and waits until that shows a valid certificate of the relay. ctx bounds only that wait.
func DialPublisher(ctx context.Context, config Config) (*Publisher, error) {
	topics, err := config.topics()
	if err != nil {
		return nil, err
	}
	p := &Publisher{config: config, done: make(chan struct{}), news: make(chan struct{}), asks: map[wire.ID]bool{}}
	p.attested = newAttested(&p.config)
	p.client = p.config.client(mqtt.Config{ClientID: cmp.Or(config.ClientID, randomName())},
		mqtt.Subscription{Filter: topics.Answers(config.Key.Public().ClientID())}, mqtt.Subscription{Filter: topics.Welcome(), Retained: true})
	p.client.Refused = p.refusals.addBrokers
	if err := p.client.Connect(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", config.Broker, err)
	}
	var listening context.Context
	listening, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go p.listen(listening)

	p.lock.Lock()
	err = p.awaitInstance(ctx)
	p.lock.Unlock()
	if err != nil {
		p.leave()
		return nil, err
	}
	return p, nil
}

// Certificate returns that of the instance which messages are sealed to.
func (p *Publisher) Certificate() wire.Certificate {
	p.lock.Lock()
	defer p.lock.Unlock()
	return p.to.Certificate
}

// Publish seals a message, and returns once it is on its way. It waits while the broker is 8 MiB behind, or no node has a valid
// certificate. Flush tells what became of it. A topic that the node has refused is an error, until the relay's next revision.
func (p *Publisher) Publish(ctx context.Context, m Message) error {
	if err := wire.CheckTopic(m.Topic); err != nil {
		return fmt.Errorf("the topic %.64q %w", m.Topic, err)
	}
	if len(m.Payload) > wire.MaxPayloadBytes {
		return fmt.Errorf("the message has %d bytes, and a relay's limit is %d", len(m.Payload), wire.MaxPayloadBytes)
	}
	if err := cmp.Or(checkQoS(m.QoS), p.client.AwaitRoom(ctx)); err != nil {
		return err
	}
	defer p.client.Flush()
	p.lock.Lock()
	defer p.lock.Unlock()
	if err := p.awaitInstance(ctx); err != nil {
		return err
	}
	r, err := p.runFor(m)
	if err != nil {
		return err
	}
	if t := r.topics[m.Topic]; t != nil && t.refusedUnder == p.to.Revision {
		return p.refusal(m.Topic, wire.RefusedNoGrant)
	}
	var flags wire.MessageFlags
	if m.Retain {
		flags = wire.Retain
	}
	r.send(p.to, m.Topic, flags, m.Payload)
	p.sent++
	return nil
}

func (p *Publisher) runFor(m Message) (*run, error) {
	r := p.runs[m.QoS]
	if r != nil && (len(r.topics) < maxRunTopics || r.topics[m.Topic] != nil) {
		return r, r.rotate(p.to)
	}
	next, err := newRun(p.config.Key, p.client, p.to, m.QoS)
	if err != nil {
		return nil, err
	}
	p.recent = append(p.recent[max(0, len(p.recent)+1-recentRuns):], next)
	if p.runs[m.QoS] = next; r != nil {
		r.end(p.to)
	}
	return next, nil
}

// awaitInstance returns once p.to can be sealed to.
func (p *Publisher) awaitInstance(ctx context.Context) error {
	for !p.closing {
		why := p.choose()
		if why == nil {
			return nil
		}
		if err := p.awaitNews(ctx, askAgainAfter); err != nil {
			return fmt.Errorf("%w (%w)", why, err)
		}
	}
	return mqtt.ErrClosed
}

// choose keeps to one node while it can. Among several, publishers spread by their keys.
func (p *Publisher) choose() error {
	if p.to != nil {
		if newest := p.nodes[p.to.Node]; newest.Key == p.to.Key && newest.lapse() == nil {
			p.to = newest
			return nil
		}
	}
	valid, why := p.valid()
	if why != nil {
		return why
	}
	if p.sent > p.settled {
		p.refusals.doubt(p.to.Node, p.sent-p.settled)
		p.settled = p.sent
	}
	rank := func(in *instance) []byte {
		digest := sha256.Sum256([]byte(p.config.Key.Public().Fingerprint() + in.Node))
		return digest[:]
	}
	p.to, p.runs = slices.MinFunc(valid, func(a, b *instance) int { return bytes.Compare(rank(a), rank(b)) }), [2]*run{}
	return nil
}

// awaitNews lets go of the lock meanwhile.
func (p *Publisher) awaitNews(ctx context.Context, most time.Duration) error {
	news := p.news
	p.lock.Unlock()
	defer p.lock.Lock()
	select {
	case <-news:
	case <-time.After(most):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// Flush waits until the node says that it has dealt with all messages so far, but for any that the broker has lost. It returns
// what was refused, or left unconfirmed, since the last Flush. If ctx ends while the node is away, the broker still has those of QoS 1 for it.
func (p *Publisher) Flush(ctx context.Context) error {
	if err := p.client.AwaitTaken(ctx, p.client.Published()); err != nil {
		return fmt.Errorf("%s has not taken every message: %w", p.config.Broker, err)
	}
	if p.refusals.anyByBroker() {
		return p.refusals.take() // a broker that refuses messages would refuse the question too
	}
	p.lock.Lock()
	defer p.lock.Unlock()
	id, sent := randomID(), p.sent
	p.asks[id] = false
	defer delete(p.asks, id)
	// The pauses grow, or questions would fill the queue of a node that is away. One that comes back gives its welcome again.
	for asked, pause, due := p.to, askAgainAfter, time.Now(); !p.asks[id]; {
		if p.closed {
			return mqtt.ErrClosed
		}
		if _ = p.choose(); p.to != asked || !time.Now().Before(due) { // a question needs no valid certificate
			ask(p.client, p.to, p.config.Key, wire.Ask{ID: id}, 1)
			asked, pause, due = p.to, min(2*pause, longestPause), time.Now().Add(pause)
		}
		if err := p.awaitNews(ctx, askAgainAfter); err != nil {
			return errors.Join(p.refusals.take(), fmt.Errorf("node %s has not answered, and the broker keeps messages of QoS 1 for it: %w", p.to.Node, err))
		}
	}
	p.settled = max(p.settled, sent)
	return p.refusals.take()
}

// Close tells subscribers that nothing more will come, flushes, and leaves the broker.
func (p *Publisher) Close(ctx context.Context) error {
	p.lock.Lock()
	if p.closing {
		p.lock.Unlock()
		return nil
	}
	p.eachRun((*run).end)
	p.runs, p.closing = [2]*run{}, true
	p.lock.Unlock()
	defer p.leave()
	return p.Flush(ctx)
}

// eachRun does nothing while no certificate is valid.
func (p *Publisher) eachRun(do func(*run, *instance)) {
	if p.to == nil || p.choose() != nil {
		return
	}
	for _, r := range p.runs {
		if r != nil {
			do(r, p.to)
		}
	}
}

func (p *Publisher) leave() {
	p.stop()
	<-p.done
	p.client.Close()
	p.lock.Lock()
	defer p.lock.Unlock()
	p.closed = true
	p.announce()
}

func (p *Publisher) announce() {
	close(p.news)
	p.news = make(chan struct{})
}
