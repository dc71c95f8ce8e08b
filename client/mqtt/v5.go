package mqtt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/eclipse/paho.golang/packets"
)

// Only one of each is ever under way, so their identifiers are fixed.
const subscribeID, unsubscribeID = 1, 2

type v5 struct{}

func (v5) connect(w io.Writer, config *Config) error {
	_, err := (&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: byte(V5), ClientID: config.ClientID, KeepAlive: keepAliveSeconds, CleanStart: config.Session == 0,
		UsernameFlag: config.Username != "", Username: config.Username, PasswordFlag: config.Password != "", Password: []byte(config.Password),
		// With a maximum packet size, the broker would drop larger messages unseen and uncounted.
		Properties: &packets.Properties{SessionExpiryInterval: new(uint32(config.Session.Seconds())), ReceiveMaximum: &config.Window},
	}).WriteTo(w)
	return err
}

func (v5) connack(body []byte, limits *limits) (bool, error) {
	if len(body) == 2 && body[1] != 0 { // the refusal of a broker that knows only 3.1.1
		return false, errVersion
	}
	answer := packets.Connack{Properties: &packets.Properties{}}
	switch err := answer.Unpack(bytes.NewBuffer(body)); {
	case err != nil:
		return false, malformed(err)
	case answer.ReasonCode == packets.ConnackUnsupportedProtocolVersion:
		return false, errVersion
	case answer.ReasonCode != packets.ConnackSuccess:
		return false, fmt.Errorf("the broker refuses the login: %s", reason(answer.Reason(), answer.ReasonCode))
	}
	if most := answer.Properties.ReceiveMaximum; most != nil && *most > 0 {
		limits.quota = min(limits.quota, int(*most))
	}
	if most := answer.Properties.MaximumPacketSize; most != nil {
		limits.packetBytes = int(min(*most, 1<<28))
	}
	return answer.SessionPresent, nil
}

func (v5) subscribe(w io.Writer, to []Subscription) error {
	const noRetained = 2
	request := &packets.Subscribe{PacketID: subscribeID, Properties: &packets.Properties{}}
	for _, s := range to {
		options := packets.SubOptions{Topic: s.Filter, QoS: s.QoS}
		if !s.Retained {
			options.RetainHandling = noRetained
		}
		request.Subscriptions = append(request.Subscriptions, options)
	}
	_, err := request.WriteTo(w)
	return err
}

func (v5) unsubscribe(w io.Writer, filter string) error {
	_, err := (&packets.Unsubscribe{PacketID: unsubscribeID, Properties: &packets.Properties{}, Topics: []string{filter}}).WriteTo(w)
	return err
}

func (v5) suback(body []byte) (byte, error) {
	answer := packets.Suback{Properties: &packets.Properties{}}
	if err := answer.Unpack(bytes.NewBuffer(body)); err != nil {
		return 0, malformed(err)
	}
	return granted(answer.Reasons)
}

func (v5) publish(p *Packet, body []byte) error {
	if publishBare(p, body) {
		return nil
	}
	message := packets.Publish{QoS: p.QoS, Properties: &packets.Properties{}}
	err := message.Unpack(bytes.NewBuffer(body))
	p.ID, p.Topic, p.Payload = message.PacketID, message.Topic, message.Payload
	return malformed(err)
}

// publishBare reads a message with no properties, as nearly all are. Paho would allocate over half a KiB for each.
func publishBare(p *Packet, body []byte) bool {
	if len(body) < 2 {
		return false
	}
	topicEnd := 2 + int(binary.BigEndian.Uint16(body))
	properties := topicEnd + 2*int(p.QoS) // after the identifier, which only QoS 1 has
	if properties >= len(body) || body[properties] != 0 {
		return false
	}
	if p.Topic, p.Payload = string(body[2:topicEnd]), body[properties+1:]; p.QoS > 0 {
		p.ID = binary.BigEndian.Uint16(body[topicEnd:])
	}
	return true
}

func disconnection(body []byte) error {
	if len(body) == 0 {
		return errHungUp
	}
	if body[0] == packets.DisconnectSessionTakenOver {
		return errors.New("another client has connected with the same identifier")
	}
	return fmt.Errorf("%w: %s", errHungUp, reason((&packets.Disconnect{ReasonCode: body[0]}).Reason(), body[0]))
}

// refusal reads what follows the identifier in an acknowledgement. MQTT 3.1.1 has nothing there.
func refusal(rest []byte) error {
	if len(rest) == 0 || rest[0] < packets.PubackUnspecifiedError {
		return nil
	}
	return fmt.Errorf("the broker refuses a message (%#x): %s", rest[0], (&packets.Puback{ReasonCode: rest[0]}).Reason())
}

// reason keeps the name of one of Paho's texts, which go on to quote the standard.
func reason(text string, code byte) string {
	name, _, _ := strings.Cut(text, " - ")
	return strings.TrimSpace(fmt.Sprintf("%s (%#x)", strings.ToLower(name), code))
}

func granted(codes []byte) (qos byte, err error) {
	if len(codes) == 0 || slices.Max(codes) > 1 {
		return 0, fmt.Errorf("the broker refuses the subscription (%#x); check its access list", codes)
	}
	return slices.Min(codes), nil
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the broker sent a malformed packet: %w", err)
}
