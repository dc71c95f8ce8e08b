package wire

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"slices"
)

const (
	// MaxPayloadBytes bounds what a relay carries in one message.
	MaxPayloadBytes = 120 << 10
	// MaxPacketBytes adds all that goes round that.
	MaxPacketBytes = MaxPayloadBytes + 2048

	labelLetter   = "tidelock/1 letter"
	labelDelivery = "tidelock/1 delivery"
)

// MessageFlags say what kind of message one is.
type MessageFlags uint8

// The flags.
const (
	// AtLeastOnce is MQTT's QoS 1. All messages of a run have one QoS, as a broker keeps no order between the two.
	AtLeastOnce MessageFlags = 1 << iota
	Retain
	// Mark is a message with nothing for people. It says how many the run has had on its topic, so that a loss of the last one shows.
	Mark
	// ClosesTopic is on the run's last mark for that topic, and EndsRun on each mark that no message follows.
	ClosesTopic
	EndsRun
)

// Has reports whether a flag is set.
func (f MessageFlags) Has(flag MessageFlags) bool { return f&flag != 0 }

// QoS is what the message travels with.
func (f MessageFlags) QoS() byte { return byte(f & AtLeastOnce) }

// A Message is what a publisher seals to a relay. A run is to a publisher what an incarnation is to a sender.
type Message struct {
	// Sequence counts all of the run's messages and marks. Revision is as in a frame.
	Sequence, Revision uint64
	Flags              MessageFlags
	// Index is how many messages the run has had on this topic before. Each subscriber is due them all.
	Index uint64
	Topic string

	// Only these two are hidden from the host. Stamp is the publisher's clock.
	Stamp   int64
	Payload []byte
}

// PublisherHello returns the hello of a publisher's run. A publisher does not know its own name, and gives its key's fingerprint as the schema.
func PublisherHello(publisher Public, incarnation ID, started int64) Hello {
	return Hello{Schema: publisher.digest(), Incarnation: incarnation, Started: started}
}

// Client returns the ClientID that a publisher's hello claims.
func (h Hello) Client() ID { return ID(h.Schema[:]) }

// RunOf returns what the TA calls the run of a publisher's hello. A new key leaves it as it is, and no other publisher can have the same.
func RunOf(hello []byte) ID {
	digest := sha256.Sum256(hello[:max(0, len(hello)-wrappedBytes-signatureBytes)])
	return ID(digest[:])
}

// Publish seals the session's next message, whatever its Sequence says. The packet has the hello too, so it needs none before it.
func (s *Session) Publish(m Message) []byte {
	e := slices.Grow(begin(KindMessage), 64+len(m.Topic)+len(m.Payload))
	e.u64(s.next)
	e.u64(m.Revision)
	e.u8(uint8(m.Flags))
	e.u64(m.Index)
	e.text(m.Topic)
	header := slices.Clone(e)
	e.i64(m.Stamp)
	e.raw(m.Payload)
	s.next++
	return Packet(s.Hello, s.aead.Seal(e[:len(header)], nonce(s.next-1, 0), e[len(header):], header))
}

// SplitPacket returns the two documents of a relay's MQTT payload: a hello and a message, or a letter and a delivery.
func SplitPacket(packet []byte) (key, sealed []byte, err error) {
	d := body(KindBundle, packet)
	key, sealed = d.blob(), d.blob()
	return key, sealed, d.end(KindBundle)
}

// Packet undoes SplitPacket.
func Packet(key, sealed []byte) []byte {
	packet, _ := EncodeBundle([][]byte{key, sealed})
	return packet
}

// DecodeMessageHeader reads all of a message that is in the clear. Its Payload is still sealed, and shows only the size.
func DecodeMessageHeader(document []byte) (Message, error) {
	d := body(KindMessage, document)
	m := d.messageHeader()
	d.take(8)
	if m.Payload = d.take(len(d.rest) - tagBytes); len(m.Payload) > MaxPayloadBytes {
		d.fail("it is too large")
	}
	d.take(tagBytes)
	return m, d.end(KindMessage)
}

func (d *decoder) messageHeader() Message {
	m := Message{Sequence: d.u64(), Revision: d.u64(), Flags: MessageFlags(d.u8()), Index: d.u64(), Topic: d.text()}
	if err := CheckTopic(m.Topic); err != nil {
		d.fail("its topic " + err.Error())
	}
	return m
}

// ticketBytes is the size of a ticket, which only a TA reads.
const ticketBytes = headerBytes + len(ID{}) + len(Key{}) + 24 + tagBytes

// IssueDocument is that of CommandIssue. Only a publisher's has a hello.
func IssueDocument(pass, hello []byte) []byte {
	e := encoder(slices.Clip(pass))
	e.blob(hello)
	return e
}

// Issued reads the answer of CommandIssue. Only a subscriber's has a letter.
func (r Reply) Issued() (ticket, letter []byte) {
	d := &decoder{rest: r.Answer}
	return d.take(ticketBytes), d.rest
}

// A Letter brings a subscriber the key of its deliveries. The instance signs it, so nobody else can make one up.
type Letter struct {
	key Key
	// aead is for the deliveries of one lane.
	lane ID
	aead cipher.AEAD
}

// OpenLetter checks a letter's signature, and takes out its key.
func OpenLetter(instance Public, subscriber *Secret, document []byte) (*Letter, error) {
	d := body(KindLetter, signedPart(document))
	var wrapped Wrapped
	id := d.take(len(ID{}))
	d.fill(wrapped[:])
	if err := d.end(KindLetter); err != nil {
		return nil, err
	}
	if err := instance.Verify(document); err != nil {
		return nil, err
	}
	key, err := subscriber.unwrap(labelLetter, id, wrapped)
	if err != nil {
		return nil, err
	}
	return &Letter{key: key}, nil
}

// A Delivery is a message as the TA has sealed it for one subscriber.
type Delivery struct {
	// PlanRevision is the one that the TA held, and Grant what let the publisher publish under it.
	PlanRevision uint64
	Grant        Digest
	Publisher    string
	Run          ID
	// Started is the publisher's clock when the run began.
	Started int64
	Message
}

// Open decrypts a delivery. It takes one caller at a time.
func (l *Letter) Open(document []byte) (Delivery, error) {
	d := body(KindDelivery, document)
	var lane ID
	d.fill(lane[:])
	number, sealed := d.u64(), d.take(len(d.rest))
	if err := d.end(KindDelivery); err != nil {
		return Delivery{}, err
	}
	if l.aead == nil || l.lane != lane {
		l.lane, l.aead = lane, Key(must(hkdf.Key(sha256.New, l.key[:], nil, labelDelivery+string(lane[:]), len(Key{})))).aead()
	}
	plain, err := l.aead.Open(nil, nonce(number, 0), sealed, document[:len(document)-len(sealed)])
	if err != nil {
		return Delivery{}, fmt.Errorf("the %v %w", KindDelivery, ErrSeal)
	}

	d = &decoder{rest: plain}
	delivery := Delivery{PlanRevision: d.u64()}
	d.fill(delivery.Run[:])
	delivery.Started = d.i64()
	d.fill(delivery.Grant[:])
	if delivery.Publisher = d.text(); d.fault == "" {
		d = body(KindMessage, d.rest)
	}
	delivery.Message = d.messageHeader()
	delivery.Stamp, delivery.Payload = d.i64(), d.take(len(d.rest))
	return delivery, d.end(KindDelivery)
}
