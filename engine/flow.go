package engine

import (
	"errors"
	"slices"
)

// A Source gives up to so many further frames. With none at hand, it waits for one until wake has a value, or not at all if wake is nil.
// Of the engine's methods it may use only Ack and Moves.
type Source func(most int, wake <-chan struct{}) ([]Frame, Until)

// Until says how long a Stream may go on taking frames. It ends sooner if they run out.
type Until int

// With UntilWindow it closes the next windows and takes nothing meanwhile, which leaves the least for a checkpoint to write.
const (
	UntilNow Until = iota
	UntilWindow
	UntilDry
)

// flowFrames is what a lane takes at a time: as many as are sure to fit one switch of worlds.
const flowFrames = 4

// Stream is Ingest, for these frames and for those that more has at hand meanwhile. It is faster, since each lane takes
// frames as it comes free, also while the first one closes windows. So which lane gets a frame depends on timing.
func (e *Engine) Stream(frames []Frame, more Source) (refusals map[int]*Refusal, err error) {
	refusals = map[int]*Refusal{}
	jobs := e.accept(frames, refusals)
	if err := e.readmit(jobs); err != nil {
		return nil, err
	}
	for until := UntilDry; until != UntilNow && e.canFlow(refusals); {
		if _, due := e.nextWindow(e.watermark()); due && until == UntilWindow {
			break
		}
		f := e.newFlow(jobs, refusals)
		if err := f.run(more); err != nil {
			return nil, err
		}
		jobs, until = slices.DeleteFunc(f.jobs, isDone), f.until
	}
	if e.program.Windowed() {
		if err := e.closeWindows(); err != nil {
			return nil, err
		}
	}
	return refusals, e.runRounds(jobs, refusals)
}

// canFlow is false if frames must keep their order, or each may need a look at the panes or a word to every lane.
func (e *Engine) canFlow(refusals map[int]*Refusal) bool {
	overtaken := func(s *sender) bool { return s.overtaken }
	return e.program.Windowed() && len(e.lanes) > 1 && len(refusals) == 0 && !e.crowded() && !slices.ContainsFunc(e.senders, overtaken)
}

// A flow closes the windows that are due, and hands out frames until the watermark moves again.
//
// Whatever closes has the first lane, the panes and the log. The flow has the other lanes and the senders, and gives
// its pieces to their panes only at its end. Its rows are for later panes or else late, since every sender has passed the
// watermark. So the two share only the store of sealed arrays, and senders cannot run away from a slow close.
type flow struct {
	*Engine
	// all are the engine's lanes, and shares what each is working on, or has paused in.
	all    []*lane
	shares [][]*job
	idle   []bool
	// jobs are those that it has, in order. No lane has had the last waiting of them.
	jobs     []*job
	waiting  int
	refusals map[int]*Refusal
	// pieces is how many more may wait to be filed.
	pieces   int
	until    Until
	outcomes chan outcome
	wake     chan struct{}
	err      error
}

// An outcome is the end of a lane's work, with the jobs that it has not done.
type outcome struct {
	lane int
	rest []*job
	err  error
}

func (e *Engine) newFlow(jobs []*job, refusals map[int]*Refusal) *flow {
	lanes := len(e.lanes)
	return &flow{
		Engine: e, all: e.lanes, shares: make([][]*job, lanes), idle: slices.Repeat([]bool{true}, lanes), jobs: jobs, waiting: len(jobs),
		refusals: refusals, pieces: pausePieces, until: UntilDry, outcomes: make(chan outcome, lanes), wake: make(chan struct{}, 1),
	}
}

func (f *flow) run(more Source) error {
	watermark, due, err := f.gatherDue()
	if err != nil {
		return err
	}
	if due {
		f.lanes = f.all[:1]
		f.start(0, func() ([]*job, error) { return nil, f.closeUntil(watermark, func(int64) {}) }) // no sender is absent
	}
	f.handOut(watermark, more)
	for f.busy() {
		f.book(<-f.outcomes)
	}
	if f.lanes = f.all; f.err != nil {
		return f.err
	}
	paused := slices.Concat(f.shares...)
	if err := f.file(f.jobs); err != nil {
		return err
	}
	err = f.finishShares(f.shares, paused)
	f.conclude(paused, f.refusals)
	return err
}

func (f *flow) busy() bool { return slices.Contains(f.idle, false) }

// handOut gives frames to the first lane that is idle, so that a slow stream stays on the one that closes.
func (f *flow) handOut(watermark int64, more Source) {
	for f.until != UntilNow && f.err == nil && f.pieces > 0 && len(f.refusals) == 0 && f.watermark() == watermark {
		switch lane := slices.Index(f.idle, true); {
		case lane < 0 || len(f.outcomes) > 0:
			f.book(<-f.outcomes)
		case f.waiting > 0:
			share := f.jobs[len(f.jobs)-f.waiting:][:min(f.waiting, flowFrames)]
			f.shares[lane], f.waiting = share, f.waiting-len(share)
			f.start(lane, func() ([]*job, error) { return f.all[lane].ingest(share, pausePieces/len(f.all)) })
		default:
			f.fetch(more)
		}
	}
}

func (f *flow) fetch(more Source) {
	var wake <-chan struct{}
	if f.busy() {
		wake = f.wake
	}
	frames, until := more(flowFrames, wake)
	jobs := f.acceptBeside(slices.Concat(f.shares...), frames, f.refusals)
	f.jobs, f.waiting = append(f.jobs, jobs...), len(jobs)
	if f.until = until; wake == nil && len(frames) == 0 {
		f.until = UntilNow
	}
}

func (f *flow) start(lane int, work func() ([]*job, error)) {
	f.idle[lane] = false
	go func() {
		rest, err := work()
		f.outcomes <- outcome{lane, rest, err}
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}()
}

func (f *flow) book(o outcome) {
	share := f.shares[o.lane]
	f.idle[o.lane], f.shares[o.lane], f.err = true, o.rest, errors.Join(f.err, o.err)
	if len(o.rest) > 0 || o.err != nil {
		f.pieces = 0
	}
	for _, job := range share {
		f.pieces -= 1 + len(job.fed)
	}
	f.conclude(share[:len(share)-len(o.rest)], f.refusals)
}
