// Package mqtt is a connection to a broker, and a Client that keeps one up, in MQTT 5 or 3.1.1. It expects anything of the broker and its publishers.
//
// Paho encodes the packets, but its clients are not used: they allocate whatever length a packet announces, up to 256 MiB,
// and they hide the pings from which a subscriber learns that the broker has nothing more for it.
package mqtt

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"tidelock.dev/tidelock/wire"
)

const (
	// Patience is how long a broker has to answer.
	Patience = 10 * time.Second
	// A broker drops a client that says nothing for one and a half times this.
	keepAliveSeconds = 30
	// maxHeadBytes is room for the longest topic, and as much again for properties.
	maxHeadBytes = 128 << 10
)

// A Version is a protocol level.
type Version byte

// The versions.
const (
	V311 Version = 4
	V5   Version = 5
)

func (v Version) String() string { return map[Version]string{V311: "3.1.1", V5: "5"}[v] }

// Config says where to connect, and as whom.
type Config struct {
	Broker wire.Broker
	// TLS is for a broker with the scheme mqtts.
	TLS                          *tls.Config
	ClientID, Username, Password string
	// Version, if set, is the only one to try.
	Version Version
	// Session is how long the broker should keep the client's messages while it is away. In 3.1.1, any is for ever.
	Session time.Duration
	// Window is how many messages the broker may leave unacknowledged. It can choose fewer, and 3.1.1 cannot ask.
	Window uint16
	// MaxPayloadBytes is the most that is sure to be kept of a payload.
	MaxPayloadBytes int
	// Publishes says that acknowledgements are to be expected.
	Publishes bool
}

// A Kind is a type of packet, by MQTT's numbers.
type Kind byte

// The kinds that Read returns.
const (
	Publish  Kind = 3
	Puback   Kind = 4
	Suback   Kind = 9
	Unsuback Kind = 11
	Pong     Kind = 13

	connack    Kind = 2
	ping       Kind = 12
	disconnect Kind = 14
)

// A Packet is what the broker has sent.
type Packet struct {
	Kind Kind
	// QoS is a message's, or what a Suback grants.
	QoS byte

	// ID is a message's, which is 0 at QoS 0, or that of the one that a Puback is for.
	ID uint16
	// Refusal is set if a Puback says that the broker has dropped its message.
	Refusal error

	// The rest is for Publish. Only a Client gives a Receipt.
	Receipt Receipt
	Topic   string
	Payload []byte
	// Size is the payload's whole length.
	Size int
	// Again says that the broker may have sent it before, and Retained that it is from before the subscription.
	Again, Retained bool
}

// A dialect is what differs between the versions.
type dialect interface {
	connect(w io.Writer, config *Config) error
	connack(body []byte, limits *limits) (resumed bool, err error)
	subscribe(w io.Writer, to []Subscription) error
	unsubscribe(w io.Writer, filter string) error
	suback(body []byte) (qos byte, err error)
	publish(p *Packet, body []byte) error
}

// A Conn is logged in. One goroutine may read while another writes. What is written waits for Flush.
type Conn struct {
	Version Version
	// Resumed says that the broker still had the client's session.
	Resumed bool

	socket    net.Conn
	in        *bufio.Reader
	out       *bufio.Writer
	dialect   dialect
	maxBytes  int
	publishes bool
	limits    limits
}

var errVersion = errors.New("the broker does not speak this version of MQTT")

// Dial logs in with MQTT 5, or with 3.1.1 if the broker refuses that. ctx bounds only the wait.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	c, err := dial(ctx, &config, cmp.Or(config.Version, V5))
	// Some brokers hang up on a version that they do not know.
	if config.Version == 0 && (errors.Is(err, errVersion) || errors.Is(err, errHungUp)) {
		return dial(ctx, &config, V311)
	}
	return c, err
}

