// Package agent runs on each node. It enrols the node, keeps it attested, and runs an engine for
// each plan that the verifier has certified. It is untrusted, holds no secret, and talks only to NATS.
package agent

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/node-agent/relay"
	"tidelock.dev/tidelock/node-agent/uplink"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// Config is all that an agent needs.
type Config struct {
	Node string
	// Without a Bus, the agent starts offline and calls Dial, which waits for NATS. The caller closes either.
	Bus   *bus.Bus
	Dial  func(context.Context) (*bus.Bus, error)
	Fleet wire.Public
	// Device starts the small TA. Plans with Lua run only if it is a tee.Flavoured.
	Device tee.Device
	// LuaOnDemand loads the large TA only while a plan needs it, as suits a node whose keys nobody has to approve.
	LuaOnDemand bool
	// Resources are for each instance, unless its plan states a budget and ResourcesFor is set.
	engine.Resources
	ResourcesFor func(secureBytes int) (engine.Resources, error)
	// NodeSecureBytes is the secure memory that all instances share, or 0 for no limit.
	NodeSecureBytes int
	// Router takes senders' frames. Run serves and closes it.
	Router *ingress.Router
	// StateDir holds each instance's plan, checkpoint, spill files and spool.
	StateDir string
	// BrokersDir holds the logins of mqtt sources. The default is brokers, in StateDir.
	BrokersDir string
	// SpoolBytes of each instance's log may wait on disk for the centre.
	SpoolBytes int64
	Log        *slog.Logger
	// Failed, if set, is told each time an instance fails. The agent starts it again all the same.
	Failed func(pipeline string, err error)
	// Trial suits a node with one instance.
	engine.Trial

	centre *centre
}

// An agent's maps belong to the goroutine that runs reconcile. All but the keys are by bus.InstanceKey.
type agent struct {
	Config
	attester     *attester
	plans        map[string]*assignment
	certificates map[string][]byte
	// pages are those of relays' access lists, by bus.AccessKey.
	pages map[string][]byte
	// cached are the certificates that this run has put on disk.
	cached map[string]wire.Certificate
	// uplinks has one for each plan, so that a suspended instance's spool empties too.
	uplinks map[string]*uplink.Uplink
	// asked is the last roll that the attester was given, and attested what it has found.
	asked roll
	attested
	instances map[string]*instance
	refusals  map[string]*refusal
	room      *room
}

// An assignment is a plan, decoded and as signed.
type assignment struct {
	*wire.Plan
	document []byte
	// access is a relay's list, once all its pages are here. pagesTried says that those which are here are not it.
	access     *wire.AccessList
	pagesTried bool
}

func newAgent(config Config) *agent {
	config.centre = newCentre(config.Bus)
	return &agent{
		Config: config, attester: newAttester(config), room: openRoom(config.StateDir, config.NodeSecureBytes, config.Log),
		plans: map[string]*assignment{}, certificates: map[string][]byte{}, pages: map[string][]byte{}, cached: map[string]wire.Certificate{},
		uplinks: map[string]*uplink.Uplink{}, instances: map[string]*instance{}, refusals: map[string]*refusal{},
	}
}

