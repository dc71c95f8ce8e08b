package ledger

import (
	"iter"
	"maps"
	"math/bits"
	"slices"
	"sort"

	"tidelock.dev/tidelock/wire"
)

// An incarnation is one unbroken run of a sender's frames, as far as the lanes have told of it.
type incarnation struct {
	sender string
	id     wire.ID
	// stages are those that read its source.
	stages wire.StageSet
	// order is its place among all that the ledger has met.
	order int
	// joined is false while the ledger knows it only as another's predecessor.
	joined   bool
	previous wire.ID
	started  int64
	// maxDelay is how far past its watermark a frame's rows can lie.
	maxDelay int64

	// next is the first frame that is not accounted for; watermark, ended and stamp are as of the
	// one before. Until there is one, stamp is when the incarnation joined.
	next      uint64
	watermark int64
	ended     bool
	stamp     int64
	// ahead holds frames after next. Lanes report out of order, so that is normal for a while.
	ahead map[uint64]frameFacts
	marks []mark
	holes []hole
	// lostBefore is the engine's word that it no longer has the frames before this one.
	lostBefore uint64

	// superseded says that the sender has started again. No pane that it fed starts at or after horizon.
	superseded bool
	horizon    int64
	// falseFloor is the time before which the engine had rows counted as late with no right to.
	falseFloor int64
	// tooLate says that rows have come for a window that was already judged, and that this was reported.
	tooLate bool

	// delivered is, without a window, the first frame that no result has covered.
	delivered uint64
	// provenance is set once a frame has come for an upstream instance.
	provenance *provenance
}

type frameFacts struct {
	watermark, stamp int64
	ingested         reading
	end              bool
}

// A mark is a frame that moved its sender on, with the sender's clock then, and the TEE's once it was in.
// With a window it reaches its watermark, and without one its own number plus one.
type mark struct {
	reaches, stamp int64
	ingested       reading
}

// A hole is a run of frames that no lane has seen. Their rows could lie in any pane between from and until.
type hole struct {
	frames      span
	from, until int64
	declared    bool
}

func (in *incarnation) firstStage() int { return bits.TrailingZeros64(uint64(in.stages)) }

// lastStage is the one that a frame goes through last.
func (in *incarnation) lastStage() int { return bits.Len64(uint64(in.stages)) - 1 }

// feeds yields those that it has in a program with no window.
func (in *incarnation) feeds() iter.Seq[feed] {
	return func(yield func(feed) bool) {
		for stage := range in.stages.All() {
			if !yield(feed{0, in, stage}) {
				return
			}
		}
	}
}

// gridBound turns an instant that all rows are before into a place on the grid that their panes start before.
func gridBound(program *wire.Program, instant int64) int64 { return program.Grid(instant-1) + 1 }

// seen reports whether the frame is accounted for.
func (in *incarnation) seen(frame uint64) bool {
	_, ahead := in.ahead[frame]
	return ahead || frame < in.next
}

// advance moves past the frames that are now in order. marked says where each reaches, if it needs a mark.
func (in *incarnation) advance(program *wire.Program, marked func(frame uint64, facts frameFacts) (int64, bool)) {
	for facts, ok := in.ahead[in.next]; ok; facts, ok = in.ahead[in.next] {
		if n := len(in.holes); n > 0 && in.holes[n-1].until == wire.Dusk {
			// The first frame after a hole bounds the times of the rows in it.
			in.holes[n-1].until = gridBound(program, program.Instant(facts.watermark+program.Every)+in.maxDelay)
		}
		if facts.end {
			in.ended, facts.watermark = true, wire.Dusk
		}
		if reaches, ok := marked(in.next, facts); ok {
			if in.marks = append(in.marks, mark{reaches, facts.stamp, facts.ingested}); len(in.marks) > maxMarks {
				in.marks[1].stamp, in.marks[1].ingested = min(in.marks[0].stamp, in.marks[1].stamp), lostReading
				in.marks = in.marks[1:]
			}
		}
		delete(in.ahead, in.next)
		in.next, in.watermark, in.stamp = in.next+1, max(in.watermark, facts.watermark), facts.stamp
	}
}

// skip gives up on the unseen frames from next to the next one seen, or to before.
func (in *incarnation) skip(before uint64, declared bool) hole {
	for frame := range in.ahead {
		before = min(before, frame)
	}
	skipped := hole{frames: frames(in.next, before), from: in.watermark, until: wire.Dusk, declared: declared}
	if n := len(in.holes); n > 0 && in.holes[n-1].until == wire.Dusk {
		// It goes on from the last hole, and the two share one bound.
		last := in.holes[n-1]
		in.holes, skipped.frames.from, skipped.declared = in.holes[:n-1], last.frames.from, declared && last.declared
	}
	in.holes, in.next = append(in.holes, skipped), before
	return skipped
}

// firstClosing returns the earliest frame after a hole whose watermark reaches end, or 0 if there is none.
func (in *incarnation) firstClosing(end int64) uint64 {
	for _, frame := range slices.Sorted(maps.Keys(in.ahead)) {
		if facts := in.ahead[frame]; facts.end || facts.watermark >= end {
			return frame
		}
	}
	return 0
}

// markAt returns the mark of the first frame that reaches so far.
func (in *incarnation) markAt(reaches int64) (mark, bool) {
	first := sort.Search(len(in.marks), func(i int) bool { return in.marks[i].reaches >= reaches })
	if first == len(in.marks) {
		return mark{}, false
	}
	return in.marks[first], true
}

// owes reports whether rows of this incarnation may still be missing from the window.
func (in *incarnation) owes(start, end int64) bool { return in.watermark < end && start < in.horizon }

// supersede notes that a later incarnation has begun, whose hello bounds this one's rows.
func (in *incarnation) supersede(horizon int64) {
	in.superseded, in.horizon = true, min(in.horizon, horizon)
}

// finished reports whether it will send nothing more.
func (in *incarnation) finished() bool { return in.ended || in.superseded }
