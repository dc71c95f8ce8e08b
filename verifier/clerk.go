package verifier

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// An honest node has one request open, and perhaps some that it has given up on. Past this many, its own are dropped.
const maxNodeRequests = 8

// node gives each node a goroutine, its clerk. An attestation waits for NATS about ten times: in one queue,
// a large fleet's requests would all time out before their turn, and come again.
func (s *service) node(ctx context.Context, name string) *node {
	key := bus.NodeKey(name)
	if s.nodes[key] == nil {
		n := &node{
			name: name, budget: newBudget(), certificates: map[string]wire.Certificate{},
			admissions: make(chan *wire.Admission, 1), requests: make(chan *nats.Msg, maxNodeRequests),
		}
		n.timing.Store(&wire.DefaultTiming)
		n.ctx, n.cancel = context.WithCancel(ctx)
		s.nodes[key], s.newNodes = n, append(s.newNodes, n)
	}
	return s.nodes[key]
}

func (s *service) clerk(ctx context.Context, n *node) {
	review := time.NewTimer(0)
	defer review.Stop()
	for {
		var work func() error
		select {
		case <-ctx.Done():
			return
		case admission := <-n.admissions:
			work = func() error { return s.admit(ctx, n, admission) }
			review.Reset(0)
		case request := <-n.requests:
			work = func() error { return s.answer(ctx, n, request) }
		case <-review.C:
			work = func() error { return s.review(ctx, n, time.Now()) }
			review.Reset(tick(*n.timing.Load()))
		}
		n.lock.Lock()
		err := work()
		n.lock.Unlock()
		if err != nil && ctx.Err() == nil {
			s.complain(err)
		}
	}
}

func (s *service) onAdmission(ctx context.Context, entry jetstream.KeyValueEntry) (err error) {
	if !s.has(entry.Key()) {
		return nil
	}
	var admission *wire.Admission
	n := s.nodes[entry.Key()]
	if entry.Operation() == jetstream.KeyValuePut {
		if admission, err = s.openAdmission(entry); err != nil {
			return err
		}
		n = s.node(ctx, admission.Node)
	}
	switch {
	case n == nil:
		return nil
	case !n.started:
		return s.admit(ctx, n, admission)
	}
	select {
	case <-n.admissions:
	default:
	}
	n.admissions <- admission
	return nil
}

// onRequest goes by the subject for the node, which is what NATS has authenticated.
func (s *service) onRequest(ctx context.Context, request *nats.Msg) error {
	key := request.Subject[strings.LastIndexByte(request.Subject, '.')+1:]
	if !s.has(key) {
		return nil
	}
	n := s.nodes[key]
	if n == nil {
		admission, err := s.lookUp(ctx, key)
		if err != nil {
			return err
		}
		n = s.node(ctx, admission.Node)
	}
	if strings.HasPrefix(request.Subject, bus.FailurePrefix) {
		return s.takeFailure(n.name, request)
	}
	if strings.HasPrefix(request.Subject, bus.FetchPrefix) {
		return s.takeFetch(n, request)
	}
	select {
	case n.requests <- request:
	default:
	}
	return nil
}
