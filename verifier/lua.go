package verifier

import (
	"fmt"
	"time"

	"tidelock.dev/tidelock/wire"
)

// large returns the attestation of the node's TA with Lua, on the terms that hold for that flavour, or nil if it has
// shown none. It is the same appraisal as the small TA's, against another list of device keys.
func (n *node) large() *attestation {
	if n.evidence == nil || n.lua.evidence == nil {
		return nil
	}
	a, terms := n.lua, n.admission.Lua
	a.flavour, a.admission = wire.Lua, n.admission
	a.admission.Fingerprints, a.admission.Revoked = terms.Fingerprints, n.admission.Revoked || terms.Revoked
	// A simulator derives both keys from one file, and this one came in the same answer as the approved one.
	if n.evidence.Backend == wire.Simulated && a.evidence.Backend == wire.Simulated {
		a.admission.Fingerprints = []string{a.evidence.Device.Fingerprint()}
	}
	return &a
}

// reportBoth is the small TA's report, which speaks for the node, with the large one's inside it.
func (n *node) reportBoth(now time.Time) wire.NodeReport {
	report := n.report(now)
	if large := n.large(); large != nil {
		lua := large.report(now)
		// It is no better than the node, so it loses its certificates whenever the small TA does.
		if lua.State != wire.NodeRefused && lua.State != wire.NodeWaiting && report.State != wire.NodeAttested {
			lua.State, lua.Reason, lua.Message = report.State, report.Reason, report.Message
		}
		report.Lua = &lua
	}
	return report
}

// luaObstacle says why an attested node cannot run a plan with Lua, or is nil if it can.
func luaObstacle(admission wire.Admission, lua *wire.NodeReport) *objection {
	because := func(reason, format string, arguments ...any) *objection {
		return &objection{reason: reason, message: fmt.Sprintf(format, arguments...)}
	}
	switch {
	case admission.Lua.Forbidden:
		return because(wire.LuaForbidden, "the AttestationPolicy forbids the TA with Lua: use built-in steps, or remove its forbidLua")
	case lua == nil:
		return because(wire.LuaMissing, "the node has not shown the TA with Lua: install it, with an agent of this release")
	case lua.State == wire.NodeAttested:
		return nil
	case lua.State == wire.NodeStale:
		return because(wire.LuaMissing, "the node has stopped attesting its TA with Lua: %s", lua.Message)
	case lua.State == wire.NodeWaiting || lua.Reason == reasonKeyChanged || lua.Reason == reasonRevoked:
		return because(wire.LuaNotApproved, "the TA with Lua has a device key of its own, which is not approved (%s): "+
			"check it on the node, and run: tidelock node approve %s --lua-fingerprint %s", lua.Reason, lua.Node, lua.Fingerprint)
	default:
		return because(wire.LuaRefused, "the TA with Lua is refused (%s): %s", lua.Reason, lua.Message)
	}
}

// blameLua tells why an instance does not run, if its plan has Lua and the node's TA for that is not attested.
func (f *follower) blameLua(report *wire.InstanceReport) {
	obstacle := f.node.noLua.Load()
	if obstacle == nil || !f.needsLua.Load() || report.State == wire.Incorrect {
		return
	}
	// Only the node knows why it shows no such TA.
	if said := report.Failure; obstacle.reason == wire.LuaMissing && said != nil && said.Refuses() {
		return
	}
	report.State, report.Reason, report.Message = wire.Stale, obstacle.reason, obstacle.message
}
