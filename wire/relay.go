package wire

import (
	"strings"
	"time"
)

// A Relay is the part of a manifest that makes its plan a relay's. Such a plan has no window, senders or readers:
// its clients are in an AccessList.
type Relay struct {
	// Broker is for ParseBroker.
	Broker string   `json:"broker"`
	Topics []string `json:"topics"`
	// Pages is how many the access list travels in.
	Pages int `json:"pages"`
	// RevokeWithin bounds the lifetime of the instance's certificates.
	RevokeWithin time.Duration `json:"revokeWithin"`
	// RotateKeysEvery is how long publishers and the node seal under one key.
	RotateKeysEvery time.Duration `json:"rotateKeysEvery"`
}

// RelayPrefix goes before a relay's name wherever a pipeline's could stand, since the two may share one.
const RelayPrefix = "relay/"

// IsRelay reports whether what Manifest.Pipeline has returned names a relay.
func IsRelay(pipeline string) bool {
	_, name, _ := strings.Cut(pipeline, "/")
	return strings.HasPrefix(name, RelayPrefix)
}

// RelayProgram returns the program of every relay. It has nothing to compute.
func RelayProgram() Program {
	stage := Stage{FromSource: true, Ops: []Op{{Code: OpColumn}}, Sink: Sink{Columns: []Cell{{Type: Time}}}}
	return Program{Sources: []Layout{{}}, Stages: []Stage{stage}}
}

// For returns the timing of an instance's certificates. They must outlast one missed attestation, whatever a relay asks for.
func (t Timing) For(manifest *Manifest) Timing {
	if manifest.Relay != nil {
		t.CertificateLifetime = min(t.CertificateLifetime, max(manifest.Relay.RevokeWithin, 2*t.AttestEvery))
	}
	return t
}

// Rest is how long a publisher leaves between the marks of a topic that stays idle. The first comes a Heartbeat after its last
// message. More would fill the queue that a broker keeps for a subscriber which is away.
func (t Timing) Rest() time.Duration { return 10 * t.QuietAfter }

// QuietSince returns how long after a message with these flags its publisher must be heard again.
func (t Timing) QuietSince(last MessageFlags) time.Duration {
	if last.Has(Mark) {
		return t.Rest() + t.QuietAfter
	}
	return t.QuietAfter
}

// ClientID is what a relay's topics call the holder of this key: the first half of its fingerprint.
func (p Public) ClientID() ID {
	digest := p.digest()
	return ID(digest[:])
}

// RelayTopics names what one instance of a relay has at its broker. With the node "+", it gives filters for all instances.
type RelayTopics struct{ Namespace, Name, Node string }

// RelayTopics returns those of a relay's plan.
func (p *Plan) RelayTopics() RelayTopics {
	return RelayTopics{p.Manifest.Namespace, p.Manifest.Name, p.Node}
}

func (t RelayTopics) root() string { return "tidelock/" + t.Namespace + "/" + t.Name + "/" + t.Node }

// Welcome holds the instance's Welcome, retained.
func (t RelayTopics) Welcome() string { return t.root() + "/welcome" }

// In takes a client's messages and questions to the node.
func (t RelayTopics) In(client ID) string { return t.root() + "/in/" + client.String() }

// AllIn matches every In.
func (t RelayTopics) AllIn() string { return t.root() + "/in/+" }

// Answers brings a client the node's answers and refusals.
func (t RelayTopics) Answers(client ID) string { return t.root() + "/answers/" + client.String() }

// Out is followed by a message's own topic, and brings it to one subscriber.
func (t RelayTopics) Out(client ID) string { return t.root() + "/out/" + client.String() + "/" }

// An Ask is a client's question to a relay's node. It is answered after all that the client sent before it.
type Ask struct {
	ID ID `json:"id"`
	// Subscribe, if it is set, asks which of these filters the client has no grant for.
	Subscribe []string `json:"subscribe,omitempty"`
	// Grant, if it is set, asks for the proof that it is in the access list.
	Grant Digest `json:"grant,omitzero"`
}

// An Answer is to an Ask, or with Refused to a message. Only a Welcome and a Proof can be checked.
type Answer struct {
	// ID is that of the Ask, or the incarnation of the message.
	ID        ID       `json:"id"`
	Ungranted []string `json:"ungranted,omitempty"`
	// Welcome is set for an Ask about a grant. Proof leads to its plan's root, if the grant is Listed.
	Welcome *Welcome `json:"welcome,omitempty"`
	Listed  bool     `json:"listed,omitempty"`
	Proof   []Digest `json:"proof,omitempty"`
	// Refused is why a message on Topic was not relayed. Mark says that it was only a mark.
	Refused string `json:"refused,omitempty"`
	Topic   string `json:"topic,omitempty"`
	Mark    bool   `json:"mark,omitempty"`
}

// The reasons for refusing a message.
const (
	RefusedNoGrant     = "no_grant"
	RefusedUnauthentic = "unauthentic"
	RefusedOutdated    = "outdated"
	RefusedMalformed   = "malformed"
)
