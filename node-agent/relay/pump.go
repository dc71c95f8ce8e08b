package relay

import (
	"context"
	"fmt"
	"strings"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
)

// A batch is what has come already, up to so many messages.
const batchMessages = 64

// pump relays what the broker brings.
func (r *relay) pump(ctx context.Context) error {
	var batch []mqtt.Packet
	for wait := time.Second; ; {
		packet, err := r.in.Read(ctx, wait)
		switch {
		case err != nil:
			return nil // the broker will send the batch again
		case packet.Kind == mqtt.Suback:
			r.health.set(inward, nil)
			r.subscribed.Store(true)
			r.rejoined.Store(true)
			r.settleSoon()
		case packet.Kind == mqtt.Publish:
			batch = append(batch, packet)
		case wait == stalledAfter:
			r.settleSoon()
		}
		if len(batch) > 0 && len(batch) < batchMessages && r.in.More() {
			wait = 0 // what has come may be no message
			continue
		}
		owed, err := r.relay(batch)
		if err != nil {
			return err
		}
		if wait = time.Second; owed >= settleAt {
			r.settleSoon()
		} else if owed >= leastWindow && len(batch) > 0 {
			wait = stalledAfter
		}
		clear(batch)
		batch = batch[:0]
	}
}

// relay returns how many acknowledgements are then owed.
func (r *relay) relay(batch []mqtt.Packet) (owed int, err error) {
	if len(batch) == 0 {
		return 0, nil
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	defer r.out.Flush()
	var messages [][]byte
	for i := range batch {
		if wire.KindOf(batch[i].Payload) != wire.KindControl {
			messages, r.worked = append(messages, batch[i].Payload), true
		}
	}
	if err := r.engine.Relay(time.Now(), messages...); err != nil {
		return 0, err
	}
	for i := range batch {
		if r.answer(&batch[i]); batch[i].QoS > 0 {
			r.owed = append(r.owed, batch[i].Receipt)
		}
	}
	return len(r.owed), r.out.AwaitRoom(r.grace)
}

func (r *relay) publish(subscriber wire.ID, m *wire.Message, packet []byte) error {
	out := mqtt.Message{Topic: r.topics.Out(subscriber) + m.Topic, Payload: packet, QoS: m.Flags.QoS(), Retain: m.Flags.Has(wire.Retain)}
	if out.Retain && len(m.Payload) == 0 {
		// Subscribers get it as any other, and then the broker forgets what it has retained.
		r.out.Publish(mqtt.Message{Topic: out.Topic, Payload: packet, QoS: out.QoS})
		out.Payload = nil
	}
	r.out.Publish(out)
	return r.out.AwaitRoom(r.grace)
}

func (r *relay) refuse(publisher wire.ID, answer wire.Answer) {
	r.complainOfRefusal(fmt.Errorf("%s: client %v, on %q", answer.Refused, publisher, answer.Topic))
	r.tell(publisher, answer)
}

// answer does nothing with a packet that is no question.
func (r *relay) answer(packet *mqtt.Packet) {
	if wire.KindOf(packet.Payload) != wire.KindControl {
		return
	}
	var client wire.ID
	control, err := wire.DecodeControl(packet.Payload)
	ask := control.Ask
	if err != nil || ask == nil || len(ask.Subscribe) > wire.MaxFilters || client.UnmarshalText([]byte(packet.Topic[strings.LastIndexByte(packet.Topic, '/')+1:])) != nil {
		return
	}
	answer := r.engine.Answer(client, ask)
	if ask.Grant != (wire.Digest{}) {
		answer.Welcome = &r.revision.Welcome
	}
	r.tell(client, answer)
}

func (r *relay) tell(client wire.ID, answer wire.Answer) {
	r.out.Publish(mqtt.Message{Topic: r.topics.Answers(client), Payload: wire.Control{Answer: &answer}.Encode()})
}
