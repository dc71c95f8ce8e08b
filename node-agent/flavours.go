package agent

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// drainPoll is how often the agent looks whether a moving instance's log has reached the centre.
const drainPoll = 100 * time.Millisecond

// A roll lists, for each flavour of the TA, the UIDs that it is to attest to.
type roll [len(wire.Flavours)][]string

func (r roll) equal(other roll) bool { return slices.EqualFunc(r[:], other[:], slices.Equal) }

// A luaStanding is what the attester's last round showed of the TA with Lua.
type luaStanding struct {
	// fault is why the TA gave no evidence, and appraisal the verifier's word on the last that it gave. Either may be nil.
	fault     error
	appraisal *wire.Appraisal
}

func (s luaStanding) String() string {
	switch {
	case s.fault != nil:
		return s.fault.Error()
	case s.appraisal != nil:
		return cmp.Or(s.appraisal.Reason, string(s.appraisal.State))
	default:
		return ""
	}
}

// usable reports whether the TA would be certified, given the memory that a stopped instance frees.
func (s luaStanding) usable() bool {
	switch {
	case s.appraisal != nil && (s.appraisal.State == wire.NodeWaiting || s.appraisal.State == wire.NodeRefused):
		return false
	case s.fault != nil:
		return errors.Is(s.fault, tee.ErrNoRoom)
	default:
		return s.appraisal != nil
	}
}

func (p *assignment) flavour() wire.Flavour { return p.Program.Flavour() }

// moving reports whether a plan has gained or lost its Lua steps since its instance was last certified or started.
func (a *agent) moving(key string) bool {
	flavour := a.plans[key].flavour()
	if running := a.instances[key]; running != nil {
		return running.flavour() != flavour
	}
	certificate, err := wire.Open[wire.Certificate](a.Fleet, a.certificates[key])
	return err == nil && certificate.Flavour != flavour
}

// roll leaves out a moving instance until it has stopped, and the centre has all of its log: once the other
// TA's key is certified, nothing under the old key counts. It also says whether it waits for such a log.
func (a *agent) roll() (uids roll, draining bool) {
	for key, plan := range a.plans {
		switch {
		case !a.moving(key) || a.instances[key] == nil && a.uplinks[key].Empty():
			uids[plan.flavour()] = append(uids[plan.flavour()], plan.UID)
		case a.instances[key] == nil:
			draining = true
		}
	}
	for _, list := range uids {
		slices.Sort(list)
	}
	return uids, draining
}

// mustMakeWay reports whether a moving instance should stop. While the other TA cannot take over it goes on,
// since the rows that its senders would pile up meanwhile are sealed to this one.
func (a *agent) mustMakeWay(key string) bool {
	return a.instances[key] != nil && a.moving(key) && (a.plans[key].flavour() == wire.Core || a.lua.usable())
}

// lacksTA returns the notice for a plan with Lua that cannot start, as that TA does not load.
func (a *agent) lacksTA(key string) *wire.Failure {
	plan, running := a.plans[key], a.instances[key]
	if a.lua.fault == nil || plan.flavour() != wire.Lua || plan.Manifest.Suspended || running != nil && !running.revoked {
		return nil
	}
	notice := &wire.Failure{UID: plan.UID, Revision: plan.Revision, Reason: wire.LuaMissing, Message: a.lua.fault.Error()}
	if errors.Is(a.lua.fault, tee.ErrNoRoom) {
		notice.Reason = wire.SecureMemoryFull
	}
	return notice
}
