package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A piece is some of one pane's rows or partial aggregates. It is in a lane, sealed outside, or both.
type piece struct {
	pane int64
	// lane is nil unless the piece is in secure memory, under array.
	lane  *lane
	array wire.Reference
	// chunks are its latest export. They are out of date if the piece is dirty.
	chunks [][]byte
	dirty  bool
}

func (p *piece) sealedBytes() (size int64) {
	for _, chunk := range p.chunks {
		size += int64(len(chunk))
	}
	return size
}

// A lane is a TA instance with the pieces that it holds.
type lane struct {
	*tee.Lane
	resident map[wire.Reference]*piece
	// queued are commands with no answer, which ride along with the next call.
	queued []wire.Command
	// recorded says that the lane has audit records that are in no segment yet.
	recorded bool
	// cited is how many of this lane's segments the first lane has cited.
	cited uint64
	// superseded are exports that a newer one has replaced, but that the last checkpoint may still hold.
	superseded  []wire.ExportID
	sealedBytes *atomic.Int64
	peakBytes   *atomic.Int64
}

func (l *lane) queue(command wire.Command) { l.queued, l.recorded = append(l.queued, command), true }

// call runs the queued commands and then these, and returns the replies to these.
func (l *lane) call(commands ...wire.Command) ([]wire.Reply, error) {
	queued := len(l.queued)
	replies, err := l.Call(append(l.queued, commands...)...)
	if err != nil {
		return nil, err
	}
	if len(replies) <= queued {
		return nil, fmt.Errorf("command %d on lane %v: %w", l.queued[len(replies)-1].Kind, l.ID, replies[len(replies)-1].Status)
	}
	l.queued, l.recorded = l.queued[:0], true
	return replies[queued:], nil
}

// do runs one command, and turns a refusal into an error.
func (l *lane) do(command wire.Command) (wire.Reply, error) {
	replies, err := l.call(command)
	if err != nil {
		return wire.Reply{}, err
	}
	if replies[0].Status.Refused() {
		return wire.Reply{}, replies[0].Status
	}
	return replies[0], nil
}

// drain runs an export or an emit to its end, and hands over each document.
func (l *lane) drain(command wire.Command, take func(document []byte) error) error {
	for {
		reply, err := l.do(command)
		if err == nil {
			err = take(reply.Answer)
		}
		if err != nil || reply.Status == wire.StatusDone {
			return err
		}
		command = wire.Command{Kind: wire.CommandNext}
	}
}

func (l *lane) flush() error {
	if !l.recorded {
		return nil
	}
	replies, err := l.call(wire.Command{Kind: wire.CommandUsage}, wire.Command{Kind: wire.CommandFlush})
	if err == nil {
		l.peakBytes.Store(int64(replies[0].PeakBytes()))
	}
	l.recorded = false
	return err
}

// pieces returns what the lane holds, in order of time.
func (l *lane) pieces() []*piece {
	return slices.SortedFunc(maps.Values(l.resident), func(a, b *piece) int { return cmp.Compare(a.pane, b.pane) })
}

// seal brings a resident piece's chunks up to date.
func (l *lane) seal(p *piece) error {
	if !p.dirty {
		return nil
	}
	if p.chunks != nil {
		old, err := wire.ChunkOrigin(p.chunks[0])
		if err != nil {
			return err
		}
		l.superseded = append(l.superseded, old)
	}
	l.sealedBytes.Add(-p.sealedBytes())
	p.chunks, p.dirty = nil, false
	return l.drain(wire.Command{Kind: wire.CommandExport, Array: p.array}, func(chunk []byte) error {
		p.chunks = append(p.chunks, chunk)
		if l.sealedBytes.Add(int64(len(chunk))) > MaxSealedBytes {
			return fmt.Errorf("%w: the open windows hold more than %d MiB; use a shorter window or maxDelay, or fewer keys",
				ErrTooLarge, MaxSealedBytes>>20)
		}
		return nil
	})
}

// load imports a sealed piece, unless the lane has it.
func (l *lane) load(p *piece) error {
	if p.lane == l {
		return nil
	}
	var reply wire.Reply
	for _, chunk := range p.chunks {
		var err error
		if reply, err = l.do(wire.Command{Kind: wire.CommandImport, Document: chunk}); err != nil {
			return err
		}
	}
	l.hold(p, reply.Reference())
	return nil
}

func (l *lane) hold(p *piece, array wire.Reference) {
	p.lane, p.array, l.resident[array] = l, array, p
}

// disown makes a piece's array the caller's, to change or release.
func (l *lane) disown(p *piece) wire.Reference {
	delete(l.resident, p.array)
	p.lane = nil
	return p.array
}

func (l *lane) release(array wire.Reference) {
	l.queue(wire.Command{Kind: wire.CommandRelease, Array: array})
}

// evict seals pieces and frees their secure memory.
func (l *lane) evict(pieces []*piece) error {
	for _, p := range pieces {
		if err := l.seal(p); err != nil {
			return err
		}
		l.release(l.disown(p))
	}
	return nil
}

// withRoom runs work. If secure memory is full, it evicts every piece but one and tries once more.
func (l *lane) withRoom(keep *piece, work func() error) error {
	err := work()
	if !errors.Is(err, wire.StatusFull) {
		return err
	}
	if err := l.evict(slices.DeleteFunc(l.pieces(), func(p *piece) bool { return p == keep })); err != nil {
		return err
	}
	if err = work(); errors.Is(err, wire.StatusFull) {
		return fmt.Errorf("%w: its groups do not fit in one lane's secure memory; give it more, or use fewer lanes", ErrTooLarge)
	}
	return err
}
