package engine

import (
	"slices"

	"tidelock.dev/tidelock/wire"
)

// run runs one stage. Until its inputs fit the lane with room to spare for its output, it merges the lightest of them.
func (w *window) run(index int) error {
	closer, sides := w.closer, w.sides(index)
	for _, s := range sides {
		if err := w.prepare(s.feed); err != nil {
			return err
		}
	}
	for limit := closer.maxInputs; ; {
		count, needed := w.demand(sides)
		spare := w.outputRoom(index, sides)
		lightest := lightestFeed(sides)
		if lightest != nil && (count > limit || needed+spare > closer.arenaBytes) {
			if err := w.merge(lightest, count-limit, needed+spare-closer.arenaBytes); err != nil {
				return err
			}
			continue
		}
		for _, in := range w.inputs(index, sides) {
			closer.touch(in.piece)
		}
		held := len(closer.resident)
		if err := closer.makeRoom(needed + spare); err != nil {
			return err
		}
		if len(closer.resident) < held {
			continue // inputs that were spilled now need room for their chunks
		}

		inputs := w.inputs(index, sides)
		err := w.scanStage(index, inputs)
		switch resident := only(closer.pieces(), func(p *piece) bool { return isFull(err) && isInput(inputs, p) }); {
		case !isFull(err):
			return err
		case len(resident) > 0: // too many rows to put in order at once
			err = closer.spill(resident)
		case held > 0:
			err = closer.spill(closer.pieces())
		case lightest != nil:
			limit, err = closer.narrow(count), nil
		default:
			err = errCramped
		}
		if err != nil {
			return err
		}
	}
}

func isInput(inputs []input, p *piece) bool {
	return slices.ContainsFunc(inputs, func(in input) bool { return in.piece == p })
}

// prepare sees to it that reading a feed repeats no work that an earlier window has done.
func (w *window) prepare(f *feed) error {
	stage := &w.program.Stages[f.stage]
	if stage.FromSource && stage.Sink.Grouped {
		if err := w.fold(f); err != nil {
			return err
		}
	}
	// A scan sorts a resident array each time, and a sealed one is in order for good.
	if len(stage.Sink.Order) > 0 || stage.Sink.Grouped && len(f.pieces) > 1 {
		if err := w.closer.evict(only(f.pieces, func(p *piece) bool { return p.lane != nil && w.lasts(p) })); err != nil {
			return err
		}
	}
	return nil
}

func (w *window) inputs(index int, sides []side) (inputs []input) {
	stage := &w.program.Stages[index]
	for _, s := range sides {
		twice := (stage.Left() & stage.Join).Has(s.stage)
		for _, p := range s.pieces {
			inputs = append(inputs, input{piece: p, right: s.right, spent: !twice && w.spends(s.feed, p, index)})
		}
	}
	return inputs
}

// demand counts a run's inputs, and the bytes that they will hold beyond what they hold now.
func (w *window) demand(sides []side) (count, bytes int) {
	for _, s := range sides {
		count, bytes = count+len(s.pieces), bytes+w.closer.rowRoom(s.stage)
		// More than these cannot fit, whatever the rest take.
		for _, p := range s.pieces[:min(len(s.pieces), 2*wire.MaxScanInputs)] {
			bytes += w.closer.room(p)
		}
	}
	return count, bytes
}

// outputRoom is what a run should have free as it begins. With little, it would spill many short arrays.
func (w *window) outputRoom(index int, sides []side) int {
	stage := &w.program.Stages[index]
	// These give one array however often they spill, or one row.
	modest := stage.Sink.Plain() || stage.Sink.Grouped && len(stage.Sink.Columns) == 0
	// A spent array that is read as it lies gives back its memory on the way.
	if s := sides[0]; len(sides) == 1 && len(s.pieces) == 1 && len(w.program.Stages[s.stage].Sink.Order) == 0 {
		modest = modest || w.spends(s.feed, s.pieces[0], index)
	}
	if modest {
		return max(w.closer.arenaBytes/16, w.closer.chunkRoom(index))
	}
	return w.closer.arenaBytes / 3
}

// lightestFeed returns the feed in which a merge would cost least, or nil if none has two pieces.
func lightestFeed(sides []side) (lightest *feed) {
	least := 0
	for _, s := range sides {
		if len(s.pieces) < 2 {
			continue
		}
		if weight := s.pieces[0].weight() + s.pieces[1].weight(); lightest == nil || weight < least {
			lightest, least = s.feed, weight
		}
	}
	return lightest
}

// merge merges a feed's lightest pieces once: as many as will save so many inputs and bytes, if they fit.
func (w *window) merge(f *feed, inputs, bytes int) error {
	if !slices.IsSortedFunc(f.pieces, byWeight) {
		slices.SortStableFunc(f.pieces, byWeight)
	}
	most := 0
	for saved := -w.closer.chunkRoom(f.stage); most < min(len(f.pieces), w.closer.maxInputs) && (most < 2 || most <= inputs || saved < bytes); most++ {
		saved += w.closer.room(f.pieces[most])
	}
	replaced, rest, err := w.closer.mergeLightest(f.pieces, most, w.newPiece(f.stage))
	w.free(replaced)
	f.pieces = rest
	return err
}
