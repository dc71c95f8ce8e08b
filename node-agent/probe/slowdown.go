package probe

import (
	"errors"
	"sync/atomic"
	"time"
)

// Slice is how long the job runs for one score.
const Slice = 100 * time.Millisecond

// A job stands for the rest of the system. It computes, and wanders over more memory than a board's caches hold.
type job struct {
	memory []uint64
	state  uint64
}

func newJob() *job {
	j := &job{memory: make([]uint64, 4<<20/8)}
	for i := range j.memory {
		j.memory[i] = uint64(i) // or the first score would pay for the page faults
	}
	return j
}

// score runs first and then the job, for one Slice in all, and returns the job's steps for each second.
func (j *job) score(first func() error) (float64, error) {
	started, steps := time.Now(), 0
	err := first()
	for ; steps == 0 || time.Since(started) < Slice; steps++ {
		for range 1000 {
			j.state = j.state*6364136223846793005 + 1442695040888963407
			j.memory[j.state>>32%uint64(len(j.memory))] += j.state
		}
	}
	return float64(steps) / time.Since(started).Seconds(), err
}

// slowdowns returns the percentages of its score that the job loses to one call, and to calls without end beside it.
func (j *job) slowdowns(call func() error) ([]float64, error) {
	nothing := func() error { return nil }
	paced, err := j.score(call)
	alone, _ := j.score(nothing)

	var stop atomic.Bool
	stopped := make(chan error)
	go func() {
		var err error
		for err == nil && !stop.Load() {
			err = call()
		}
		stopped <- err
	}()
	busy, _ := j.score(nothing)
	stop.Store(true)
	return []float64{100 * (1 - paced/alone), 100 * (1 - busy/alone)}, errors.Join(err, <-stopped)
}
