// Package subscriber feeds a client.Sender from an MQTT subscription. It runs in `tidelock send`, where it is
// trusted, and in a node's agent, where it is not.
//
// The broker keeps each message until its rows are safe, and a message that it sends again is counted once.
// Only a crash leaves that in doubt, and the windows that it touches are then Partial.
package subscriber

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/client/input"
	"tidelock.dev/tidelock/client/login"
	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/statefile"
)

const (
	// sessionLifetime is how long a broker keeps messages for a subscriber that is away, and so for one that is gone.
	sessionLifetime = 7 * 24 * time.Hour
	// A broker's devices come back soon after it, and its queue is short.
	firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
	// clockLease is how far ahead the clock is saved, and so how often.
	clockLease = time.Minute
)

// ErrUnusable is wrapped by Dial's error for a source that the topic cannot feed.
var ErrUnusable = errors.New("the topic does not suit the source")

// Config says what to subscribe to, and where to send it.
type Config struct {
	// Sender's Live and Resume must not be set. Its StateDir holds the subscriber's state too.
	Sender client.SenderConfig
	Broker wire.Broker
	Topic  wire.TopicPattern
	// Login is asked before each connection.
	Login func() (login.Login, error)
	// ClientID names the session. The default is the same in every run for one instance, key and source.
	ClientID string
	// Version is as in mqtt.Config.
	Version mqtt.Version
	Observer
}

// An Observer is told what happens, by the goroutine of Run.
type Observer interface {
	// Subscribed says that messages can flow, and Trouble why they cannot, each time that it is tried.
	Subscribed(version mqtt.Version)
	Trouble(err error)
	// Warn is for what a person should look into.
	Warn(line string)
	// Count is told of each message.
	Count(outcome Outcome)
	// Rejected is told of each rejected row. Its error ends the run.
	Rejected(topic string, reason input.Reason, rejection *input.Rejection) error
}

// An Outcome is what became of a message.
type Outcome string

// The outcomes.
const (
	// Read is for a message whose rows were sent or rejected.
	Read Outcome = "read"
	// Retained is for one that was published before the subscription.
	Retained Outcome = "retained"
	// Repeated is for one that the broker sent again, and that had been read.
	Repeated Outcome = "repeated"
	// Foreign is for one that does not match the topic, as when that has changed.
	Foreign Outcome = "foreign"
)

// The reasons for a rejected row, beside those of package input.
const (
	// Ahead is for a time past time.maxAhead.
	Ahead input.Reason = "ahead"
	// Doubtful is for a message that may have been counted, when the state that would say is damaged.
	Doubtful input.Reason = "doubtful"
)

// A Subscriber is the sender of one subscription.
type Subscriber struct {
	config   Config
	sender   *client.Sender
	messages *input.Messages
	clock    *clock
	// clocked says that rows have no time of their own.
	clocked bool

	file  statefile.File
	state state
	saved time.Time
	// taken holds the messages that were read, and that the broker may send again, by their packet identifiers.
	taken map[uint16]receipt
	// number counts the messages of this run.
	number int
	// inherited is when this run began, for as long as the broker may send again what it had sent to an earlier one.
	inherited time.Time
	// forgetful says that what the last run had taken is unknown.
	forgetful bool
}

// A receipt is for a message that was read.
type receipt struct {
	digest uint64
	// number is that of its latest coming, or 0 if that was to an earlier run.
	number int
}

// Dial waits for the node, as client.Dial does. The caller must Run the subscriber.
func Dial(ctx context.Context, config Config) (*Subscriber, error) {
	s := &Subscriber{config: config, clock: newClock(time.Now), taken: map[uint16]receipt{}}
	if config.Sender.Now != nil {
		s.clock.wall = config.Sender.Now
	}
	config.Sender.Now, config.Sender.Redelivered = s.clock.sender, true
	var err error
	if s.sender, err = client.Dial(ctx, config.Sender); err != nil {
		return nil, err
	}
	if err := s.open(); err != nil {
		s.sender.Abort()
		return nil, err
	}
	return s, nil
}

