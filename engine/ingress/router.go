// Package ingress connects engines to senders: one ZeroMQ ROUTER for the node, and a loop for each
// instance. It is untrusted, and so is every peer.
package ingress

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"tidelock.dev/tidelock/wire"
)

const (
	maxConnections = 4096
	// patience is how long a handshake, an answer or the wait for an instance may take. A sender's own is shorter.
	patience = 15 * time.Second
)

var dropped = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "tidelock_agent_connections_dropped_total", Help: "The connections of senders that the node has ended at a limit."}, []string{"reason"})

// A peer is one connection of one sender.
type peer string

// A Router takes senders' messages, and passes each to the instance that it is for.
type Router struct {
	listener       net.Listener
	endpoint       string
	maxConnections int
	patience       time.Duration

	lock        sync.Mutex
	instances   map[string]*Instance // by UID
	joined      map[peer]*Instance
	connections map[peer]*connection
	// changed is closed, and replaced, when the routes have.
	changed chan struct{}
}

// Listen binds to a ZeroMQ endpoint, such as tcp://*:7447. Serve must follow.
func Listen(endpoint string) (*Router, error) {
	listener, bound, err := bind(endpoint)
	if err != nil {
		return nil, fmt.Errorf("listening for senders on %s: %w", endpoint, err)
	}
	return &Router{
		listener: listener, endpoint: bound, maxConnections: maxConnections, patience: patience,
		instances: map[string]*Instance{}, joined: map[peer]*Instance{}, connections: map[peer]*connection{}, changed: make(chan struct{}),
	}, nil
}

// Endpoint returns the address that Listen bound, with the port filled in.
func (r *Router) Endpoint() string { return r.endpoint }

// Serve passes messages until ctx ends, and then closes the router.
func (r *Router) Serve(ctx context.Context) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	closed := make(chan error, 1)
	context.AfterFunc(ctx, func() { closed <- r.listener.Close() })
	for count := uint64(0); ; count++ {
		socket, err := r.listener.Accept()
		if err != nil {
			select {
			case err := <-closed:
				return err
			case <-time.After(10 * time.Millisecond): // what else fails here passes, as a lack of descriptors does
				continue
			}
		}
		open, cancel := context.WithCancel(ctx)
		c := &connection{router: r, name: peer(strconv.FormatUint(count, 10)), opened: time.Now(), socket: socket, close: cancel, posted: make(chan struct{}, 1)}
		r.admit(c)
		serving.Go(func() {
			c.serve(open)
			r.update(func() { delete(r.connections, c.name) })
		})
	}
}

// admit adds a connection. Past the limit it ends the oldest that has not joined, so strangers cannot push out a sender.
func (r *Router) admit(c *connection) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.connections[c.name] = c; len(r.connections) <= r.maxConnections {
		return
	}
	oldest := c
	for name, other := range r.connections {
		if r.joined[name] == nil && other.opened.Before(oldest.opened) {
			oldest = other
		}
	}
	oldest.close()
	delete(r.connections, oldest.name)
	dropped.WithLabelValues("TooManyConnections").Inc()
}

// send gives a peer an ack or a refusal, from any goroutine. A lost answer only makes the sender knock again.
func (r *Router) send(to peer, control wire.Control) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if c := r.connections[to]; c != nil {
		c.post(control)
	}
}

// A message is a frame, or else a control message.
type message struct {
	from     peer
	document []byte
	control  *wire.Control
}

func (r *Router) find(m message) *Instance {
	r.lock.Lock()
	defer r.lock.Unlock()
	switch {
	case m.control != nil && m.control.Knock != nil:
		for _, instance := range r.instances {
			if instance.engine.Plan().Manifest.Pipeline() == m.control.Knock.Pipeline {
				return instance
			}
		}
		return nil
	case m.control != nil && m.control.Join != nil:
		return r.instances[m.control.Join.UID]
	default:
		return r.joined[m.from]
	}
}

// update changes the routes.
func (r *Router) update(change func()) {
	r.lock.Lock()
	defer r.lock.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

// Await returns once an instance of the pipeline with this UID takes senders.
func (r *Router) Await(ctx context.Context, uid string) error {
	for {
		r.lock.Lock()
		instance, changed := r.instances[uid], r.changed
		r.lock.Unlock()
		if instance != nil {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
