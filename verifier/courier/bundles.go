package courier

import (
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// After a bundle of largeBytes, more are likely, and a cursor repays its consumer.
const largeBytes = 64 << 10

// A bundleCache holds the parcels of the bundle that was read last. Small results share one.
type bundleCache struct {
	sequence uint64
	bytes    int
	parcels  []foundParcel
}

type foundParcel struct {
	*wire.Parcel
	document []byte
}

// readAfter has the cache hold upstream's first bundle after a sequence.
func (r *route) readAfter(sequence uint64) error {
	if r.bundles.sequence == sequence+1 {
		return nil
	}
	message, err := r.readLog(sequence)
	if err != nil {
		return err
	}
	if message.Sequence == 0 {
		return errGone
	}
	r.bundles = bundleCache{sequence: message.Sequence, bytes: len(message.Data)}
	documents, _ := wire.DecodeBundle(message.Data) // what is malformed, the ledger has reported
	for _, document := range documents {
		if found, err := wire.DecodeParcel(document); err == nil {
			r.bundles.parcels = append(r.bundles.parcels, foundParcel{found, document})
		}
	}
	return nil
}

func (r *route) readLog(after uint64) (bus.Message, error) {
	if r.cursor == nil && r.bundles.bytes >= largeBytes {
		r.cursor = r.bus.Cursor(bus.LogSubject(r.upstream))
	}
	if r.cursor != nil {
		return r.cursor.Next(r.ctx, after)
	}
	return r.bus.Next(r.ctx, bus.LogSubject(r.upstream), after)
}

// rest lets go of all that the route holds of upstream's log.
func (r *route) rest() {
	if r.cursor != nil {
		r.cursor.Close()
	}
	r.cursor, r.bundles = nil, bundleCache{}
}
