package mqtt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/wire"
)

func reading(d dialect, stream []byte) *Conn {
	return &Conn{in: bufio.NewReader(bytes.NewReader(stream)), dialect: d, maxBytes: 64}
}

func packet(first byte, body string) []byte {
	return append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
}

// head is the topic "t" and the identifier 7.
const head = "\x00\x01t\x00\x07"

func TestAnOddMessageCanStillBeAcknowledged(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for name, test := range map[string]struct {
		dialect    dialect
		body       string
		kept, size int
	}{
		"a long payload in 3.1.1": {v311{}, head + long, 59, 1000},
		"a long payload":          {v5{}, head + "\x00" + long, 58, 1000},
		"an unknown property":     {v5{}, head + "\x02\x7f\x00{}", 0, 10},
		"long properties":         {v5{}, head + "\xeb\x07\x03\x03\xe8" + long, 0, 1010},
	} {
		c := reading(test.dialect, slices.Concat(packet(0x3a, test.body), packet(0xd0, "")))
		p, err := c.Read()
		if err != nil || p.Topic != "t" || p.ID != 7 || !p.Again || len(p.Payload) != test.kept || p.Size != test.size {
			t.Errorf("%s: %+v, %v", name, p, err)
		}
		if p, err := c.Read(); err != nil || p.Kind != Pong {
			t.Errorf("after %s: %+v, %v", name, p, err)
		}
	}
}

func TestDialFallsBackTo311(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			if _, body, _, err := (&Conn{in: bufio.NewReader(socket), maxBytes: 64}).frame(); err == nil {
				_, _ = io.WriteString(socket, map[Version]string{V5: "\x20\x02\x00\x01", V311: "\x20\x02\x01\x00"}[Version(body[len("..MQTT")])])
			}
			_ = socket.Close()
		}
	}()
	config := Config{Broker: wire.Broker{Scheme: "mqtt", Address: listener.Addr().String()}, Window: 1}
	c, err := Dial(t.Context(), config)
	if err != nil || c.Version != V311 || !c.Resumed {
		t.Fatalf("%+v, %v", c, err)
	}
	c.Close()
	config.Version = V5
	if _, err := Dial(t.Context(), config); !errors.Is(err, errVersion) {
		t.Errorf("with only version 5: %v", err)
	}
}

// FuzzRead sees that nothing a broker sends causes a panic, or is kept past the limit.
func FuzzRead(f *testing.F) {
	f.Add(slices.Concat(packet(0x90, "\x00\x01\x00\x01"), packet(0x32, head+"\x07\x26\x00\x01k\x00\x01v{}"), packet(0xe0, "\x8e")))
	f.Add([]byte("\x30\xff\xff\xff\x7f"))
	f.Add([]byte("\x01\x00\x03\x21\x00\x14"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		for _, d := range []dialect{v311{}, v5{}} {
			_, _ = d.connack(stream, new(limits))
			c := reading(d, stream)
			for p, err := c.Read(); err == nil; p, err = c.Read() {
				if len(p.Topic)+len(p.Payload) > c.maxBytes || p.Size < len(p.Payload) {
					t.Fatalf("%+v", p)
				}
			}
		}
	})
}
