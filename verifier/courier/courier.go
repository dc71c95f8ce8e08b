// Package courier carries results from one pipeline's TAs to another's. It is trusted, and never sees a row.
//
// To a downstream instance it is an ordinary sender for each upstream one, so sequence numbers, checkpoints and the ledger's
// one invariant apply as they are. It sends a result's parcels once their verdict is in the stream, and only if they match it.
// Its frames follow from the stream alone: it stores nothing, and any verifier can go on from where a node says that it is.
package courier

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// Patience is how long a fetch waits for a verdict before its answer is empty.
	Patience = 5 * time.Second
	// A route that nobody has asked for in this long lets go of its consumer.
	idleAfter = time.Minute
)

// A Courier serves one downstream instance.
type Courier struct {
	bus   *bus.Bus
	fleet *wire.Secret
	// complain is told of results that cannot be carried, and of NATS failing.
	complain func(error)

	ctx     context.Context
	running sync.WaitGroup
	lock    sync.Mutex
	routes  map[string]*route // by sender
}

// New returns a courier that works until ctx ends. Wait must follow that.
func New(ctx context.Context, b *bus.Bus, fleet *wire.Secret, complain func(error)) *Courier {
	return &Courier{bus: b, fleet: fleet, complain: complain, ctx: ctx, routes: map[string]*route{}}
}

// Wait returns once all work has stopped.
func (c *Courier) Wait() { c.running.Wait() }

// Fetch answers a node's request, in its own time, under the plan and the instance key that are certified.
// It never waits, and drops a request that a later one for the same sender overtakes. It reports whether the plan allows the request.
func (c *Courier) Fetch(plan *wire.Plan, key wire.Public, fetch wire.Fetch, answer func(bundle []byte)) bool {
	index := slices.IndexFunc(plan.Senders, func(s wire.Sender) bool { return s.Name == fetch.Sender })
	if index < 0 || fetch.Revision != plan.Revision {
		return false
	}
	sender := plan.Senders[index]
	upstream, linked := plan.Behind(sender)
	if !linked {
		return false
	}
	way := way{
		upstream: upstream.Instance, downstream: plan.Instance, revision: plan.Revision, sender: sender.Name, key: key,
		address: plan.Address(int(sender.Source), key), schema: plan.Program.Sources[sender.Source].Schema,
	}

	c.lock.Lock()
	defer c.lock.Unlock()
	r := c.routes[sender.Name]
	if r == nil {
		r = &route{Courier: c, requests: make(chan request, 1), searchAgain: rate.NewLimiter(searchAgainBytes, searchAgainBytes)}
		c.routes[sender.Name] = r
		c.running.Go(func() { r.serve(sender.Name) })
	}
	select {
	case <-r.requests:
	default:
	}
	r.requests <- request{way, fetch, answer}
	return true
}

// retire forgets a route, unless a request has just come for it.
func (c *Courier) retire(sender string) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	if len(c.routes[sender].requests) > 0 {
		return false
	}
	delete(c.routes, sender)
	return true
}
