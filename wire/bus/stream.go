package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
)

// Append stores a message in the stream, and tries until it has or ctx ends. However often it must
// try, a message is stored once.
func (b *Bus) Append(ctx context.Context, subject string, message []byte, failed func(error)) error {
	id := jetstream.WithMsgID(rand.Text())
	for {
		attempt, cancel := context.WithTimeout(ctx, requestPatience)
		_, err := b.JetStream.Publish(attempt, b.route(subject), message, id)
		if cancel(); err == nil {
			return nil
		}
		if ctx.Err() == nil {
			failed(err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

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
// since. It goes on until ctx ends or take fails.
func (b *Bus) Follow(ctx context.Context, subject string, since time.Time, take func(Message) error) error {
	var config jetstream.OrderedConsumerConfig
	if !since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &since
	}
	consumer, err := b.consumer(ctx, Stream, subject, config)
	if err != nil {
		return err
	}
	return consume(ctx, consumer, func(message jetstream.Msg, metadata *jetstream.MsgMetadata) error {
		return take(Message{message.Subject(), metadata.Sequence.Stream, message.Data(), metadata.Timestamp, metadata.NumPending})
	})
}

func (b *Bus) consumer(ctx context.Context, stream, filter string, config jetstream.OrderedConsumerConfig) (jetstream.Consumer, error) {
	config.FilterSubjects = []string{filter}
	if b.caller != nil {
		config.NamePrefix = b.caller.ConsumerPrefix(filter) + rand.Text()
	}
	consumer, err := b.JetStream.OrderedConsumer(ctx, stream, config)
	if err != nil {
		return nil, fmt.Errorf("following %s: %w", filter, err)
	}
	return consumer, nil
}

func consume(ctx context.Context, consumer jetstream.Consumer, take func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	filter := consumer.CachedInfo().Config.FilterSubject
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(64, 4*wire.MaxBundleBytes), jetstream.PullHeartbeat(5*time.Second))
	if err != nil {
		return fmt.Errorf("following %s: %w", filter, err)
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		message, err := messages.Next()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		var metadata *jetstream.MsgMetadata
		if err == nil {
			metadata, err = message.Metadata()
		}
		if errors.Is(err, jetstream.ErrMsgNoReply) { // only the gate's answers are not from the stream
			err = fmt.Errorf("%w: the grant is gone, or the pipeline is", ErrRefused)
		}
		if err != nil {
			return fmt.Errorf("following %s: %w", filter, err)
		}
		if err := take(message, metadata); err != nil {
			return err
		}
	}
}

// Last returns the newest message on a subject, or nil if there is none.
func (b *Bus) Last(ctx context.Context, subject string) ([]byte, error) {
	stream, err := b.JetStream.Stream(ctx, Stream)
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", Stream, err)
	}
	message, err := stream.GetLastMsgForSubject(ctx, subject)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the last of %s: %w", subject, err)
	}
	return message.Data, nil
}
