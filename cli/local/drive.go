package local

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/client"
)

// patience is how long the verifier may say nothing once the node has confirmed every row.
const patience = 30 * time.Second

// ErrUndecided is wrapped by the error for a run whose last verdicts never came.
var ErrUndecided = errors.New("some results have no verdict")

var errDrained = errors.New("drained")

// Drive runs send for each sender, and hands over each result, up to and including the verifier's
// notice that all is judged. It returns the first failure of any of these, or of the fleet.
//
// It does not wait for a send that is still running then, as one may be blocked on a terminal.
func (f *Fleet) Drive(send func(ctx context.Context, sender int) error, take func(*client.Result) error) error {
	ctx, stop := context.WithCancelCause(f.Context)
	defer stop(nil)

	var sending, taken atomic.Int64
	sent := make(chan struct{})
	sending.Store(int64(len(f.Senders)))
	for i := range f.Senders {
		go func() {
			if err := send(ctx, i); err != nil {
				stop(err)
			} else if sending.Add(-1) == 0 {
				close(sent)
				watch(ctx, &taken, func() { stop(fmt.Errorf("%w: the verifier has said nothing for %v", ErrUndecided, patience)) })
			}
		}()
	}

	err := client.Read(ctx, f.Reader, func(result *client.Result) error {
		// The count is odd while the reader itself is busy, as when its output is a full pipe.
		taken.Add(1)
		defer taken.Add(1)
		if err := take(result); err != nil || !result.Drained {
			return err
		}
		return errDrained
	})
	if errors.Is(err, errDrained) {
		select {
		case <-sent:
			return nil
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// watch calls stuck once the count has stood still, at an even number, for patience.
func watch(ctx context.Context, count *atomic.Int64, stuck func()) {
	for last := count.Load(); ; last = count.Load() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(patience):
		}
		if last%2 == 0 && count.Load() == last {
			stuck()
		}
	}
}