func (s *Subscriber) open() (err error) {
	source, certificate := s.sender.Source(), s.sender.Certificate()
	s.clock.certified(certificate.Issued)
	if s.messages, err = input.NewMessages(source, s.config.Topic); err != nil {
		return fmt.Errorf("%w: %w", ErrUnusable, err)
	}
	name := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", certificate.UID, certificate.Node, source.Name, s.config.Sender.Key.Public()))
	session := fmt.Sprintf("tidelock%x", name)[:23] // every broker takes 23 letters and digits
	s.config.ClientID, s.clocked = cmp.Or(s.config.ClientID, session), len(source.Time.From) == 0

	s.file = stateFile(s.config.Sender.StateDir, session)
	if err = s.state.load(s.file); errors.Is(err, statefile.ErrCorrupt) {
		s.config.Warn(fmt.Sprintf("%v; messages that the broker sends again will be rejected", err))
		s.forgetful = true
	} else if err != nil {
		return err
	}
	for id, digest := range s.state.Taken {
		s.taken[id] = receipt{digest: digest}
	}
	s.clock.passed(s.state.Clock)
	s.inherited = cmp.Or(s.state.Inherited, s.now())
	return s.save()
}

// Certificate is the sender's.
func (s *Subscriber) Certificate() wire.Certificate { return s.sender.Certificate() }

// Lateness is the sender's.
func (s *Subscriber) Lateness() client.Lateness { return s.sender.Lateness() }

// Rows counts those that were sent or rejected. Any goroutine may call it.
func (s *Subscriber) Rows() uint64 { return s.sender.Mark() }

// Unseen is as for an input.Reader. It must not overlap Run.
func (s *Subscriber) Unseen() []string { return s.messages.Unseen() }

func (s *Subscriber) now() time.Time {
	now, _ := s.clock.read()
	return now.Round(0)
}

// save writes what a crash needs. Rows that are stamped by the clock must not go back in time, or they would be late.
func (s *Subscriber) save() error {
	// Taken stays, as a run that dies before its sender has begun leaves the one before it as that had stopped.
	s.state, s.saved = state{Filter: s.state.Filter, Clock: s.now(), Taken: s.state.Taken}, time.Now()
	if s.clocked {
		s.state.Clock = s.state.Clock.Add(clockLease)
	}
	return s.state.save(s.file)
}

// Run subscribes until ctx ends, through any trouble with the broker. It then stops so that the next run goes on
// with no Partial window, unless grace ends first. An error is the sender's or the disk's.
func (s *Subscriber) Run(ctx, grace context.Context) error {
	defer s.sender.Abort()
	defer context.AfterFunc(grace, s.sender.Abort)()
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := s.connect(ctx, grace)
		if failure, ok := errors.AsType[fatal](err); ok {
			return failure.error
		}
		if ctx.Err() != nil {
			break
		}
		if s.config.Trouble(err); time.Since(began) > longestPause {
			pause = firstPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
	return s.stop(grace)
}

// fatal marks an error that another connection would not mend.
type fatal struct{ error }

func (s *Subscriber) connect(ctx, grace context.Context) error {
	s.clock.certified(s.sender.Certificate().Issued)
	config := mqtt.Config{
		Broker: s.config.Broker, ClientID: s.config.ClientID, Version: s.config.Version,
		Session: sessionLifetime, Window: askedWindow, MaxPayloadBytes: input.MaxMessageBytes,
	}
	login, err := s.config.Login()
	if err == nil {
		config, err = config.With(login)
	}
	if err != nil {
		return err
	}
	config.TLS.Time = s.now // in 1970, no broker's certificate is valid yet
	conn, err := mqtt.Dial(ctx, config)
	if err != nil {
		return err
	}
	if !conn.Resumed {
		if s.state.Filter != "" {
			s.config.Warn(fmt.Sprintf("%s has no session for this subscriber, so what was published while it was away is lost", config.Broker))
		}
		s.caughtUp(s.number)
	}
	return newConnection(s, conn).run(ctx, grace)
}

// caughtUp notes that the broker will send none of the messages up to this one again.
func (s *Subscriber) caughtUp(number int) {
	for id, receipt := range s.taken {
		if receipt.number <= number {
			delete(s.taken, id)
		}
	}
	s.inherited, s.forgetful, s.state.Taken = time.Time{}, false, nil
}

func (s *Subscriber) stop(grace context.Context) error {
	// The order matters. A message must not be on record before its rows are safe, nor missing from it once the next run would go on from here.
	if err := s.sender.Flush(grace); err != nil {
		return fmt.Errorf("the last rows are not safe: %w", err)
	}
	s.state = state{Filter: s.state.Filter, Clock: s.now(), Inherited: s.inherited, Taken: map[uint16]uint64{}}
	for id, receipt := range s.taken {
		s.state.Taken[id] = receipt.digest
	}
	if err := s.state.save(s.file); err != nil {
		return err
	}
	return s.sender.Pause(grace)
}
