package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/statefile"
)

// CheckpointFile returns the Store at a path.
func CheckpointFile(path string) Store {
	return statefile.File{Path: path, Format: "checkpoint", Version: 1}
}

// A checkpoint is all that a new engine needs to go on. It holds no row in the clear, and no frame.
type checkpoint struct {
	// The sealed arrays open only under this instance key, in this epoch.
	Key      string
	Epoch    uint64
	Frontier int64
	Senders  map[string]progress
	Pieces   []sealedPiece
	// Lanes says how much of each audit chain explains this state.
	Lanes []chain
}

type sealedPiece struct {
	Pane   int64
	Chunks [][]byte
}

type chain struct {
	Lane     wire.ID
	Segments uint64
}

// Checkpoint makes all that has been ingested durable, so that senders can drop it.
func (e *Engine) Checkpoint() error {
	if !e.changed {
		return nil
	}
	err := parallel(e.lanes, func(_ int, lane *lane) error {
		for _, p := range lane.pieces() {
			if err := lane.seal(p); err != nil {
				return err
			}
		}
		return lane.flush()
	})
	// The centre must have the results that this state has passed, and the records that explain it.
	if err == nil {
		err = e.publish()
	}
	if err == nil {
		err = e.config.Uplink.Sync()
	}
	if err == nil {
		err = e.config.Store.Save(e.snapshot())
	}
	if err != nil {
		return fmt.Errorf("taking a checkpoint: %w", err)
	}

	e.changed = false
	for _, s := range e.senders {
		s.durable = s.Next
	}
	for _, lane := range e.lanes {
		for _, export := range lane.superseded {
			e.forget(export)
		}
		lane.superseded = nil
	}
	return nil
}

func (e *Engine) snapshot() *checkpoint {
	saved := &checkpoint{Key: e.config.Key.Fingerprint(), Epoch: e.plan.Epoch, Frontier: e.frontier, Senders: map[string]progress{}}
	maps.Copy(saved.Senders, e.retired)
	for i, s := range e.senders {
		saved.Senders[e.plan.Senders[i].Name] = s.progress
	}
	for _, p := range e.panes {
		saved.Pieces = append(saved.Pieces, sealedPiece{Pane: p.pane, Chunks: p.chunks})
	}
	for _, lane := range e.lanes {
		saved.Lanes = append(saved.Lanes, chain{Lane: lane.ID, Segments: lane.Segments})
	}
	return saved
}

// restore loads the checkpoint. Without a usable one the engine starts empty; each sender then
// shows, as it joins, which frames are lost, and the windows that they fed are Partial.
func (e *Engine) restore() error {
	var saved checkpoint
	err := e.config.Store.Load(&saved)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrCorrupt) {
		return err
	}
	if err != nil || saved.Epoch != e.plan.Epoch || saved.Key != e.config.Key.Fingerprint() {
		saved = checkpoint{Frontier: wire.Dawn}
	}

	e.frontier, e.retired = saved.Frontier, saved.Senders
	for _, listed := range e.plan.Senders {
		known, ok := saved.Senders[listed.Name]
		if !ok {
			known = progress{Watermark: wire.Dawn}
		}
		delete(e.retired, listed.Name)
		e.senders = append(e.senders, &sender{progress: known, durable: known.Next})
	}
	for _, sealed := range saved.Pieces {
		p := &piece{pane: sealed.Pane, chunks: sealed.Chunks}
		e.panes = append(e.panes, p)
		e.sealedBytes.Add(p.sealedBytes())
	}
	for _, chain := range saved.Lanes {
		e.lanes[0].queue(wire.Command{Kind: wire.CommandCite, ID: chain.Lane, Number: chain.Segments})
	}
	return nil
}
