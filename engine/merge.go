package engine

import (
	"slices"

	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/wire"
)

// mergeLightest merges up to most of the first pieces, which are of one stage and in order of weight, into
// the empty piece merged. It returns those that it has replaced, and the list without them and with merged.
func (l *lane) mergeLightest(pieces []*piece, most int, merged *piece) (replaced, rest []*piece, err error) {
	count, err := l.scanFirst(pieces[:most], 2, l.arenaBytes, func(group []*piece) error { return l.export(group, merged) })
	if err != nil {
		return nil, nil, err
	}
	rest = pieces[count:]
	at, _ := slices.BinarySearchFunc(rest, merged, byWeight)
	return pieces[:count], slices.Insert(rest, at, merged), nil
}

// compact merges pieces of one pane and stage, lightest first, until no more than so many are left of them.
func (e *Engine) compact(in *pane, pieces []*piece, leave int) error {
	if len(pieces) <= leave {
		return nil
	}
	if err := e.cite(); err != nil {
		return err
	}
	closer := e.lanes[0]
	slices.SortStableFunc(pieces, byWeight)
	for len(pieces) > leave {
		merged := &piece{stage: pieces[0].stage, pane: in.start}
		replaced, rest, err := closer.mergeLightest(pieces, len(pieces)-leave+1, merged)
		if err != nil {
			return err
		}
		for _, p := range replaced {
			closer.supersede(p)
			p.drop()
		}
		in.pieces = append(slices.DeleteFunc(in.pieces, func(p *piece) bool { return p.lane == nil && p.sealed == nil }), merged)
		pieces = rest
	}
	return nil
}

// tidy keeps the count of an open pane's sealed pieces in bounds, since each costs the engine and the verifier
// an entry. Small ones are cheap to merge. Large ones wait for the window, whose scan may take them all at once.
func (e *Engine) tidy(in *pane, stage int) error {
	mostSmall, most := 8, 2*wire.MaxScanInputs
	if e.spill.Arrays() > spill.MaxArrays/2 {
		mostSmall, most = 1, 16
	}
	if len(in.pieces) <= mostSmall {
		return nil
	}
	sealed := only(in.pieces, func(p *piece) bool { return p.stage == stage && p.lane == nil })
	if small := only(sealed, func(p *piece) bool { return p.sealed.Chunks() == 1 }); len(small) > mostSmall {
		return e.compact(in, small, 1)
	}
	if len(sealed) > most {
		return e.compact(in, sealed, most/2)
	}
	return nil
}
