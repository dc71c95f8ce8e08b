package relay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
)

const (
	// maxLetters bounds the keys that are kept open. A subscriber has one at a time for each of its grants and nodes.
	maxLetters     = 1024
	lookAgainAfter = 10 * time.Second
)

type signedLetter struct {
	signer   wire.Public
	document string
}

// receive returns the message in a packet, if it has one that is to be given. After an error it can be called with the same again.
func (s *Subscriber) receive(ctx context.Context, packet *mqtt.Packet) (*Delivery, error) {
	node, kind, topic := nodeOf(packet.Topic)
	if kind != "out" {
		s.hear(packet.Payload)
		return nil, nil
	}
	if packet.Size == 0 {
		return nil, nil // it clears a retained one
	}
	for {
		lapse := s.lapseOf(node)
		if lapse != nil && s.worthLooking() {
			if err := s.attest(ctx, node); err != nil {
				return nil, err
			}
			if s.waited = 0; s.lapseOf(node) != nil {
				s.lookedInVain = time.Now()
			}
			continue
		}
		if lapse != nil {
			s.report(Trouble{Kind: Unattested, Node: node, Topic: topic, Detail: "a message was dropped, as " + lapse.Error()})
			return nil, nil
		}
		in := s.nodes[node]
		d, err := s.open(in, packet.Payload)
		if err != nil {
			s.report(Trouble{Kind: Forged, Node: node, Topic: topic, Detail: err.Error()})
			return nil, nil
		}
		// Its publisher may have been removed since, and the node may have kept the older plan for that very reason.
		grant := nodesGrant{node, d.Grant}
		known := s.standings[grant]
		if d.PlanRevision >= in.Revision || time.Now().Before(known.until) {
			return s.judge(in, &d, packet, d.PlanRevision >= in.Revision || known.listed), nil
		}
		if err := s.confirm(ctx, grant); err != nil {
			return nil, err
		}
	}
}

// worthLooking keeps the messages of a node that has no certificate from holding up those of the others.
func (s *Subscriber) worthLooking() bool {
	_, none := s.valid()
	return none != nil || time.Since(s.lookedInVain) > lookAgainAfter
}

func (s *Subscriber) lapseOf(node string) error {
	if s.nodes[node] == nil {
		return fmt.Errorf("no node %.64q has shown a certificate", node)
	}
	return s.nodes[node].lapse()
}

func (s *Subscriber) open(in *instance, packet []byte) (wire.Delivery, error) {
	document, sealed, err := wire.SplitPacket(packet)
	if err != nil {
		return wire.Delivery{}, err
	}
	key := signedLetter{in.Key, string(document)}
	letter := s.letters[key]
	if letter == nil {
		if letter, err = wire.OpenLetter(in.Key, s.config.Key, document); err != nil {
			return wire.Delivery{}, err
		}
		if len(s.letters) == maxLetters {
			clear(s.letters)
		}
		s.letters[key] = letter
	}
	return letter.Open(sealed)
}

// judge is given only what the instance's TA has sealed for this subscriber.
func (s *Subscriber) judge(in *instance, d *wire.Delivery, packet *mqtt.Packet, granted bool) *Delivery {
	report := func(t Trouble) {
		t.Node = in.Node
		s.report(t)
	}
	retained, isMark, filters := packet.Retained && d.Flags.Has(wire.Retain), d.Flags.Has(wire.Mark), s.filtersFor(d.Topic)
	switch _, _, topic := nodeOf(packet.Topic); {
	case isMark && (topic != d.Topic || !granted):
		// It is no message, and Quiet will tell that it has not come.
	case topic != d.Topic:
		report(Trouble{Kind: Misrouted, Topic: d.Topic, Publisher: d.Publisher, First: d.Index, Detail: fmt.Sprintf("message %d came on %.512q", d.Index, topic)})
	case !granted:
		report(Trouble{Kind: Revoked, Topic: d.Topic, Publisher: d.Publisher, First: d.Index, Detail: fmt.Sprintf(
			"message %d was relayed under revision %d, and its grant is gone", d.Index, d.PlanRevision)})
	case filters == 0:
		// The session may have had other filters.
	case filters > 1 && s.tookLast(d):
		// A broker may send a copy for each.
	case s.take(d, retained, in.Timing, time.Now(), report):
		if s.dirty = true; !isMark {
			s.last = d
			return &Delivery{
				Topic: d.Topic, Payload: d.Payload, Publisher: d.Publisher, Run: d.Run, Number: d.Index, Time: time.UnixMicro(d.Stamp).UTC(),
				QoS: packet.QoS, Retained: retained, Node: in.Node, Trust: in.Trust,
			}
		}
	}
	return nil
}

// filtersFor counts those that cover a topic.
func (s *Subscriber) filtersFor(topic string) (count int) {
	for _, filter := range s.config.Filters {
		if wire.MatchTopic(filter, topic) {
			count++
		}
	}
	return count
}

// hear takes a welcome or an answer. Anybody may write anything on their topics.
func (s *Subscriber) hear(payload []byte) {
	switch control, _ := wire.DecodeControl(payload); {
	case control.Welcome != nil:
		s.welcome(control.Welcome)
	case control.Answer != nil && control.Answer.ID == s.asked:
		for _, filter := range s.config.Filters {
			if slices.Contains(control.Answer.Ungranted, filter) && !slices.Contains(s.ungranted, filter) {
				s.report(Trouble{Kind: NoGrant, Topic: filter, Detail: "the node says that no StreamClient with this key may subscribe to any of it"})
			}
		}
		s.ungranted = control.Answer.Ungranted
	}
}

// welcome asks about the filters under each new plan, since a subscriber with no grant would otherwise just hear nothing.
func (s *Subscriber) welcome(welcome *wire.Welcome) {
	if in := s.learn(welcome); in != nil {
		clear(s.standings)
		ask(s.client, in, s.config.Key, wire.Ask{ID: s.asked, Subscribe: s.config.Filters}, 0)
	}
}
