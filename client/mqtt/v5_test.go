package mqtt

import (
	"bytes"
	"testing"

	"github.com/eclipse/paho.golang/packets"
)

func TestABareMessageIsReadAsPahoReadsIt(t *testing.T) {
	for name, test := range map[string]struct {
		qos  byte
		body string
		// bareFrom is the shortest prefix that is a whole message with no properties.
		bareFrom int
	}{
		"at QoS 0":        {0, "\x00\x03a/b\x00\x00{}", 6},
		"at QoS 1":        {1, "\x00\x03a/b\x01\x02\x00\x00{}", 8},
		"with a property": {1, "\x00\x03a/b\x01\x02\x02\x01\x00{}", 99},
	} {
		for length := range len(test.body) + 1 {
			body, got := []byte(test.body[:length]), Packet{QoS: test.qos}
			if bare := publishBare(&got, body); bare != (length >= test.bareFrom) {
				t.Fatalf("%s, cut at %d: bare is %v", name, length, bare)
			} else if !bare {
				continue
			}
			want := packets.Publish{QoS: test.qos, Properties: &packets.Properties{}}
			if err := want.Unpack(bytes.NewBuffer(body)); err != nil || got.Topic != want.Topic || got.ID != want.PacketID || !bytes.Equal(got.Payload, want.Payload) {
				t.Errorf("%s, cut at %d: got %+v, want %v and %v", name, length, got, &want, err)
			}
		}
	}
}
