package ledger

import "tidelock.dev/tidelock/wire"

// exports are the lineages of the sealed arrays that a window can still need.
type exports struct {
	byID map[wire.ExportID]*lineage
	// byWindow files each under the last window that can read it.
	byWindow timeline[map[wire.ExportID]bool]
}

// keep remembers a sealed array for as long as a window can need it.
func (b *book) keep(id wire.ExportID, array *lineage) {
	last := array.lastWindow()
	if last == wire.Dawn || last < b.kept {
		return
	}
	if b.exports.byWindow.at[last] == nil {
		b.exports.byWindow.put(last, map[wire.ExportID]bool{})
	}
	b.exports.byID[id], b.exports.byWindow.at[last][id] = array.clone(), true
}

func (e *exports) forget(id wire.ExportID) {
	if kept := e.byID[id]; kept != nil {
		delete(e.byWindow.at[kept.lastWindow()], id)
		delete(e.byID, id)
	}
}

func (e *exports) forgetBefore(start int64) {
	for _, ids := range e.byWindow.takeBefore(start) {
		for id := range ids {
			delete(e.byID, id)
		}
	}
}

// find returns the lineage of a sealed array, which the caller must not change. After a crash an
// honest engine reads forgotten ones too, but only for windows that already have their verdicts.
func (e *exports) find(id wire.ExportID) *lineage {
	if kept := e.byID[id]; kept != nil {
		return kept
	}
	return faulty("SpentArray", "a sealed array was used after its window had closed, or after the node had given it up")
}
