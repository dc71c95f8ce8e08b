package mqtt

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

type v311 struct{}

func (v311) connect(w io.Writer, config *Config) error {
	return (&packets.ConnectPacket{
		FixedHeader:  packets.FixedHeader{MessageType: packets.Connect},
		ProtocolName: "MQTT", ProtocolVersion: byte(V311), ClientIdentifier: config.ClientID, Keepalive: keepAliveSeconds, CleanSession: config.Session == 0,
		UsernameFlag: config.Username != "", Username: config.Username, PasswordFlag: config.Password != "", Password: []byte(config.Password),
	}).Write(w)
}

func (v311) connack(body []byte, _ *limits) (bool, error) {
	var answer packets.ConnackPacket
	if err := answer.Unpack(bytes.NewBuffer(body)); err != nil {
		return false, malformed(err)
	}
	if code := answer.ReturnCode; code != packets.Accepted {
		return false, fmt.Errorf("the broker refuses the login: %s", reason(strings.TrimPrefix(packets.ConnackReturnCodes[code], "Connection Refused: "), code))
	}
	return answer.SessionPresent, nil
}

func (v311) subscribe(w io.Writer, to []Subscription) error {
	request := &packets.SubscribePacket{FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1}, MessageID: subscribeID}
	for _, s := range to {
		request.Topics, request.Qoss = append(request.Topics, s.Filter), append(request.Qoss, s.QoS)
	}
	return request.Write(w)
}

func (v311) unsubscribe(w io.Writer, filter string) error {
	header := packets.FixedHeader{MessageType: packets.Unsubscribe, Qos: 1}
	return (&packets.UnsubscribePacket{FixedHeader: header, MessageID: unsubscribeID, Topics: []string{filter}}).Write(w)
}

func (v311) suback(body []byte) (byte, error) {
	var answer packets.SubackPacket
	if err := answer.Unpack(bytes.NewBuffer(body)); err != nil {
		return 0, malformed(err)
	}
	return granted(answer.ReturnCodes)
}

func (v311) publish(p *Packet, body []byte) error {
	message := packets.PublishPacket{FixedHeader: packets.FixedHeader{Qos: p.QoS, RemainingLength: len(body)}}
	err := message.Unpack(bytes.NewBuffer(body))
	p.ID, p.Topic, p.Payload = message.MessageID, message.TopicName, message.Payload
	return malformed(err)
}
