package engine

import (
	"cmp"
	"maps"
	"slices"

	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/wire"
)

// A piece is one array: some of what a stage gave for a pane or a window. It is in a lane, sealed outside, or both.
type piece struct {
	stage int
	// pane is the start of its pane or, if a window made it, of that window.
	pane int64
	// lane is nil unless the piece is in secure memory, under array. used is by that lane's clock.
	lane  *lane
	array wire.Reference
	used  uint64
	// sealed is its latest export, which is out of date if the piece is dirty.
	sealed *spill.Array
	origin wire.ExportID
	dirty  bool
	// saved says that the last checkpoint holds that export.
	saved bool
	// interim says that a window made it, and that it will not outlast that window.
	interim bool
}

// weight is how many bytes a scan must unseal to read the piece.
func (p *piece) weight() int {
	if p.lane != nil {
		return 0
	}
	return int(p.sealed.Bytes())
}

func byWeight(a, b *piece) int { return cmp.Compare(a.weight(), b.weight()) }

// drop frees a piece's array and its export. The verifier forgets that export with the piece's last window.
func (p *piece) drop() {
	if lane := p.lane; lane != nil {
		lane.release(lane.disown(p))
	}
	if p.sealed != nil {
		p.sealed.Free()
		p.sealed = nil
	}
}

// supersede frees a piece's export, and has the verifier forget it as soon as no crash can bring it back.
func (l *lane) supersede(p *piece) {
	switch {
	case p.sealed == nil:
		return
	case p.saved:
		l.superseded = append(l.superseded, p.origin)
	default:
		l.forget(p.origin)
	}
	p.sealed.Free()
	p.sealed, p.saved = nil, false
}

func (l *lane) hold(p *piece, array wire.Reference) {
	p.lane, p.array, l.resident[array] = l, array, p
	l.touch(p)
}

func (l *lane) touch(p *piece) {
	l.clock++
	p.used = l.clock
}

// disown makes a piece's array the caller's, to change or release.
func (l *lane) disown(p *piece) wire.Reference {
	delete(l.resident, p.array)
	p.lane = nil
	return p.array
}

// pieces returns what the lane holds, from the one that has gone unused for longest.
func (l *lane) pieces() []*piece {
	return slices.SortedFunc(maps.Values(l.resident), func(a, b *piece) int { return cmp.Compare(a.used, b.used) })
}

// only returns the pieces that pass a test, in a new list.
func only(pieces []*piece, wanted func(*piece) bool) (kept []*piece) {
	for _, p := range pieces {
		if wanted(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

func isResident(p *piece) bool { return p.lane != nil }
