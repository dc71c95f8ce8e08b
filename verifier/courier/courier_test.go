package courier

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

var fleet, ours, theirs = wire.SecretFromSeed([32]byte{1}), wire.ID{1}, wire.ID{2}

// A rig is a route, and the stream of the instance that it carries results from.
type rig struct {
	*testing.T
	*route
}

func newRig(t *testing.T) rig {
	r := rig{T: t}
	store, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	r.check(err)
	t.Cleanup(func() { store.Shutdown(); store.WaitForShutdown() })
	if store.Start(); !store.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	b, err := bus.Connect("", "test", nats.InProcessServer(store))
	r.check(err)
	t.Cleanup(b.Close)
	r.check(b.Provision(t.Context()))
	r.route = &route{Courier: New(t.Context(), b, fleet, func(err error) { t.Error(err) }), searchAgain: rate.NewLimiter(rate.Inf, 0)}
	r.upstream, r.address = wire.Instance{UID: "sites", Node: "east"}, ours
	return r
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) store(subject string, message []byte) uint64 {
	ack, err := r.bus.JetStream.Publish(r.ctx, subject, message)
	r.check(err)
	return ack.Sequence
}

func (r rig) log(documents ...[]byte) uint64 {
	return r.store(bus.LogSubject(r.upstream), bundleOf(documents))
}

func parcelOf(result uint64, index uint32, address wire.ID, sealed string) []byte {
	header := binary.LittleEndian.AppendUint64(append([]byte("TLT\x01"), make([]byte, len(wire.ID{}))...), result)
	return slices.Concat(binary.LittleEndian.AppendUint32(header, index), address[:], []byte(sealed))
}

func (r rig) dispatchOf(first, last uint64, documents ...[]byte) *wire.Dispatch {
	var digests []wire.Digest
	for _, document := range documents {
		parcel, err := wire.DecodeParcel(document)
		r.check(err)
		digests = append(digests, parcel.Digest())
	}
	return &wire.Dispatch{Count: uint32(len(documents)), Digest: wire.ResultDigest(digests), First: first, Last: last}
}

func TestOnlyTheParcelsThatAVerdictBindsAreFound(t *testing.T) {
	r := newRig(t)
	mine, other, forged := parcelOf(0, 0, ours, "rows"), parcelOf(0, 1, theirs, "rows"), parcelOf(0, 0, ours, "lies")
	first, last := r.log(parcelOf(1, 0, ours, "later"), parcelOf(0, 9, ours, "spare"), mine), r.log(forged, other)
	found, err := r.find(wire.ResultID{}, r.dispatchOf(first, last, mine, other))
	if r.check(err); len(found) != 1 || !slices.Equal(found[0].document, mine) {
		t.Errorf("it finds %+v", found)
	}
	// The stream has lost the first bundle.
	if _, err := r.find(wire.ResultID{}, r.dispatchOf(last, last, mine, other)); !errors.Is(err, errGone) {
		t.Errorf("the forged parcel gives %v", err)
	}
}

func TestSearchingALogAgainIsPaced(t *testing.T) {
	r := newRig(t)
	r.searchAgain = rate.NewLimiter(0, 4*leastSearchBytes) // which fails where the real one waits
	for result := range uint64(10) {
		a, b := parcelOf(result, 0, ours, ""), parcelOf(result, 1, ours, "")
		_, err := r.find(wire.ResultID{Number: result}, r.dispatchOf(r.log(a), r.log(b), a, b))
		r.check(err)
	}
	a, b := parcelOf(9, 0, ours, ""), parcelOf(9, 1, ours, "")
	r.ctx, r.stop = context.WithTimeout(r.ctx, time.Minute)
	defer r.stop()
	if _, err := r.find(wire.ResultID{Number: 9}, r.dispatchOf(1, r.searched, a, b)); err == nil {
		t.Error("a result that is spread over all of the log was searched at once")
	}
}

func TestAnyFrameIsFoundThoughTheCentresClockHasGoneBack(t *testing.T) {
	for _, ahead := range []time.Duration{0, time.Hour} {
		r, started := newRig(t), time.Now().Add(ahead).UnixMicro()
		var places []place
		var sequences []uint64
		for i := range 12 {
			run := wire.Run{Address: ours, Since: started, Started: started + int64(i/6), First: uint64(i % 6 * 2), Frames: 2}
			verdict := wire.Verdict{Instance: r.upstream, Handover: &wire.Handover{Runs: []wire.Run{{Address: theirs}, run}}}
			places, sequences = append(places, place{run.Started, run.First + 1}), append(sequences, r.store(bus.VerdictSubject(r.upstream), wire.Sign(fleet, verdict)))
			r.log()
		}
		for i, wanted := range append(places, place{}) {
			after, err := r.seek(wanted)
			r.check(err)
			if next, err := r.bus.Next(r.ctx, bus.VerdictSubject(r.upstream), after); err != nil || next.Sequence != sequences[i%len(places)] {
				t.Errorf("with runs named %v ahead, the search for %v ends at message %d, and want %d (%v)", ahead, wanted, next.Sequence, sequences[i%len(places)], err)
			}
		}
	}
}
