package verifier

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"tidelock.dev/tidelock/verifier/roster"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// NATS drops requests past this many, and their nodes try again.
const maxQueuedRequests = 4096

// tick is how soon the end of a silence that is allowed shows in a report.
func tick(timing wire.Timing) time.Duration {
	return min(3*time.Second, max(timing.QuietAfter/10, settle))
}

// A service lasts for as long as the verifier keeps its place in the roster. One goroutine owns its maps;
// each node has a clerk of its own, and each instance a follower.
type service struct {
	*centre
	share roster.Share
	// nodes are by bus.NodeKey, and followers by bus.InstanceKey.
	nodes     map[string]*node
	followers map[string]*follower
	// newNodes and newFollowers have yet to be started.
	newNodes     []*node
	newFollowers []*follower
	// pipelines counts the followers of each "namespace/name".
	pipelines map[string]int

	admissions, plans <-chan jetstream.KeyValueEntry
	stopWatching      context.CancelFunc

	requests      chan *nats.Msg
	subscriptions []*nats.Subscription

	feed   *feed
	queues queues
	// recounts paces the reports in which only numbers have changed.
	recounts *rate.Limiter
	running  sync.WaitGroup
}

func newService(c *centre) *service {
	return &service{
		centre: c, nodes: map[string]*node{}, followers: map[string]*follower{}, pipelines: map[string]int{}, stopWatching: func() {},
		requests: make(chan *nats.Msg, maxQueuedRequests), feed: newFeed(), queues: newQueues(), recounts: rate.NewLimiter(maxRecounts, maxRecounts),
	}
}

func (s *service) run(ctx context.Context, member *roster.Member, shares <-chan roster.Share) (err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer func() {
		end(err)
		s.running.Wait()
		s.letGo(func(string) bool { return true })
	}()
	reconnected, server := s.bus.Conn.StatusChanged(nats.CONNECTED), s.bus.Conn.ConnectedServerId()
	defer s.bus.Conn.RemoveStatusListener(reconnected)
	s.running.Go(func() { end(s.untilAnotherServer(ctx, server, reconnected)) })

	_, last, err := s.bus.Extent(ctx)
	if err != nil {
		return err
	}
	s.running.Go(func() { end(s.bus.FollowAfter(ctx, bus.AllLogs, last, s.feed.deliver)) })

	defer func() {
		for _, subscription := range s.subscriptions {
			_ = subscription.Unsubscribe() // it fails only if the connection is closed
		}
	}()
	if err := errors.Join(s.listen(bus.ChallengePrefix), s.listen(bus.FailurePrefix), s.listen(bus.FetchPrefix)); err != nil {
		return err
	}
	return s.serve(ctx, member, shares)
}

func (s *service) listen(prefix string) error {
	subscription, err := s.bus.Conn.ChanSubscribe(prefix+"*", s.requests)
	if err != nil {
		return fmt.Errorf("subscribing to %s*: %w", prefix, err)
	}
	s.subscriptions = append(s.subscriptions, subscription)
	return nil
}

var errAnotherServer = errors.New("NATS has restarted, or another of its servers has taken over")

// untilAnotherServer ends the service, since a server that has lost its last messages gives out their sequences again,
// and every follower would pass over those as judged.
func (s *service) untilAnotherServer(ctx context.Context, server string, reconnected <-chan nats.Status) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-reconnected:
			if s.bus.Conn.ConnectedServerId() != server {
				return errAnotherServer
			}
		}
	}
}

func (s *service) serve(ctx context.Context, member *roster.Member, shares <-chan roster.Share) error {
	// Requests wait for the first share, and are not lost to it. Any evidence until then answers another verifier's challenge.
	var served <-chan *nats.Msg
	for {
		var err error
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case s.share = <-shares:
			s.letGo(func(key string) bool { return !s.share.Has(key) })
			if member.Settle(s.share); !s.share.Agreed {
				continue
			}
			if err := s.takeUp(ctx); err != nil {
				return err
			}
			if served == nil {
				if err := s.listen(bus.EvidencePrefix); err != nil {
					return err
				}
				served = s.requests
			}
		case entry, open := <-s.admissions:
			if !open {
				return watchEnded(bus.Admissions)
			}
			err = s.onAdmission(ctx, entry)
		case entry, open := <-s.plans:
			if !open {
				return watchEnded(bus.Plans)
			}
			err = s.onPlan(ctx, entry)
		case request := <-served:
			err = s.onRequest(ctx, request)
		}
		if s.startNew(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("verifying", "error", err)
		}
	}
}

