package engine

import "slices"

// A Source gives up to so many further frames. It may wait for one until closed is, and gives none to end the engine's call.
// The engine is done with the frames that it had before. It calls from another goroutine, and of its methods only Ack may be used.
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
	ahead := &ahead{Engine: e, others: lanes[1:], refusals: refusals}
	e.lanes = lanes[:1]
	err = parallel(lanes[:2], func(half int, _ *lane) error {
		if half == 1 {
			return ahead.run(watermark, func(most int) []Frame { return more(most, closed) })
		}
		defer close(closed)
		return e.closeUntil(watermark, func(int64) {}) // no sender is absent
	})
	if e.lanes = lanes; err == nil {
		err = e.file(ahead.jobs)
	}
	if err == nil {
		err = e.finishShares(ahead.others, ahead.shares, ahead.paused)
	}
	e.conclude(ahead.paused, refusals)
	return slices.DeleteFunc(ahead.paused, isDone), err
}

// ahead is the half that ingests.
type ahead struct {
	*Engine
	others   []*lane
	refusals map[int]*Refusal
	// jobs are all that it has begun. If it has paused among the last of them, shares holds what is left of those.
	jobs, paused []*job
	shares       [][]*job
}

// run stops at the next pane, so that senders cannot run away from a slow close, and before many pieces wait to be filed.
func (a *ahead) run(watermark int64, more func(most int) []Frame) error {
	for pieces := pausePieces; pieces >= len(a.others) && len(a.refusals) == 0 && a.watermark() == watermark; {
		frames := more(aheadFrames * len(a.others))
		if len(frames) == 0 {
			break
		}
		jobs := a.accept(frames, a.refusals)
		a.jobs, a.shares = append(a.jobs, jobs...), deal(jobs, len(a.others))
		if err := ingestShares(a.others, a.shares, pieces); err != nil || anyLeft(a.shares) {
			a.paused = jobs
			return err
		}
		a.conclude(jobs, a.refusals)
		for _, job := range jobs {
			pieces -= 1 + len(job.fed)
		}
	}
	return nil
}
