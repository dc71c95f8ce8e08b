package agent

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/node-agent/relay"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/statefile"
)

// hasRelay reports whether the agent needs access lists. One without relays does not ask for them, and so works with any centre.
func (a *agent) hasRelay() bool {
	for _, plan := range a.plans {
		if plan.Manifest.Relay != nil {
			return true
		}
	}
	return false
}

func (a *agent) onPage(entry *bus.Entry) {
	switch {
	case entry == nil:
		return
	case entry.Deleted:
		delete(a.pages, entry.Key)
	default:
		a.pages[entry.Key] = entry.Value
	}
	for _, plan := range a.plans {
		plan.pagesTried = false
	}
}

// complete reports whether the agent has all of a plan. A relay's pages may come before or after it.
func (a *agent) complete(key string) bool {
	plan := a.plans[key]
	if plan.Manifest.Relay == nil || plan.access != nil || plan.pagesTried {
		return plan.Manifest.Relay == nil || plan.access != nil
	}
	plan.pagesTried = true
	var pages [][]byte
	for i := range min(plan.Manifest.Relay.Pages, wire.MaxAccessPages) {
		if page := a.pages[bus.AccessKey(plan.Instance, i)]; page != nil {
			pages = append(pages, page)
		}
	}
	if len(pages) == plan.Manifest.Relay.Pages {
		plan.access, _ = wire.OpenAccessList(plan.Access, pages) // the rest of the change is on its way
	}
	return plan.access != nil
}

func (a *agent) accessFile(key string) statefile.File {
	return statefile.File{Path: filepath.Join(a.instanceDir(key), "access"), Format: "access", Version: 1}
}

// cacheAccess writes a file apart from the plan's, as that is written again for renewals.
func (a *agent) cacheAccess(key string) {
	if list := a.plans[key].access; list != nil {
		if err := a.accessFile(key).Save(list.Pages()); err != nil {
			a.Log.Warn("keeping an access list for a start without the centre", "error", err)
		}
	}
}

func (a *agent) recallAccess(key string) {
	plan := a.plans[key]
	if plan == nil || plan.Manifest.Relay == nil {
		return
	}
	var pages [][]byte
	err := a.accessFile(key).Load(&pages)
	if err == nil {
		plan.access, err = wire.OpenAccessList(plan.Access, pages)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.Log.Warn("a relay must wait for the centre", "error", err)
	}
}

// takes reports whether a running instance can go on with this plan. A relay can with any that keeps its broker and its memory.
func (in *instance) takes(plan *assignment) bool {
	old, next := in.Manifest.Relay, plan.Manifest.Relay
	return in.Revision == plan.Revision || old != nil && next != nil && old.Broker == next.Broker && in.Manifest.SecureBytes == plan.Manifest.SecureBytes
}

// stopFor stops an instance to make way for a plan. A relay that will not be back at its broker tells its publishers so.
func (a *agent) stopFor(key string, plan *assignment) {
	if in, next := a.instances[key], plan.Manifest.Relay; in != nil && in.Manifest.Relay != nil && next != nil &&
		(plan.Manifest.Suspended || next.Broker != in.Manifest.Relay.Broker) {
		in.withdrawn.Store(true)
	}
	a.stop(key)
}

func (in *instance) serveRelay(ctx context.Context) error {
	url, log := in.Manifest.Relay.Broker, in.Log.With("pipeline", in.Manifest.Pipeline())
	outage, complain := in.newOutage(ctx, url), service.Complainer(log.With("broker", url), "cannot reach the broker; trying again")
	defer outage.withdraw()
	return relay.Run(ctx, in.abandoned, relay.Config{
		Device: in.Device, Fleet: in.Fleet, SecureBytes: in.SecureBytes, Uplink: in.uplink.Until(in.abandoned), Log: log,
		Revised: in.revised, Withdrawn: in.withdrawn.Load,
		Login: in.loginTo,
		Newest: func() relay.Revision {
			in.lock.Lock()
			defer in.lock.Unlock()
			return in.newest
		},
		Trouble: func(err error) {
			if outage.note(err); err != nil {
				complain(err)
			} else {
				log.Info("relaying", "broker", url, "revision", in.revision())
			}
		},
	})
}
