package stages

import (
	"bytes"
	"slices"
	"testing"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
)

// cheated runs three windows through a chain, in whose middle the node w0 cheats. An honest total is 10 for each.
func cheated(t *testing.T, cheat func(h *host)) *rig {
	r := newRig(t)
	h := r.node("w0").host
	h.cheat(func() { cheat(h) })
	r.apply(sites("east"),
		stage{"middle", "w0 w1", "readBy: [total], " + shares("sites", 2) + tens + sumByKey},
		stage{"total", "t0 t1", shares("middle", 2) + tens + "steps: [{aggregate: {values: {v: sum(v)}}}]"})
	east := r.dial("east")
	for second := range int64(30) {
		east.send(second, string(rune('a'+second%10)), 1)
	}
	east.end()
	return r
}

// verified adds up the totals that are Verified, by their windows' starts.
func verified(results []*client.Result) map[int64]int64 {
	sums := map[int64]int64{}
	for _, result := range results {
		if result.State.Correct() && len(result.Rows) > 0 {
			sums[result.Window.Start.Unix()] += result.Rows[0][0].Int()
		}
	}
	return sums
}

// blamed waits until both workers of the total blame w0, and checks that only the first window got through.
func (r *rig) blamed(reason string) {
	r.Helper()
	r.awaitReason("middle", "w0", reason)
	for _, worker := range []string{"t0", "t1"} {
		if report := r.awaitReason("total", worker, "UpstreamIncorrect"); report.State != wire.Incorrect || report.Peer.Node != "w0" {
			r.Errorf("the total on %s is %s, and blames %v", worker, report.State, report.Peer)
		}
	}
	if sums := verified(r.drained("total")); sums[0] != 10 || sums[10] != 0 {
		r.Errorf("the Verified totals are %v", sums)
	}
}

// These are places in a parcel.
const addressAt, sealedAt = 32, 48

// Frame 0 of a run has no rows, and frame 2 has those of the second window.

func TestAStageThatDropsItsInputIsBlamed(t *testing.T) {
	var empty []byte
	cheated(t, func(h *host) {
		h.onFrame = func(header wire.FrameHeader, frame []byte) [][]byte {
			switch header.Sequence {
			case 0:
				empty = bytes.Clone(frame)
			case 2:
				frame = empty
			}
			return [][]byte{frame}
		}
	}).blamed("FrameMissing")
}

func TestAStageThatRepeatsItsInputIsBlamed(t *testing.T) {
	cheated(t, func(h *host) {
		h.onFrame = func(header wire.FrameHeader, frame []byte) [][]byte {
			if header.Sequence == 2 {
				return [][]byte{frame, frame}
			}
			return [][]byte{frame}
		}
	}).blamed("FrameRepeated")
}

func TestAStageThatMisroutesItsOutputIsBlamed(t *testing.T) {
	var addresses []wire.ID
	cheated(t, func(h *host) {
		h.onParcel = func(parcel *wire.Parcel, document []byte) {
			if addresses = append(addresses, parcel.Address); parcel.Number == 1 {
				other := addresses[1-parcel.Index]
				copy(document[addressAt:], other[:])
			}
		}
	}).blamed("ResultAltered")
}

func TestAStageThatRepeatsItsOutputIsBlamed(t *testing.T) {
	var first []byte
	cheated(t, func(h *host) {
		h.onParcel = func(parcel *wire.Parcel, document []byte) {
			if parcel.Index == 0 && parcel.Number == 0 {
				first = bytes.Clone(document)
			} else if parcel.Index == 0 && parcel.Number == 1 {
				copy(document[sealedAt:], first[sealedAt:])
			}
		}
	}).blamed("ResultAltered")
}

func TestAStageThatWithholdsAPartitionHoldsUpAllOfThem(t *testing.T) {
	r := cheated(t, func(h *host) {
		h.onParcel = func(parcel *wire.Parcel, document []byte) {
			if parcel.Number == 1 && parcel.Index == 1 {
				document[2] = '?'
			}
		}
	})
	r.awaitReport("middle", "w0", "has Pending results", func(report wire.InstanceReport) bool {
		return report.Results.Verified == 1 && report.Results.Pending > 0 && len(report.Findings) > 0
	})
	r.await("middle", "is done on its honest node", func(results []*client.Result) bool {
		return slices.ContainsFunc(results, func(result *client.Result) bool { return result.Drained })
	})
	results := r.await("total", "has the first window", func(results []*client.Result) bool { return verified(results)[0] == 10 })
	if sums := verified(results); len(sums) != 1 {
		t.Errorf("the Verified totals are %v", sums)
	}
}
