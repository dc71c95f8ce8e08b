package relay

import "fmt"

// A TroubleKind is one of the reports in docs/relay.md.
type TroubleKind string

// The kinds.
const (
	Gap        TroubleKind = "Gap"
	Quiet      TroubleKind = "Quiet"
	Forged     TroubleKind = "Forged"
	Misrouted  TroubleKind = "Misrouted"
	Repeated   TroubleKind = "Repeated"
	Old        TroubleKind = "Old"
	Revoked    TroubleKind = "Revoked"
	Unattested TroubleKind = "Unattested"
	// NoGrant is the node's word, which nothing proves, that the subscriber may have nothing of the filter in Topic.
	NoGrant TroubleKind = "NoGrant"
)

// A Trouble is something that a subscriber did not get, or did not take.
type Trouble struct {
	Kind TroubleKind
	// Node, Topic and Publisher are set as far as they are known. Of a Forged one, they are only what the broker says.
	Node, Topic, Publisher string
	// First and Count number the messages of a Gap. First is also the number of one that was not taken.
	First, Count uint64
	Detail       string
}

// String is fit for a terminal, whatever the broker has sent.
func (t Trouble) String() string {
	text := string(t.Kind)
	if t.Topic != "" {
		text += fmt.Sprintf(" on %.512q", t.Topic)
	}
	if t.Publisher != "" {
		text += " from " + t.Publisher
	}
	return text + ": " + t.Detail
}
