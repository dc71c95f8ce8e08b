package engine

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A Frame is a sealed frame, with the index that Join gave its sender.
type Frame struct {
	Sender int
	Sealed []byte
}

// A job is one frame on its way through a lane.
type job struct {
	Frame
	sequence  uint64
	status    wire.Status
	watermark int64
	// made are the pieces that this frame began.
	made []*piece
}

// Ingest shares frames among the lanes, and then emits every result that they complete. It skips
// frames that it has had. The refusals are by sender, and the rest of the frames count all the same.
func (e *Engine) Ingest(frames []Frame) (refusals map[int]*Refusal, err error) {
	refusals = map[int]*Refusal{}
	jobs := e.accept(frames, refusals)
	busy := e.lanes[:min(len(e.lanes), len(jobs))]
	// Each lane gets neighbouring frames, which tend to share a pane.
	err = parallel(busy, func(i int, lane *lane) error {
		return lane.ingest(jobs[i*len(jobs)/len(busy) : (i+1)*len(jobs)/len(busy)])
	})
	if err != nil {
		return nil, err
	}

	var inOrder []*job
	for _, job := range jobs {
		if job.status.Refused() {
			refusals[job.Sender] = refuse(job.status != wire.StatusUnauthentic, "frame %d: %v", job.sequence, job.status)
		} else if e.settle(job) {
			inOrder = append(inOrder, job)
		}
	}
	if e.program.Windowed() {
		err = e.closeWindows()
	} else {
		err = e.passThrough(inOrder)
	}
	if err != nil {
		return nil, err
	}
	e.collect()
	return refusals, e.send()
}

// accept keeps the frames that are new and due.
func (e *Engine) accept(frames []Frame, refusals map[int]*Refusal) []*job {
	var jobs []*job
	for _, frame := range frames {
		s := e.senders[frame.Sender]
		header, err := wire.DecodeFrameHeader(frame.Sealed)
		_, ahead := s.Ahead[header.Sequence]
		twin := func(j *job) bool { return j.Sender == frame.Sender && j.sequence == header.Sequence }
		switch {
		case err != nil:
			refusals[frame.Sender] = refuse(false, "%v", err)
		case !s.admitted || header.Incarnation != s.Incarnation:
			refusals[frame.Sender] = refuse(false, "frame %d is from an incarnation that has not joined", header.Sequence)
		case header.Sequence >= s.Next+wire.FrameCredit:
			refusals[frame.Sender] = refuse(false, "frame %d came while frame %d was due", header.Sequence, s.Next)
		case header.Sequence >= s.Next && !ahead && !slices.ContainsFunc(jobs, twin):
			jobs = append(jobs, &job{Frame: frame, sequence: header.Sequence})
		}
	}
	return jobs
}

// settle books an ingested frame, and reports whether it was the one due.
func (e *Engine) settle(job *job) bool {
	s := e.senders[job.Sender]
	due := job.sequence == s.Next
	switch {
	case e.program.Windowed():
		for _, p := range job.made {
			e.panes.add(p)
		}
	case !due:
		// Its result would be out of order. The sender will send it again.
		for _, p := range job.made {
			e.discard(p)
		}
		return false
	}
	if s.Ahead == nil {
		s.Ahead = map[uint64]int64{}
	}
	s.Ahead[job.sequence], e.changed = job.watermark, true
	for watermark, ok := s.Ahead[s.Next]; ok; watermark, ok = s.Ahead[s.Next] {
		delete(s.Ahead, s.Next)
		s.Next, s.Watermark = s.Next+1, max(s.Watermark, watermark)
	}
	return due
}

// ingest runs jobs in order. When secure memory runs out within a frame, it evicts all that the lane
// holds, and the TA goes on from the row where it stopped.
func (l *lane) ingest(jobs []*job) error {
	for len(jobs) > 0 {
		commands := make([]wire.Command, len(jobs))
		for i, job := range jobs {
			commands[i] = wire.Command{Kind: wire.CommandIngest, Sender: job.Sender, Document: job.Sealed}
		}
		replies, err := l.call(commands...)
		if err != nil {
			return fmt.Errorf("ingesting frames: %w", err)
		}
		for _, reply := range replies {
			l.note(jobs[0], reply)
			if reply.Status != wire.StatusMore {
				jobs = jobs[1:]
			} else if err := l.evict(l.pieces()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lane) note(job *job, reply wire.Reply) {
	var outputs []wire.PaneReference
	job.status = reply.Status
	job.watermark, outputs = reply.Ingested(1)
	for _, output := range outputs {
		p := l.resident[output.Array]
		if p == nil {
			p = &piece{pane: output.Pane}
			l.hold(p, output.Array)
			job.made = append(job.made, p)
		}
		p.dirty = true
	}
}
