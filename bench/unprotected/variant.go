//go:build unprotected

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/cli/bench"
	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A variant implements bench.Variant, for one workload at a time.
type variant struct {
	columns []wire.Column
	// framed counts the rows that the senders have, since no verdict says how many were read. The checksum shows that all were.
	framed int64
}

func (*variant) TEE(string) string { return "none" }

func (v *variant) Start(ctx context.Context, compiled *plan.Compiled, senders []local.Sender, options local.Options) (*local.Fleet, error) {
	*v = variant{columns: compiled.Manifest.Columns}
	return local.StartWith(ctx, compiled, senders, options, slog.New(slog.DiscardHandler), serve)
}

func (v *variant) Frame(session *wire.Session, progress wire.Progress, batch *wire.Batch) []byte {
	v.framed += int64(batch.Rows())
	return wire.Unseal(session, session.Seal(progress, batch))
}

// Drive hands over each part as it comes, so the clock stops at the last row, and not at the end of the log.
func (v *variant) Drive(fleet *local.Fleet, send func(context.Context, int) error, take func(bench.Arrival)) error {
	var sending atomic.Int64
	sending.Store(int64(len(fleet.Senders)))
	for i := range fleet.Senders {
		fleet.Go(func() error {
			if err := send(fleet.Context, i); err != nil || sending.Add(-1) > 0 {
				return err
			}
			// A checkpoint has every sender's last frame, so NATS has every result. An empty message marks that place.
			return store(fleet.Context, fleet, nil)
		})
	}
	err := fleet.Bus.Follow(fleet.Context, bus.LogSubject(fleet.Instance), time.Time{}, func(message bus.Message) error {
		if len(message.Data) == 0 {
			return io.EOF
		}
		return v.read(message.Data, take)
	})
	if cause := context.Cause(fleet.Context); cause != nil || errors.Is(err, io.EOF) {
		return cause
	}
	return err
}

func (v *variant) read(bundle []byte, take func(bench.Arrival)) error {
	documents, err := wire.DecodeBundle(bundle)
	if err != nil {
		return err
	}
	for _, document := range documents {
		switch kind := wire.KindOf(document); kind {
		case wire.KindPlan, wire.KindLaneStart:
		case wire.KindPart:
			rows, err := wire.ClearRows(document, v.columns)
			if err != nil {
				return err
			}
			take(bench.Arrival{Rows: rows, Read: v.framed})
		default:
			return fmt.Errorf("the log has a document that only security needs: %v", kind)
		}
	}
	return nil
}
