package relay

import (
	"context"
	"fmt"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
)

// askAgainAfter is how long a question to a node waits for its answer, which a broker that restarts may lose.
const askAgainAfter = 2 * time.Second

func ask(client *mqtt.Client, to *instance, key *wire.Secret, question wire.Ask, qos byte) {
	client.Publish(mqtt.Message{Topic: to.plan.RelayTopics().In(key.Public().ClientID()), Payload: wire.Control{Ask: &question}.Encode(), QoS: qos})
	client.Flush()
}

// A subscriber takes its packets in order, and a broker sends it only so many ahead. So what it must know before it can take
// the next, it finds out on a connection of its own.

// aside passes what the broker has on a filter to hear, until that is content. again is called once it is subscribed, and after each pause.
func (s *Subscriber) aside(ctx context.Context, to mqtt.Subscription, again func(*mqtt.Client) (stop bool), hear func(wire.Control) (content bool)) error {
	client := s.config.client(mqtt.Config{ClientID: randomName()}, to)
	defer client.Close()
	if err := client.Connect(ctx); err != nil && !s.begun {
		return fmt.Errorf("%s: %w", s.config.Broker, err)
	}
	for due := time.Now().Add(askAgainAfter); ; {
		began := time.Now()
		packet, err := client.Read(ctx, time.Until(due))
		if s.waited += time.Since(began); err != nil {
			return err
		}
		if control, _ := wire.DecodeControl(packet.Payload); hear(control) {
			return nil
		}
		if packet.Kind == mqtt.Suback || time.Now().After(due) {
			if due = time.Now().Add(askAgainAfter); again(client) {
				return nil
			}
		}
	}
}

// tellAfter reports once that the held packet has waited for so long.
func (s *Subscriber) tellAfter(wait time.Duration, node, why string) {
	if s.waited >= wait && !s.told {
		s.told = true
		s.report(Trouble{Kind: Unattested, Node: node, Detail: why + "; messages wait"})
	}
}

// attest waits until this node, or with "" any node, has a valid certificate. It gives up soon on one node while another has one.
func (s *Subscriber) attest(ctx context.Context, node string) error {
	err := s.aside(ctx, mqtt.Subscription{Filter: s.topics.Welcome(), Retained: true}, func(*mqtt.Client) bool {
		_, why := s.valid()
		if why != nil && s.begun {
			s.tellAfter(askAgainAfter, node, why.Error())
		}
		return s.waited >= askAgainAfter && why == nil
	}, func(control wire.Control) bool {
		if control.Welcome != nil {
			s.welcome(control.Welcome)
		}
		_, why := s.valid()
		return why == nil && (node == "" || s.lapseOf(node) == nil)
	})
	if _, why := s.valid(); err != nil && why != nil && ctx.Err() != nil {
		return fmt.Errorf("%w (%w)", why, err)
	}
	return err
}

// A nodesGrant is a publisher's, as one node's messages name it. Nothing proves a node's word that a grant is gone, so that counts for no other.
type nodesGrant struct {
	node  string
	grant wire.Digest
}

// A standing says whether a grant is in the access list, until the certificate that shows it expires.
type standing struct {
	listed bool
	until  time.Time
}

// confirm asks the nodes whether a publisher's grant is still listed. Any may prove that it is. That it is not, another node can say
// only once this one has had its time. It also returns, with no standing, once none of them is valid.
func (s *Subscriber) confirm(ctx context.Context, of nodesGrant) error {
	question := wire.Ask{ID: randomID(), Grant: of.grant}
	return s.aside(ctx, mqtt.Subscription{Filter: s.topics.Answers(s.id)}, func(client *mqtt.Client) bool {
		s.tellAfter(2*askAgainAfter, of.node, "no node has said whether the publisher of an older revision's message still has its grant")
		valid, why := s.valid()
		for _, in := range valid {
			ask(client, in, s.config.Key, question, 0)
		}
		return why != nil
	}, func(control wire.Control) bool {
		answer := control.Answer
		if answer == nil || answer.ID != question.ID || answer.Welcome == nil {
			return false
		}
		s.welcome(answer.Welcome)
		in, err := s.check(answer.Welcome)
		if err != nil || in.lapse() != nil || in.Plan != s.nodes[in.Node].Plan {
			return false
		}
		listed := answer.Listed && wire.ProofRoot(of.grant, answer.Proof) == in.plan.Access
		if !listed && in.Node != of.node && s.waited < askAgainAfter {
			return false
		}
		s.standings[of] = standing{listed, in.Expires()}
		return true
	})
}
