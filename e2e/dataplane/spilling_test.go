package dataplane

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
)

const keyedSources = `
  sources:
    - {name: left, time: {from: [t], format: unix, maxDelay: 5s}, fields: [{name: k, type: int64}, {name: v, type: int64}]}
    - {name: right, time: {from: [t], format: unix, maxDelay: 5s}, fields: [{name: k, type: int64}, {name: u, type: int64}]}
  freshness: 1h
  window: `

// Each of these reads both sources, and outgrows the smallest lane many times over.
var spillingSpecs = func() map[string]string {
	const both = "\n  steps: [{from: right, map: {v: u}}, {select: [k, v], name: others}, {from: left, select: [k, v]}, {union: {with: others}}, "
	specs := map[string]string{}
	for name, steps := range map[string]string{
		"sort":   both + "{sort: {orderBy: [v desc]}}]",
		"join":   "\n  steps: [{join: {with: right, by: [k]}}]",
		"median": both + "{aggregate: {by: [k], values: {middle: median(v)}}}]",
		"smooth": both + "{aggregate: {by: [k], values: {total: sum(v)}}}, {smooth: {by: [k], value: total, alpha: 0.5, as: level}}]",
	} {
		specs[name], specs["sliding "+name] = keyedSources+"{size: 10s}"+steps, keyedSources+"{size: 30s, every: 10s}"+steps
	}
	return specs
}()

// keyedSenders seals 40 s of rows for each source, a little out of order, in 25 frames each.
func (w *world) keyedSenders() (senders []*sender) {
	const count = 20_000
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"a@left", "b@right"} {
		rows := make([]row, count)
		for i := range rows {
			values := []wire.Value{wire.IntValue(random.Int64N(15_000)), wire.IntValue(random.Int64N(1000))}
			rows[i] = row{int64(i)*36*second/count + random.Int64N(4*second), values}
		}
		s := w.newSender(name, nil)
		s.stream(count/25, rows)
		senders = append(senders, s)
	}
	return senders
}

// offerAll gives the node each sender's frames before end, a few at a time.
func (n *node) offerAll(senders []*sender, end int) error {
	for upTo := 0; upTo < end; {
		upTo = min(upTo+4, end)
		for _, s := range senders {
			if err := n.offer(s, upTo, 4); err != nil {
				return err
			}
		}
	}
	return nil
}

// undisturbed returns the story of a node that has room for everything, and never stops.
func undisturbed(t *testing.T, spec string) []string {
	w := newWorld(t, spec, "a@left", "b@right")
	n := w.newNode(1, 64<<20)
	w.check(n.offerAll(w.keyedSenders(), 25))
	if spilled := n.trial.Meter.Usage().SpilledBytes; spilled > 0 || len(w.results) < 4 {
		t.Fatalf("it spilled %d bytes, and has %d results", spilled, len(w.results))
	}
	w.expectReport(wire.Verified, "")
	return w.longStory()
}

// longStory is the story of results that hold only numbers, with a count and a hash in place of the rows.
// The hash depends on their order if the pipeline gives them one.
func (w *world) longStory() (lines []string) {
	for _, result := range w.results {
		var hash uint64
		for _, row := range result.Rows {
			mixed := uint64(1)
			for _, value := range row {
				mixed = (mixed ^ mixed>>29 ^ uint64(value.Int())) * 0x9e3779b97f4a7c15
			}
			if hash += mixed ^ mixed>>32; w.plan.Manifest.Ordered {
				hash *= 31
			}
		}
		line := fmt.Sprint(result.Window.Start.Unix(), " ", result.State)
		if len(result.Findings) > 0 {
			line += " " + result.Findings[0].Reason
		}
		lines = append(lines, fmt.Sprintf("%s %d rows %x", line, len(result.Rows), hash))
	}
	return lines
}

func (w *world) expectLong(want []string) {
	w.t.Helper()
	if got := w.longStory(); !slices.Equal(got, want) {
		w.t.Fatalf("the verdicts are\n%q, and should be\n%q\nreport: %+v", got, want, w.ledger.Report(w.now))
	}
}

func (n *node) spillFiles() []string {
	paths, err := filepath.Glob(filepath.Join(n.spillDir, "*"))
	n.check(err)
	return paths
}

