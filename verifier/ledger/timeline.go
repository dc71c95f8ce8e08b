package ledger

import "slices"

// A timeline holds a value for each of some times, and gives them up from the earliest on.
type timeline[T any] struct {
	at map[int64]T
	// times are the keys of at, in order.
	times []int64
}

// put adds a time that is not there yet.
func (t *timeline[T]) put(time int64, value T) {
	if t.at == nil {
		t.at = map[int64]T{}
	}
	t.at[time], t.times = value, slices.Insert(t.times, t.before(time), time)
}

// before counts the times that are earlier.
func (t *timeline[T]) before(time int64) int {
	count, _ := slices.BinarySearch(t.times, time)
	return count
}

// between returns the times of a half-open range.
func (t *timeline[T]) between(from, to int64) []int64 { return t.times[t.before(from):t.before(to)] }

// takeBefore removes the earlier times, and returns their values in order.
func (t *timeline[T]) takeBefore(time int64) (taken []T) {
	for ; len(t.times) > 0 && t.times[0] < time; t.times = t.times[1:] {
		taken = append(taken, t.at[t.times[0]])
		delete(t.at, t.times[0])
	}
	return taken
}
