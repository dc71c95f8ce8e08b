package ledger

import (
	"math"

	"tidelock.dev/tidelock/wire"
)

// heldParts keeps the digests of results' parts until the records that explain them come.
type heldParts struct {
	results map[wire.ResultID]*heldResult
	// count and bytes include repeats, as a reader must hold those too.
	count, bytes int
}

type heldResult struct {
	digests      map[uint32]wire.Digest
	count, bytes int
}

// hold keeps the first part that comes with each index.
func (h *heldParts) hold(part *wire.Part) {
	if h.results == nil {
		h.results = map[wire.ResultID]*heldResult{}
	}
	held := h.results[part.ResultID]
	if held == nil {
		held = &heldResult{digests: map[uint32]wire.Digest{}}
		h.results[part.ResultID] = held
	}
	if _, repeat := held.digests[part.Index]; !repeat {
		held.digests[part.Index] = part.Digest()
	}
	held.count, held.bytes = held.count+1, held.bytes+part.Size()
	h.count, h.bytes = h.count+1, h.bytes+part.Size()
}

// digest returns the digest of a result, once all of its parts are here.
func (h *heldParts) digest(result wire.ResultID, parts uint32) (wire.Digest, bool) {
	held := h.results[result]
	if held == nil || uint64(len(held.digests)) < uint64(parts) {
		return wire.Digest{}, false
	}
	digests := make([]wire.Digest, parts)
	for index := range parts {
		digest, ok := held.digests[index]
		if !ok {
			return wire.Digest{}, false
		}
		digests[index] = digest
	}
	return wire.ResultDigest(digests), true
}

func (h *heldParts) tooMany() bool { return h.count > maxHeldParts || h.bytes > wire.MaxResultBytes }

// dropAbandoned makes room by giving up the results that crashes cut short: those of lanes that have
// nothing left to replay, where a later lane has begun one. They get no more parts, as a reader keeps the first.
func (l *Ledger) dropAbandoned() {
	latest := 0
	for id := range l.parts.results {
		if lane := l.lanes[id.Lane]; lane != nil {
			latest = max(latest, lane.order)
		}
	}
	for id := range l.parts.results {
		if lane := l.lanes[id.Lane]; lane != nil && lane.order < latest && len(lane.backlog) == 0 {
			lane.emitted = math.MaxUint64
			l.parts.drop(id)
		}
	}
}

// drop forgets a result that is held.
func (h *heldParts) drop(result wire.ResultID) {
	h.count, h.bytes = h.count-h.results[result].count, h.bytes-h.results[result].bytes
	delete(h.results, result)
}