func watchEnded(bucket bus.Bucket) error { return fmt.Errorf("the watch on %s has ended", bucket) }

// nodeKeyOf takes a bus.NodeKey or a bus.InstanceKey.
func nodeKeyOf(key string) string {
	node, _, _ := strings.Cut(key, ".")
	return node
}

// has reports whether a key is about a node that this verifier holds, or may take up.
func (s *service) has(key string) bool {
	node := nodeKeyOf(key)
	return s.nodes[node] != nil || s.share.Agreed && s.share.Has(node)
}

// letGo stops all work for some nodes, and leaves what is stored of them to the next verifier.
func (s *service) letGo(leaves func(nodeKey string) bool) {
	var left []*node
	for key, n := range s.nodes {
		if leaves(key) {
			n.cancel()
			left = append(left, n)
			delete(s.nodes, key)
		}
	}
	for key, f := range s.followers {
		if s.nodes[nodeKeyOf(key)] == nil {
			s.forget(key, f)
		}
	}
	for _, n := range left {
		n.running.Wait()
	}
	nodesGauge.Set(float64(len(s.nodes)))
}

// takeUp reads the buckets afresh, for the nodes that have become this verifier's.
func (s *service) takeUp(ctx context.Context) (err error) {
	s.stopWatching()
	watching, cancel := context.WithCancel(ctx)
	s.stopWatching = cancel
	if s.admissions, err = s.catchUp(watching, bus.Admissions, func(entry jetstream.KeyValueEntry) error { return s.onAdmission(ctx, entry) }); err != nil {
		return err
	}
	if s.plans, err = s.catchUp(watching, bus.Plans, func(entry jetstream.KeyValueEntry) error { return s.onPlan(ctx, entry) }); err != nil {
		return err
	}
	if err := s.recover(ctx); err != nil {
		return err
	}
	s.log.Info("verifying", "nodes", len(s.nodes), "instances", len(s.followers), "verifiers", s.share.Members)
	return nil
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
		_, err := s.catchUp(ctx, bucket, func(entry jetstream.KeyValueEntry) error {
			n := s.nodes[nodeKeyOf(entry.Key())]
			if !s.has(entry.Key()) || n != nil && n.started || entry.Operation() != jetstream.KeyValuePut || keep(entry.Key(), entry.Value()) {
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

func (s *service) startNew(ctx context.Context) {
	for _, n := range s.newNodes {
		n.started = true
		n.running.Go(func() { s.clerk(n.ctx, n) })
	}
	if len(s.newFollowers) > 0 {
		s.start(ctx, s.newFollowers)
	}
	s.newNodes, s.newFollowers = nil, nil
	nodesGauge.Set(float64(len(s.nodes)))
}

func (s *service) onPlan(ctx context.Context, entry jetstream.KeyValueEntry) error {
	key := entry.Key()
	if entry.Operation() != jetstream.KeyValuePut {
		return s.unfollow(ctx, key)
	}
	if !s.has(key) {
		return nil
	}
	plan, err := wire.OpenPlan(s.fleet.Public(), entry.Value())
	if err != nil || key != bus.InstanceKey(plan.Instance) {
		return err
	}
	if s.followers[key] == nil {
		f := s.newFollower(plan, s.node(ctx, plan.Node))
		s.followers[key], s.newFollowers = f, append(s.newFollowers, f)
		if s.pipelines[f.pipeline]++; s.pipelines[f.pipeline] == 1 {
			startCounting(f.pipeline)
		}
		instancesGauge.Inc()
	}
	s.followers[key].needsLua.Store(plan.Program.Flavour() == wire.Lua)
	return nil
}

func (s *service) unfollow(ctx context.Context, key string) error {
	f := s.followers[key]
	if f == nil {
		return nil
	}
	s.forget(key, f)
	f.node.lock.Lock() // to the end, or the clerk could store a certificate that this then deletes
	defer f.node.lock.Unlock()
	delete(f.node.certificates, key)
	return errors.Join(s.buckets[bus.Certificates].Delete(ctx, key), s.buckets[bus.InstanceReports].Delete(ctx, key))
}

func (s *service) forget(key string, f *follower) {
	f.stop()
	delete(s.followers, key)
	if s.pipelines[f.pipeline]--; s.pipelines[f.pipeline] == 0 {
		delete(s.pipelines, f.pipeline)
		stopCounting(f.pipeline)
	}
	instancesGauge.Dec()
}
