package wire

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Subscription is where a node's agent gets the rows of an unsealed source.
type Subscription struct {
	// URL is for ParseBroker, and Topic for ParseTopicPattern.
	URL   string `json:"url"`
	Topic string `json:"topic"`
}

// Unsealed reports whether the node itself reads the input, and so could forge it.
func (m *Manifest) Unsealed() bool {
	return slices.ContainsFunc(m.Sources, func(s Source) bool { return s.Unsealed })
}

// SubscriberKey is what an agent sends its subscriptions' rows under. Everybody knows it, so it proves nothing.
// It is there so that those rows take the same frames and the same audit as any others.
func SubscriberKey() *Secret { return SecretFromSeed(sha256.Sum256([]byte("tidelock/1 subscriber"))) }

// Subscribers returns the senders that a plan lists for its subscriptions. No StreamClient's name has a colon.
func (m *Manifest) Subscribers() (senders []Sender) {
	for i, source := range m.Sources {
		if source.Unsealed {
			senders = append(senders, Sender{Name: "mqtt:" + source.Name, Source: uint16(i), Key: SubscriberKey().Public()})
		}
	}
	return senders
}

// A Broker is the address of an MQTT server, in one spelling.
type Broker struct {
	// Scheme is mqtt, or mqtts for TLS.
	Scheme string
	// Address is HOST:PORT, in lower case. It is fit to be the name of a file.
	Address string
}

func (b Broker) String() string { return b.Scheme + "://" + b.Address }

// TLS reports whether connections to it are encrypted.
func (b Broker) TLS() bool { return b.Scheme == "mqtts" }

// ErrLoginInURL is ParseBroker's error for a URL with a user or a password.
var ErrLoginInURL = errors.New("holds a login")

var (
	hostName    = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,252}$`)
	brokerPorts = map[string]string{"mqtt": "1883", "mqtts": "8883"}
	// Other MQTT clients call the two schemes so.
	schemeAliases = map[string]string{"tcp": "mqtt", "ssl": "mqtts", "tls": "mqtts"}
)

// ParseBroker reads a URL. Its error completes a sentence about that URL, and never quotes it, as it may hold a secret.
func ParseBroker(text string) (Broker, error) {
	if strings.Contains(text, "@") { // a password with a slash in it would not parse as one
		return Broker{}, ErrLoginInURL
	}
	malformed := errors.New("must be a URL such as mqtt://broker or mqtts://broker:8883")
	parsed, err := url.Parse(text)
	if err != nil {
		return Broker{}, malformed
	}
	scheme, host := cmp.Or(schemeAliases[parsed.Scheme], parsed.Scheme), strings.ToLower(parsed.Hostname())
	port, err := strconv.ParseUint(cmp.Or(parsed.Port(), brokerPorts[scheme]), 10, 16)
	ip, _ := netip.ParseAddr(host)
	switch {
	case brokerPorts[scheme] == "" || err != nil || port == 0 || !hostName.MatchString(host) && (!ip.IsValid() || ip.Zone() != ""):
		return Broker{}, malformed
	case parsed.Path != "" && parsed.Path != "/" || strings.ContainsAny(text, "?#"):
		return Broker{}, errors.New("names only the broker, and the topic is a setting of its own")
	}
	return Broker{scheme, net.JoinHostPort(host, strconv.FormatUint(port, 10))}, nil
}

// WholeTopic is the name under which a field reads all of a message's topic, as $topic.
const WholeTopic = "topic"

const maxTopicPatternBytes = 1024

var namedLevel = regexp.MustCompile(`^\{([A-Za-z_][A-Za-z0-9_]*)\}$`)

// A TopicPattern is an MQTT topic filter in which a level such as {device} matches anything, and has a name.
type TopicPattern struct {
	filter string
	// names has one for each level: empty, unless it was in braces.
	names []string
}

// ParseTopicPattern reads a pattern. Its error completes a sentence about it.
func ParseTopicPattern(text string) (TopicPattern, error) {
	switch {
	case text == "" || len(text) > maxTopicPatternBytes:
		return TopicPattern{}, fmt.Errorf("must have 1 to %d bytes, as in tele/{device}/SENSOR", maxTopicPatternBytes)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return TopicPattern{}, errors.New("cannot hold a control character")
	case strings.HasPrefix(text, "$share/"):
		return TopicPattern{}, errors.New("cannot be a shared subscription, whose messages may go to another subscriber as well after a broken connection")
	}
	var p TopicPattern
	levels := strings.Split(text, "/")
	for i, level := range levels {
		name := ""
		switch match := namedLevel.FindStringSubmatch(level); {
		case match != nil && (match[1] == WholeTopic || slices.Contains(p.names, match[1])):
			return TopicPattern{}, fmt.Errorf("cannot call a level %s, as $%s is taken", level, match[1])
		case match != nil:
			levels[i], name = "+", match[1]
		case strings.ContainsAny(level, "{}"):
			return TopicPattern{}, errors.New("must have braces only round a whole level and a name, as in tele/{device}/SENSOR")
		case strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1):
			return TopicPattern{}, errors.New("must have + only as a whole level, and # only as the last")
		}
		p.names = append(p.names, name)
	}
	p.filter = strings.Join(levels, "/")
	return p, nil
}

// Filter returns what to subscribe to.
func (p TopicPattern) Filter() string { return p.filter }

// Match reports whether a topic fits the pattern.
func (p TopicPattern) Match(topic string) bool { return MatchTopic(p.filter, topic) }

// Reader returns how to get a field's from out of a matching topic. For one that does not start with $, that is nil.
func (p TopicPattern) Reader(from string) (func(topic string) string, error) {
	name, ofTopic := strings.CutPrefix(from, "$")
	switch index := slices.Index(p.names, name); {
	case !ofTopic:
		return nil, nil
	case name == WholeTopic:
		return func(topic string) string { return topic }, nil
	case name == "" || index < 0:
		return nil, fmt.Errorf("the topic has no level {%s} for %q to read", name, from)
	default:
		return func(topic string) (level string) {
			for range index + 1 {
				level, topic, _ = strings.Cut(topic, "/")
			}
			return level
		}, nil
	}
}
