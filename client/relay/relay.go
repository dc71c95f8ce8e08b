// Package relay publishes and subscribes through a StreamRelay. It is trusted, and expects anything of the broker and the node.
// See docs/relay.md.
package relay

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"tidelock.dev/tidelock/client/login"
	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
)

// Config says which relay to use, and as whom.
type Config struct {
	Broker wire.Broker
	// Login is for the broker. Its files are read again for each connection.
	Login login.Login
	// Version, if set, is the only one of MQTT to try.
	Version mqtt.Version
	// ClientID names the connection at the broker. It need not be set.
	ClientID string

	// Relay is "namespace/name". Node, if set, is the only one of its nodes to use.
	Relay, Node string
	Fleet       wire.Public
	// Key is that of a StreamClient.
	Key *wire.Secret
	// Notice, if set, is told of trouble with the broker, which the client outlasts. It must not call the client.
	Notice func(string)
}

// A Message is what a publisher gives.
type Message struct {
	Topic   string
	Payload []byte
	// QoS is 0 or 1.
	QoS    byte
	Retain bool
}

var objectName = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$`)

// topics checks the configuration, and returns the topics of the nodes that it allows.
func (c *Config) topics() (wire.RelayTopics, error) {
	namespace, name, _ := strings.Cut(c.Relay, "/")
	switch {
	case !objectName.MatchString(namespace) || !objectName.MatchString(name):
		return wire.RelayTopics{}, fmt.Errorf("%q is not a relay's namespace/name", c.Relay)
	case c.Node != "" && !objectName.MatchString(c.Node):
		return wire.RelayTopics{}, fmt.Errorf("%q is not a node's name", c.Node)
	case c.Key == nil || c.Fleet == wire.Public{}:
		return wire.RelayTopics{}, errors.New("a relay's client needs its own key, and the fleet's")
	}
	return wire.RelayTopics{Namespace: namespace, Name: name, Node: cmp.Or(c.Node, "+")}, nil
}

func checkQoS(qos byte) error {
	if qos > 1 {
		return fmt.Errorf("a relay has QoS 0 and 1, and not %d", qos)
	}
	return nil
}

// randomName has the 23 bytes that every broker takes.
func randomName() string { return "tidelock" + rand.Text()[:15] }

func randomID() (id wire.ID) {
	rand.Read(id[:])
	return id
}

// client returns one that has yet to connect.
func (c *Config) client(session mqtt.Config, subscriptions ...mqtt.Subscription) *mqtt.Client {
	session.Broker, session.Version, session.MaxPayloadBytes = c.Broker, c.Version, wire.MaxPacketBytes
	session.Window = cmp.Or(session.Window, 1024)
	var said string
	return &mqtt.Client{
		Config: func() (mqtt.Config, error) { return session.With(c.Login) }, Subscriptions: subscriptions,
		Refused: func(err error) { c.notice(err.Error()) },
		Trouble: func(err error) {
			if line := fmt.Sprintf("%s: %v; trying again", c.Broker, err); line != said {
				said = line
				c.notice(line)
			}
		},
	}
}

func (c *Config) notice(line string) {
	if c.Notice != nil {
		c.Notice(line)
	}
}

// nodeOf returns the node in one of a relay's topics, what follows it, and what follows the client's ID.
func nodeOf(topic string) (node, kind, rest string) {
	levels := append(strings.SplitN(topic, "/", 7), "", "", "", "", "", "")
	return levels[3], levels[4], levels[6]
}
