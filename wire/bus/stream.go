package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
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
