package engine

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// pausePieces is how many pieces the lanes may begin before the engine files them.
const pausePieces = 8192

// A Frame is a sealed frame, with the index that Join gave its sender.
type Frame struct {
	Sender int
	Sealed []byte
	// Release, if set, may be given Sealed once the engine is done with it.
	Release func([]byte)
}

// A job is one frame on its way through a lane.
type job struct {
	Frame
	sequence  uint64
	done      bool
	status    wire.Status
	watermark int64
	// made are the pieces that this frame began, and that no pane has yet.
	made []*piece
	// fed are the arrays that it has given rows to since then, new or not.
	fed []wire.PaneReference
}

// Ingest shares frames among the lanes, and then emits every result that they complete. It skips
// frames that it has had. The refusals are by sender, and the rest of the frames count all the same.
func (e *Engine) Ingest(frames []Frame) (refusals map[int]*Refusal, err error) {
	refusals = map[int]*Refusal{}
	jobs := e.accept(frames, refusals)
	if err := e.readmit(jobs); err != nil {
		return nil, err
	}
	return refusals, e.runRounds(jobs, refusals)
}

func (e *Engine) runRounds(jobs []*job, refusals map[int]*Refusal) error {
	for ; len(jobs) > 0; jobs = slices.DeleteFunc(jobs, isDone) {
		round := jobs
		if e.crowded() {
			if round = jobs[:1]; e.holdBack(jobs[0], refusals) {
				continue
			}
			if err := e.checkRoom(jobs[0]); err != nil {
				return err
			}
		}
		if err := e.runRound(round, refusals); err != nil {
			return err
		}
	}
	e.collect()
	return e.send()
}

func isDone(j *job) bool { return j.done }

// runRound does at least one of the jobs, and emits the results.
func (e *Engine) runRound(jobs []*job, refusals map[int]*Refusal) error {
	// Each lane gets neighbouring frames, which tend to share a pane.
	shares := make([][]*job, min(len(e.lanes), len(jobs)))
	for i := range shares {
		shares[i] = jobs[i*len(jobs)/len(shares) : (i+1)*len(jobs)/len(shares)]
	}
	if err := e.finishShares(shares, jobs); err != nil {
		return err
	}
	if inOrder := e.conclude(jobs, refusals); !e.program.Windowed() {
		return e.passThrough(inOrder)
	}
	return e.closeWindows()
}

// conclude books the jobs that are done, and returns those that were due.
func (e *Engine) conclude(jobs []*job, refusals map[int]*Refusal) (inOrder []*job) {
	for _, job := range jobs {
		switch {
		case !job.done:
			continue
		case job.status.Refused():
			refusals[job.Sender] = refuse(job.status != wire.StatusUnauthentic, "frame %d: %v", job.sequence, job.status)
		case e.settle(job):
			inOrder = append(inOrder, job)
		}
		if job.Release != nil {
			job.Release(job.Sealed)
		}
		job.Sealed = nil
	}
	return inOrder
}

// finishShares runs each lane's share of the jobs. When they have spilled many pieces the lanes pause, for those to be merged.
// If the engine is then crowded they only finish the frames in hand, which may close windows.
func (e *Engine) finishShares(shares [][]*job, jobs []*job) error {
	for slices.ContainsFunc(shares, func(share []*job) bool { return len(share) > 0 }) {
		err := parallel(e.lanes[:len(shares)], func(i int, lane *lane) (err error) {
			shares[i], err = lane.ingest(shares[i], pausePieces/len(shares))
			return err
		})
		if err == nil && e.program.Windowed() {
			err = e.file(jobs)
		}
		if err != nil {
			return err
		}
		for i, share := range shares {
			if len(share) > 1 && e.crowded() {
				shares[i] = share[:1]
			}
		}
	}
	return nil
}

// file gives the jobs' new pieces to their panes.
func (e *Engine) file(jobs []*job) error {
	for _, job := range jobs {
		for _, p := range job.made {
			e.panes.add(p)
			if err := e.tidy(e.panes.byStart[p.pane], p.stage); err != nil {
				return fmt.Errorf("merging a pane's arrays: %w", err)
			}
		}
		for _, fed := range job.fed {
			e.panes.feed(fed.Pane, feedOf(job.Sender, fed.Stage))
		}
		job.made, job.fed = nil, nil
	}
	e.collect()
	return e.send()
}

// accept keeps the frames that are new and due.
func (e *Engine) accept(frames []Frame, refusals map[int]*Refusal) []*job {
	return e.acceptBeside(nil, frames, refusals)
}

