package client

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"tidelock.dev/tidelock/client/link"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/statefile"
)

// A history is what a sender remembers of itself between runs, for one instance. With it, each hello
// names the incarnation before it, so the host cannot hide one.
type history struct {
	saved struct {
		Epoch       uint64
		Incarnation wire.ID
		Started     int64
		// Horizon is later than every row that was ever sealed in this epoch.
		Horizon int64
	}
	// file has no path if the sender keeps no state.
	file statefile.File
	lock *os.File
}

func openHistory(folder string, grant *link.Grant) (*history, error) {
	h := &history{}
	if folder != "" {
		name := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", grant.Plan.UID, grant.Plan.Node, grant.Sender.Name))
		h.file = statefile.File{Path: filepath.Join(folder, fmt.Sprintf("%x", name[:16])), Format: "sender", Version: 1}
		if err := h.load(folder); err != nil {
			return nil, errors.Join(fmt.Errorf("opening the sender's state: %w", err), h.close())
		}
	}
	if h.saved.Epoch > grant.Plan.Epoch {
		// Going along with it would erase what the current computation knows this sender by.
		return nil, errors.Join(fmt.Errorf("the node shows revision %d, and this sender has seen it run revision %d", grant.Plan.Revision, h.saved.Epoch), h.close())
	}
	if h.saved.Epoch < grant.Plan.Epoch {
		h.saved.Epoch, h.saved.Incarnation, h.saved.Horizon = grant.Plan.Epoch, wire.ID{}, wire.Dawn
	}
	return h, nil
}

func (h *history) load(folder string) (err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if h.lock, err = os.OpenFile(h.file.Path+".lock", os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return err
	}
	if err := syscall.Flock(int(h.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sender is running with this key; give each its own StreamClient (%w)", err)
	}
	// A sender that has lost its state names no predecessor, and the verifier then assumes the worst of any that it knows.
	if err := h.file.Load(&h.saved); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrCorrupt) {
		return err
	}
	return nil
}

// cover must succeed before a row at this time is sealed. It writes once for each pane, at most.
func (h *history) cover(plan *wire.Plan, latest int64) error {
	if latest < h.saved.Horizon && plan.Epoch == h.saved.Epoch {
		return nil
	}
	horizon := wire.Dusk // without a window, the horizon only says that there were rows
	if program := &plan.Program; program.Windowed() {
		horizon = program.Instant(program.Floor(program.Grid(latest)) + program.Every)
	}
	before := h.saved
	h.saved.Epoch, h.saved.Horizon = plan.Epoch, max(h.saved.Horizon, horizon)
	err := h.save()
	if err != nil {
		h.saved = before // so that the next frame tries again
	}
	return err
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
