package bench

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"

	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// A Variant is what gets measured. With the same rows, senders and clock, a baseline can differ from the product in nothing else.
type Variant interface {
	// TEE names where the rows are computed, given the --tee flag.
	TEE(flag string) string
	// Start is as local.Start.
	Start(context.Context, *plan.Compiled, []local.Sender, local.Options) (*local.Fleet, error)
	// Frame makes a session's next frame.
	Frame(*wire.Session, wire.Progress, *wire.Batch) []byte
	// Drive is as Fleet.Drive, and fails on a result that is not to be relied on.
	Drive(fleet *local.Fleet, send func(ctx context.Context, sender int) error, take func(Arrival)) error
}

// An Arrival is some output that has reached the reader.
type Arrival struct {
	// Rows may each take the place of the one before.
	Rows iter.Seq[[]wire.Value]
	// Window is set if this is all of one, with its verdict.
	Window *wire.Window
	// Read counts the rows that the node has read. Only the last arrival's matters.
	Read int64
}

type product struct{ wrap func(tee.Device) tee.Device }

// Through is the product, with an agent that reaches its TEE through wrap.
func Through(wrap func(tee.Device) tee.Device) Variant { return product{wrap} }

func (product) TEE(flag string) string { return flag }

func (p product) Start(ctx context.Context, compiled *plan.Compiled, senders []local.Sender, options local.Options) (*local.Fleet, error) {
	options.Through = p.wrap
	return local.Start(ctx, compiled, senders, options, slog.New(slog.DiscardHandler))
}

func (product) Frame(session *wire.Session, progress wire.Progress, batch *wire.Batch) []byte {
	return session.Seal(progress, batch)
}

func (product) Drive(fleet *local.Fleet, send func(context.Context, int) error, take func(Arrival)) error {
	fleet.Reader.Lazy = true
	return fleet.Drive(send, func(result *client.Result) error {
		if result.State != wire.Verified || result.Err != nil {
			return errors.Join(fmt.Errorf("a result is %s: %v", result.State, result.Findings), result.Err)
		}
		take(Arrival{result.Scan(), result.Window, result.Verdict.Rows.Read})
		return nil
	})
}
