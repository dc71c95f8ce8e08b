package ledger

import (
	"fmt"
	"slices"
	"sort"
	"strings"
)

// A position is one row of an incarnation: its frame's number, and then 16 bits for the row.
// Coverage is by position because a lane that runs out of memory stops within a frame.
type position uint64

const (
	rowBits = 16
	// maxFrame keeps positions from overflowing. A sender would need centuries to reach it.
	maxFrame = 1<<47 - 1
)

func at(frame uint64, row int) position {
	return position(min(frame, maxFrame))<<rowBits + position(row)
}

func (p position) frame() uint64 { return uint64(p >> rowBits) }

// A span is half-open.
type span struct{ from, to position }

func frames(from, to uint64) span { return span{at(from, 0), at(to, 0)} }

// spans is a set of positions: spans in order, none empty and no two touching.
type spans []span

// add puts a span into the set, and returns the part of it that was there already.
func (s *spans) add(next span) (overlap spans) {
	if next.from >= next.to {
		return nil
	}
	first := sort.Search(len(*s), func(i int) bool { return (*s)[i].to >= next.from })
	last, merged := first, next
	for ; last < len(*s) && (*s)[last].from <= next.to; last++ {
		old := (*s)[last]
		if shared := (span{max(old.from, next.from), min(old.to, next.to)}); shared.from < shared.to {
			overlap = append(overlap, shared)
		}
		merged = span{min(merged.from, old.from), max(merged.to, old.to)}
	}
	*s = slices.Replace(*s, first, last, merged)
	return overlap
}

// addAll is add for each span of another set.
func (s *spans) addAll(other spans) (overlap spans) {
	for _, next := range other {
		overlap = append(overlap, s.add(next)...)
	}
	return overlap
}

// minus returns the positions of s that are not in other.
func (s spans) minus(other spans) (rest spans) {
	for _, left := range s {
		for len(other) > 0 && other[0].to <= left.from {
			other = other[1:]
		}
		for _, cut := range other {
			if cut.from >= left.to {
				break
			}
			if left.from < cut.from {
				rest = append(rest, span{left.from, cut.from})
			}
			left.from = cut.to
		}
		if left.from < left.to {
			rest = append(rest, left)
		}
	}
	return rest
}

// split divides the set at the start of a frame.
func (s spans) split(frame uint64) (before, after spans) {
	return s.minus(spans{{at(frame, 0), ^position(0)}}), s.minus(spans{frames(0, frame)})
}

// wholeFrames returns the frames that the set has any row of.
func (s spans) wholeFrames() (whole spans) {
	for _, next := range s {
		whole.add(frames(next.from.frame(), (next.to-1).frame()+1))
	}
	return whole
}

// String names the frames for a finding, such as "3, 7-9".
func (s spans) String() string {
	const shown = 8
	var names []string
	whole := s.wholeFrames()
	for _, next := range whole[:min(shown, len(whole))] {
		name := fmt.Sprint(next.from.frame())
		if last := next.to.frame() - 1; last > next.from.frame() {
			name += fmt.Sprint("-", last)
		}
		names = append(names, name)
	}
	if len(whole) > shown {
		names = append(names, fmt.Sprintf("and %d more runs", len(whole)-shown))
	}
	return strings.Join(names, ", ")
}
