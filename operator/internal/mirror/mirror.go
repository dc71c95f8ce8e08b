// Package mirror is to a NATS bucket what an informer is to a Kubernetes resource: a copy in memory
// that wakes a controller when it changes. It is part of the trusted centre, and believes no value
// that its decoder refuses.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"tidelock.dev/tidelock/wire/bus"
)

// A Mirror holds the decoded values of one bucket. Like any cache, it may be behind.
type Mirror[T any] struct {
	bus    *bus.Bus
	bucket bus.Bucket
	store  jetstream.KeyValue
	decode func(key string, value []byte) (T, error)
	loaded chan struct{}
	// Same, if set before Start, tells a new value that wakes nobody.
	Same func(old, value T) bool

	mu        sync.RWMutex
	values    map[string]T
	listeners []func(T)
}

// Open makes an empty mirror, which Start fills. A value that decode refuses counts as absent.
func Open[T any](ctx context.Context, b *bus.Bus, bucket bus.Bucket, decode func(key string, value []byte) (T, error)) (*Mirror[T], error) {
	store, err := b.Bucket(ctx, bucket)
	if err != nil {
		return nil, err
	}
	return &Mirror[T]{bus: b, bucket: bucket, store: store, decode: decode, loaded: make(chan struct{}), values: map[string]T{}}, nil
}

// Get returns the value of a key, or nil. Callers must not change what it refers to.
func (m *Mirror[T]) Get(key string) *T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if value, ok := m.values[key]; ok {
		return &value
	}
	return nil
}

// Loaded reports whether the mirror has held the whole bucket, at some time.
func (m *Mirror[T]) Loaded() bool {
	select {
	case <-m.loaded:
		return true
	default:
		return false
	}
}

// Values returns all values, in no order.
func (m *Mirror[T]) Values() []T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.values))
}

// set stores a value, or removes it if nil. Listeners hear of the old value too: it alone says whom a removal concerns.
func (m *Mirror[T]) set(key string, value *T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old, ok := m.values[key]; ok {
		if value != nil && m.Same != nil && m.Same(old, *value) {
			m.values[key] = *value
			return
		}
		delete(m.values, key)
		m.notify(old)
	}
	if value != nil {
		m.values[key] = *value
		m.notify(*value)
	}
}

func (m *Mirror[T]) notify(value T) {
	for _, listener := range m.listeners {
		listener(value)
	}
}

// Source queues the owner of each value, at the start and after each change. Changes within
// delay of each other are reconciled once. The controller waits until the mirror is loaded.
func (m *Mirror[T]) Source(delay time.Duration, owner func(T) reconcile.Request) source.SyncingSource {
	return m.SourceOfMany(delay, func(value T) []reconcile.Request { return []reconcile.Request{owner(value)} })
}

// SourceOfMany is Source for values that concern any number of objects.
func (m *Mirror[T]) SourceOfMany(delay time.Duration, concerned func(T) []reconcile.Request) source.SyncingSource {
	return &changes[T]{mirror: m, delay: delay, concerned: concerned}
}

type changes[T any] struct {
	mirror    *Mirror[T]
	delay     time.Duration
	concerned func(T) []reconcile.Request
}

func (c *changes[T]) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	listener := func(value T) {
		for _, request := range c.concerned(value) {
			queue.AddAfter(request, c.delay)
		}
	}
	c.mirror.mu.Lock()
	defer c.mirror.mu.Unlock()
	c.mirror.listeners = append(c.mirror.listeners, listener)
	for _, value := range c.mirror.values {
		listener(value)
	}
	return nil
}

func (c *changes[T]) WaitForSync(ctx context.Context) error {
	select {
	case <-c.mirror.loaded:
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("loading bucket %s: %w", c.mirror.bucket, ctx.Err())
		}
	}
	return nil
}

func (c *changes[T]) String() string { return "bucket " + string(c.mirror.bucket) }
