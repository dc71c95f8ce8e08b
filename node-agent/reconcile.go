package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/node-agent/relay"
	"tidelock.dev/tidelock/wire"
)

// reconcile runs each plan that has a certificate for this device, and room. It never stops one instance for another's sake.
func (a *agent) reconcile(ctx context.Context) {
	due := a.stopOutdated()
	// Those that hold memory go first, since a change to their budgets may free some. Only a second want of room is a refusal.
	for _, key := range a.room.holders() {
		if plan := a.plans[key]; plan == nil || plan.Manifest.Suspended {
			a.room.release(key)
		} else if _, ok := due[key]; ok {
			_, _ = a.admit(key)
		}
	}
	byName := func(x, y string) int {
		return strings.Compare(a.plans[x].Manifest.Pipeline(), a.plans[y].Manifest.Pipeline())
	}
	refused := map[string]wire.Failure{}
	for _, key := range slices.SortedFunc(maps.Keys(due), byName) {
		if err := a.cache(key, due[key]); err != nil {
			refused[key] = wire.Failure{UID: a.plans[key].UID, Revision: a.plans[key].Revision, Message: err.Error()}
		} else if resources, notice := a.admit(key); notice != nil {
			refused[key] = *notice
		} else {
			a.start(ctx, key, resources, due[key])
		}
	}
	for key := range a.plans {
		if notice := a.lacksTA(key); notice != nil {
			refused[key] = *notice
		}
	}
	for key, notice := range refused {
		if told := a.refusals[key]; told == nil || told.notice != notice {
			a.stop(key)
			a.Log.Warn("not starting an instance", "pipeline", a.plans[key].Manifest.Pipeline(), "reason", notice.Why(), "error", notice.Message)
			a.refusals[key] = a.refuse(ctx, notice)
			if a.Failed != nil && notice.Refuses() {
				a.Failed(a.plans[key].Manifest.Pipeline(), errors.New(notice.Message))
			}
		}
	}
}

// stopOutdated returns the certificates of the plans that should run. Until a new revision has one, the old goes on.
func (a *agent) stopOutdated() map[string]wire.Certificate {
	due := map[string]wire.Certificate{}
	for key, plan := range a.plans {
		certificate, err := wire.Open[wire.Certificate](a.Fleet, a.certificates[key])
		switch running := a.instances[key]; {
		case a.lacksTA(key) != nil: // its refusal stands
		case plan.Manifest.Suspended || err != nil && running == nil || a.mustMakeWay(key):
			a.stopFor(key, plan)
		case err != nil:
			// This does not wait, as the news that the plan is gone too may be next, and ends the grace.
			running.revoked = true
			running.withdrawn.Store(true)
			running.cancel()
		case certificate.Plan == wire.DigestOfSigned(plan.document) && certificate.Key == a.keys[plan.UID] && a.complete(key):
			if running != nil && (running.revoked || !running.takes(plan)) {
				a.stopFor(key, plan)
			}
			due[key] = certificate
		}
	}
	return due
}

// admit finds a plan its lanes and their memory, or says why not.
func (a *agent) admit(key string) (resources engine.Resources, refused *wire.Failure) {
	plan := a.plans[key]
	resources = a.Resources
	if budget := plan.Manifest.SecureBytes; plan.Manifest.Relay != nil {
		resources.Lanes, resources.SecureBytes = 1, budget // a publisher's messages must stay in order
	} else if budget > 0 && a.ResourcesFor != nil {
		var err error
		if resources, err = a.ResourcesFor(budget); err != nil {
			a.room.release(key)
			return resources, &wire.Failure{UID: plan.UID, Revision: plan.Revision, Message: fmt.Sprintf("spec.secureMemory and the agent's --lanes: %v", err)}
		}
	}
	if plan.Manifest.SecureBytes == 0 && plan.flavour() == wire.Lua {
		resources = a.room.trimForLua(resources)
	}
	if err := a.room.take(key, plan.flavour(), resources); err != nil {
		return resources, &wire.Failure{UID: plan.UID, Revision: plan.Revision, Reason: wire.SecureMemoryFull, Message: err.Error()}
	}
	return resources, nil
}

func (a *agent) start(ctx context.Context, key string, resources engine.Resources, certificate wire.Certificate) {
	if a.instances[key] == nil {
		a.stop(key) // which ends a refusal
		in := &instance{Config: a.Config, assignment: a.plans[key], key: certificate.Key, folder: a.instanceDir(key), uplink: a.uplinks[key]}
		in.Device, in.Resources, a.instances[key] = tee.For(a.Device, in.flavour()), resources, in
	}
	plan := a.plans[key]
	a.instances[key].run(ctx, relay.Revision{Welcome: wire.Welcome{Certificate: a.certificates[key], Plan: plan.document}, Certified: certificate, Access: plan.access})
}

// stop ends an instance or its refusal. Its claim to memory stands.
func (a *agent) stop(key string) {
	if running := a.instances[key]; running != nil {
		running.stop()
		delete(a.instances, key)
	}
	if refused := a.refusals[key]; refused != nil {
		refused.stop()
		delete(a.refusals, key)
	}
}

func (a *agent) stopAll() {
	for _, running := range a.instances {
		running.cancel()
	}
	for key := range a.plans {
		a.stop(key)
		a.uplinks[key].Close()
	}
}

func (a *agent) running() (count int) {
	for _, in := range a.instances {
		if !in.revoked {
			count++
		}
	}
	return count
}

func (a *agent) instanceDir(key string) string { return filepath.Join(a.StateDir, "instances", key) }
