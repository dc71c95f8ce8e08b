package wire

import (
	"errors"
	"fmt"
)

// A Control is any message between a sender and a node that is not a frame. Exactly one field is set.
//
// None of it is trusted. What matters in it is signed, and a node that lies in the rest can only
// lose its own results.
type Control struct {
	// From the sender, in this order, before its frames.
	Knock *Knock `json:"knock,omitempty"`
	Join  *Join  `json:"join,omitempty"`
	// Sync asks for a checkpoint soon, because the sender's buffer is filling or it wants to exit.
	Sync bool `json:"sync,omitempty"`
	// Live changes what the Join said.
	Live *bool `json:"live,omitempty"`

	// From the node.
	Welcome *Welcome `json:"welcome,omitempty"`
	Ack     *Ack     `json:"ack,omitempty"`
	Refusal *Refusal `json:"refusal,omitempty"`

	// Between a relay's clients and its node, through the broker. The node also gives a Welcome.
	Ask    *Ask    `json:"ask,omitempty"`
	Answer *Answer `json:"answer,omitempty"`
}

// A Knock asks for a pipeline's certificate and plan.
type Knock struct {
	// Pipeline is "namespace/name".
	Pipeline string `json:"pipeline"`
}

// A Welcome answers a Knock.
type Welcome struct {
	Certificate []byte `json:"certificate"`
	Plan        []byte `json:"plan"`
}

// Open checks that the fleet key signed both, and that the certificate is for this plan. The caller checks that it has not expired.
func (w *Welcome) Open(fleet Public) (Certificate, *Plan, error) {
	certificate, err := Open[Certificate](fleet, w.Certificate)
	var plan *Plan
	if err == nil {
		plan, err = OpenPlan(fleet, w.Plan)
	}
	switch {
	case errors.Is(err, ErrSignature):
		err = fmt.Errorf("%w: the node belongs to another fleet, or the fleet key given here is wrong", err)
	case err == nil && (certificate.Revoked || certificate.Plan != DigestOfSigned(w.Plan)):
		err = errors.New("the node showed a certificate that does not cover its plan")
	}
	return certificate, plan, err
}

// A Join brings a hello, and an Offer that the same sender has signed.
type Join struct {
	UID   string `json:"uid"`
	Hello []byte `json:"hello"`
	Offer []byte `json:"offer"`
	// Live says that the sender's watermark follows its clock, so that it is not idle while its frames come.
	Live bool `json:"live,omitempty"`
	// Followed says that a later incarnation has begun, and will join once this one has ended.
	Followed bool `json:"followed,omitempty"`
}

// An Offer is of an incarnation's frames from First on: the node has acknowledged those before it.
// It is signed so that a bystander who repeats a hello cannot have the node give frames up for lost.
type Offer struct {
	Instance
	Incarnation ID     `json:"incarnation"`
	First       uint64 `json:"first"`
}

func (Offer) kind() Kind { return KindOffer }

// An Ack answers a Join, and later reports progress.
type Ack struct {
	// Next is the frame that the node needs next. The sender may run FrameCredit frames ahead of it.
	Next uint64 `json:"next"`
	// Frames before Durable are in a checkpoint, and the sender may drop them.
	Durable uint64 `json:"durable"`
}

// FrameCredit is how many frames a sender may have sent that the node has not yet ingested.
const FrameCredit = 32

// A Refusal ends a connection. Unless it is Final, the sender should knock again.
type Refusal struct {
	Message string `json:"message"`
	Final   bool   `json:"final,omitempty"`
}

// MaxMessageBytes bounds what either side takes from ZeroMQ. The largest message is a Welcome.
const MaxMessageBytes = 512 << 10

// Encode returns the message's bytes.
func (c Control) Encode() []byte { return encodeJSON(KindControl, c) }

// DecodeControl reads a control message.
func DecodeControl(document []byte) (control Control, err error) {
	err = decodeJSON(KindControl, document, &control)
	return control, err
}
