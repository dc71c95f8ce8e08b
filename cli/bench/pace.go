package bench

import (
	"cmp"
	"context"
	"slices"
	"time"
)

const minRate, maxRate = 1e4, 1e10

// A schedule says when rows happen. With no rate, all have happened at the start.
type schedule struct {
	start         time.Time
	rowsPerSecond float64
}

func (s schedule) due(rows int) time.Time {
	return s.start.Add(time.Duration(float64(rows) / s.rowsPerSecond * float64(time.Second)))
}

// feed hands over each frame once its last row has happened, through the buffer that a live sender has.
// Senders so keep in step, as those of `run` do, and as they would if their rows came from the world.
func (s schedule) feed(ctx context.Context, generators []*generator) {
	for next := make([]int, len(generators)); ; {
		first := -1
		for i, g := range generators {
			if next[i] < len(g.frames) && (first < 0 || g.frames[next[i]].rowsSoFar < generators[first].frames[next[first]].rowsSoFar) {
				first = i
			}
		}
		if first < 0 {
			return
		}
		g := generators[first]
		f := g.frames[next[first]]
		if s.rowsPerSecond > 0 {
			select {
			case <-time.After(time.Until(s.due(f.rowsSoFar))):
			case <-ctx.Done():
				return
			}
		}
		if g.buffer.Append(ctx, f.sealed, 0) != nil {
			return // ctx has ended
		}
		if next[first]++; next[first] == len(g.frames) {
			g.buffer.Close()
		}
	}
}

// closes returns when the last of a window's closing frames is due. A delay runs from then, and
// not from when the frame left, so a node that holds its senders back cannot hide the wait.
func (s schedule) closes(generators []*generator, windowEnd int64) time.Time {
	rows := 0
	for _, g := range generators {
		closing, _ := slices.BinarySearchFunc(g.frames, windowEnd, func(f frame, end int64) int { return cmp.Compare(f.watermark, end) })
		rows = max(rows, g.frames[closing].rowsSoFar)
	}
	return s.due(rows)
}

// A pace is what a paced run adds to its measurement.
type pace struct {
	Rate           float64 `json:"rate"`
	DelayP50Millis float64 `json:"delay_p50_ms"`
	DelayP99Millis float64 `json:"delay_p99_ms"`
}

// percentileMillis returns the least delay that so many percent of them do not exceed.
func percentileMillis(delays []time.Duration, percent int) float64 {
	return slices.Sorted(slices.Values(delays))[(len(delays)*percent+99)/100-1].Seconds() * 1000
}
