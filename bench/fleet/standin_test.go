package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"tidelock.dev/tidelock/operator/gate"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/keyfile"
)

// evidenceBytes is about what a node with three instances gives.
const evidenceBytes = 600

// BenchmarkStandIns has a real API server, NATS and operator. In place of agents and the verifier, it signs the
// reports that they would lead to, as often. A thousand real agents would leave a small machine no time for the centre.
func BenchmarkStandIns(b *testing.B) {
	r := newRig(b)
	ctx, stop := context.WithCancel(b.Context())
	s := &standIns{rig: r, bus: must(bus.Dial(ctx, bus.Access{
		URL: r.url, Fleet: r.fleet, Centre: must(keyfile.NKey(filepath.Join(r.folder, gate.CentreKey))),
	}))}
	defer s.bus.Close()
	defer s.running.Wait()
	defer stop()
	r.check(s.bus.Provision(ctx))

	each(*nodeCount, func(i int) { s.join(ctx, fmt.Sprintf("edge-%04d", i)) })
	s.running.Go(func() { s.followPlans(ctx) })
	r.measureRollout(*nodeCount)
	r.measureRunning(*nodeCount)
}

type standIns struct {
	*rig
	bus     *bus.Bus
	running sync.WaitGroup
}

func (s *standIns) join(ctx context.Context, name string) {
	report := wire.NodeReport{
		Node: name, State: wire.NodeAttested, Fingerprint: wire.NewSecret().Public().Fingerprint(),
		Backend: wire.Simulated, Build: wire.Digest{1}, Trust: wire.TrustSimulated, Evidence: make([]byte, evidenceBytes),
	}
	s.addNode(name, "fleet")
	s.approve(name, report.Fingerprint, wire.NewSecret(), pipelines)
	s.repeat(ctx, bus.NodeReports, bus.NodeKey(name), wire.DefaultTiming.Heartbeat(), func(now, validUntil time.Time) wire.Statement {
		if now.Sub(report.AttestedAt) >= wire.DefaultTiming.AttestEvery {
			report.AttestedAt = now
		}
		report.ValidUntil = validUntil
		return report
	})
}

// followPlans reports that each plan runs as soon as it is published. Every report has new counters.
func (s *standIns) followPlans(ctx context.Context) {
	started := map[string]bool{}
	for entry := range must(s.bus.Watch(ctx, bus.Plans, ">")) {
		if entry == nil || started[entry.Key()] {
			continue
		}
		started[entry.Key()] = true
		plan, every := must(wire.OpenPlan(s.fleet, entry.Value())), wire.DefaultTiming.Heartbeat()
		if len(started)%(liveShare*len(pipelines)) == 0 {
			every = time.Second
		}
		report := wire.InstanceReport{Instance: plan.Instance, Revision: plan.Revision, State: wire.Verified, Trust: wire.TrustSimulated}
		s.repeat(ctx, bus.InstanceReports, entry.Key(), every, func(now, validUntil time.Time) wire.Statement {
			report.Results.Verified++
			report.Frontier, report.ValidUntil = now, validUntil
			return report
		})
	}
}

func (s *standIns) repeat(ctx context.Context, name bus.Bucket, key string, every time.Duration, next func(now, validUntil time.Time) wire.Statement) {
	s.running.Go(func() {
		bucket := must(s.bus.Bucket(ctx, name))
		for pause := rand.N(every); ctx.Err() == nil; pause = every {
			now := time.Now()
			if _, err := bucket.Put(ctx, key, wire.Sign(s.secret, next(now, now.Add(wire.DefaultTiming.QuietAfter)))); err != nil && ctx.Err() == nil {
				s.Error(err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	})
}
