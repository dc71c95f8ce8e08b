package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// ErrNoPipeline is wrapped by the error for a pipeline that the centre does not know.
var ErrNoPipeline = errors.New("no such pipeline")

// ReaderConfig says what to read, and as whom.
type ReaderConfig struct {
	// Bus comes from bus.Dial, with Key as the Reader.
	Bus *bus.Bus
	// Pipeline is "namespace/name".
	Pipeline string
	Fleet    wire.Public
	Key      *wire.Secret
	// Since skips what reached the centre before this time. By default, nothing is skipped.
	Since time.Time
	// Lazy leaves each Result's Rows empty, for Result.All to decode a part at a time. A large result
	// then takes about its sealed size in memory, where Rows take five times as much.
	Lazy bool
}

// Read hands over a pipeline's results from all of its nodes, each node's in order, until ctx ends
// or take fails. Rows come only once a verdict that the fleet key signed binds their very bytes;
// whether its state is good enough is for the caller to say.
func Read(ctx context.Context, config ReaderConfig, take func(*Result) error) error {
	uid, err := config.Bus.Resolve(ctx, config.Pipeline)
	if err != nil {
		return fmt.Errorf("looking up pipeline %q: %w", config.Pipeline, err)
	}
	if uid == "" {
		return fmt.Errorf("%w: %q", ErrNoPipeline, config.Pipeline)
	}
	reader := NewAssembler(config.Fleet, config.Key)
	reader.Lazy = config.Lazy
	return config.Bus.Follow(ctx, bus.PipelineSubjects(uid), config.Since, func(message bus.Message) error {
		if strings.HasSuffix(message.Subject, ".log") {
			reader.Hold(message.Subject, message.Data)
			return nil
		}
		result, err := reader.Open(message.Data)
		switch {
		case err != nil || result == nil:
			return err
		case result.UID != uid || result.Pipeline != config.Pipeline:
			return fmt.Errorf("a verdict for pipeline %q is among those of %q", result.Pipeline, config.Pipeline)
		}
		return take(result)
	})
}
