package client

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"tidelock.dev/tidelock/client/spool"
	"tidelock.dev/tidelock/wire"
)

// begin starts this run's session, which is on disk before the node can hear of it. It waits for the
// first row or frame, so that a run which fails before that, as on a wrong header, leaves no trace.
func (s *Sender) begin() (err error) {
	grant, saved := s.link.Grant(), &s.history.saved
	if s.earlier != nil {
		s.hello = s.earlier.Hello
	} else {
		s.hello = wire.Hello{
			Sender: grant.Sender.Name, Schema: s.source.Digest(), Started: max(s.config.Now().UnixMicro(), saved.Started+1),
			Previous: saved.Incarnation, Horizon: saved.Horizon,
		}
		rand.Read(s.hello.Incarnation[:])
		if s.config.Redelivered && len(s.source.Time.From) == 0 && saved.Horizon > wire.Dawn {
			s.hello.Horizon = max(saved.Horizon, paneEnd(&grant.Plan.Program, s.hello.Started)) // they get a new time
		}
	}
	if s.session, err = wire.ContinueSession(s.hello, s.config.Key, grant.Certificate.Key, s.firstFrame()); err != nil {
		return err
	}
	// The spool goes first. A history that is ahead of it means that a sender which knows no spool has run.
	switch run := s.run(); {
	case s.buffer == nil:
		err = s.spool.Begin(s.running, run, s.session.Hello)
	case s.spool != nil:
		run.Resumable = false // the frames will not be there
		err = s.spool.Begin(s.running, run, nil)
	}
	if err != nil {
		return err
	}
	saved.Incarnation, saved.Started = s.hello.Incarnation, s.hello.Started
	if err := s.history.save(); err != nil {
		return err
	}
	close(s.begun)
	return nil
}

func (s *Sender) firstFrame() uint64 {
	if s.earlier == nil {
		return 0
	}
	return s.earlier.Next
}

// run describes the sender as of its last frame. Before its first, rows that it has rejected are still in hand.
func (s *Sender) run() spool.Run {
	grant := s.link.Grant()
	run := spool.Run{Hello: s.hello, Key: grant.Certificate.Key.Fingerprint(), Place: s.kept}
	run.Next, run.Watermark, run.Revision = s.session.Next(), s.progress.WatermarkBefore, grant.Plan.Revision
	return run
}

// cover puts on disk that this run may have rows up to a time.
func (s *Sender) cover(micros int64) error {
	if s.session == nil {
		if err := s.begin(); err != nil {
			return err
		}
	}
	if micros == wire.Dawn {
		return nil
	}
	return s.history.cover(s.link.Grant().Plan, micros)
}

// seal makes a frame of the rows in hand. A failure stops the sender, as a frame may then be missing.
func (s *Sender) seal() error {
	if s.stopped == nil {
		s.stopped = s.sealFrame()
	}
	return s.stopped
}

func (s *Sender) sealFull() error {
	err := s.seal()
	s.cadence.restart(time.Now())
	return err
}

// sealEarly is for tick. What fails here fails the next Send or Close too.
func (s *Sender) sealEarly() {
	s.cadence.spend(time.Now())
	_ = s.seal()
}

// nextFrame starts one, with nothing in hand.
func (s *Sender) nextFrame() {
	s.alarm.Stop()
	s.batch.Reset()
	s.progress.WatermarkBefore, s.progress.Rejected = s.progress.WatermarkAfter, 0
	s.closesAt, s.closing = paneEnd(&s.link.Grant().Plan.Program, s.progress.WatermarkAfter), false
}

func (s *Sender) sealFrame() error {
	if s.running.Err() != nil {
		return context.Cause(s.running)
	}
	if err := s.cover(s.latest); err != nil {
		return err
	}
	// An expired certificate may hide a revision that removed a reader, so nothing is sealed under one.
	for !s.link.Grant().Valid() {
		select {
		case <-s.running.Done():
			return context.Cause(s.running)
		case <-time.After(linger):
		}
	}
	if s.sealed = time.Now(); s.batch.Rows() == 0 || s.progress.End {
		s.progress.Stamp = s.config.Now().UnixMicro()
	}
	s.progress.Revision = s.link.Grant().Plan.Revision
	frame := s.session.Seal(s.progress, s.batch)
	s.nextFrame()
	s.kept = spool.Place{
		Next: s.session.Next(), Watermark: s.progress.WatermarkAfter, Revision: s.progress.Revision, Ended: s.progress.End,
		Resumable: s.resumable, Position: slices.Clone(s.position),
	}
	if s.buffer != nil {
		return s.buffer.Append(s.running, frame, s.Mark())
	}
	return s.spool.Append(s.running, frame, s.kept, s.Mark())
}

func (s *Sender) inHand() bool { return s.batch.Rows() > 0 || s.progress.Rejected > 0 }

// tick sends frames that are not full: those that are due, and empty ones as signs of life.
func (s *Sender) tick(proof *proof) {
	ticker := time.NewTicker(linger / 2)
	defer ticker.Stop()
	for {
		select {
		case <-s.running.Done():
			s.lock.Lock()
			defer s.lock.Unlock()
			if s.stopped == nil {
				s.stopped = context.Cause(s.running)
			}
			return
		case rang := <-s.alarm.C:
			s.lock.Lock()
			s.ring(rang)
			s.lock.Unlock()
		case <-ticker.C:
			proof.keep(s.link.Grant())
			s.lock.Lock()
			if s.stopped == nil && !s.inHand() && s.idleDue() {
				s.sealEarly()
			}
			s.lock.Unlock()
		}
	}
}

// ring sends the frame in hand, if that is still the one for which the alarm rang.
func (s *Sender) ring(rang time.Time) {
	switch {
	case s.stopped != nil || !s.inHand() || s.sealed.After(rang):
	case s.buffer != nil && !s.closing && s.buffer.Behind():
		s.alarm.Reset(linger) // it would only wait in line, so it may as well fill
	default:
		s.sealEarly()
	}
}

func (s *Sender) idleDue() bool {
	grant, idle := s.link.Grant(), time.Since(s.sealed)
	// The watermark may move only between frames, as the TA works it out from the rows within one.
	program, clock := &grant.Plan.Program, s.config.Now().Add(-s.source.Time.MaxDelay).UnixMicro()
	pane := func(instant int64) int64 { return program.Floor(program.Grid(instant)) }
	if s.live.Load() && program.Windowed() && idle >= linger && pane(clock) > pane(s.progress.WatermarkAfter) {
		s.progress.WatermarkAfter = clock
		return true
	}
	return idle >= grant.Certificate.Heartbeat()
}
