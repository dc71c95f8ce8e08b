package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/wire"
)

// onDisk keeps a node's checkpoint in a real file, and all its sealed arrays in spill files.
func onDisk(path *string) func(*node) {
	return func(n *node) {
		*path = filepath.Join(n.t.TempDir(), "checkpoint")
		n.store, n.trial.Spill.MemoryBytes = engine.CheckpointFile(*path), 1
	}
}

func (n *node) expectDiscard(reason string) {
	n.t.Helper()
	if got := n.Discarded(); (got == nil) != (reason == "") || got != nil && (got.Reason != reason || got.Cause == nil) {
		n.t.Fatalf("the discard is %+v, and its reason should be %q", got, reason)
	}
}

func rewritten(change func(content []byte) []byte) func(path string) error {
	return func(path string) error {
		content, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, change(content), 0o600))
	}
}

func TestDamagedStateIsDiscardedOnceAndItsWindowsArePartial(t *testing.T) {
	damages := map[string]func(path string) error{
		"deleted":              os.Remove,
		"emptied":              rewritten(func([]byte) []byte { return nil }),
		"cut":                  rewritten(func(content []byte) []byte { return content[:len(content)-1] }),
		"zeroed":               rewritten(func(content []byte) []byte { return make([]byte, len(content)) }),
		"flipped at its start": rewritten(func(content []byte) []byte { content[4] ^= 1; return content }),
		"flipped at its end":   rewritten(func(content []byte) []byte { content[len(content)-1] ^= 1; return content }),
	}
	for name, damage := range damages {
		for file, reason := range map[string]string{"checkpoint": engine.CheckpointDamaged, "spill": engine.SpillDamaged} {
			// State that crosses windows is never whole again.
			for spec, later := range map[string]string{sums: "Verified", idleTrend: "Partial StateIncomplete"} {
				t.Run(fmt.Sprint(file, " ", name, ", then ", later), func(t *testing.T) {
					t.Parallel()
					var path string
					w := newWorld(t, spec, "a")
					n, s := w.newNode(1, 1<<20, onDisk(&path)), w.newSender("a", nil)
					n.expectDiscard("")
					s.frame(at(1, 1))
					n.commit(s)
					if file == "spill" {
						path = n.spillFiles()[0]
					}
					w.check(errors.Join(damage(path), os.MkdirAll(filepath.Join(n.spillDir, "lost+found", "1"), 0o700)))
					if n.crash(0); file == "checkpoint" && name == "deleted" {
						n.expectDiscard("")
					} else {
						n.expectDiscard(reason)
					}
					s.frame(at(2, 2))
					n.commit(s)
					n.crash(0)
					n.expectDiscard("")
					s.end(at(11, 4))
					n.commit(s)
					if got := w.story(); len(got) != 2 || !strings.HasPrefix(got[0], "0 Partial FramesLost [2") || !strings.HasPrefix(got[1], "10 "+later+" [4") {
						t.Errorf("the verdicts are %q", got)
					}
				})
			}
		}
	}
}

// A rottenStore changes what it loads, as bad memory might have before any checksum was taken, or else fails to read.
type rottenStore struct {
	engine.Store
	unreadable error
}

func (s *rottenStore) Load(value any) error {
	if s.unreadable != nil {
		return &fs.PathError{Op: "read", Path: "checkpoint", Err: s.unreadable}
	}
	err := s.Store.Load(value)
	if pieces := reflect.ValueOf(value).Elem().FieldByName("Pieces"); pieces.Len() > 0 {
		chunks := pieces.Index(0).FieldByName("Chunks")
		chunk := chunks.Index(chunks.Len() - 1).Bytes()
		chunk[len(chunk)-1] ^= 1
	}
	return err
}

