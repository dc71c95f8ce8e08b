package agent

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/node-agent/relay"
	"tidelock.dev/tidelock/node-agent/uplink"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/statefile"
)

// stopGrace is how long a stopping instance may take to close its window and save its last checkpoint. Tests make it endless.
var stopGrace = 5 * time.Second

const (
	minRestartPause, maxRestartPause = 100 * time.Millisecond, 30 * time.Second
	// An instance that fails this often in a row, and not just once as when a lane is killed, tells the centre.
	failuresWorthTelling = 3
)

// An instance keeps an engine running for one revision of one plan, or for all that a relay takes. Its assignment is the first.
type instance struct {
	Config
	*assignment
	key    wire.Public
	folder string
	uplink *uplink.Uplink

	// cancel begins the stop, and abandon ends its grace.
	cancel, abandon context.CancelFunc
	abandoned       context.Context
	done            chan struct{}
	// revoked says that it was cancelled, and not waited for.
	revoked bool
	// withdrawn says that its plan or its certificate is gone, or that a relay has been suspended or moved.
	withdrawn atomic.Bool

	lock   sync.Mutex
	newest relay.Revision
	// revised tells a relay that newest has changed.
	revised chan struct{}
	feeding *ingress.Instance
}

// run starts the instance if it has not started, and gives it its newest certificate.
func (in *instance) run(ctx context.Context, newest relay.Revision) {
	in.lock.Lock()
	defer in.lock.Unlock()
	if in.newest = newest; in.feeding != nil {
		in.feeding.Certify(newest.Welcome, newest.Certified.Heartbeat())
	}
	if in.done == nil {
		ctx, in.cancel = context.WithCancel(ctx)
		in.abandoned, in.abandon = context.WithCancel(context.Background())
		in.done, in.revised = make(chan struct{}), make(chan struct{}, 1)
		context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, in.abandon) })
		go in.supervise(ctx)
	}
	replace(in.revised, struct{}{})
}

func (in *instance) revision() uint64 {
	in.lock.Lock()
	defer in.lock.Unlock()
	return in.newest.Certified.Revision
}

func (in *instance) stop() {
	in.cancel()
	<-in.done
}

// discard stops an instance whose plan is gone. The centre takes no more of its log, so a grace would be waited out.
func (in *instance) discard() {
	in.withdrawn.Store(true)
	in.cancel()
	in.abandon()
	<-in.done
}

// supervise starts the engine again from its checkpoint whenever it fails, as when a lane dies.
func (in *instance) supervise(ctx context.Context) {
	defer close(in.done)
	log := in.Log.With("pipeline", in.Manifest.Pipeline(), "revision", in.Revision)
	log.Info("instance started")
	defer log.Info("instance stopped")
	ctx, unsubscribe := in.subscribe(ctx)
	defer unsubscribe()
	failed := failuresTotal.WithLabelValues(in.Manifest.Pipeline())
	for pause, failures := minRestartPause, 1; ; pause, failures = min(2*pause, maxRestartPause), failures+1 {
		started := time.Now()
		err := in.serve(ctx)
		if time.Since(started) > maxRestartPause {
			pause, failures = minRestartPause, 1
		}
		if err != nil && ctx.Err() != nil {
			log.Info("stopping without a last checkpoint", "cause", err)
		} else if err != nil {
			log.Error("instance failed", "error", err)
			failed.Inc()
			in.tell(ctx, err, failures)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (in *instance) tell(ctx context.Context, err error, failures int) {
	if in.Failed != nil {
		in.Failed(in.Manifest.Pipeline(), err)
	}
	notice := wire.Failure{UID: in.UID, Revision: in.revision(), Message: err.Error()}
	switch {
	case errors.Is(err, tee.ErrNoRoom):
		notice.Reason = wire.SecureMemoryFull
	case errors.Is(err, engine.ErrDiskFull):
		notice.Reason = wire.DiskFull
	case errors.Is(err, engine.ErrTooManyPanes):
		exhaustedTotal.WithLabelValues(in.Manifest.Pipeline(), "TooManyPanes").Inc()
	}
	if notice.Reason != "" {
		exhaustedTotal.WithLabelValues(in.Manifest.Pipeline(), notice.Reason).Inc()
	}
	// A disk may take so long to fill again that its failures never come in a row.
	if failures >= failuresWorthTelling || notice.Reason == wire.DiskFull {
		_, _ = in.request(ctx, bus.FailurePrefix, notice.Encode()) // the next failure tells again
	}
}

func (in *instance) noteDiscard(discard engine.Discard) {
	discardsTotal.WithLabelValues(in.Manifest.Pipeline(), discard.Reason).Inc()
	level := slog.LevelError
	if discard.Reason == engine.ComputationChanged {
		level = slog.LevelInfo // somebody asked for it
	}
	in.Log.Log(context.Background(), level, "discarding the checkpoint; the windows that it held will be Partial",
		"pipeline", in.Manifest.Pipeline(), "reason", discard.Reason, "cause", discard.Cause)
}

func (in *instance) serve(ctx context.Context) (err error) {
	checkpoint := filepath.Join(in.folder, "checkpoint")
	err = in.uplink.Resume(func(cause error) error {
		in.noteDiscard(engine.Discard{Reason: "SpoolDamaged", Cause: cause})
		return statefile.File{Path: checkpoint}.Remove()
	})
	if err != nil {
		return err
	}
	if in.Manifest.Relay != nil {
		return in.serveRelay(ctx)
	}
	e, err := engine.Start(engine.Config{
		Device: in.Device, Resources: in.Resources, Fleet: in.Fleet, Plan: in.document, Key: in.key,
		Uplink: in.uplink.Until(in.abandoned), Store: engine.CheckpointFile(checkpoint), SpillDir: filepath.Join(in.folder, "spill"),
		Abandon: in.abandoned.Done(), Trial: in.Trial,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	if discard := e.Discarded(); discard != nil {
		in.noteDiscard(*discard)
	}

	feeding := in.Router.NewInstance(e)
	in.lock.Lock()
	in.feeding = feeding
	feeding.Certify(in.newest.Welcome, in.newest.Certified.Heartbeat())
	in.lock.Unlock()
	defer in.link(ctx, e, feeding)()
	return feeding.Run(ctx)
}
