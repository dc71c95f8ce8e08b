package engine

import (
	"errors"
	"slices"
)

// A Source gives up to so many further frames. It may wait for one until closed is, and gives none to end the engine's call.
// The engine is done with the frames that it had before. The Source may call Ack and Moves, and nothing else.
type Source func(most int, closed <-chan struct{}) []Frame

// aheadFrames is what each lane takes at a time, which is what fits one switch of worlds. The first lane then waits little.
const aheadFrames = 4

// closeAhead closes the windows that are due, while the other lanes ingest. It returns the jobs that are left.
func (e *Engine) closeAhead(more Source, refusals map[int]*Refusal) (rest []*job, err error) {
	for len(rest) == 0 && e.canRunAhead(refusals) {
		watermark, due, err := e.gatherDue()
		if err != nil || !due {
			return nil, err
		}
		if rest, err = e.overlap(watermark, more, refusals); err != nil {
			return nil, err
		}
	}
	return rest, e.closeWindows()
}

// canRunAhead is false if a frame may need the first lane, or a look at the panes, before it can be ingested.
func (e *Engine) canRunAhead(refusals map[int]*Refusal) bool {
	overtaken := func(s *sender) bool { return s.overtaken }
	return len(e.lanes) > 1 && len(refusals) == 0 && !e.crowded() && !slices.ContainsFunc(e.senders, overtaken)
}

// overlap splits the engine in two. The half that closes has the first lane, the panes and the log. The half that ingests
// has the other lanes and the senders, and gives its pieces to their panes only afterwards. Its rows are for later panes
// or else late, as every sender has passed the watermark. So the halves share nothing but the store of sealed arrays.
func (e *Engine) overlap(watermark int64, more Source, refusals map[int]*Refusal) (rest []*job, err error) {
	lanes, closed := e.lanes, make(chan struct{})
	var closeErr error
	e.lanes = lanes[:1]
	go func() {
		defer close(closed)
		closeErr = e.closeUntil(watermark, func(int64) {}) // no sender is absent
	}()

	var fed, jobs []*job
	var shares [][]*job
	// Stopping at the next pane keeps senders from running away from a slow close.
	for pieces := pausePieces; err == nil && pieces >= MaxLanes && len(refusals) == 0 && e.watermark() == watermark; {
		frames := more(aheadFrames*(len(lanes)-1), closed)
		if len(frames) == 0 {
			break
		}
		jobs = e.accept(frames, refusals)
		fed, shares = append(fed, jobs...), deal(jobs, len(lanes)-1)
		if err = ingestShares(lanes[1:], shares, pieces); anyLeft(shares) {
			break
		}
		for _, job := range jobs {
			pieces -= len(job.made) + len(job.fed)
		}
		e.conclude(jobs, refusals)
		jobs = nil
	}
	<-closed
	e.lanes = lanes
	if err = errors.Join(closeErr, err); err == nil {
		err = e.file(fed)
	}
	if err == nil {
		err = e.finishShares(lanes[1:], shares, jobs)
	}
	e.conclude(jobs, refusals)
	return slices.DeleteFunc(jobs, isDone), err
}
