package mqtt

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
)

// One message that the broker hangs up on would come again after each reconnection, and so stop a relay for good.
func TestARelayRefusesTheTopicsThatMosquittoHangsUpOn(t *testing.T) {
	address := plainMosquitto(t)
	// Kubernetes' longest names, and so the most that a relay puts before a topic.
	prefix := wire.RelayTopics{Namespace: strings.Repeat("n", 63), Name: strings.Repeat("r", 253), Node: strings.Repeat("e", 253)}.Out(wire.ID{})

	fit := []string{strings.Repeat("/", wire.MaxTopicLevels-1), strings.Repeat("x", wire.MaxTopicBytes), "a/$b"}
	unfit := []string{"\xff", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", strings.Repeat("/", 200)}
	var several []byte
	for r := range rune(utf8.MaxRune + 1) {
		switch {
		case !utf8.ValidRune(r) || r == '/':
		case wire.CheckTopic("a"+string(r)) != nil:
			unfit = append(unfit, "a"+string(r))
		default:
			if several = utf8.AppendRune(several, r); len(several) > 500 {
				fit, several = append(fit, string(several)), nil
			}
		}
	}
	fit = append(fit, string(several))

	for _, topic := range fit {
		check(t, wire.CheckTopic(topic))
	}
	if !survives(t, address, prefix, fit...) {
		t.Error("Mosquitto hung up on a topic that a relay carries")
	}
	for _, topic := range unfit {
		if err := wire.CheckTopic(topic); err == nil || survives(t, address, prefix, topic) {
			t.Errorf("a relay and Mosquitto do not both refuse %q: %v", topic, err)
		}
	}
}

func plainMosquitto(t *testing.T) (address string) {
	folder, address := t.TempDir(), program.FreeAddress(t)
	self, err := user.Current()
	check(t, err)
	host, port, _ := net.SplitHostPort(address)
	config := fmt.Appendf(nil, "user %s\nlistener %s %s\nallow_anonymous true\n", self.Username, port, host)
	check(t, os.WriteFile(filepath.Join(folder, "mosquitto.conf"), config, 0o600))
	broker := program.Debian(t, folder, "mosquitto", "-c", "mosquitto.conf")
	program.Eventually(t, "Mosquitto runs", func() (string, bool) { return broker.Stderr(), strings.Contains(broker.Stderr(), "running") })
	return address
}

// survives publishes on each topic, with no client to check it first, and reports whether a ping is then answered.
func survives(t *testing.T, address, prefix string, topics ...string) bool {
	connection, err := net.Dial("tcp", address)
	check(t, err)
	defer func() { _ = connection.Close() }()
	check(t, connection.SetDeadline(time.Now().Add(time.Minute)))
	const connect, publish, pingreq = "\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00", 0x30, "\xc0\x00"
	sent := []byte(connect)
	for _, topic := range topics {
		size := len(prefix) + len(topic)
		sent = binary.AppendUvarint(append(sent, publish), uint64(2+size))
		sent = append(binary.BigEndian.AppendUint16(sent, uint16(size)), prefix+topic...)
	}
	if _, err := connection.Write(append(sent, pingreq...)); err != nil {
		return false
	}
	const connackAndPingresp = "\x20\x02\x00\x00\xd0\x00"
	answers := make([]byte, len(connackAndPingresp))
	_, err = io.ReadFull(connection, answers)
	return err == nil && string(answers) == connackAndPingresp
}
