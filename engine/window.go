package engine

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A window is being closed, on the first lane.
type window struct {
	*Engine
	closer *lane
	start  int64
	// feeds has what each stage has given for this window and, after those, what each gave for the one before.
	feeds []feed
}

// A feed is all the arrays of one stage.
type feed struct {
	stage  int
	pieces []*piece
	// lastReader is the last stage to read them. The result counts as a stage after all others.
	lastReader int
}

// A side is a feed as one stage reads it.
type side struct {
	*feed
	right bool
}

func (e *Engine) newWindow(start int64) *window {
	stages := len(e.program.Stages)
	w := &window{Engine: e, closer: e.lanes[0], start: start, feeds: make([]feed, 2*stages)}
	for i := range w.feeds {
		w.feeds[i].stage = i % stages
	}
	for stage := range stages {
		for _, s := range w.sides(stage) {
			s.lastReader = stage
		}
	}
	w.feeds[stages-1].lastReader = stages
	for _, p := range e.carried {
		w.feeds[stages+p.stage].pieces = []*piece{p}
	}
	e.carried = nil
	return w
}

func (w *window) add(pieces []*piece) {
	for _, p := range pieces {
		w.feeds[p.stage].pieces = append(w.feeds[p.stage].pieces, p)
	}
}

// sides returns what a stage reads, from the left.
func (w *window) sides(index int) (sides []side) {
	stage := &w.program.Stages[index]
	if stage.Previous {
		return []side{{feed: &w.feeds[len(w.program.Stages)+int(stage.From)]}}
	}
	for from := range stage.Left().All() {
		sides = append(sides, side{feed: &w.feeds[from]})
	}
	for from := range stage.Join.All() {
		sides = append(sides, side{feed: &w.feeds[from], right: true})
	}
	return sides
}

// lasts reports whether a later window needs the piece.
func (w *window) lasts(p *piece) bool { return p.pane > w.start || slices.Contains(w.carried, p) }

// spends reports whether the lane may be told that this reader of a piece is its last.
func (w *window) spends(f *feed, p *piece, reader int) bool {
	return !w.config.NoHints && p.lane != nil && f.lastReader == reader && !w.lasts(p)
}

// newPiece returns an empty piece for the window's own use.
func (w *window) newPiece(stage int) *piece {
	return &piece{stage: stage, pane: w.start, interim: true}
}

// free lets go of pieces that the window has no more use for.
func (w *window) free(pieces []*piece) {
	for _, p := range pieces {
		if w.lasts(p) {
			continue
		}
		// The verifier would keep it for as long as the last of its panes.
		if p.interim && w.program.Size > w.program.Every {
			w.closer.supersede(p)
		}
		p.drop()
	}
}

// compute runs every stage that does not read a source, and emits the result.
func (w *window) compute() error {
	for index := range w.program.Stages {
		if !w.program.Stages[index].FromSource {
			if err := w.run(index); err != nil {
				return fmt.Errorf("running stage %d: %w", index, err)
			}
		}
		for i := range w.feeds {
			if f := &w.feeds[i]; f.lastReader <= index {
				w.free(f.pieces)
				f.pieces = nil
			}
		}
	}
	return w.emitOutput()
}

func (w *window) emitOutput() error {
	output := &w.feeds[len(w.program.Stages)-1]
	for pieces := output.pieces; len(pieces) > 0; {
		// Its inputs are read one after another, so it is not worth spilling open panes to take more at once.
		count, err := w.closer.scanFirst(pieces, 1, w.closer.arenaBytes/8, func(group []*piece) error {
			inputs := make([]input, len(group))
			for i, p := range group {
				inputs[i] = input{piece: p, spent: w.spends(output, p, output.lastReader)}
			}
			return w.emit(inputs, w.start, len(group) == len(pieces))
		})
		if err != nil {
			return err
		}
		w.free(pieces[:count])
		pieces = pieces[count:]
	}
	return nil
}

// scanStage runs a stage over its inputs, and keeps its output: the arrays that it spilled, and the rest.
func (w *window) scanStage(index int, inputs []input) error {
	output, next := &w.feeds[index], w.newPiece(index)
	rest, err := w.closer.scan(inputs, wire.Command{Kind: wire.CommandRun, Stage: index, Time: w.start}, func(chunks [][]byte) error {
		for _, chunk := range chunks {
			last, err := w.closer.store(chunk, next)
			if err != nil {
				return err
			}
			if last {
				w.closer.spilledBytes.Add(next.sealed.Bytes())
				output.pieces, next = append(output.pieces, next), w.newPiece(index)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if rest != 0 {
		w.closer.hold(next, rest)
		next.dirty, output.pieces = true, append(output.pieces, next)
	}
	if w.program.Carried().Has(index) {
		output.pieces[0].interim = false
		w.carried = append(w.carried, output.pieces[0])
	}
	return nil
}
