package mqtt

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
)

// A broker is Mosquitto, with no limit to its queues, so that a slow subscriber loses nothing.
type broker struct {
	b *testing.B
	wire.Broker
}

func newBroker(b *testing.B) *broker {
	folder, address := b.TempDir(), program.FreeAddress(b)
	host, port, _ := net.SplitHostPort(address)
	config := fmt.Appendf(nil, "listener %s %s\nallow_anonymous true\nmax_queued_messages 0\n", port, host)
	check(b, os.WriteFile(filepath.Join(folder, "mosquitto.conf"), config, 0o600))
	process := program.Debian(b, folder, "mosquitto", "-c", "mosquitto.conf")
	program.Eventually(b, "Mosquitto runs", func() (string, bool) { return process.Stderr(), strings.Contains(process.Stderr(), "running") })
	parsed, err := wire.ParseBroker("mqtt://" + address)
	check(b, err)
	return &broker{b, parsed}
}

// readings returns packets at QoS 1 such as Tasmota's plugs send, and one more that closes the last window.
// They are encoded beforehand, since real devices have their own processors.
func readings(prefix string, start time.Time) []byte {
	var all bytes.Buffer
	for i := range messages + 1 {
		at := start.Add(time.Duration(i) * time.Second / windowMessages).UTC().Format("2006-01-02T15:04:05.000")
		packet := packets.PublishPacket{
			FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: 1}, MessageID: uint16(1 + i%0xffff),
			TopicName: fmt.Sprintf("%s/plug-%d/SENSOR", prefix, i%devices),
			Payload:   fmt.Appendf(nil, `{"Time":%q,"ENERGY":{"Total":%.3f,"Power":%d,"Voltage":%d,"Current":%.3f}}`, at, float64(i)/7, i%2000, 220+i%20, float64(i%2000)/230),
		}
		_ = packet.Write(&all) // a buffer takes all
	}
	return all.Bytes()
}

// publish returns the time from the first packet until await has returned.
func (m *broker) publish(encoded []byte, await func()) time.Duration {
	conn, err := net.Dial("tcp", m.Address)
	check(m.b, err)
	defer func() { check(m.b, conn.Close()) }()
	login := packets.ConnectPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: byte(mqtt.V311), CleanSession: true}
	check(m.b, login.Write(conn))
	_, err = packets.ReadPacket(conn)
	check(m.b, err)

	began := time.Now()
	// If either fails, await misses messages.
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	go func() { _, _ = conn.Write(encoded) }()
	await()
	return time.Since(began)
}

// subscribe returns a function that reads and acknowledges the messages, with as many in flight as a node asks for.
func (m *broker) subscribe(filter string) (await func()) {
	conn, err := mqtt.Dial(m.b.Context(), mqtt.Config{Broker: m.Broker, ClientID: "plain", Window: 1 << 15, MaxPayloadBytes: 1 << 10})
	check(m.b, err)
	check(m.b, conn.Subscribe(filter))
	check(m.b, conn.Flush())
	_, err = conn.Read()
	check(m.b, err)
	return func() {
		defer conn.Close()
		defer time.AfterFunc(program.Patience, conn.Close).Stop()
		for range messages + 1 {
			packet, err := conn.Read()
			check(m.b, err)
			conn.Ack(packet.ID) // they go out whenever the buffer is full
		}
	}
}
