package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/wire"
)

// restore goes on from the checkpoint. Without a usable one the engine starts empty; each sender then
// shows, as it joins, which frames are lost, and the windows that they fed are Partial.
func (e *Engine) restore() error {
	saved, arrays, err := e.load()
	if e.discarded = discardFor(err); e.discarded != nil || errors.Is(err, fs.ErrNotExist) {
		saved = checkpoint{Frontier: wire.Dawn}
		_, err = e.spill.Restore(nil)
	}
	if err != nil {
		return err
	}

	e.frontier, e.retired, e.timedOut = saved.Frontier, saved.Senders, saved.TimedOut
	for _, listed := range e.plan.Senders {
		known, ok := saved.Senders[listed.Name]
		if !ok {
			known = progress{Watermark: wire.Dawn}
		}
		delete(e.retired, listed.Name)
		e.senders = append(e.senders, &sender{progress: known, durable: known.Next})
	}
	for _, chain := range saved.Lanes {
		e.lanes[0].queue(wire.Command{Kind: wire.CommandCite, ID: chain.Lane, Number: chain.Segments})
	}
	for i, sealed := range saved.Pieces {
		p := &piece{stage: sealed.Stage, pane: sealed.Pane, sealed: arrays[i], saved: true}
		if err := e.adopt(p); err != nil {
			return fmt.Errorf("taking up the checkpoint's arrays: %w", err)
		}
		if e.program.Stages[p.stage].FromSource {
			e.panes.add(p)
		} else {
			e.carried = append(e.carried, p)
		}
	}
	for start, in := range e.panes.byStart {
		in.feeds = saved.Feeds[start]
		e.panes.feeds += len(in.feeds)
	}
	e.settleWindows()
	return nil
}

func (e *Engine) load() (saved checkpoint, arrays []*spill.Array, err error) {
	if err := e.config.Store.Load(&saved); err != nil {
		return saved, nil, err
	}
	switch {
	case saved.Condemned:
		return saved, nil, errRefusedArray
	case saved.Epoch != e.plan.Epoch: // first, since one that gains or loses Lua has another key too
		return saved, nil, errOtherComputation
	case saved.Key != e.config.Key.Fingerprint():
		return saved, nil, errOtherDevice
	}
	stored := make([]spill.Saved, len(saved.Pieces))
	for i, sealed := range saved.Pieces {
		stored[i] = spill.Saved{Chunks: sealed.Chunks, Place: sealed.Place}
	}
	arrays, err = e.spill.Restore(stored)
	return saved, arrays, err
}

// adopt makes a piece of the checkpoint fit for scans. Those of version 1 are not packed, and go through a lane.
func (e *Engine) adopt(p *piece) error {
	reader := p.sealed.Open()
	defer reader.Close()
	chunk, err := reader.Chunk(0)
	if err != nil {
		return err
	}
	header, err := wire.DecodeChunkHeader(chunk)
	if p.origin = header.Origin; err != nil || header.Packed {
		return err
	}
	e.change(pressing)
	if err := e.lanes[0].repack(p); !isFull(err) {
		return err
	}
	if err := e.repackApart(p); !isFull(err) {
		return err
	}
	return fmt.Errorf("%w: an array that an earlier release sealed does not fit a lane; give it more, or use fewer lanes", ErrTooLarge)
}

func (l *lane) repack(p *piece) error {
	if err := l.load([]*piece{p}); err != nil {
		return err
	}
	p.dirty = true
	return l.evict([]*piece{p})
}

// repackApart borrows a lane of twice the size for a moment. The TA of version 1 kept no memory for sorting, so its lanes held more.
func (e *Engine) repackApart(p *piece) error {
	larger, err := e.openLane(min(2*(e.config.SecureBytes/e.config.Lanes), wire.MaxLaneBytes), new(atomic.Int64))
	if err != nil {
		return err
	}
	if err = larger.repack(p); err == nil {
		err = larger.flush()
	}
	e.append(larger.TakeLog()...)
	e.lanes[0].superseded = append(e.lanes[0].superseded, larger.superseded...)
	return errors.Join(err, larger.Close())
}
