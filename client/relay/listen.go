package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
)

// ErrRefused is wrapped by the error for a message that the node or the broker says it did not pass on. Nothing proves that.
var ErrRefused = errors.New("refused")

// ErrUnconfirmed is wrapped by the error for messages that went to a node which the publisher has had to leave. They may have been relayed.
var ErrUnconfirmed = errors.New("may be missing")

// refusals are those since the last Flush.
type refusals struct {
	sync.Mutex
	first error
	count int
	// byBroker says that one of them is the broker's.
	byBroker bool
	// unconfirmed is for the first node that was left.
	unconfirmed error
}

func (r *refusals) doubt(node string, messages uint64) {
	r.Lock()
	defer r.Unlock()
	r.unconfirmed = cmp.Or(r.unconfirmed, fmt.Errorf("node %s no longer runs the relay, and any of the last %d messages to it %w", node, messages, ErrUnconfirmed))
}

func (r *refusals) add(err error) {
	r.Lock()
	defer r.Unlock()
	r.first, r.count = cmp.Or(r.first, err), r.count+1
}

func (r *refusals) addBrokers(err error) {
	r.Lock()
	defer r.Unlock()
	r.first, r.count, r.byBroker = cmp.Or(r.first, fmt.Errorf("a message was %w: %w", ErrRefused, err)), r.count+1, true
}

func (r *refusals) anyByBroker() bool {
	r.Lock()
	defer r.Unlock()
	return r.byBroker
}

func (r *refusals) take() (err error) {
	r.Lock()
	defer r.Unlock()
	if err = r.first; r.count > 1 {
		err = fmt.Errorf("%w; and so were %d more", err, r.count-1)
	}
	err = errors.Join(err, r.unconfirmed)
	r.first, r.count, r.byBroker, r.unconfirmed = nil, 0, false, nil
	return err
}

// listen takes what the nodes say to a publisher, and sends its marks.
func (p *Publisher) listen(ctx context.Context) {
	defer close(p.done)
	for tick, marked := time.Second, time.Now(); ; {
		packet, err := p.client.Read(ctx, tick)
		if err != nil {
			return
		}
		p.lock.Lock()
		if packet.Kind == mqtt.Publish {
			p.hear(&packet)
		}
		if p.to != nil {
			tick = min(time.Second, p.to.Heartbeat()/2)
		}
		if time.Since(marked) >= tick && p.client.Connected() && !p.client.Full() {
			p.eachRun((*run).mark)
			marked = time.Now()
		}
		p.lock.Unlock()
	}
}

func (p *Publisher) hear(packet *mqtt.Packet) {
	defer p.announce()
	node, kind, _ := nodeOf(packet.Topic)
	control, _ := wire.DecodeControl(packet.Payload) // anybody may write anything there
	switch answer := control.Answer; {
	case kind == "welcome" && len(packet.Payload) == 0 && p.nodes[node] != nil:
		p.nodes[node].withdrawn = true
	case control.Welcome != nil:
		p.learn(control.Welcome)
	case answer == nil:
	case answer.Refused != "":
		p.refused(answer)
	default:
		if _, waits := p.asks[answer.ID]; waits {
			p.asks[answer.ID] = true
		}
	}
}

// refused takes only the refusals of this publisher's runs, since others may have the same key.
func (p *Publisher) refused(answer *wire.Answer) {
	index := slices.IndexFunc(p.recent, func(r *run) bool { return r.hello.Incarnation == answer.ID })
	if index < 0 {
		return
	}
	if t := p.recent[index].topics[answer.Topic]; t != nil && answer.Refused == wire.RefusedNoGrant {
		t.refusedUnder = p.nodes[p.to.Node].Revision
	}
	if !answer.Mark {
		p.refusals.add(p.refusal(answer.Topic, answer.Refused))
	}
}

func (p *Publisher) refusal(topic, reason string) error {
	why := "it was altered on its way"
	switch reason {
	case wire.RefusedNoGrant:
		why = "no StreamClient with this key may publish there"
	case wire.RefusedOutdated:
		why = "the node has gone back to an older revision"
	}
	return fmt.Errorf("a message on %.256q was %w by relay %s: %s", topic, ErrRefused, p.config.Relay, why)
}
