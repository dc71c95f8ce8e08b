package client

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"tidelock.dev/tidelock/client/link"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/statefile"
)

// A history is what a sender remembers of itself between runs, for one instance. With it, each hello
// names the incarnation before it, so the host cannot hide one.
type history struct {
	// found is what the file held, even if that was of an earlier epoch.
	saved, found memory
	// exact is the horizon that the rows need. The saved one may be ahead of it.
	exact int64
	// burst is the run of writes within the last second.
	burst struct {
		began  time.Time
		from   int64
		writes int
	}
	// file has no path if the sender keeps no state.
	file statefile.File
	lock *os.File
}

// A memory is the file's content. The Python SDK reads these fields by their order.
type memory struct {
	Epoch       uint64
	Incarnation wire.ID
	Started     int64
	// Horizon is later than every row that was ever taken in this epoch.
	Horizon int64
}

// statePath is the history's file. The sender's other files add endings to it.
func statePath(folder string, grant *link.Grant) string {
	name := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", grant.Plan.UID, grant.Plan.Node, grant.Sender.Name))
	return filepath.Join(folder, fmt.Sprintf("%x", name[:16]))
}

func openHistory(folder string, grant *link.Grant) (*history, error) {
	h := &history{}
	if folder != "" {
		h.file = statefile.File{Path: statePath(folder, grant), Format: "sender", Version: 1}
		if err := h.load(); err != nil {
			return nil, errors.Join(fmt.Errorf("opening the sender's state: %w", err), h.close())
		}
	}
	if h.saved.Epoch > grant.Plan.Epoch {
		// Going along with it would erase what the current computation knows this sender by.
		return nil, errors.Join(fmt.Errorf("the node shows revision %d, and this sender has seen it run revision %d", grant.Plan.Revision, h.saved.Epoch), h.close())
	}
	if h.found = h.saved; h.saved.Epoch < grant.Plan.Epoch {
		h.saved.Epoch, h.saved.Incarnation, h.saved.Horizon = grant.Plan.Epoch, wire.ID{}, wire.Dawn
	}
	h.exact = h.saved.Horizon
	return h, nil
}

func (h *history) load() (err error) {
	if h.lock, err = h.file.Lock(); errors.Is(err, statefile.ErrLocked) {
		return fmt.Errorf("another sender is running with this key; give each its own StreamClient (%w)", err)
	} else if err != nil {
		return err
	}
	// A sender that has lost its state names no predecessor, and the verifier then assumes the worst of any that it knows.
	if err := h.file.Load(&h.saved); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrCorrupt) {
		return err
	}
	return nil
}

// recall takes up the incarnation of an earlier epoch, whose frames go on into this one.
func (h *history) recall() {
	h.saved.Incarnation, h.saved.Horizon, h.exact = h.found.Incarnation, h.found.Horizon, h.found.Horizon
}

// cover must succeed before a row at this time is taken. It writes once for each pane, at most.
func (h *history) cover(plan *wire.Plan, latest int64) error {
	if latest >= h.exact {
		h.exact = paneEnd(&plan.Program, latest)
	}
	if latest < h.saved.Horizon && plan.Epoch == h.saved.Epoch {
		return nil
	}
	before := h.saved
	h.saved.Epoch, h.saved.Horizon = plan.Epoch, max(h.saved.Horizon, paneEnd(&plan.Program, latest+h.lead(latest)))
	err := h.save()
	if err != nil {
		h.saved = before // so that the next row tries again
	}
	return err
}

// lead is how far to cover ahead. A replay may pass thousands of panes in a second, and cannot wait for the disk at each.
func (h *history) lead(latest int64) int64 {
	const exactWrites = 8
	if time.Since(h.burst.began) > time.Second {
		h.burst.began, h.burst.writes = time.Now(), 0
	}
	if h.burst.writes++; h.burst.writes <= exactWrites {
		h.burst.from = latest
	}
	return max(0, min(latest-h.burst.from, wire.MaxTime-latest))
}

func paneEnd(program *wire.Program, instant int64) int64 {
	if !program.Windowed() {
		return wire.Dusk // the horizon then only says that there were rows
	}
	return program.Instant(program.Floor(program.Grid(instant)) + program.Every)
}

// settle takes back what was covered ahead, once no more rows can come.
func (h *history) settle() error {
	if h.saved.Horizon <= h.exact {
		return nil
	}
	h.saved.Horizon = h.exact
	return h.save()
}

func (h *history) save() error {
	if h.file.Path == "" {
		return nil
	}
	return h.file.Save(&h.saved)
}

func (h *history) close() error {
	if h.lock == nil {
		return nil
	}
	return h.lock.Close()
}
