package relay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/statefile"
)

const (
	// The broker keeps a session for a subscriber with a state file for keptSession. Any other's only outlasts a broken connection.
	keptSession, passingSession = 7 * 24 * time.Hour, time.Hour
	// choresEvery is how often the state file is written, and silence looked for.
	choresEvery = time.Second
	// A packet that takes longer than this has waited for a certificate or a proof, and the broker was not listened to meanwhile.
	longestPacket = 10 * time.Millisecond
)

// SubscriberConfig adds what to subscribe to.
type SubscriberConfig struct {
	Config
	Filters []string
	// QoS is the most that messages come with.
	QoS byte
	// StateFile, if set, keeps the subscriber's place, and has the broker keep its messages while it is away.
	StateFile string
	// Report is told, from within Next, of all that is missing or was not taken. Without it, those go to Notice.
	Report func(Trouble)
}

// A Delivery is a message that the relay's TA has sealed for this subscriber.
type Delivery struct {
	Topic   string
	Payload []byte
	// Publisher is the name of its StreamClient. Number counts its messages on this topic from 0, in one Run.
	Publisher string
	Run       wire.ID
	Number    uint64
	// Time is the publisher's clock.
	Time time.Time
	QoS  byte
	// Retained says that the broker had it from before the subscription.
	Retained bool
	Node     string
	Trust    wire.Trust
}

// A Subscriber takes one caller at a time.
type Subscriber struct {
	config  SubscriberConfig
	topics  wire.RelayTopics
	id      wire.ID
	session mqtt.Config
	client  *mqtt.Client
	begun   bool

	attested
	// lookedInVain is when it last found no certificate of a node that had sent it something.
	lookedInVain time.Time
	// letters are the keys that have been opened, and standings what is known of publishers' grants.
	letters   map[signedLetter]*wire.Letter
	standings map[nodesGrant]standing
	// asked names the question about its filters, and ungranted is the last answer.
	asked     wire.ID
	ungranted []string
	*places
	state statefile.File
	lock  *os.File
	dirty bool
	due   time.Time

	// held has been read and not dealt with. last is what Next has returned, and given its receipt.
	held  *mqtt.Packet
	given mqtt.Receipt
	last  *wire.Delivery
	// waited is how long the held packet has waited for a certificate or a proof, over all calls of Next. told says that this has been reported.
	waited time.Duration
	told   bool
}

// DialSubscriber checks the relay's certificate, and returns once the broker has the subscription. ctx bounds only that wait.
func DialSubscriber(ctx context.Context, config SubscriberConfig) (*Subscriber, error) {
	topics, err := config.topics()
	if err = cmp.Or(err, checkQoS(config.QoS), CheckFilters(config.Filters)); err != nil {
		return nil, err
	}
	s := &Subscriber{
		config: config, topics: topics, id: config.Key.Public().ClientID(), asked: randomID(),
		letters: map[signedLetter]*wire.Letter{}, standings: map[nodesGrant]standing{},
		state: stateFile(config.StateFile),
	}
	s.attested, s.session = newAttested(&s.config.Config), config.session()
	s.client = s.config.client(s.session, s.subscriptions()...)
	if err := s.subscribe(ctx); err != nil {
		s.client.Close()
		s.unlock()
		return nil, err
	}
	return s, nil
}

// CheckFilters says why a subscriber cannot have these filters, if it cannot.
func CheckFilters(filters []string) error {
	if len(filters) == 0 || len(filters) > wire.MaxFilters {
		return fmt.Errorf("a subscriber needs 1 to %d filters; + and # cover several topics", wire.MaxFilters)
	}
	for _, filter := range filters {
		if err := wire.CheckFilter(filter); err != nil {
			return fmt.Errorf("the filter %.64q %w", filter, err)
		}
	}
	return nil
}

func (c *SubscriberConfig) session() mqtt.Config {
	switch {
	case c.StateFile != "":
		name := sha256.Sum256([]byte(strings.Join(append([]string{c.Key.Public().String(), c.Relay, c.Node}, slices.Sorted(slices.Values(c.Filters))...), "\x00")))
		return mqtt.Config{ClientID: cmp.Or(c.ClientID, fmt.Sprintf("tidelock%x", name)[:23]), Session: keptSession}
	case c.QoS > 0:
		return mqtt.Config{ClientID: cmp.Or(c.ClientID, randomName()), Session: passingSession}
	default:
		return mqtt.Config{ClientID: cmp.Or(c.ClientID, randomName())}
	}
}

