// Package uplink carries one instance's log to the centre, in order, and keeps it on disk while the centre is
// out of reach. It is untrusted, and holds only what a TA has sealed or signed.
//
// The centre only ever gets a prefix of an engine's log, though some of that twice. To the verifier, whatever
// is lost here so looks like a crash.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/wire"
)

const (
	// memoryBytes may wait in memory. Past that they go to the spool, or the engine waits.
	memoryBytes = 24 << 20
	// Small bundles travel together, up to this size, so that a backlog does not cost a round trip for each.
	mergedBytes = 64 << 10
	retryPause  = time.Second
)

// patience is how long the centre may take over one bundle before any is written to flash. Tests shorten it.
var patience = 2 * time.Second

// ErrDamaged is wrapped by the error for a spool that has lost some of the log. Resume mends it.
var ErrDamaged = errors.New("the uplink's spool is damaged")

// Config is all that an uplink needs.
type Config struct {
	// Path names the spool's index. Its files go in the folder of that name plus ".d".
	Path string
	// SpoolBytes bounds those files. With 0 none is added, and the engine waits for the centre.
	SpoolBytes int64
	// Store returns once the centre has the bundle. It fails only when ctx ends.
	Store func(ctx context.Context, bundle []byte) error
	Log   *slog.Logger
}

// An Uplink outlasts its instance's engines, which use it one at a time.
type Uplink struct {
	config   Config
	complain func(error)
	cancel   context.CancelFunc
	done     chan struct{}

	lock sync.Mutex
	// changed is closed, and replaced, when there is news for a waiter.
	changed chan struct{}
	spool   *spool
	// queue holds the bundles that come after all of the spool's. The first flying of them are on their way.
	queue       [][]byte
	queuedBytes int
	flying      int
	// stalled is since when the centre has owed an answer.
	stalled time.Time
}

// Start begins to send what an earlier run left in the spool. The caller must Close the uplink.
func Start(config Config) *Uplink {
	ctx, cancel := context.WithCancel(context.Background())
	u := &Uplink{
		config: config, complain: service.Complainer(config.Log, "trouble with the uplink's spool"), cancel: cancel,
		done: make(chan struct{}), changed: make(chan struct{}), spool: newSpool(config.Path, config.SpoolBytes),
	}
	go func() {
		defer close(u.done)
		u.lock.Lock()
		defer u.lock.Unlock()
		for ctx.Err() == nil {
			if err := u.pump(ctx); err != nil && ctx.Err() == nil {
				u.complain(err)
				u.await(ctx, time.After(retryPause))
			}
		}
	}()
	return u
}

// Close leaves the spool to the next run. What only memory held is lost, and no checkpoint rests on it.
func (u *Uplink) Close() {
	u.cancel()
	<-u.done
	u.spool.close()
}

// Discard closes the uplink of an instance that is gone, and counts what it never sent. The caller removes the files.
func (u *Uplink) Discard() {
	u.Close()
	droppedBytes.WithLabelValues("InstanceRemoved").Add(float64(u.spool.heldBytes))
}

// Resume must succeed before an engine starts. If some of the log is lost, it first calls forget, which must
// remove the checkpoint: the verifier could never follow a state that those records explain.
func (u *Uplink) Resume(forget func(cause error) error) error {
	u.lock.Lock()
	defer u.lock.Unlock()
	if err := u.spool.open(); err != nil || u.spool.damage == nil {
		return err
	}
	if err := forget(u.spool.damage); err != nil {
		return err
	}
	u.queue, u.queuedBytes = nil, 0
	return u.spool.mend()
}

// Empty reports whether the centre has all that was sent, or all of it that it will ever get.
func (u *Uplink) Empty() bool {
	u.lock.Lock()
	defer u.lock.Unlock()
	return u.spool.open() == nil && u.spool.empty() && (len(u.queue) == 0 || u.spool.damage != nil)
}

// A Use is one engine's way to the uplink.
type Use struct {
	uplink *Uplink
	ctx    context.Context
}

// Until returns a use whose waits end with ctx.
func (u *Uplink) Until(ctx context.Context) Use { return Use{u, ctx} }

