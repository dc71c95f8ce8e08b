// Package agent runs on each node. It enrols the node, keeps it attested, and runs an engine for
// each plan that the verifier has certified. It is untrusted, holds no secret, and talks only to NATS.
package agent

import (
	"context"
	"log/slog"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// Config is all that an agent needs.
type Config struct {
	Node   string
	Bus    *bus.Bus
	Fleet  wire.Public
	Device tee.Device
	// Resources are for each instance, unless its plan states a budget and ResourcesFor is set.
	engine.Resources
	ResourcesFor func(secureBytes int) (engine.Resources, error)
	// NodeSecureBytes is the secure memory that all instances share, or 0 for no limit.
	NodeSecureBytes int
	// Router takes senders' frames. Run serves and closes it.
	Router *ingress.Router
	// StateDir holds each instance's checkpoint and spill files.
	StateDir string
	Log      *slog.Logger
	// Failed, if set, is told each time an instance fails. The agent starts it again all the same.
	Failed func(pipeline string, err error)
	// Trial suits a node with one instance.
	engine.Trial
}

// An agent's maps belong to the goroutine that runs reconcile. All but keys are by bus.InstanceKey.
type agent struct {
	Config
	attester     *attester
	plans        map[string]*assignment
	certificates map[string][]byte
	// keys are this device's instance keys, by UID.
	keys      map[string]wire.Public
	instances map[string]*instance
	refusals  map[string]*refusal
	room      *room
}

// An assignment is a plan, decoded and as signed.
type assignment struct {
	*wire.Plan
	document []byte
}

// Run serves the node until ctx ends. Each instance then takes a last checkpoint.
func Run(ctx context.Context, config Config) error {
	a := &agent{
		Config: config, attester: newAttester(config),
		plans: map[string]*assignment{}, certificates: map[string][]byte{},
		instances: map[string]*instance{}, refusals: map[string]*refusal{}, room: openRoom(config.StateDir, config.NodeSecureBytes, config.Log),
	}
	group, running := errgroup.WithContext(ctx)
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
	failed := service.Complainer(a.Log, "cannot follow the centre; trying again")
	plans := a.Bus.Entries(ctx, bus.Plans, bus.NodeInstances(a.Node), failed)
	certificates := a.Bus.Entries(ctx, bus.Certificates, bus.NodeInstances(a.Node), failed)
	admissions := a.Bus.Entries(ctx, bus.Admissions, bus.NodeKey(a.Node), failed)
	// The first attestation waits for all plans, so that it is the only one needed.
	var hasPlans, hasAdmission bool
	for {
		changed := false
		select {
		case <-ctx.Done():
			return
		case a.keys = <-a.attester.keys:
		case entry := <-plans:
			if entry != nil {
				a.onPlan(entry)
			}
			changed, hasPlans = true, hasPlans || entry == nil
		case entry := <-certificates:
			if entry != nil && entry.Deleted {
				delete(a.certificates, entry.Key)
			} else if entry != nil {
				a.certificates[entry.Key] = entry.Value
			}
		case entry := <-admissions: // a change of approval or of policy
			changed, hasAdmission = true, hasAdmission || entry == nil
		}
		if changed && hasPlans && hasAdmission {
			a.attest()
		}
		if hasPlans { // before that, a plan that has not come yet would lose its memory
			a.reconcile(ctx)
		}
		instancesGauge.Set(float64(a.running()))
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
		if err := os.RemoveAll(a.instanceDir(key)); err != nil {
			a.Log.Warn("removing an instance's state", "error", err)
		}
		if plan := a.plans[key]; plan != nil {
			failuresTotal.DeleteLabelValues(plan.Manifest.Pipeline())
		}
		delete(a.plans, key)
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
		a.plans[key] = &assignment{plan, entry.Value}
	}
}

func (a *agent) attest() {
	var uids []string
	for _, plan := range a.plans {
		uids = append(uids, plan.UID)
	}
	slices.Sort(uids)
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
