package local

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tidelock.dev/tidelock/client"
)

// patience is how long the verifier may say nothing once the node has confirmed every row.
const patience = 30 * time.Second

// ErrUndecided is wrapped by the error for a run whose last verdicts never came.
var ErrUndecided = errors.New("some results have no verdict")

var errDrained = errors.New("drained")

// Drive runs send for each sender, and hands over each result of each pipeline, up to and including the
// verifier's notices that all is judged. It returns the first failure of any of these, or of the fleet.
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
				watch(ctx, func() int64 { return taken.Load() + 2*f.read.Load() }, func() { stop(fmt.Errorf("%w: the verifier has said nothing for %v", ErrUndecided, patience)) })
			}
		}()
	}

	var turn sync.Mutex
	undrained := len(f.Instances())
	readers, reading := errgroup.WithContext(ctx)
	for _, reader := range f.readers() {
		readers.Go(func() error {
			return client.Read(reading, reader, func(result *client.Result) error {
				turn.Lock()
				defer turn.Unlock()
				// The count is odd while the reader itself is busy, as when its output is a full pipe.
				taken.Add(1)
				defer taken.Add(1)
				if err := take(result); err != nil || !result.Drained {
					return err
				}
				if undrained--; undrained > 0 {
					return nil
				}
				return errDrained
			})
		})
	}
	err := readers.Wait()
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

// readers returns one for each pipeline.
func (f *Fleet) readers() []client.ReaderConfig {
	readers := []client.ReaderConfig{f.Reader}
	for _, w := range f.workers {
		if reader := f.Reader; w.plan.Manifest.Partition == 0 {
			reader.Pipeline = w.plan.Manifest.Pipeline()
			readers = append(readers, reader)
		}
	}
	return readers
}

// watch calls stuck once the count has stood still, at an even number, for patience.
func watch(ctx context.Context, count func() int64, stuck func()) {
	for last := count(); ; last = count() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(patience):
		}
		if last%2 == 0 && count() == last {
			stuck()
		}
	}
}
