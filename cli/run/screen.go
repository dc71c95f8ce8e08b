package run

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// A screen is standard error. On a terminal it also has a line of progress, which makes way for all other output.
type screen struct {
	out      io.Writer
	terminal bool
	lock     sync.Mutex
	shown    bool
}

func newScreen(out io.Writer) *screen {
	file, ok := out.(*os.File)
	return &screen{out: out, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

// hold runs write with the line of progress wiped, and nothing else printing.
func (s *screen) hold(write func() error) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.shown {
		fmt.Fprint(s.out, "\r\x1b[K")
		s.shown = false
	}
	return write()
}

func (s *screen) say(line string) {
	_ = s.hold(func() error {
		_, err := fmt.Fprintln(s.out, line)
		return err
	})
}

// showProgress keeps the line up to date until stop is called. It calls line under hold.
func (s *screen) showProgress(line func() string) (stop func()) {
	if !s.terminal {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				_ = s.hold(func() error { return nil })
				return
			case <-time.After(100 * time.Millisecond):
				_ = s.hold(func() error {
					s.shown = true
					_, err := fmt.Fprint(s.out, line())
					return err
				})
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
