package relaytest

import (
	"net"
	"sync"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"tidelock.dev/tidelock/wire"
)

// A Packet is one PUBLISH.
type Packet struct {
	Topic   string
	Payload []byte
	Retain  bool
}

// Meddle stands in front of a broker with no TLS, and makes a dishonest one of it for the clients that connect there with MQTT 3.1.1.
// Each message, in either direction, is replaced by those that change returns. That is given one at a time.
func Meddle(t testing.TB, broker *Broker, change func(Packet) []Packet) wire.Broker {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	m := &meddler{change: change}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", broker.Address)
			if err != nil {
				_ = client.Close()
				continue
			}
			go m.pass(client, upstream)
			go m.pass(upstream, client)
		}
	}()
	return wire.Broker{Scheme: "mqtt", Address: listener.Addr().String()}
}

type meddler struct {
	sync.Mutex
	change func(Packet) []Packet
}

// pass acknowledges messages itself, as it may give the other side more or fewer. A write that fails shows in the next read.
func (m *meddler) pass(from, to net.Conn) {
	defer func() { _, _ = from.Close(), to.Close() }()
	for id := uint16(0); ; {
		packet, err := packets.ReadPacket(from)
		if err != nil {
			return
		}
		m.Lock()
		switch p := packet.(type) {
		case *packets.PubackPacket:
		case *packets.PublishPacket:
			if p.Qos > 0 {
				_ = (&packets.PubackPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Puback}, MessageID: p.MessageID}).Write(from)
			}
			for _, changed := range m.change(Packet{p.TopicName, p.Payload, p.Retain}) {
				id = id%0xffff + 1
				p.MessageID, p.TopicName, p.Payload, p.Retain = id, changed.Topic, changed.Payload, changed.Retain
				_ = p.Write(to)
			}
		default:
			_ = packet.Write(to)
		}
		m.Unlock()
	}
}
