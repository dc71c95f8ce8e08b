package engine

import (
	"slices"

	"tidelock.dev/tidelock/wire"
)

// foldPieces is how many pieces go into a total with one switch of worlds.
const foldPieces = 64

// fold adds up the groups of a source's stage by hashing, for as long as they fit the lane. With few keys
// and many pieces that beats a scan: nothing is sorted, and panes stay resident from window to window.
func (w *window) fold(f *feed) error {
	closer := w.closer
	large := func(p *piece) bool { return p.weight() > closer.arenaBytes/4 }
	// Two pieces that are read once, with no chunk to ask for, take a scan no switch of worlds beyond its own.
	gains := func(p *piece) bool { return len(f.pieces) > 2 || w.lasts(p) || p.lane == nil && p.sealed.Chunks() > 1 }
	if len(f.pieces) < 2 || !slices.ContainsFunc(f.pieces, gains) || slices.ContainsFunc(f.pieces, large) {
		return nil
	}
	total, pieces := w.newPiece(f.stage), f.pieces
	total.dirty = true
	if i := slices.IndexFunc(pieces, func(p *piece) bool { return p.lane != nil && !w.lasts(p) }); i >= 0 {
		closer.hold(total, closer.disown(pieces[i]))
		w.free(pieces[i : i+1])
		pieces = slices.Delete(pieces, i, i+1)
	}
	for stuck := false; len(pieces) > 0; {
		count, err := w.foldSome(total, pieces)
		if pieces = pieces[count:]; err == nil {
			stuck = false
			continue
		}
		if !isFull(err) {
			return err
		}
		if stuck && count == 0 {
			break
		}
		if err := closer.spill(only(closer.pieces(), func(p *piece) bool { return p != total })); err != nil {
			return err
		}
		stuck = true
	}
	if f.pieces = pieces; total.lane != nil {
		f.pieces = append(f.pieces, total)
	}
	return nil
}

// foldSome adds the first few pieces to the total, and returns how many.
func (w *window) foldSome(total *piece, pieces []*piece) (count int, err error) {
	closer, most, bytes := w.closer, 1, pieces[0].weight()
	for ; total.lane != nil && most < min(len(pieces), foldPieces) && bytes+pieces[most].weight() <= closer.arenaBytes/8; most++ {
		bytes += pieces[most].weight()
	}
	pieces = pieces[:most]
	imported := only(pieces, func(p *piece) bool { return p.lane == nil })
	if err := closer.load(pieces); err != nil && (!isFull(err) || pieces[0].lane == nil) {
		return 0, err
	}
	var commands []wire.Command
	for _, p := range pieces {
		if p.lane == nil {
			break
		}
		commands = append(commands, wire.Command{Kind: wire.CommandMerge, Array: total.array, From: p.array})
	}
	replies, err := closer.call(append(commands, usage)...)
	if err != nil {
		return 0, err
	}
	if count = len(replies) - 1; count > 0 && total.lane == nil {
		closer.hold(total, replies[0].Reference())
	}
	w.free(pieces[:count])
	// What later windows need stays, but only while that leaves half of the lane to the panes that are open.
	if closer.freeBytes < closer.arenaBytes/2 || len(closer.resident) > wire.MaxLaneArrays/2 {
		if err := closer.evict(only(imported, isResident)); err != nil {
			return 0, err
		}
	}
	return count, refusal(replies)
}
