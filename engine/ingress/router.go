// Package ingress connects engines to senders: one ZeroMQ ROUTER for the node, and a loop for each
// instance. It is untrusted, and so is every peer.
package ingress

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"

	zmq "github.com/pebbe/zmq4"

	"tidelock.dev/tidelock/wire"
)

// A peer is one connection of one sender.
type peer string

// A Router takes senders' messages, and passes each to the instance that it is for.
type Router struct {
	context  *zmq.Context
	endpoint string
	// ZeroMQ sockets belong to one goroutine, so replies reach Serve's through a pair of their own.
	socket, replies *zmq.Socket
	replyLock       sync.Mutex
	reply           *zmq.Socket

	lock      sync.Mutex
	instances map[string]*Instance // by UID
	joined    map[peer]*Instance
}

// Listen binds to a ZeroMQ endpoint, such as tcp://*:7447. Serve must follow.
func Listen(endpoint string) (*Router, error) {
	keepFreedFrames()
	zmqContext, err := zmq.NewContext()
	if err != nil {
		return nil, err
	}
	r := &Router{context: zmqContext, instances: map[string]*Instance{}, joined: map[peer]*Instance{}}
	if err := r.open(endpoint); err != nil {
		return nil, errors.Join(fmt.Errorf("listening for senders on %s: %w", endpoint, err), r.close())
	}
	return r, nil
}

func (r *Router) open(endpoint string) (err error) {
	for kind, socket := range map[zmq.Type]**zmq.Socket{zmq.ROUTER: &r.socket, zmq.PULL: &r.replies, zmq.PUSH: &r.reply} {
		if *socket, err = r.context.NewSocket(kind); err != nil {
			return err
		}
		if err = (*socket).SetLinger(0); err != nil {
			return err
		}
	}
	err = errors.Join(
		r.socket.SetMaxmsgsize(wire.MaxMessageBytes), r.socket.SetRcvhwm(wire.FrameCredit), r.socket.SetTcpKeepalive(1),
		r.socket.SetIpv6(strings.Contains(endpoint, "[")), r.socket.Bind(endpoint),
		r.replies.Bind("inproc://replies"), r.reply.Connect("inproc://replies"),
	)
	if err == nil {
		r.endpoint, err = r.socket.GetLastEndpoint()
	}
	return err
}

func (r *Router) close() error {
	r.replyLock.Lock()
	defer r.replyLock.Unlock()
	var errs []error
	for _, socket := range []*zmq.Socket{r.socket, r.replies, r.reply} {
		if socket != nil {
			errs = append(errs, socket.Close())
		}
	}
	r.reply = nil
	return errors.Join(append(errs, r.context.Term())...)
}

// Endpoint returns the address that Listen bound, with the port filled in.
func (r *Router) Endpoint() string { return r.endpoint }

// Serve passes messages until ctx ends, and then closes the router.
func (r *Router) Serve(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, r.close()) }()
	defer context.AfterFunc(ctx, func() { r.send("", wire.Control{}) })() // wakes the poll
	poller := zmq.NewPoller()
	poller.Add(r.socket, zmq.POLLIN)
	poller.Add(r.replies, zmq.POLLIN)
	for ctx.Err() == nil {
		ready, err := poller.Poll(-1)
		if err != nil {
			return fmt.Errorf("waiting for senders: %w", err)
		}
		for _, polled := range ready {
			parts, err := polled.Socket.RecvMessageBytes(zmq.DONTWAIT)
			switch {
			case zmq.AsErrno(err) == zmq.Errno(syscall.EAGAIN):
			case err != nil:
				return fmt.Errorf("receiving from a sender: %w", err)
			case polled.Socket == r.replies:
				// A ROUTER drops what a peer cannot take. That sender times out and knocks again.
				if _, err := r.socket.SendMessageDontwait(parts); err != nil {
					return fmt.Errorf("answering a sender: %w", err)
				}
			case len(parts) == 2:
				r.route(ctx, message{from: peer(parts[0]), document: parts[1]})
			}
		}
	}
	return nil
}

// send answers a peer, from any goroutine. A lost answer only makes the sender knock again.
func (r *Router) send(to peer, control wire.Control) {
	r.replyLock.Lock()
	defer r.replyLock.Unlock()
	if r.reply != nil {
		_, _ = r.reply.SendMessageDontwait(string(to), control.Encode())
	}
}

func (r *Router) refuse(to peer, format string, args ...any) {
	r.send(to, wire.Control{Refusal: &wire.Refusal{Message: fmt.Sprintf(format, args...)}})
}

// A message is a frame, or else a control message.
type message struct {
	from     peer
	document []byte
	control  *wire.Control
}

func (r *Router) route(ctx context.Context, m message) {
	if wire.KindOf(m.document) != wire.KindFrame {
		control, err := wire.DecodeControl(m.document)
		if err != nil {
			r.refuse(m.from, "%v", err)
			return
		}
		m.control = &control
	}
	instance := r.find(m)
	switch {
	case m.control != nil && m.control.Knock != nil && instance == nil:
		r.refuse(m.from, "this node does not run the pipeline %.512q; it may be suspended or not placed here, or the node may wait for approval", m.control.Knock.Pipeline)
	case instance == nil:
		r.refuse(m.from, "the instance has restarted")
	case m.control != nil && m.control.Knock != nil:
		r.send(m.from, wire.Control{Welcome: instance.welcome.Load()})
	default:
		// A full inbox stops the router, and TCP then slows the senders.
		select {
		case instance.inbox <- m:
		case <-instance.stopped:
		case <-ctx.Done():
		}
	}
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
}