func dial(ctx context.Context, config *Config, version Version) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	open := new(net.Dialer).DialContext
	if config.Broker.TLS() {
		open = (&tls.Dialer{Config: config.TLS}).DialContext
	}
	socket, err := open(ctx, "tcp", config.Broker.Address)
	if err != nil {
		return nil, plain(err)
	}
	c := &Conn{
		Version: version, socket: socket, in: bufio.NewReaderSize(socket, 64<<10), out: bufio.NewWriterSize(deadlined{socket}, 32<<10),
		dialect: map[Version]dialect{V311: v311{}, V5: v5{}}[version], maxBytes: maxHeadBytes + config.MaxPayloadBytes,
		publishes: config.Publishes, limits: limits{quota: defaultQuota},
	}
	stop := context.AfterFunc(ctx, c.Close)
	if err = c.logIn(config); !stop() {
		err = fmt.Errorf("the broker did not answer the login in %v", Patience)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) logIn(config *Config) error {
	if err := cmp.Or(c.dialect.connect(c.out, config), c.Flush()); err != nil {
		return err
	}
	if first, err := c.in.Peek(1); err == nil && Kind(first[0]>>4) != connack {
		return errors.New("what answered is not an MQTT broker; check the port, and whether it needs mqtts://")
	}
	_, body, _, err := c.frame()
	if errors.Is(err, errHungUp) && !config.Broker.TLS() {
		return fmt.Errorf("%w at the login; check whether its port needs mqtts://", err)
	} else if err != nil {
		return err
	}
	c.Resumed, err = c.dialect.connack(body, &c.limits)
	return err
}

// frame reads a packet's first byte and its body, of which it skips what is past the limit.
func (c *Conn) frame() (first byte, body []byte, skipped int, err error) {
	if first, err = c.in.ReadByte(); err != nil {
		return 0, nil, 0, plain(err)
	}
	length, err := binary.ReadUvarint(c.in)
	if err != nil {
		return 0, nil, 0, plain(err)
	}
	if length >= 1<<28 {
		return 0, nil, 0, errors.New("the broker announced a packet longer than MQTT allows")
	}
	body = make([]byte, min(int(length), c.maxBytes))
	if _, err = io.ReadFull(c.in, body); err == nil {
		skipped, err = c.in.Discard(int(length) - len(body))
	}
	return first, body, skipped, plain(err)
}

// Read waits for the next packet. After an error the connection is of no more use.
func (c *Conn) Read() (p Packet, err error) {
	first, body, skipped, err := c.frame()
	if err != nil {
		return p, err
	}
	if p.Kind = Kind(first >> 4); p.Kind == Puback && c.publishes && len(body) >= 2 {
		p.ID, p.Refusal = binary.BigEndian.Uint16(body), refusal(body[2:])
		return p, nil
	}
	switch p.Kind {
	case Publish:
		p.Again, p.QoS, p.Retained = first&8 != 0, first>>1&3, first&1 != 0
		if p.QoS > 1 {
			return p, fmt.Errorf("the broker sent a message at QoS %d, and was asked for 1", p.QoS)
		}
		// A publisher chooses the properties, so ones that are too long or malformed must cost only their message.
		if err = c.dialect.publish(&p, body); err != nil && p.Topic != "" && (p.ID != 0 || p.QoS == 0) {
			p.Payload, p.Size, err = nil, len(body), nil
		}
		p.Size += len(p.Payload) + skipped
	case Suback:
		p.QoS, err = c.dialect.suback(body)
	case Unsuback, Pong:
	case disconnect:
		err = disconnection(body)
	default:
		err = fmt.Errorf("the broker sent a packet of type %d, which nothing had asked for", p.Kind)
	}
	return p, err
}

// Subscribe asks for a filter's messages at QoS 1. Read returns the answer.
func (c *Conn) Subscribe(filter string) error {
	return c.dialect.subscribe(c.out, []Subscription{{Filter: filter, QoS: 1}})
}

// Unsubscribe takes a filter out of the session.
func (c *Conn) Unsubscribe(filter string) error { return c.dialect.unsubscribe(c.out, filter) }

// Ack lets the broker forget a message.
func (c *Conn) Ack(id uint16) { c.write(Puback, byte(id>>8), byte(id)) }

// Ping asks for a Pong, which the broker sends once it has dealt with all that came before.
func (c *Conn) Ping() { c.write(ping) }

// Leave asks the broker to hang up. The session stays.
func (c *Conn) Leave() { c.write(disconnect) }

// write is for the short packets, which are the same in both versions.
func (c *Conn) write(kind Kind, body ...byte) {
	_, _ = c.out.Write(append(append(c.out.AvailableBuffer(), byte(kind)<<4, byte(len(body))), body...)) // Flush returns the error
}

// Flush sends what has been written.
func (c *Conn) Flush() error { return plain(c.out.Flush()) }

// Close drops the connection. Any goroutine may call it.
func (c *Conn) Close() { _ = c.socket.Close() }

// deadlined keeps a broker that does not read from blocking a write for ever.
type deadlined struct{ net.Conn }

func (d deadlined) Write(p []byte) (int, error) {
	if err := d.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return 0, err
	}
	return d.Conn.Write(p)
}

var errHungUp = errors.New("the broker hung up")

// plain leaves out the local port, so that the same trouble always reads the same.
func plain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return errHungUp
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
