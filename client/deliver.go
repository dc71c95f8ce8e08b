package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tidelock.dev/tidelock/client/link"
)

// pauseGrace is how long Pause lets a node take what is in the spool, so that those rows need not wait for the next run.
const pauseGrace = time.Second

// deliver runs the link until every frame is in the node's checkpoint, or the sender stops.
func (s *Sender) deliver() {
	defer close(s.done)
	err := s.deliverEarlier()
	if err == nil {
		err = s.awaitBegun()
	}
	switch {
	case err != nil:
	case s.buffer != nil:
		err = s.link.Run(s.running, s.session, s.buffer)
	default:
		own := s.spool.Oldest(s.config.Key)
		defer own.Close()
		err = s.link.Run(s.running, own, own)
	}
	if cause := context.Cause(s.running); errors.Is(err, context.Canceled) && !errors.Is(cause, context.Canceled) {
		err = cause
	}
	if s.err = errors.Join(err, s.link.Close()); s.err != nil {
		s.stop(s.err)
	}
	if s.err != nil && !errors.Is(s.err, context.Canceled) {
		s.failed <- s.err
	}
}

func (s *Sender) awaitBegun() error {
	select {
	case <-s.begun:
		return nil
	case <-s.running.Done():
		return s.running.Err()
	}
}

// deliverEarlier sends what earlier runs left. Even a run that left no frame joins again, which shows whether the node is ahead of it.
func (s *Sender) deliverEarlier() error {
	for s.spool != nil {
		delivery := s.spool.Oldest(s.config.Key)
		if delivery == nil || !delivery.Earlier {
			break
		}
		err := s.link.Run(s.running, delivery, delivery)
		delivery.Close()
		if errors.Is(err, link.ErrAhead) || errors.Is(err, link.ErrRefused) {
			return fmt.Errorf("going on from an earlier run: %w. If the state was restored from a backup, or this key has run elsewhere since, "+
				"remove %s* and send only rows that the node has not had; the windows that are open will be Partial", err, s.history.file.Path)
		}
		if err == nil && delivery.Last {
			err = s.awaitBegun() // until then, the next run needs it for the same check
		}
		if err == nil {
			err = delivery.Retire()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Flush returns once every row that was taken before it is safe: in the spool on disk, or with no
// spool in the node's checkpoint, which it asks for. If ctx ends first, the sender goes on.
func (s *Sender) Flush(ctx context.Context) error {
	mark := s.Mark()
	if s.Safe() >= mark {
		return nil
	}
	waiting, cancel := context.WithCancel(s.running)
	defer cancel()
	// The lock may be held for as long as the node is away, and ctx must end the wait all the same.
	flushed := make(chan error, 1)
	go func() { flushed <- s.flush(waiting, mark) }()
	select {
	case err := <-flushed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Sender) flush(ctx context.Context, mark uint64) error {
	s.lock.Lock()
	if s.inHand() {
		_ = s.seal()
	}
	err := s.stopped
	s.lock.Unlock()
	switch {
	case err != nil && !errors.Is(err, errClosed):
		return err
	case s.buffer != nil:
		return s.buffer.Secure(ctx, mark)
	default:
		return s.spool.Secure(ctx, mark)
	}
}

// Close ends the input, which closes every window that it holds open, and waits until the node has
// all rows in a checkpoint. If ctx ends first, it gives up as Abort does.
func (s *Sender) Close(ctx context.Context) error {
	defer s.Abort()
	defer context.AfterFunc(ctx, func() { s.stop(nil) })()
	s.lock.Lock()
	first, err := s.stopped == nil, error(nil)
	if first || !s.progress.End {
		s.progress.End = first
		err = s.seal()
	}
	s.closeFrames()
	s.lock.Unlock()
	if err == nil {
		<-s.done
		err = s.err
	}
	if err != nil {
		return fmt.Errorf("the node has not confirmed all rows: %w", err)
	}
	if !first {
		return nil
	}
	if s.config.Delivered != nil {
		s.config.Delivered()
	}
	if s.spool == nil {
		return nil
	}
	// Forgetting the position is the last write, as a run that is killed after it looks unfinished and is not.
	return s.withSpool(func() error { return errors.Join(s.history.settle(), s.spool.Clear()) })
}

// closeFrames takes no more rows, and lets the link finish.
func (s *Sender) closeFrames() {
	if s.stopped != nil {
		return
	}
	if s.stopped = errClosed; s.buffer != nil {
		s.buffer.Close()
	} else {
		s.spool.Close()
	}
}

// Pause stops without ending the input, once every row is safe as in Flush. The next run with the same StateDir
// goes on from here, and no window is Partial for it. If ctx ends first, it gives up as Abort does.
func (s *Sender) Pause(ctx context.Context) error {
	defer s.Abort()
	defer context.AfterFunc(ctx, func() { s.stop(nil) })()
	if err := s.pause(); err != nil {
		return fmt.Errorf("pausing the sender: %w", err)
	}
	return nil
}

func (s *Sender) pause() error {
	s.lock.Lock()
	if s.inHand() {
		_ = s.seal()
	}
	err := s.stopped
	if s.closeFrames(); err != nil || s.session == nil {
		s.lock.Unlock()
		return err
	}
	run := s.run()
	s.lock.Unlock()

	if s.buffer != nil {
		if <-s.done; s.err != nil || s.spool == nil {
			return s.err
		}
	}
	if err := s.withSpool(func() error { return s.spool.Pause(run, s.session.Hello) }); err != nil {
		return err
	}
	select {
	case <-s.done:
	case <-time.After(pauseGrace):
	}
	return nil
}

// Abort stops without ending the input, and drops the rows that are not yet in a frame. The windows that it holds
// open wait for the sender's next run. They are then Partial, unless that run has a spool and resumes the input.
func (s *Sender) Abort() {
	s.stop(nil)
	s.workers.Wait()
	_ = s.release() // a failure costs no more than a crash would
}

// withSpool runs a last write, unless an Abort has let go of the state.
func (s *Sender) withSpool(write func() error) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.released {
		return errClosed
	}
	return write()
}

func (s *Sender) release() (err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.released {
		return nil
	}
	if s.released = true; s.spool != nil {
		err = s.spool.Stop()
	}
	return errors.Join(err, s.history.settle(), s.history.close())
}