// acceptBeside is accept while some jobs are under way.
func (e *Engine) acceptBeside(others []*job, frames []Frame, refusals map[int]*Refusal) []*job {
	var jobs []*job
	for _, frame := range frames {
		s := e.senders[frame.Sender]
		header, err := wire.DecodeFrameHeader(frame.Sealed)
		_, ahead := s.Ahead[header.Sequence]
		twin := func(j *job) bool { return j.Sender == frame.Sender && j.sequence == header.Sequence }
		switch {
		case err != nil:
			refusals[frame.Sender] = refuse(false, "%v", err)
		case s.hello == nil || header.Incarnation != s.Incarnation:
			refusals[frame.Sender] = refuse(false, "frame %d is from an incarnation that has not joined", header.Sequence)
		case header.Sequence >= s.Next+wire.FrameCredit:
			refusals[frame.Sender] = refuse(false, "frame %d came while frame %d was due", header.Sequence, s.Next)
		case header.Sequence >= s.Next && !ahead && !slices.ContainsFunc(jobs, twin) && !slices.ContainsFunc(others, twin):
			jobs = append(jobs, &job{Frame: frame, sequence: header.Sequence})
		}
	}
	return jobs
}

func (e *Engine) hasRows(j *job) bool {
	return e.program.Sources[e.plan.Senders[j.Sender].Source].HasRows(j.Sealed)
}

// settle books an ingested frame, and reports whether it was the one due.
func (e *Engine) settle(job *job) bool {
	s := e.senders[job.Sender]
	due := job.sequence == s.Next
	if !due && !e.program.Windowed() {
		// Its result would be out of order. The sender will send it again.
		for _, p := range job.made {
			p.drop()
		}
		return false
	}
	if s.Ahead == nil {
		s.Ahead = map[uint64]int64{}
	}
	hasRows := e.hasRows(job)
	if e.change(trifling); hasRows || job.watermark == wire.Dusk {
		e.change(pressing)
	}
	if hasRows || job.watermark > s.Watermark {
		s.moves++
	}
	if s.followed && !hasRows {
		// The next run may have rows for any window after this one's last result, and the verifier may have seen them already.
		job.watermark = wire.Dawn
	}
	s.Ahead[job.sequence] = job.watermark
	s.advance()
	return due
}

// ingest runs jobs in order, until they have begun about so many pieces, and returns those that are not
// done. When secure memory runs out within a frame, it spills, and the TA goes on from the row where it stopped.
func (l *lane) ingest(jobs []*job, pieces int) (rest []*job, err error) {
	for len(jobs) > 0 && pieces > 0 {
		commands := make([]wire.Command, len(jobs), len(jobs)+1)
		for i, job := range jobs {
			commands[i] = wire.Command{Kind: wire.CommandIngest, Sender: job.Sender, Document: job.Sealed}
		}
		replies, err := l.call(append(commands, usage)...)
		if err != nil {
			return nil, fmt.Errorf("ingesting frames: %w", err)
		}
		for _, reply := range replies[:min(len(replies), len(jobs))] {
			if pieces -= l.note(jobs[0], reply); jobs[0].done {
				jobs = jobs[1:]
			} else if reply.Status == wire.StatusPaused {
				continue
			} else if err := l.relieve(); err != nil {
				return nil, fmt.Errorf("making room for a frame: %w", err)
			}
		}
	}
	return jobs, nil
}

// relieve frees enough of a full lane to be worth opening the frame again. It may be full of
// bytes or of arrays, or one array may have as many rows as can be sorted.
func (l *lane) relieve() error {
	if len(l.resident) == 0 {
		return errCramped
	}
	if _, err := l.call(usage); err != nil {
		return err
	}
	if err := l.spillSome(); err != nil {
		return err
	}
	return l.makeRoom(l.arenaBytes / 4)
}

// note books an ingest's reply, and returns how many pieces it began.
func (l *lane) note(job *job, reply wire.Reply) (made int) {
	var outputs []wire.PaneReference
	job.status, job.done = reply.Status, reply.Status != wire.StatusMore && reply.Status != wire.StatusPaused
	job.watermark, outputs = reply.IngestedUnder(l.version)
	job.fed = append(job.fed, outputs...)
	for _, output := range outputs {
		p := l.resident[output.Array]
		if p == nil {
			p = &piece{stage: output.Stage, pane: output.Pane}
			l.hold(p, output.Array)
			job.made, made = append(job.made, p), made+1
		}
		p.dirty = true
		l.touch(p)
	}
	return made
}
