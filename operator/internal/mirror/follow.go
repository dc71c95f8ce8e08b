package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// checkEvery is how soon a lost bucket is noticed. A watch says nothing when its bucket is deleted or purged.
const checkEvery = time.Second

// Start keeps the mirror current until ctx ends. It makes the bucket again if that is lost.
func (m *Mirror[T]) Start(ctx context.Context) error {
	logger := log.FromContext(ctx).WithValues("bucket", m.bucket)
	ctx = log.IntoContext(ctx, logger)
	for logged := ""; ; {
		err := m.follow(ctx)
		if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			logger.Info("Loading the bucket again", "cause", logged)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(checkEvery):
		}
	}
}

// follow loads the bucket and applies its changes, and returns why it can no longer do so.
func (m *Mirror[T]) follow(ctx context.Context) error {
	ctx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()

	first, err := m.inspect(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return errors.Join(err, m.bus.Provision(ctx))
	} else if err != nil {
		return err
	}
	watcher, err := m.store.WatchAll(ctx)
	if err != nil {
		return fmt.Errorf("watching: %w", err)
	}
	defer func() {
		// The watcher blocks on a full channel, and closes it once it has stopped.
		go func() {
			for range watcher.Updates() { //nolint:revive // draining
			}
		}()
	}()

	check := time.NewTicker(checkEvery)
	defer check.Stop()
	seen := map[string]bool{} // deleted keys too, since each still has a message
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case entry, open := <-watcher.Updates():
			switch {
			case !open:
				return errors.New("the watch ended")
			case entry == nil:
				m.finishLoading(seen)
			default:
				seen[entry.Key()] = true
				m.set(entry.Key(), m.read(ctx, entry))
			}
		case <-check.C:
			now, err := m.inspect(ctx)
			if err != nil {
				return err
			}
			if now.reconnects != first.reconnects || !now.created.Equal(first.created) || now.messages < uint64(len(seen)) {
				return errors.New("NATS reconnected, or the bucket was replaced or purged")
			}
		}
	}
}

type bucketState struct {
	reconnects, messages uint64
	created              time.Time
}

func (m *Mirror[T]) inspect(ctx context.Context) (bucketState, error) {
	if err := m.connected(); err != nil {
		return bucketState{}, err
	}
	reconnects := m.bus.Conn.Stats().Reconnects
	status, err := m.store.Status(ctx)
	if err != nil {
		return bucketState{}, err
	}
	info := status.(*jetstream.KeyValueBucketStatus).StreamInfo()
	return bucketState{reconnects: reconnects, messages: info.State.Msgs, created: info.Created}, nil
}

// finishLoading drops the values that went while nobody was watching.
func (m *Mirror[T]) finishLoading(seen map[string]bool) {
	m.mu.RLock()
	keys := slices.Collect(maps.Keys(m.values))
	m.mu.RUnlock()
	for _, key := range keys {
		if !seen[key] {
			m.set(key, nil)
		}
	}
	if !m.Loaded() {
		close(m.loaded)
	}
}

func (m *Mirror[T]) read(ctx context.Context, entry jetstream.KeyValueEntry) *T {
	if entry.Operation() != jetstream.KeyValuePut {
		return nil
	}
	value, err := m.decode(entry.Key(), entry.Value())
	if err != nil {
		log.FromContext(ctx).Info("Ignoring a value", "key", entry.Key(), "cause", err.Error())
		return nil
	}
	return &value
}
