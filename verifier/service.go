// Package verifier attests nodes, certifies their instances, and signs a verdict for each result.
// It is trusted, holds the fleet key, and never sees a row. The judging itself is in package ledger.
//
// All of its state is in NATS: at start it takes up its own reports and replays each instance's log.
package verifier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	program "tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// tick is how soon a change of state, or the end of a silence that is allowed, shows in a report.
	tick = 250 * time.Millisecond
	// NATS drops requests past this many, and their nodes try again.
	maxQueuedRequests = 4096
)

// One goroutine owns the service's maps; each node has a clerk of its own, and each instance a follower.
type service struct {
	bus     *bus.Bus
	fleet   *wire.Secret
	log     *slog.Logger
	buckets map[bus.Bucket]jetstream.KeyValue
	// nodes are by bus.NodeKey, and followers by bus.InstanceKey.
	nodes     map[string]*node
	followers map[string]*follower
	// pipelines counts the followers of each "namespace/name".
	pipelines map[string]int
	// startClerk is nil until the service has recovered its state.
	startClerk func(*node)
	clerks     sync.WaitGroup
	// complain is for the clerks, which all fail at once when NATS is away.
	complain func(error)
}

// Run verifies until ctx ends.
func Run(ctx context.Context, b *bus.Bus, fleet *wire.Secret, log *slog.Logger) error {
	s := &service{
		bus: b, fleet: fleet, log: log, complain: program.Complainer(log, "verifying"), pipelines: map[string]int{},
		buckets: map[bus.Bucket]jetstream.KeyValue{}, nodes: map[string]*node{}, followers: map[string]*follower{},
	}
	ctx, cancel := context.WithCancel(ctx)
	err := s.run(ctx)
	stopped := ctx.Err() != nil
	cancel()
	s.clerks.Wait()
	for _, f := range s.followers {
		f.stop()
	}
	if stopped {
		return nil
	}
	return err
}

func (s *service) run(ctx context.Context) error {
	if err := s.bus.Provision(ctx); err != nil {
		return err
	}
	for _, name := range []bus.Bucket{bus.Plans, bus.Admissions, bus.Certificates, bus.NodeReports, bus.InstanceReports} {
		bucket, err := s.bus.Bucket(ctx, name)
		if err != nil {
			return err
		}
		s.buckets[name] = bucket
	}
	admissions, err := s.catchUp(ctx, bus.Admissions, s.onAdmission)
	if err != nil {
		return err
	}
	plans, err := s.catchUp(ctx, bus.Plans, s.onPlan)
	if err != nil {
		return err
	}
	if err := s.recover(ctx); err != nil {
		return err
	}
	s.startClerk = func(n *node) { s.clerks.Go(func() { s.clerk(ctx, n) }) }
	for _, n := range s.nodes {
		s.startClerk(n)
	}

	requests := make(chan *nats.Msg, maxQueuedRequests)
	for _, prefix := range []string{bus.ChallengePrefix, bus.EvidencePrefix, bus.FailurePrefix} {
		subscription, err := s.bus.Conn.ChanSubscribe(prefix+"*", requests)
		if err != nil {
			return fmt.Errorf("subscribing to %s*: %w", prefix, err)
		}
		defer subscription.Unsubscribe() //nolint:errcheck // it fails only if the connection is closed
	}
	s.log.Info("verifying", "nodes", len(s.nodes), "instances", len(s.followers))
	return s.serve(ctx, admissions, plans, requests)
}

func (s *service) serve(ctx context.Context, admissions, plans <-chan jetstream.KeyValueEntry, requests <-chan *nats.Msg) error {
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case entry, open := <-admissions:
			if !open {
				return errors.New("the watch on admissions has ended")
			}
			err = s.onAdmission(ctx, entry)
		case entry, open := <-plans:
			if !open {
				return errors.New("the watch on plans has ended")
			}
			err = s.onPlan(ctx, entry)
		case request := <-requests:
			err = s.onRequest(ctx, request)
		}
		if err != nil && ctx.Err() == nil {
			s.log.Warn("verifying", "error", err)
		}
	}
}

// catchUp handles all that a bucket holds, and returns its changes from then on.
func (s *service) catchUp(ctx context.Context, bucket bus.Bucket, handle func(context.Context, jetstream.KeyValueEntry) error) (<-chan jetstream.KeyValueEntry, error) {
	entries, err := s.bus.Watch(ctx, bucket, ">")
	if err != nil {
		return nil, err
	}
	for entry := <-entries; entry != nil; entry = <-entries {
		if err := handle(ctx, entry); err != nil {
			s.log.Warn("skipping an entry", "bucket", bucket, "key", entry.Key(), "error", err)
		}
	}
	return entries, nil
}

// recover takes up what an earlier verifier wrote, and removes what it cannot read or what has lost its node or plan.
func (s *service) recover(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for bucket, keep := range map[bus.Bucket]func(key string, value []byte) bool{
		bus.NodeReports:     s.recoverNode,
		bus.Certificates:    s.recoverCertificate,
		bus.InstanceReports: func(key string, _ []byte) bool { return s.followers[key] != nil },
	} {
		_, err := s.catchUp(ctx, bucket, func(ctx context.Context, entry jetstream.KeyValueEntry) error {
			if entry.Operation() != jetstream.KeyValuePut || keep(entry.Key(), entry.Value()) {
				return nil
			}
			return s.buckets[bucket].Delete(ctx, entry.Key())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *service) onPlan(ctx context.Context, entry jetstream.KeyValueEntry) error {
	key := entry.Key()
	defer func() { instancesGauge.Set(float64(len(s.followers))) }()
	if entry.Operation() != jetstream.KeyValuePut {
		return s.unfollow(ctx, key)
	}
	plan, err := wire.OpenPlan(s.fleet.Public(), entry.Value())
	if err != nil {
		return err
	}
	if s.followers[key] == nil && key == bus.InstanceKey(plan.Instance) {
		s.followers[key] = s.follow(ctx, plan, s.node(plan.Node))
		if s.pipelines[plan.Manifest.Pipeline()]++; s.pipelines[plan.Manifest.Pipeline()] == 1 {
			startCounting(plan.Manifest.Pipeline())
		}
	}
	return nil
}

func (s *service) unfollow(ctx context.Context, key string) error {
	f := s.followers[key]
	if f == nil {
		return nil
	}
	f.stop()
	f.node.lock.Lock() // to the end, or the clerk could store a certificate that this then deletes
	defer f.node.lock.Unlock()
	delete(f.node.certificates, key)
	delete(s.followers, key)
	if s.pipelines[f.pipeline]--; s.pipelines[f.pipeline] == 0 {
		delete(s.pipelines, f.pipeline)
		stopCounting(f.pipeline)
	}
	return errors.Join(s.buckets[bus.Certificates].Delete(ctx, key), s.buckets[bus.InstanceReports].Delete(ctx, key))
}
