package engine

import (
	"bytes"
	"fmt"
	"time"

	"tidelock.dev/tidelock/wire"
)

// closeWindows emits, in order, every window that has rows and that all senders have left.
func (e *Engine) closeWindows() error {
	watermark, due, err := e.gatherDue()
	if err != nil || !due {
		return err
	}
	return e.closeUntil(watermark, e.declareAbsent)
}

// gatherDue returns the watermark. If that closes a window, it sees to it that the first lane can do so alone.
func (e *Engine) gatherDue() (watermark int64, due bool, err error) {
	watermark = e.watermark()
	e.timedOut = timeOut{}
	if _, due = e.nextWindow(watermark); !due {
		return watermark, false, nil
	}
	e.change(pressing)
	return watermark, true, e.gather(func(p *piece) bool { return p.pane < watermark })
}

func (e *Engine) closeUntil(watermark int64, before func(end int64)) error {
	for start, ok := e.nextWindow(watermark); ok; start, ok = e.nextWindow(watermark) {
		before(start + e.program.Size)
		if err := e.closeWindow(start); err != nil {
			return fmt.Errorf("closing the window at %s: %w", time.UnixMicro(e.program.Instant(start)).UTC().Format(time.RFC3339Nano), err)
		}
		e.frontier = start + e.program.Size
	}
	return e.publish()
}

func (e *Engine) nextWindow(watermark int64) (start int64, closed bool) {
	first := e.panes.first()
	if first == wire.Dusk {
		return 0, false
	}
	start = e.program.FirstWindow(max(first, e.frontier))
	return start, start+e.program.Size <= watermark
}

func (e *Engine) closeWindow(start int64) error {
	for _, in := range e.panes.reach(start + e.program.Size) {
		// One more pass over a pane is repaid if three windows or more will read it.
		if in.start < start+2*e.program.Every {
			continue
		}
		for stage := range e.program.Stages {
			if err := e.compact(in, only(in.pieces, func(p *piece) bool { return p.stage == stage }), 1); err != nil {
				return err
			}
		}
	}
	// The first pane is in no later window.
	w := e.newWindow(start)
	w.add(e.panes.leave(start + 1))
	for _, in := range e.panes.reached {
		w.add(in.pieces)
	}
	return w.compute()
}

// passThrough emits one result for each frame of a pipeline that has no window.
func (e *Engine) passThrough(jobs []*job) error {
	made := 0
	for _, job := range jobs {
		made += len(job.made)
	}
	if made == 0 {
		return nil
	}
	if err := e.gather(func(*piece) bool { return true }); err != nil {
		return err
	}
	for _, job := range jobs {
		for i, p := range job.made {
			if err := e.pass(p, i == len(job.made)-1); err != nil {
				return fmt.Errorf("emitting the rows of frame %d: %w", job.sequence, err)
			}
		}
	}
	return e.publish()
}

func (e *Engine) pass(p *piece, last bool) error {
	closer, alone := e.lanes[0], []*piece{p}
	// An import takes one switch of worlds, and a scan one for each chunk.
	if p.lane == nil && p.sealed.Chunks() > 1 && p.weight() < closer.freeBytes/2 {
		if err := closer.load(alone); err != nil && !isFull(err) {
			return err
		}
	}
	if _, err := closer.scanFirst(alone, 1, 0, func([]*piece) error { return e.emit([]input{{piece: p}}, 0, last) }); err != nil {
		return err
	}
	// No window's end will tell the verifier that the export is spent.
	closer.supersede(p)
	p.drop()
	return nil
}

// emit adds the inputs' rows to a result, and sends its parts on as they come, so that it can be of any size.
func (e *Engine) emit(inputs []input, start int64, last bool) error {
	_, err := e.lanes[0].scan(inputs, wire.Command{Kind: wire.CommandEmit, Time: start, Last: last}, func(parts [][]byte) error {
		for _, part := range parts {
			e.append(bytes.Clone(part))
		}
		e.collect()
		if e.logBytes < wire.MaxBundleBytes/2 {
			return nil
		}
		return e.send()
	})
	return err
}

// gather has the other lanes hand over the pieces that are due, sealed, and then cites them.
func (e *Engine) gather(due func(*piece) bool) error {
	err := parallel(e.lanes[1:], func(_ int, lane *lane) error {
		if err := lane.evict(only(lane.pieces(), due)); err != nil {
			return err
		}
		return lane.flush()
	})
	if err != nil {
		return err
	}
	return e.cite()
}

// cite has the first lane cite all that the others have done. The verifier then holds all the evidence
// for a step by the time that it meets it.
func (e *Engine) cite() error {
	for _, lane := range e.lanes[1:] {
		if err := lane.flush(); err != nil {
			return err
		}
		if lane.cited < lane.Segments {
			e.lanes[0].queue(wire.Command{Kind: wire.CommandCite, ID: lane.ID, Number: lane.Segments})
			lane.cited = lane.Segments
		}
	}
	e.collect()
	return nil
}