// Run serves the node until ctx ends. Each instance then takes a last checkpoint.
func Run(ctx context.Context, config Config) error {
	a := newAgent(config)
	group, running := errgroup.WithContext(ctx)
	if config.Bus == nil {
		group.Go(func() error {
			b, err := config.Dial(running)
			if err == nil {
				a.centre.reach(b)
			}
			return err
		})
	}
	// The router outlives the instances, so that their last acknowledgements go out.
	routing, stopRouting := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return config.Router.Serve(routing) })
	group.Go(func() error {
		a.attester.run(running)
		return nil
	})
	group.Go(func() error {
		defer stopRouting()
		defer a.stopAll()
		a.watch(running)
		return nil
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (a *agent) watch(ctx context.Context) {
	reached, offline := a.centre.reached, time.After(offlineAfter)
	var plans, certificates, admissions, pages <-chan *bus.Entry
	failed := service.Complainer(a.Log, "cannot follow the centre; trying again")
	// The first attestation waits for all plans, so that it is the only one needed.
	var hasPlans, hasCertificates, hasAdmission bool
	var drained <-chan time.Time
	for {
		changed := false
		select {
		case <-ctx.Done():
			return
		case <-reached:
			plans = a.centre.bus.Entries(ctx, bus.Plans, bus.NodeInstances(a.Node), failed)
			certificates = a.centre.bus.Entries(ctx, bus.Certificates, bus.NodeInstances(a.Node), failed)
			admissions = a.centre.bus.Entries(ctx, bus.Admissions, bus.NodeKey(a.Node), failed)
			reached = nil
		case <-offline:
			a.recall()
			if offline = nil; len(a.plans) > 0 {
				uids, _ := a.roll()
				a.attest(uids)
			}
		case a.attested = <-a.attester.findings:
		case <-drained:
		case entry := <-plans:
			if entry != nil {
				a.onPlan(entry)
			} else {
				hasPlans, offline = true, nil
			}
			changed = true
		case entry := <-certificates:
			a.onCertificate(entry)
			changed, hasCertificates = !hasCertificates, hasCertificates || entry == nil
		case entry := <-pages:
			a.onPage(entry)
		case entry := <-admissions: // a change of approval or of policy
			changed, hasAdmission = true, hasAdmission || entry == nil
		}
		if pages == nil && reached == nil && a.hasRelay() {
			pages = a.centre.bus.Entries(ctx, bus.AccessLists, bus.NodeAccess(a.Node), failed)
		}
		if offline == nil { // before that, a plan that has not come yet would lose its memory
			a.reconcile(ctx)
		}
		if drained = nil; hasPlans && hasCertificates && hasAdmission {
			uids, draining := a.roll()
			if changed || !uids.equal(a.asked) {
				a.attest(uids)
			}
			if draining {
				drained = time.After(drainPoll)
			}
		}
		instancesGauge.Set(float64(a.running()))
	}
}

func (a *agent) onCertificate(entry *bus.Entry) {
	switch {
	case entry == nil:
	case entry.Deleted:
		delete(a.certificates, entry.Key)
		a.withdraw(entry.Key)
	default:
		a.certificates[entry.Key] = entry.Value
	}
}

func (a *agent) onPlan(entry *bus.Entry) {
	key := entry.Key
	if entry.Deleted {
		// The bucket keeps a mark of each deletion, so this also tidies up after one that the agent missed.
		if running := a.instances[key]; running != nil {
			running.discard()
		}
		a.stop(key)
		if up := a.uplinks[key]; up != nil {
			up.Discard()
		}
		a.withdraw(key) // first, since a plan without its checkpoint must not run
		if err := os.RemoveAll(a.instanceDir(key)); err != nil {
			a.Log.Warn("removing an instance's state", "error", err)
		}
		if plan := a.plans[key]; plan != nil {
			failuresTotal.DeleteLabelValues(plan.Manifest.Pipeline())
			relay.Forget(plan.Manifest.Pipeline())
		}
		delete(a.plans, key)
		delete(a.uplinks, key)
		return
	}
	plan, err := wire.OpenPlan(a.Fleet, entry.Value)
	switch {
	case err != nil:
		a.Log.Error("refusing a plan; is --fleet-key this fleet's?", "key", key, "error", err)
	case bus.InstanceKey(plan.Instance) != key:
		a.Log.Error("refusing a plan that is for another instance", "key", key)
	case a.plans[key] == nil && len(a.plans) == wire.MaxInstances:
		a.Log.Error("refusing a plan, as the node has as many as it can run", "pipeline", plan.Manifest.Pipeline(), "limit", wire.MaxInstances)
	default:
		a.plans[key] = &assignment{Plan: plan, document: entry.Value}
		if a.uplinks[key] == nil {
			a.uplinks[key] = a.startUplink(key, plan)
		}
		if plan.Manifest.Suspended {
			a.withdraw(key)
		}
	}
}

func (a *agent) startUplink(key string, plan *wire.Plan) *uplink.Uplink {
	log := a.Log.With("pipeline", plan.Manifest.Pipeline())
	subject, failed := bus.LogSubject(plan.Instance), service.Complainer(log, "storing a bundle; trying again")
	return uplink.Start(uplink.Config{
		Path: filepath.Join(a.instanceDir(key), "uplink"), SpoolBytes: a.SpoolBytes, Log: log,
		Store: func(ctx context.Context, bundle []byte) error { return a.centre.append(ctx, subject, bundle, failed) },
	})
}

func (a *agent) attest(uids roll) {
	a.asked = uids
	replace(a.attester.requests, uids)
}

// replace puts a value in a channel of one, in place of any that has not been taken. There must be one writer.
func replace[T any](channel chan T, value T) {
	select {
	case <-channel:
	default:
	}
	channel <- value
}
