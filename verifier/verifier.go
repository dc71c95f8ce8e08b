// Package verifier attests nodes, certifies their instances, and signs a verdict for each result.
// It is trusted, holds the fleet key, and never sees a row. The judging itself is in package ledger.
//
// All of its state is in NATS. Replicas share the nodes by a roster, and one that takes up a node goes on from
// the stored reports, and from a snapshot and the log of each instance.
package verifier

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	program "tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/verifier/roster"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// retryPause comes between two attempts at anything that needs NATS.
const retryPause = time.Second

// Options are the same for all replicas. The zero value keeps all evidence.
type Options struct {
	// Retention is how long results, evidence and verdicts are kept, at least.
	Retention time.Duration
	// Lease is roster.DefaultLease unless it is set.
	Lease time.Duration
	// BacklogBytes is how far a pipeline may fall behind one that it reads, before that one's senders must wait.
	BacklogBytes uint64
}

// Run verifies until ctx ends.
func Run(ctx context.Context, b *bus.Bus, fleet *wire.Secret, log *slog.Logger) error {
	return Options{}.Run(ctx, b, fleet, log)
}

// Run verifies until ctx ends.
func (o Options) Run(ctx context.Context, b *bus.Bus, fleet *wire.Secret, log *slog.Logger) error {
	var c *centre
	err := b.Outlast(ctx, func() (err error) {
		c, err = o.open(ctx, b, fleet, log)
		return err
	})
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	var trimming sync.WaitGroup
	defer trimming.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if o.Retention > 0 {
		trimming.Go(func() { c.trimOften(ctx) })
	}

	member := roster.New(c.buckets[bus.Verifiers], fleet, cmp.Or(o.Lease, roster.DefaultLease))
	for complain := program.Complainer(log, "starting over"); ; {
		err := member.Serve(ctx, func(ctx context.Context, shares <-chan roster.Share) error {
			return newService(c).run(ctx, member, shares)
		})
		if b.Conn.IsClosed() && ctx.Err() == nil {
			return err
		}
		if !pause(ctx) {
			return nil
		}
		complain(errors.Join(err, b.Provision(ctx))) // NATS may have lost its disk
	}
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}
