package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Put reads a key from the bucket itself, and stores what next makes of its value, which is nil if
// absent. If next returns nil, nothing is written. Put fails if the key changed in between.
func (m *Mirror[T]) Put(ctx context.Context, key string, next func(current *T) ([]byte, error)) error {
	entry, err := m.fetch(ctx, key)
	if err != nil {
		return err
	}
	var current *T
	if entry != nil {
		current = m.read(ctx, entry)
	}
	value, err := next(current)
	if err != nil || value == nil {
		return err
	}
	if entry == nil {
		_, err = m.store.Create(ctx, key, value)
	} else {
		_, err = m.store.Update(ctx, key, value, entry.Revision())
	}
	if err != nil {
		return fmt.Errorf("writing %s to bucket %s: %w", key, m.bucket, err)
	}
	return nil
}

// Delete removes a key. Watchers hear nothing if it was absent.
func (m *Mirror[T]) Delete(ctx context.Context, key string) error {
	entry, err := m.fetch(ctx, key)
	if err != nil || entry == nil {
		return err
	}
	if err := m.store.Delete(ctx, key, jetstream.LastRevision(entry.Revision())); err != nil {
		return fmt.Errorf("deleting %s from bucket %s: %w", key, m.bucket, err)
	}
	return nil
}

// fetch returns nil for an absent key.
func (m *Mirror[T]) fetch(ctx context.Context, key string) (entry jetstream.KeyValueEntry, err error) {
	if err = m.connected(); err == nil {
		entry, err = m.store.Get(ctx, key)
	}
	if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, fmt.Errorf("reading %s from bucket %s: %w", key, m.bucket, err)
	}
	return entry, nil
}

// connected spares each of a thousand writes its own time-out.
func (m *Mirror[T]) connected() error {
	if !m.bus.Conn.IsConnected() {
		return errors.New("NATS is unreachable")
	}
	return nil
}
