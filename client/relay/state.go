package relay

import (
	"errors"
	"fmt"
	"io/fs"

	"tidelock.dev/tidelock/wire/statefile"
)

func stateFile(path string) statefile.File {
	return statefile.File{Path: path, Format: "relay-subscriber", Version: 1}
}

// load locks a subscriber's state file, if it has one, and reads its places if that exists.
func (s *Subscriber) load() (err error) {
	if s.config.StateFile == "" {
		return nil
	}
	if s.lock, err = s.state.Lock(); errors.Is(err, statefile.ErrLocked) {
		return fmt.Errorf("another subscriber is using %s (%w)", s.state.Path, err)
	} else if err != nil {
		return err
	}
	if err := s.state.Load(&s.places); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; remove it to subscribe afresh, which gives up the messages that wait", err)
	}
	return nil
}

func (s *Subscriber) save() error {
	if !s.dirty || s.config.StateFile == "" {
		return nil
	}
	err := s.state.Save(s.places)
	s.dirty = err != nil
	return err
}

func (s *Subscriber) unlock() { _ = s.lock.Close() } // it may have none
