package agent

import (
	"context"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// repeatEvery lets a few notices get lost, and soon tells a verifier that has restarted.
const repeatEvery = wire.FailureLifetime / 5

// A refusal tells the centre why the node does not start an instance, until it is stopped.
type refusal struct {
	notice wire.Failure
	stop   func()
}

func (c *Config) refuse(ctx context.Context, notice wire.Failure) *refusal {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The first notice may come before the verifier knows the plan, or before the instance's last segment is stored.
		for pause := time.Second; ; pause = min(2*pause, repeatEvery) {
			_, _ = c.request(ctx, bus.FailurePrefix, notice.Encode())
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	}()
	return &refusal{notice, func() {
		cancel()
		<-done
	}}
}
