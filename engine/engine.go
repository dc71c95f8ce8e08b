// Package engine is the control plane of one instance: it gives frames to lanes, closes windows,
// makes room in secure memory, and takes checkpoints.
//
// It is untrusted. It sees references, pane times and ciphertext, and whatever it gets wrong the
// verifier finds. It has no clock, socket or goroutine that outlives a call, and but for Stream, the same calls
// always give the lanes the same commands. Package ingress connects it to the world.
package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// MaxLanes bounds an engine's lanes.
const MaxLanes = 64

// These are wrapped by the errors for state that does not fit. No result is given for it.
var (
	ErrTooLarge = errors.New("out of secure memory")
	ErrDiskFull = spill.ErrDiskFull
)

// ErrAbandoned is wrapped by the error that Config.Abandon causes.
var ErrAbandoned = errors.New("the engine was told to stop at once")

var errCramped = fmt.Errorf("%w: a lane cannot hold a chunk of each array that it must read at once; give it more, or use fewer lanes", ErrTooLarge)

// An Uplink carries documents to the instance's log, in order.
type Uplink interface {
	// Send queues documents. It blocks while the queue is full.
	Send(documents [][]byte) error
	// Sync returns once the centre has stored all that was sent.
	Sync() error
}

// A Store keeps the checkpoint. statefile.File is one.
type Store interface {
	Load(value any) error
	Save(value any) error
}

// A sizedStore can say how many bytes its last Save wrote, for the Meter.
type sizedStore interface{ savedBytes() int64 }

// Resources are what one instance may use of a TEE.
type Resources struct {
	Lanes int
	// SecureBytes is shared evenly among the lanes.
	SecureBytes int
}

// Check reports resources that no lane could start with.
func (r Resources) Check() error {
	if r.Lanes < 1 || r.Lanes > MaxLanes {
		return fmt.Errorf("%d lanes: there must be 1 to %d", r.Lanes, MaxLanes)
	}
	if each := r.SecureBytes / r.Lanes; each < wire.MinLaneBytes || each > wire.MaxLaneBytes {
		return fmt.Errorf("%d KiB of secure memory for %d lanes: each lane needs from %d KiB to %d MiB",
			r.SecureBytes>>10, r.Lanes, wire.MinLaneBytes>>10, wire.MaxLaneBytes>>20)
	}
	return nil
}

// Config is all that an engine needs.
type Config struct {
	Device tee.Device
	Resources
	Fleet wire.Public
	// Plan is the signed plan, and Key the instance key that the device holds for it.
	Plan   []byte
	Key    wire.Public
	Uplink Uplink
	Store  Store
	// SpillDir is a folder for the engine alone, which must last as long as the Store's content.
	SpillDir string
	// Abandon, once closed, fails whatever the engine is doing: a large window can take minutes to close.
	Abandon <-chan struct{}
	Trial
}

// A Trial sets an engine up for a benchmark or a test. The zero value is right for all else.
type Trial struct {
	// NoHints keeps from the lanes which arrays are spent, to show what that hint saves.
	NoHints bool
	// Meter, if set, is kept up to date.
	Meter *Meter
	Spill spill.Limits
	// OpenPanes takes the place of MaxOpenPanes.
	OpenPanes int
}

// An Engine runs one plan. It takes one caller at a time. After any error but a Refusal it must be
// closed; a new one goes on from the last checkpoint.
type Engine struct {
	config  Config
	plan    *wire.Plan
	program *wire.Program
	// lanes[0] also closes windows, so that results are in order in one audit chain.
	lanes []*lane
	// senders are in the plan's order. retired are those of earlier revisions, which may come back.
	senders []*sender
	retired map[string]progress
	panes   panes
	// carried are the arrays that the last window left for the next.
	carried []*piece
	spill   *spill.Store
	// frontier is the end of the last window that was emitted.
	frontier int64
	// announced is the watermark as of the last Announce.
	announced int64
	// timedOut names no sender, but between that decision and the results that it gives.
	timedOut timeOut
	// log holds documents that are on their way to the uplink.
	log      [][]byte
	logBytes int
	// unsaved is the gravest change since the last checkpoint.
	unsaved   urgency
	discarded *Discard
}

