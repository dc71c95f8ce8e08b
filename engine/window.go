package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// panes holds the pieces of all windows that are still open, in order of time.
type panes []*piece

// before counts the pieces whose pane starts before t.
func (ps panes) before(t int64) int {
	count, _ := slices.BinarySearchFunc(ps, t, func(p *piece, t int64) int { return cmp.Compare(p.pane, t) })
	return count
}

func (ps *panes) add(p *piece) { *ps = slices.Insert(*ps, ps.before(p.pane+1), p) }

// closeWindows emits, in order, every window that has rows and that all senders have left.
func (e *Engine) closeWindows() error {
	watermark := e.watermark()
	if _, ok := e.nextWindow(watermark); !ok {
		return nil
	}
	if err := e.gather(e.panes[:e.panes.before(watermark)]); err != nil {
		return err
	}
	for start, ok := e.nextWindow(watermark); ok; start, ok = e.nextWindow(watermark) {
		end := start + e.program.Size
		if err := e.closeWindow(start, e.panes[:e.panes.before(end)]); err != nil {
			return fmt.Errorf("closing the window at %s: %w", time.UnixMicro(start).UTC().Format(time.RFC3339Nano), err)
		}
		// The first pane is in no later window.
		done := e.panes.before(start + 1)
		for _, p := range e.panes[:done] {
			e.discard(p)
		}
		clear(e.panes[:done])
		e.panes, e.frontier, e.changed = e.panes[done:], end, true
	}
	return e.publish()
}

func (e *Engine) nextWindow(watermark int64) (start int64, closed bool) {
	if len(e.panes) == 0 {
		return 0, false
	}
	start = e.program.FirstWindow(max(e.panes[0].pane, e.frontier))
	return start, start+e.program.Size <= watermark
}

// passThrough emits one result for each frame of a pipeline that has no window.
func (e *Engine) passThrough(jobs []*job) error {
	var pieces []*piece
	for _, job := range jobs {
		pieces = append(pieces, job.made...)
	}
	if len(pieces) == 0 {
		return nil
	}
	if err := e.gather(pieces); err != nil {
		return err
	}
	for _, job := range jobs {
		if err := e.emitPieces(0, job.made); err != nil {
			return fmt.Errorf("emitting the rows of frame %d: %w", job.sequence, err)
		}
		for _, p := range job.made {
			e.discard(p)
			if p.chunks == nil {
				continue
			}
			// No checkpoint holds it, and no window's end will tell the verifier that it is spent.
			origin, err := wire.ChunkOrigin(p.chunks[0])
			if err != nil {
				return err
			}
			e.forget(origin)
		}
	}
	return e.publish()
}

func (e *Engine) forget(export wire.ExportID) {
	e.lanes[0].queue(wire.Command{Kind: wire.CommandForget, ID: export.Lane, Number: export.Number})
}

// gather has the other lanes hand these pieces over, sealed, and has the first lane cite all that
// they have done. The verifier then holds all the evidence for a result by the time that it meets it.
func (e *Engine) gather(pieces []*piece) error {
	held := map[*lane][]*piece{}
	for _, p := range pieces {
		held[p.lane] = append(held[p.lane], p)
	}
	err := parallel(e.lanes[1:], func(_ int, lane *lane) error {
		if err := lane.evict(held[lane]); err != nil {
			return err
		}
		return lane.flush()
	})
	for _, lane := range e.lanes[1:] {
		if lane.cited < lane.Segments {
			e.lanes[0].queue(wire.Command{Kind: wire.CommandCite, ID: lane.ID, Number: lane.Segments})
			lane.cited = lane.Segments
		}
	}
	e.collect()
	return err
}

// discard drops a piece that no result needs any more.
func (e *Engine) discard(p *piece) {
	if lane := p.lane; lane != nil {
		lane.release(lane.disown(p))
	}
	e.sealedBytes.Add(-p.sealedBytes())
}

func (e *Engine) closeWindow(start int64, pieces []*piece) error {
	if len(e.program.Stages) == 1 {
		return e.emitPieces(start, pieces)
	}
	closer := e.lanes[0]
	array, err := e.merge(start, pieces)
	for stage := 1; err == nil && stage < len(e.program.Stages); stage++ {
		input := array
		array, err = closer.make(nil, wire.Command{Kind: wire.CommandRun, Stage: stage, Time: start, From: input})
		closer.release(input)
	}
	if err != nil {
		return err
	}
	defer closer.release(array)
	return e.emit(start, array, true)
}

// merge returns one array with the partial aggregates of all the pieces. Pieces that a later window
// needs stay as they are, so a sliding window computes each pane once.
func (e *Engine) merge(start int64, pieces []*piece) (merged wire.Reference, err error) {
	closer := e.lanes[0]
	for _, p := range pieces {
		if err := closer.withRoom(nil, func() error { return closer.load(p) }); err != nil {
			return 0, err
		}
		spent := p.pane == start
		if spent && merged == 0 {
			merged = closer.disown(p)
			continue
		}
		if merged, err = closer.make(p, wire.Command{Kind: wire.CommandMerge, Array: merged, From: p.array}); err != nil {
			return 0, err
		}
		if spent {
			closer.release(closer.disown(p))
		}
	}
	return merged, nil
}

// make runs a command that answers with a reference, and that reads the piece keep.
func (l *lane) make(keep *piece, command wire.Command) (array wire.Reference, err error) {
	err = l.withRoom(keep, func() error {
		reply, err := l.do(command)
		array = reply.Reference()
		return err
	})
	return array, err
}

// emitPieces makes one result of plain rows. It takes a piece at a time, so the result can be larger than the lane.
func (e *Engine) emitPieces(start int64, pieces []*piece) error {
	closer := e.lanes[0]
	for i, p := range pieces {
		if err := closer.withRoom(nil, func() error { return closer.load(p) }); err != nil {
			return err
		}
		if err := e.emit(start, p.array, i == len(pieces)-1); err != nil {
			return err
		}
		if p.pane == start {
			closer.release(closer.disown(p))
		}
	}
	return nil
}

func (e *Engine) emit(start int64, array wire.Reference, last bool) error {
	return e.lanes[0].drain(wire.Command{Kind: wire.CommandEmit, Time: start, Array: array, Last: last}, func(part []byte) error {
		e.append(part)
		e.collect()
		if e.logBytes < wire.MaxBundleBytes/2 {
			return nil
		}
		return e.send()
	})
}
