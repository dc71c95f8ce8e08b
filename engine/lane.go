package engine

import (
	"fmt"
	"sync/atomic"

	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A lane is a TA instance with the pieces that it holds.
type lane struct {
	*tee.Lane
	program  *wire.Program
	abandon  <-chan struct{}
	version  int
	writer   *spill.Writer
	resident map[wire.Reference]*piece
	// clock orders the uses of pieces.
	clock uint64
	// arenaBytes is the lane's memory for arrays and chunks, of which at least freeBytes are free.
	arenaBytes, freeBytes int
	// maxInputs is how many arrays a scan can take, as far as the engine has found out.
	maxInputs int
	// takesOffers is false for the TA of a release before that command.
	takesOffers bool
	// queued are commands with no answer, which ride along with the next call.
	queued []wire.Command
	// recorded says that the lane has audit records that are in no segment yet.
	recorded bool
	// cited is how many of this lane's segments the first lane has cited.
	cited uint64
	// superseded are exports that are of no more use, but that the last checkpoint holds.
	superseded []wire.ExportID
	// refusedSaved says that the TA has refused an array which that checkpoint may hold.
	refusedSaved            bool
	peakBytes, spilledBytes *atomic.Int64
}

var usage = wire.Command{Kind: wire.CommandUsage}

func (l *lane) queue(command wire.Command) { l.queued, l.recorded = append(l.queued, command), true }

func (l *lane) checkAbandoned() error {
	select {
	case <-l.abandon:
		return ErrAbandoned
	default:
		return nil
	}
}

// call runs the queued commands and then these, and returns the replies to those of these that ran.
func (l *lane) call(commands ...wire.Command) ([]wire.Reply, error) {
	if err := l.checkAbandoned(); err != nil {
		return nil, err
	}
	queued := len(l.queued)
	replies, err := l.Call(append(l.queued, commands...)...)
	if err != nil {
		return nil, err
	}
	if len(replies) <= queued {
		return nil, fmt.Errorf("command %d on lane %v: %w", l.queued[len(replies)-1].Kind, l.ID, replies[len(replies)-1].Status)
	}
	l.queued, l.recorded, replies = nil, true, replies[queued:]
	for i, reply := range replies {
		switch commands[i].Kind {
		case wire.CommandUsage:
			l.freeBytes = reply.FreeBytes()
			l.peakBytes.Store(int64(reply.PeakBytes()))
		case wire.CommandIngest, wire.CommandImport, wire.CommandMerge:
			l.freeBytes = 0
		}
	}
	return replies, nil
}

func (l *lane) flush() error {
	if !l.recorded {
		return nil
	}
	replies, err := l.call(usage, wire.Command{Kind: wire.CommandFlush})
	if l.recorded = false; err != nil {
		return err
	}
	return refusal(replies)
}

// refusal returns the refusal that ended a call, if one did.
func refusal(replies []wire.Reply) error {
	if status := replies[len(replies)-1].Status; status.Refused() {
		return status
	}
	return nil
}

func (l *lane) release(array wire.Reference) {
	l.queue(wire.Command{Kind: wire.CommandRelease, Array: array})
}

// forget tells the verifier that an export is of no more use. It must have all records of the uses before.
func (l *lane) forget(export wire.ExportID) {
	l.queue(wire.Command{Kind: wire.CommandForget, ID: export.Lane, Number: export.Number})
}
