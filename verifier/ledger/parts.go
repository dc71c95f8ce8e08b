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
	digests      digests
	count, bytes int
	parcels      *heldParcels
}

// heldParcels are a result's parcels. No reader holds them, so their bytes count against no limit.
type heldParcels struct {
	// Dispatch has its Count and Digest once the lane's record has come.
	wire.Dispatch
	digests digests
	bytes   uint64
}

// digests are those of the first document that came with each index.
type digests map[uint32]wire.Digest

func (h *heldParts) result(id wire.ResultID) *heldResult {
	if h.results == nil {
		h.results = map[wire.ResultID]*heldResult{}
	}
	if h.results[id] == nil {
		h.results[id] = &heldResult{digests: digests{}}
	}
	return h.results[id]
}

func (h *heldParts) hold(part *wire.Part) {
	held := h.result(part.ResultID)
	if _, repeat := held.digests[part.Index]; !repeat {
		held.digests[part.Index] = part.Digest()
	}
	held.count, held.bytes = held.count+1, held.bytes+part.Size()
	h.count, h.bytes = h.count+1, h.bytes+part.Size()
}

func (h *heldParts) holdParcel(parcel *wire.Parcel, size int, sequence uint64) {
	held := h.result(parcel.ResultID)
	if held.parcels == nil {
		held.parcels = &heldParcels{Dispatch: wire.Dispatch{First: sequence}, digests: digests{}}
	}
	if _, repeat := held.parcels.digests[parcel.Index]; !repeat {
		held.parcels.digests[parcel.Index], held.parcels.Last = parcel.Digest(), sequence
		held.parcels.bytes, held.count, h.count = held.parcels.bytes+uint64(size), held.count+1, h.count+1
	}
}

// digest returns the digest of a result, once all of its parts are here.
func (h *heldParts) digest(result wire.ResultID, parts uint32) (wire.Digest, bool) {
	if h.results[result] == nil {
		return wire.Digest{}, false
	}
	return h.results[result].digests.ofAll(parts)
}

// parcels returns those of a result, or nil if none has come.
func (h *heldParts) parcels(result wire.ResultID) *heldParcels {
	if h.results[result] == nil {
		return nil
	}
	return h.results[result].parcels
}

// digest is as for parts.
func (p *heldParcels) digest(count uint32) (wire.Digest, bool) {
	if p == nil {
		return wire.Digest{}, false
	}
	return p.digests.ofAll(count)
}

// altered reports whether the parcels that arrived are not the ones that the lane made.
func (p *heldParcels) altered() bool {
	if p == nil {
		return false
	}
	received, _ := p.digest(p.Count)
	return received != p.Digest
}

func (d digests) ofAll(count uint32) (wire.Digest, bool) {
	if uint64(len(d)) < uint64(count) {
		return wire.Digest{}, false
	}
	inOrder := make([]wire.Digest, count)
	for index := range count {
		digest, ok := d[index]
		if !ok {
			return wire.Digest{}, false
		}
		inOrder[index] = digest
	}
	return wire.ResultDigest(inOrder), true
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