// subscriptions leaves out a filter that another covers, as a broker may send a copy for each.
func (s *Subscriber) subscriptions() []mqtt.Subscription {
	all := []mqtt.Subscription{{Filter: s.topics.Answers(s.id)}, {Filter: s.topics.Welcome(), Retained: true}}
	filters := slices.Compact(slices.Sorted(slices.Values(s.config.Filters)))
	for _, filter := range filters {
		covers := func(other string) bool {
			both, _ := wire.IntersectFilters(filter, other)
			return other != filter && both == filter
		}
		if !slices.ContainsFunc(filters, covers) {
			all = append(all, mqtt.Subscription{Filter: s.topics.Out(s.id) + filter, QoS: s.config.QoS, Retained: true})
		}
	}
	return all
}

func (s *Subscriber) subscribe(ctx context.Context) error {
	if err := s.load(); err != nil {
		return err
	}
	if err := s.attest(ctx, ""); err != nil {
		return err
	}
	if err := s.client.Connect(ctx); err != nil {
		return fmt.Errorf("%s: %w", s.config.Broker, err)
	}
	// A session that the broker has kept may bring messages before its Suback.
	for subscribed := false; !subscribed; {
		packet, err := s.client.Read(ctx, mqtt.Patience)
		if err != nil {
			return fmt.Errorf("%s has not taken the subscription: %w", s.config.Broker, err)
		}
		if subscribed = packet.Kind != 0; packet.Kind == mqtt.Publish {
			s.held = &packet
		}
	}
	if s.begun, s.waited = true, 0; s.places == nil {
		s.places, s.dirty = newPlaces(time.Now()), true
	} else {
		s.resume(func(topic string) bool { return s.filtersFor(topic) > 0 })
	}
	return s.save()
}

// Next returns the next message, and lets the broker forget the one before. It outlasts the broker, and fails only when ctx
// ends or the state file cannot be written. It can be called again after either.
func (s *Subscriber) Next(ctx context.Context) (Delivery, error) {
	s.client.Ack(s.given)
	for s.given, s.last = (mqtt.Receipt{}), nil; ; s.held = nil {
		if err := s.await(ctx); err != nil {
			return Delivery{}, err
		}
		began := time.Now()
		delivery, err := s.receive(ctx, s.held)
		switch {
		case err != nil:
			return Delivery{}, err
		case delivery != nil:
			s.held, s.given = nil, s.held.Receipt
			return *delivery, nil
		}
		s.client.Ack(s.held.Receipt)
		s.listened += min(time.Since(began), longestPacket) // or a flood of packets with no message would put off Quiet
	}
}

// await returns once a packet is held.
func (s *Subscriber) await(ctx context.Context) error {
	for s.held == nil {
		began := time.Now()
		if began.After(s.due) {
			s.due = began.Add(choresEvery)
			s.dirty = s.findQuiet(s.report) || s.dirty
			if err := s.save(); err != nil {
				return err
			}
		}
		packet, err := s.client.Read(ctx, s.due.Sub(began))
		if s.listened += time.Since(began); err != nil {
			return err
		}
		if packet.Kind == mqtt.Publish {
			s.held, s.waited, s.told = &packet, 0, false
		}
	}
	return nil
}

func (s *Subscriber) report(trouble Trouble) {
	if s.config.Report != nil {
		s.config.Report(trouble)
	} else {
		s.config.notice(trouble.String())
	}
}

// Abandon is Close for a caller that could not deal with the last message. With a state file, the next run gets that again at QoS 1.
func (s *Subscriber) Abandon() error {
	if s.last != nil {
		s.putBack(s.last)
	}
	s.given, s.last = mqtt.Receipt{}, nil
	return s.Close()
}

// Close acknowledges the last message, and leaves the broker. Without a state file, it ends the session there.
func (s *Subscriber) Close() error {
	defer s.unlock()
	err, connected := s.save(), s.client.Connected()
	s.client.Ack(s.given)
	if s.client.Close(); connected && s.session.Session == passingSession {
		clean := s.config.client(mqtt.Config{ClientID: s.session.ClientID})
		_ = clean.Connect(context.Background()) // the session otherwise expires, if the broker speaks MQTT 5
		clean.Close()
	}
	return err
}
