// Package centre runs NATS and the verifier in a test's process, for suites that need no API server. The test does the operator's part.
package centre

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/verifier"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A Centre lasts until its test ends.
type Centre struct {
	URL string
	Bus *bus.Bus
	t   testing.TB
}

// Start keeps JetStream's files in the folder.
func Start(t testing.TB, folder string, fleet *wire.Secret) *Centre {
	c := &Centre{t: t}
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: folder})
	c.check(err)
	t.Cleanup(func() { nats.Shutdown(); nats.WaitForShutdown() })
	if nats.Start(); !nats.ReadyForConnections(program.Patience) {
		t.Fatal("NATS did not start")
	}
	c.URL = nats.ClientURL()
	c.Bus, err = bus.Connect(c.URL, "centre")
	c.check(err)
	t.Cleanup(c.Bus.Close)
	c.check(c.Bus.Provision(t.Context()))
	c.Go(func(ctx context.Context) error { return verifier.Run(ctx, c.Bus, fleet, slog.New(slog.DiscardHandler)) })
	return c
}

func (c *Centre) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Go runs a part until the test ends.
func (c *Centre) Go(part func(context.Context) error) {
	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	running.Go(func() {
		if err := part(c.t.Context()); err != nil && !errors.Is(err, context.Canceled) {
			c.t.Error(err)
		}
	})
}

// Put stores a value, as the operator would.
func (c *Centre) Put(bucket bus.Bucket, key string, value []byte) {
	store, err := c.Bus.Bucket(c.t.Context(), bucket)
	c.check(err)
	_, err = store.Put(c.t.Context(), key, value)
	c.check(err)
}