func TestCrashesWhileSpillingChangeNoResult(t *testing.T) {
	for name, spec := range spillingSpecs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(len(spec)), 0))
			w := newWorld(t, spec, "a@left", "b@right")
			n, senders := w.newNode(2, wire.MinLaneBytes), w.keyedSenders()
			n.slow, n.streams = true, len(name)%2 == 0
			for end := 2; end <= 25; end += 2 + random.IntN(3) {
				w.check(n.offerAll(senders, end))
				if random.IntN(3) > 0 {
					w.check(n.Checkpoint())
					w.check(n.offerAll(senders, min(end+random.IntN(6), 25)))
				}
				n.resources.Lanes = 1 + random.IntN(3)
				n.resources.SecureBytes, n.trial.NoHints = n.resources.Lanes*wire.MinLaneBytes, random.IntN(4) == 0
				n.crash(random.IntN(2 * (len(n.unsent) + 1)))
			}
			w.check(n.offerAll(senders, 25))
			w.check(n.Checkpoint())
			w.expectLong(undisturbed(t, spec))
			w.expectReport(wire.Verified, "")
			if n.trial.Meter.Usage().SpilledBytes == 0 {
				t.Error("nothing was spilled")
			}
			if files := n.spillFiles(); len(files) > 0 && w.plan.Program.Carried() == 0 {
				t.Errorf("every window has closed, and these files are left: %v", files)
			}
		})
	}
}

func TestDamageToASpillFileIsNeverAWrongResult(t *testing.T) {
	damages := map[string]func(path string) error{
		"missing": os.Remove,
		"cut":     func(path string) error { return os.Truncate(path, 20) },
		"changed": func(path string) error {
			content, err := os.ReadFile(path)
			for i := 0; i < len(content); i += 1000 {
				content[i] ^= 1
			}
			return errors.Join(err, os.WriteFile(path, content, 0o600))
		},
	}
	spec := spillingSpecs["sort"]
	whole := undisturbed(t, spec)
	for name, damage := range damages {
		for _, saved := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, in a checkpoint: %v", name, saved), func(t *testing.T) {
				w := newWorld(t, spec, "a@left", "b@right")
				n, senders := w.newNode(1, wire.MinLaneBytes), w.keyedSenders()
				for _, s := range senders {
					w.check(n.offer(s, 0, 1)) // a first join takes a checkpoint
				}
				if w.check(n.offerAll(senders, 5)); saved {
					w.check(n.Checkpoint())
					w.check(n.offerAll(senders, 5))
				}
				for _, path := range n.spillFiles() {
					w.check(damage(path))
				}
				if err := n.offerAll(senders, 25); !errors.Is(err, spill.ErrDamaged) || len(w.results) > 0 {
					t.Fatalf("the error is %v, after %d results", err, len(w.results))
				}
				n.crash(0)
				w.check(n.offerAll(senders, 25))
				want := slices.Clone(whole)
				for i, got := range w.longStory() {
					// The frames that were lost reach into the second window.
					if saved && i < 2 && strings.HasPrefix(got, fmt.Sprint(10*i, " Partial FramesLost")) {
						want[i] = got
					}
				}
				if w.expectLong(want); saved == (w.results[0].State == wire.Verified) {
					t.Errorf("the first window is %s", w.results[0].State)
				}
			})
		}
	}
}

// smallDisk puts the node's state on a file system of this size, and returns a way to give it room.
// Where none can be mounted, the spill store plays the disk.
func (n *node) smallDisk(bytes int64) (grow func()) {
	folder := n.t.TempDir()
	n.spillDir, n.store = filepath.Join(folder, "spill"), engine.CheckpointFile(filepath.Join(folder, "checkpoint"))
	if err := syscall.Mount("tmpfs", folder, "tmpfs", 0, fmt.Sprint("size=", bytes)); err != nil {
		n.t.Log("no tmpfs can be mounted:", err)
		n.trial.Spill.DiskBytes = bytes
		return func() { n.trial.Spill.DiskBytes = 0 }
	}
	n.t.Cleanup(func() { n.check(syscall.Unmount(folder, syscall.MNT_DETACH)) })
	return func() { n.check(syscall.Mount("tmpfs", folder, "tmpfs", syscall.MS_REMOUNT, "size=256m")) }
}