// Start opens the lanes, and restores the checkpoint if it belongs to this computation.
func Start(config Config) (*Engine, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	plan, err := wire.OpenPlan(config.Fleet, config.Plan)
	if err != nil {
		return nil, err
	}
	if config.Meter == nil {
		config.Meter = &Meter{}
	}
	e := &Engine{config: config, plan: plan, program: &plan.Program, frontier: wire.Dawn, announced: wire.Dawn, log: [][]byte{config.Plan}}
	e.panes.byStart, e.spill = map[int64]*pane{}, spill.New(config.SpillDir, config.Spill, &config.Meter.spillFileBytes)
	if err := e.start(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Engine) start() error {
	for i := range e.config.Lanes {
		l, err := e.openLane(e.config.SecureBytes/e.config.Lanes, &e.config.Meter.peakBytes[i])
		if err != nil {
			return err
		}
		e.lanes = append(e.lanes, l)
	}
	if err := e.restore(); err != nil {
		return err
	}
	// A time-out, or a revision that removed a sender, may have closed windows.
	if err := e.closeWindows(); err != nil {
		return err
	}
	return e.Heartbeat()
}

func (e *Engine) openLane(budgetBytes int, peakBytes *atomic.Int64) (*lane, error) {
	opened, err := tee.Open(e.config.Device, e.config.Fleet, e.config.Plan, budgetBytes)
	if err != nil {
		return nil, err
	}
	l := &lane{
		Lane: opened, program: e.program, version: e.program.Version(), writer: e.spill.NewWriter(), resident: map[wire.Reference]*piece{},
		abandon: e.config.Abandon, maxInputs: wire.MaxScanInputs, peakBytes: peakBytes, spilledBytes: &e.config.Meter.spilledBytes,
	}
	replies, err := l.call(usage, wire.Command{Kind: wire.CommandOffer})
	if err == nil && replies[0].Status.Refused() {
		err = fmt.Errorf("asking a lane for its free memory: %w; the node's TA is older than its agent, so install this release's TA", refusal(replies))
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.arenaBytes, l.takesOffers = l.freeBytes, refusal(replies) == nil
	return l, nil
}

// Plan returns the plan that the engine runs.
func (e *Engine) Plan() *wire.Plan { return e.plan }

// Lanes returns how many frames the engine can work on at once.
func (e *Engine) Lanes() int { return len(e.lanes) }

// Heartbeat sends all audit records so far. With none it sends an empty segment, to show that the TA lives.
func (e *Engine) Heartbeat() error {
	e.lanes[0].recorded = true
	return e.publish()
}

// Announce sends the audit records so far if the watermark has moved, and others wait to hear of that: the
// pipelines that read this one, or at the end its readers. Where it has passed no rows, no result tells them.
func (e *Engine) Announce() error {
	watermark := e.watermark()
	if watermark == e.announced || len(e.plan.Outlets) == 0 && watermark < wire.Dusk {
		return nil
	}
	e.announced = watermark
	return e.publish()
}

// Close ends the lanes. It takes no checkpoint.
func (e *Engine) Close() error {
	errs := []error{e.condemn()}
	for _, lane := range e.lanes {
		errs = append(errs, lane.Close())
	}
	e.lanes = nil
	e.spill.Close()
	return errors.Join(errs...)
}

// parallel runs work on each lane at once. Work may touch only its own lane, and that lane's pieces.
func parallel(lanes []*lane, work func(index int, lane *lane) error) error {
	if len(lanes) == 0 {
		return nil
	}
	errs := make([]error, len(lanes))
	var running sync.WaitGroup
	for i := 1; i < len(lanes); i++ {
		running.Go(func() { errs[i] = work(i, lanes[i]) })
	}
	errs[0] = work(0, lanes[0])
	running.Wait()
	return errors.Join(errs...)
}

// publish flushes every lane, and sends all that is waiting.
func (e *Engine) publish() error {
	for _, lane := range e.lanes {
		if err := lane.flush(); err != nil {
			return err
		}
	}
	e.collect()
	return e.send()
}

// collect moves the lanes' segments to the log. The first lane's come last, as they cite the others.
func (e *Engine) collect() {
	for _, lane := range slices.Backward(e.lanes) {
		e.append(lane.TakeLog()...)
	}
}

func (e *Engine) append(documents ...[]byte) {
	for _, document := range documents {
		e.log, e.logBytes = append(e.log, document), e.logBytes+len(document)
	}
}

func (e *Engine) send() error {
	log := e.log
	if e.log, e.logBytes = nil, 0; len(log) == 0 {
		return nil
	}
	return e.config.Uplink.Send(log)
}
