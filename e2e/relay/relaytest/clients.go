package relaytest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
)

// A Publisher fails its test with any error of Send.
type Publisher struct {
	*relay.Publisher
	t testing.TB
}

// Publish dials a publisher, which leaves when its test ends.
func Publish(t testing.TB, config relay.Config) Publisher {
	t.Helper()
	p, err := relay.DialPublisher(Patient(t), config)
	check(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) }) // which has ended, so this does not wait
	return Publisher{p, t}
}

// Send publishes texts at QoS 1.
func (p Publisher) Send(topic string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		check(p.t, p.Publish(Patient(p.t), relay.Message{Topic: topic, Payload: []byte(text), QoS: 1}))
	}
}

// A Subscriber keeps all that it gets.
type Subscriber struct {
	t testing.TB
	// Stop closes it. The end of its test does too.
	Stop func()

	lock     sync.Mutex
	got      []relay.Delivery
	delays   []time.Duration
	troubles []relay.Trouble
}

// Subscribe dials a subscriber, and reads from it until it is stopped.
func Subscribe(t testing.TB, config relay.SubscriberConfig) *Subscriber {
	t.Helper()
	s := &Subscriber{t: t}
	config.Report = func(trouble relay.Trouble) {
		s.lock.Lock()
		defer s.lock.Unlock()
		s.troubles = append(s.troubles, trouble)
	}
	subscriber, err := relay.DialSubscriber(Patient(t), config)
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var reading sync.WaitGroup
	reading.Go(func() {
		if err := s.read(ctx, subscriber); ctx.Err() == nil {
			t.Error(err)
		}
		if err := subscriber.Close(); err != nil {
			t.Error(err)
		}
	})
	s.Stop = func() {
		cancel()
		reading.Wait()
	}
	t.Cleanup(s.Stop)
	return s
}

func (s *Subscriber) read(ctx context.Context, subscriber *relay.Subscriber) error {
	for {
		delivery, err := subscriber.Next(ctx)
		if err != nil {
			return err
		}
		s.lock.Lock()
		s.got, s.delays = append(s.got, delivery), append(s.delays, time.Since(delivery.Time))
		s.lock.Unlock()
	}
}

// Got returns the messages and the troubles so far.
func (s *Subscriber) Got() ([]relay.Delivery, []relay.Trouble) {
	s.lock.Lock()
	defer s.lock.Unlock()
	return slices.Clone(s.got), slices.Clone(s.troubles)
}

// Await returns the messages once there are at least so many.
func (s *Subscriber) Await(count int) (got []relay.Delivery) {
	s.t.Helper()
	program.Eventually(s.t, fmt.Sprint(count, " messages have come"), func() (string, bool) {
		var troubles []relay.Trouble
		got, troubles = s.Got()
		return fmt.Sprint(len(got), troubles), len(got) >= count
	})
	return got
}

// AwaitText returns once a message with this payload has come.
func (s *Subscriber) AwaitText(text string) {
	s.t.Helper()
	program.Eventually(s.t, "the subscriber has "+text, func() (string, bool) {
		got, troubles := s.Got()
		return fmt.Sprint(len(got), troubles), slices.ContainsFunc(got, func(d relay.Delivery) bool { return string(d.Payload) == text })
	})
}

// Expect waits for messages, which must be all that have come.
func (s *Subscriber) Expect(texts ...string) {
	s.t.Helper()
	var got []string
	for _, delivery := range s.Await(len(texts)) {
		got = append(got, string(delivery.Payload))
	}
	if !slices.Equal(got, texts) {
		s.t.Fatalf("the subscriber got %.40q, and was due %.40q", got, texts)
	}
}

// Reports waits for a trouble of a kind, and returns the first.
func (s *Subscriber) Reports(kind relay.TroubleKind) (found relay.Trouble) {
	s.t.Helper()
	program.Eventually(s.t, "the subscriber reports "+string(kind), func() (string, bool) {
		_, troubles := s.Got()
		index := slices.IndexFunc(troubles, func(t relay.Trouble) bool { return t.Kind == kind })
		if index >= 0 {
			found = troubles[index]
		}
		return fmt.Sprint(troubles), index >= 0
	})
	return found
}

// ReportsOnly fails the test if there has been a trouble of any other kind.
func (s *Subscriber) ReportsOnly(kinds ...relay.TroubleKind) {
	s.t.Helper()
	_, troubles := s.Got()
	if others := slices.DeleteFunc(troubles, func(t relay.Trouble) bool { return slices.Contains(kinds, t.Kind) }); len(others) > 0 {
		s.t.Errorf("the subscriber reported %v", others)
	}
}