func TestAFullDiskIsANamedFailureThatPassesWhenThereIsRoom(t *testing.T) {
	spec := spillingSpecs["median"]
	whole := undisturbed(t, spec)
	// The disk fills at a checkpoint, as frames come in, or as a window closes.
	for _, kibibytes := range []int64{16, 256, 1024} {
		t.Run(fmt.Sprint(kibibytes, " KiB"), func(t *testing.T) {
			w := newWorld(t, spec, "a@left", "b@right")
			var grow func()
			n, senders := w.newNode(2, wire.MinLaneBytes, func(n *node) { grow = n.smallDisk(kibibytes << 10) }), w.keyedSenders()
			play := func() error {
				err := n.offerAll(senders, 1)
				if err == nil {
					err = n.Checkpoint()
				}
				if err != nil {
					return err
				}
				return n.offerAll(senders, 25)
			}
			for range 2 {
				err := play()
				if t.Log(err); !errors.Is(err, engine.ErrDiskFull) {
					t.Fatalf("the error is %v", err)
				}
				n.crash(0)
			}
			grow()
			n.crash(0)
			w.check(play())
			w.expectLong(whole)
		})
	}
}

func TestInputsThatNoMergeCanFitAreANamedFailure(t *testing.T) {
	steps := ""
	for i := range 8 {
		steps += fmt.Sprintf("{from: in, map: {v: v + %d}, name: copy%d}, ", i, i)
	}
	for i := range 7 {
		steps += fmt.Sprintf("{union: {with: copy%d}}, ", i)
	}
	w := newWorld(t, oneField+"\n  window: {size: 10s}\n  steps: ["+steps+"{sort: {orderBy: [v]}}]", "a")
	n, s := w.newNode(1, wire.MinLaneBytes), w.newSender("a", nil)
	s.stream(5000, slices.Repeat([]row{at(1, 1)}, 5000))
	if err := n.offer(s, 1, 1); !errors.Is(err, engine.ErrTooLarge) {
		t.Errorf("the error is %v", err)
	}
	w.expect()
}

func TestAnAbandonedEngineStopsAndLosesNothing(t *testing.T) {
	w := newWorld(t, sums, "a")
	n, s := w.newNode(2, 1<<20, func(n *node) { n.abandon = make(chan struct{}) }), w.newSender("a", nil)
	s.frame(at(1, 1))
	n.commit(s)
	s.end(at(2, 2))
	close(n.abandon)
	if err := n.offer(s, 2, 1); !errors.Is(err, engine.ErrAbandoned) {
		t.Errorf("the error is %v", err)
	}
	n.abandon = nil
	n.crash(0)
	n.commit(s)
	w.expect("0 Verified [3]")
}

// The files in testdata/checkpoint-1 are what the release with checkpoints of version 1 wrote, so never make them anew.
// For windows of 20 s, every 10 s, the plan counts the values that come once, twice and so on. Two lanes had taken
// 0 to 5,199 at 1 s, which fill two chunks, 7 at 2 s and 11 s, and 8 at 12 s. The last frame has 7 at 13 s and 9 at 21 s.
func TestACheckpointOfVersion1GoesOnToVerifiedResults(t *testing.T) {
	for _, crashes := range []string{"none", "before its next checkpoint", "after it"} {
		t.Run("crashes: "+crashes, func(t *testing.T) {
			w, folder := newWorld(t, sums), t.TempDir()
			w.check(os.CopyFS(folder, os.DirFS("testdata/checkpoint-1")))
			read := func(name string) []byte {
				content, err := os.ReadFile(filepath.Join(folder, name))
				w.check(err)
				return content
			}
			log, err := wire.DecodeBundle(read("log"))
			w.check(err)
			w.ledger = ledger.New(fleet.Public(), instance, func(start wire.LaneStart) (wire.Key, error) { return start.AuditKey(fleet) })
			w.signed = log[0]
			w.arrive(log...)

			n := w.newNode(2, 1<<20, func(n *node) { n.store = engine.CheckpointFile(filepath.Join(folder, "checkpoint")) })
			if crashes == "after it" {
				w.check(n.Checkpoint())
				w.check(n.Heartbeat())
			}
			if crashes != "none" {
				n.crash(0)
			}
			control, err := wire.DecodeControl(read("join"))
			w.check(err)
			_, err = n.Join(control.Join)
			w.check(err)
			_, err = n.Ingest([]engine.Frame{{Sealed: read("frame")}})
			w.check(err)
			w.expect("-10 Verified [1 5199] [2 1]", "0 Verified [1 5198] [2 1] [4 1]", "10 Verified [1 2] [2 1]", "20 Verified [1 1]")
		})
	}
}
