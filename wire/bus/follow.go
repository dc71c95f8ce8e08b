package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A Message is one entry of the stream.
type Message struct {
	Subject  string
	Sequence uint64
	Data     []byte
	// Arrived is the centre's clock, and Behind counts the matching messages that were stored after it.
	Arrived time.Time
	Behind  uint64
}

// Follow hands over, in order, the stream's messages that match a subject and arrived at or after
// since. Once it has begun, it goes on until ctx ends, take fails, the gate refuses or the bus is closed.
func (b *Bus) Follow(ctx context.Context, subject string, since time.Time, take func(Message) error) error {
	var from jetstream.ConsumerConfig
	if !since.IsZero() {
		from.DeliverPolicy, from.OptStartTime = jetstream.DeliverByStartTimePolicy, &since
	}
	return b.follow(ctx, subject, from, take)
}

// FollowAfter is Follow for the messages after a sequence.
func (b *Bus) FollowAfter(ctx context.Context, subject string, after uint64, take func(Message) error) error {
	return b.follow(ctx, subject, startAfter(after), take)
}

// Pump is FollowAfter into a channel, which it does not close.
func (b *Bus) Pump(ctx context.Context, subject string, after uint64, into chan<- Message) error {
	return b.FollowAfter(ctx, subject, after, func(message Message) error {
		select {
		case into <- message:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}

// Replay hands over the messages after a sequence that are stored when it is called, and returns. It is for the centre.
func (b *Bus) Replay(ctx context.Context, subject string, after uint64, take func(Message) error) error {
	newest, err := b.Newest(ctx, subject)
	if newest.Sequence <= after {
		return err
	}
	err = b.FollowAfter(ctx, subject, after, func(message Message) error {
		if err := take(message); err != nil || message.Sequence < newest.Sequence {
			return err
		}
		return errReplayed
	})
	if errors.Is(err, errReplayed) {
		return nil
	}
	return err
}

var errReplayed = errors.New("all is replayed")

func startAfter(sequence uint64) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: sequence + 1}
}

func (b *Bus) follow(ctx context.Context, subject string, from jetstream.ConsumerConfig, take func(Message) error) error {
	consumer, err := b.consumer(ctx, Stream, subject, from)
	if err != nil {
		return err
	}
	for {
		var notTaken error
		if err == nil {
			err = b.consume(ctx, consumer, func(message jetstream.Msg, metadata *jetstream.MsgMetadata) error {
				from = startAfter(metadata.Sequence.Stream)
				notTaken = take(Message{message.Subject(), metadata.Sequence.Stream, message.Data(), metadata.Timestamp, metadata.NumPending})
				return notTaken
			})
		}
		if notTaken != nil || errors.Is(err, ErrRefused) || b.Conn.IsClosed() {
			return err
		}
		if !errors.Is(err, errInterrupted) && !pause(ctx) {
			return ctx.Err()
		}
		consumer, err = b.consumer(ctx, Stream, subject, from)
	}
}

// pause comes between two attempts. It reports whether ctx outlasted it.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Second):
		return true
	}
}
