package client

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/client/link"
	"tidelock.dev/tidelock/client/spool"
	"tidelock.dev/tidelock/wire"
)

// inherit opens the spool, and decides what becomes of the run before: whether its frames can still be
// delivered, and whether this run can go on with its incarnation. If not, this run's hello reports the loss.
func (s *Sender) inherit(grant *link.Grant) (err error) {
	s.kept.Resumable = s.resumable
	if s.config.StateDir == "" {
		return nil
	}
	var damage spool.Damage
	if s.spool, damage, err = spool.Open(s.history.file.Path+".spool", s.config.SpoolBytes); err != nil {
		return err
	}
	s.report(damage, grant)
	last, ok := s.spool.Last()
	if !ok {
		return nil
	}
	if last.Revision > grant.Plan.Revision {
		return fmt.Errorf("the node shows revision %d, and this sender has seen it run revision %d", grant.Plan.Revision, last.Revision)
	}
	if why := s.obsolete(&last, grant); why != "" {
		if frames := s.spool.Frames(); frames > 0 || last.Paused || last.Resumable {
			s.notice("the last run cannot be continued, as %s; %d frames in its spool are given up", why, frames)
		}
		return s.spool.Clear()
	}

	known := s.reconcile(&last)
	resumed := known && last.Resumable && s.config.Resume != nil && s.config.Resume(slices.Clone(last.Position))
	if resumed {
		s.kept.Position, s.position = last.Position, slices.Clone(last.Position)
	}
	switch {
	case known && !last.Ended && (resumed || last.Paused):
		s.earlier = &last
		s.progress.WatermarkBefore, s.progress.WatermarkAfter = last.Watermark, last.Watermark
	case s.history.found.Epoch < grant.Plan.Epoch && s.spool.Frames() == 0:
		return s.spool.Clear() // the new computation never knew that run
	case !last.Ended:
		s.notice("the last run stopped without ending its input, and may have lost rows: the windows that it held open will be Partial")
		if s.config.Redelivered { // the windows that it had passed are whole, and may be waiting for another sender
			s.progress.WatermarkBefore, s.progress.WatermarkAfter = last.Watermark, last.Watermark
		}
	}
	if known {
		s.history.recall()
	}
	return nil
}

func (s *Sender) notice(format string, arguments ...any) {
	s.config.Notice(fmt.Sprintf(format, arguments...))
}

func (s *Sender) report(damage spool.Damage, grant *link.Grant) {
	if damage.Frames > 0 {
		s.notice("%d frames in %s are cut or damaged: unless the node has them, their windows will be Partial", damage.Frames, s.spool.Folder())
	}
	if !damage.Head {
		return
	}
	s.notice("the head of %s is damaged, so the last run's frames and its place in the input are lost: the windows that it held open will be Partial", s.spool.Folder())
	// Such an input will be read from its start again. The rows that the node may have had are then late, and cannot count twice.
	if s.config.Resume != nil && grant.Plan.Program.Windowed() {
		s.progress.WatermarkBefore, s.progress.WatermarkAfter = s.history.saved.Horizon, s.history.saved.Horizon
	}
}

// obsolete says why the instance can no longer take a run's frames, if that is so.
func (s *Sender) obsolete(last *spool.Run, grant *link.Grant) string {
	switch {
	case s.history.found.Started > last.Hello.Started:
		return "a run that did not use it came after"
	case last.Key != grant.Certificate.Key.Fingerprint():
		return "the pipeline has gained or lost its Lua steps, or the node has a new device key"
	case last.Hello.Schema != s.source.Digest():
		return "a revision has changed the source"
	}
	return ""
}

// reconcile reports whether the history bounds the rows of the spool's last run.
func (s *Sender) reconcile(last *spool.Run) bool {
	h := s.history
	switch {
	case h.found.Incarnation == last.Hello.Incarnation:
	case last.Next == 0: // it stopped between its two writes, before it took a row
		h.found = memory{Epoch: h.saved.Epoch, Incarnation: last.Hello.Incarnation, Horizon: last.Hello.Horizon}
		h.saved.Started = last.Hello.Started
	case last.Resumable || last.Paused: // every row that counts is in a frame, and so before the watermark's bound
		latest := min(last.Watermark+s.source.Time.MaxDelay.Microseconds(), wire.MaxTime)
		horizon := max(last.Hello.Horizon, paneEnd(&s.link.Grant().Plan.Program, max(latest, wire.MinTime)))
		h.found = memory{Epoch: h.saved.Epoch, Incarnation: last.Hello.Incarnation, Horizon: horizon}
		h.saved.Started = last.Hello.Started
	default: // naming no predecessor has the verifier assume the worst
		h.saved.Incarnation, h.saved.Started = wire.ID{}, last.Hello.Started
		return false
	}
	return true
}