// Send queues documents. It waits while memory is full and the spool cannot take over.
func (use Use) Send(documents [][]byte) error {
	u := use.uplink
	u.lock.Lock()
	defer u.lock.Unlock()
	if len(u.queue) == 0 {
		u.stalled = time.Now()
	}
	for len(documents) > 0 {
		var bundle []byte
		bundle, documents = wire.EncodeBundle(documents)
		u.queue, u.queuedBytes = append(u.queue, bundle), u.queuedBytes+len(bundle)
	}
	u.announce()
	return u.drain(use.ctx, memoryBytes)
}

// Sync returns once all that was sent is at the centre, or in the spool.
func (use Use) Sync() error {
	use.uplink.lock.Lock()
	defer use.uplink.lock.Unlock()
	return use.uplink.drain(use.ctx, 0)
}

// drain waits until memory holds at most so many bytes. A centre that keeps answering is waited for, however slow.
func (u *Uplink) drain(ctx context.Context, mostBytes int) error {
	for u.spool.damage == nil && u.queuedBytes > mostBytes {
		if ctx.Err() != nil {
			return fmt.Errorf("the centre did not take the instance's log in time: %w", ctx.Err())
		}
		wait := patience - time.Since(u.stalled)
		if wait <= 0 || !u.spool.empty() {
			err := u.spill()
			if err == nil {
				continue
			}
			if wait = retryPause; u.config.SpoolBytes > 0 {
				u.complain(fmt.Errorf("%w; senders wait until the centre takes more", err))
			}
		}
		u.await(ctx, time.After(wait))
	}
	return u.spool.damage
}

// spill moves the first of the queue to the spool. What is flying gets a file to itself, which its answer can remove.
func (u *Uplink) spill() error {
	count := u.flying
	if count == 0 {
		count = fitting(u.queue, fileBytes)
	}
	if err := u.spool.add(u.queue[:count]); err != nil {
		return err
	}
	u.pop(count)
	return nil
}

func (u *Uplink) pop(count int) {
	for _, bundle := range u.queue[:count] {
		u.queuedBytes -= len(bundle)
	}
	clear(u.queue[:count])
	u.queue, u.flying = u.queue[count:], 0
	u.announce()
}

// pump sends the oldest bundles, or waits for some.
func (u *Uplink) pump(ctx context.Context) error {
	if err := u.spool.open(); err != nil {
		return err
	}
	bundles, files, err := u.spool.oldest()
	switch {
	case err != nil:
		u.announce()
		return err
	case files > 0:
	case len(u.queue) > 0 && u.spool.damage == nil:
		u.flying = fitting(u.queue, mergedBytes)
		bundles, files = u.queue[:u.flying], 1
	default:
		u.await(ctx, nil)
		return nil
	}
	if err := u.store(ctx, merge(bundles)); err != nil {
		return err
	}
	if u.stalled = time.Now(); u.flying > 0 {
		u.pop(u.flying)
		return nil
	}
	defer u.announce()
	return u.spool.remove(files)
}

func (u *Uplink) store(ctx context.Context, bundles [][]byte) error {
	u.lock.Unlock()
	defer u.lock.Lock()
	for _, bundle := range bundles {
		if err := u.config.Store(ctx, bundle); err != nil {
			return err
		}
		storedBytes.Add(float64(len(bundle)))
	}
	return nil
}

func (u *Uplink) announce() {
	close(u.changed)
	u.changed = make(chan struct{})
}

func (u *Uplink) await(ctx context.Context, timeout <-chan time.Time) {
	changed := u.changed
	u.lock.Unlock()
	defer u.lock.Lock()
	select {
	case <-changed:
	case <-timeout:
	case <-ctx.Done():
	}
}

// fitting counts the first bundles that fit in so many bytes, and at least one.
func fitting(bundles [][]byte, bytes int) (count int) {
	for count < len(bundles) && (count == 0 || len(bundles[count]) <= bytes) {
		count, bytes = count+1, bytes-len(bundles[count])
	}
	return count
}

func merge(bundles [][]byte) (merged [][]byte) {
	for len(bundles) > 0 {
		count := fitting(bundles, mergedBytes)
		merged, bundles = append(merged, wire.JoinBundles(bundles[:count])), bundles[count:]
	}
	return merged
}