func TestAnArrayThatOnlyTheTARefusesFailsOneEngine(t *testing.T) {
	sorted := oneField + "\n  window: {size: 10s}\n  steps: [{sort: {orderBy: [v]}}, {aggregate: {values: {total: sum(v)}}}]"
	for name, test := range map[string]struct {
		spec        string
		rows, lives int64
	}{"as a scan begins": {sums, 1, 1}, "within a scan": {sorted, 1500, 1}, "as it is imported": {sums, 1, 3}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, test.spec, "a")
			n, s := w.newNode(1, 1<<20), w.newSender("a", nil)
			for range test.lives {
				var rows []row
				for i := range test.rows {
					rows = append(rows, at(1, i))
				}
				s.frame(rows...)
				n.commit(s)
				n.crash(0)
			}
			n.store = &rottenStore{Store: n.store}
			n.crash(0)
			s.end(at(2, 2), at(11, 4))
			if err := n.offer(s, len(s.frames), 1); !errors.Is(err, wire.StatusUnauthentic) {
				t.Fatalf("the error is %v", err)
			}
			n.crash(0)
			n.expectDiscard(engine.ArrayRefused)
			n.commit(s)
			w.expect("0 Partial FramesLost [2]", "10 Verified [4]")
		})
	}
}

func TestTheEngineSaysWhyItLeftAWholeCheckpoint(t *testing.T) {
	w := newWorld(t, sums, "a")
	n, s := w.newNode(1, 1<<20), w.newSender("a", nil)
	n.commit(s)
	w.revise(rows, "a")
	n.crash(0)
	n.expectDiscard(engine.ComputationChanged)

	n.commit(w.newSender("a", nil))
	w.key = reader.Public()
	n.crash(0)
	n.expectDiscard(engine.DeviceChanged)

	n.store = &rottenStore{Store: n.store, unreadable: syscall.EIO}
	n.crash(0)
	n.expectDiscard(engine.CheckpointDamaged)
}

func TestACheckpointThatDoesNotFitTheDiskLosesNothing(t *testing.T) {
	var path string
	w := newWorld(t, sums, "a")
	n, s := w.newNode(2, 1<<20, onDisk(&path)), w.newSender("a", nil)
	store := &brittleStore{Store: n.store}
	n.store = store
	n.crash(0)
	s.frame(at(1, 1))
	n.commit(s)
	s.frame(at(2, 2))
	for range 2 {
		n.send(s)
		store.fails = &fs.PathError{Op: "write", Path: path, Err: syscall.ENOSPC}
		if err := n.Checkpoint(); !errors.Is(err, engine.ErrDiskFull) || n.Ack(0).Durable != 1 {
			t.Fatalf("the error is %v, and the sender is told %+v", err, n.Ack(0))
		}
		n.crash(0)
		n.expectDiscard("")
	}
	s.end(at(3, 4))
	n.commit(s)
	w.expect("0 Verified [7]")
}

func TestOnlyRowsAndResultsPressForACheckpoint(t *testing.T) {
	w := newWorld(t, sums, "a")
	n, s := w.newNode(1, 1<<20), w.newSender("a", nil)
	for _, step := range []struct {
		what     string
		seal     func()
		pressing bool
	}{
		{"a row", func() { s.frame(at(11, 1)) }, true},
		{"an empty frame", func() { s.frame() }, false},
		{"a late row", func() { s.frame(at(1, 1)) }, true},
		{"a watermark that closes a window", func() { s.watermark = 20 * second; s.frame() }, true},
		{"one that closes none", func() { s.watermark = 30 * second; s.frame() }, false},
		{"the end", func() { s.end() }, true},
	} {
		step.seal()
		if n.send(s); n.Pressing() != step.pressing {
			t.Errorf("after %s, a checkpoint is pressing: %v", step.what, n.Pressing())
		}
		if w.check(n.Checkpoint()); n.Ack(0).Durable != uint64(len(s.frames)) || n.Pressing() {
			t.Errorf("after %s and a checkpoint, the sender is told %+v", step.what, n.Ack(0))
		}
	}
}

func TestTheMeterCountsWhatGoesToTheDisk(t *testing.T) {
	var path string
	w := newWorld(t, sums, "a")
	n, s := w.newNode(1, 1<<20, onDisk(&path)), w.newSender("a", nil)
	n.send(s)
	joined := must(os.Stat(path)).Size()
	s.frame(at(1, 1))
	n.commit(s)
	got := n.trial.Meter.Usage()
	if got.Checkpoints != 2 || got.CheckpointBytes != joined+must(os.Stat(path)).Size() || got.SpillFileBytes != must(os.Stat(n.spillFiles()[0])).Size() {
		t.Errorf("the usage is %+v", got)
	}
}
