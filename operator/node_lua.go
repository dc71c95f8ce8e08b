package operator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// foldLua sets the status of a node's TA with Lua. With no report on the node, what that TA last showed stays.
func foldLua(status *v1alpha1.SecureNodeStatus, facts nodeFacts, now time.Time) {
	if facts.report != nil && facts.exists {
		status.Lua = nil
		if report := facts.report.Lua; report != nil {
			status.Lua = &v1alpha1.LuaStatus{
				Fingerprint: report.Fingerprint, Build: report.Build.String(), Trust: trustOf(report.Trust), AttestedAt: timeOf(report.AttestedAt),
			}
			status.Lua.Evidence, status.Lua.Measurement = evidenceOf(report)
		}
	}
	if lua := status.Lua; lua != nil {
		var message string
		lua.State, lua.Reason, message = judgeLua(status, facts, now)
		lua.Message = clean(message, maxMessageBytes)
	}
}

// judgeLua never makes the large TA look better than its node.
func judgeLua(status *v1alpha1.SecureNodeStatus, facts nodeFacts, now time.Time) (_ v1alpha1.NodeState, reason, message string) {
	node := condition(status.Progress, v1alpha1.ConditionReady)
	if facts.report == nil || !facts.exists || now.After(facts.report.ValidUntil) || facts.admission.Revoked {
		return status.State, node.Reason, node.Message
	}
	report, terms := facts.report.Lua, facts.admission.Lua
	approve := fmt.Sprintf("tidelock node approve %s --lua-fingerprint %s", report.Node, report.Fingerprint)
	reason = reasonOr(report.Reason, string(report.State))
	switch simulated := facts.report.Backend == wire.Simulated; {
	case terms.Revoked:
		return v1alpha1.NodeRefused, reasonRevoked, "The TA with Lua is revoked. To take it back, run: " + approve
	case report.State == wire.NodeRefused:
		return v1alpha1.NodeRefused, reason, report.Message
	case report.State == wire.NodeWaiting && !simulated && !slices.Contains(terms.Fingerprints, report.Fingerprint):
		return v1alpha1.NodeWaiting, reason, "Check the key of the TA with Lua on the node, and then run: " + approve
	case status.State != v1alpha1.NodeAttested:
		return status.State, node.Reason, node.Message
	case report.State == wire.NodeAttested:
		return v1alpha1.NodeAttested, reason, "The verifier accepts the evidence of the TA with Lua."
	case report.State == wire.NodeWaiting:
		return v1alpha1.NodeWaiting, reasonApproved, "The key of the TA with Lua is approved, and the verifier has yet to see that."
	default:
		return v1alpha1.NodeStale, reason, cmp.Or(report.Message, "The evidence of the TA with Lua is overdue.")
	}
}

// luaHeadline leaves out the time, which changes at each attestation.
func luaHeadline(lua *v1alpha1.LuaStatus) string {
	if lua == nil {
		return ""
	}
	return fmt.Sprintln(lua.State, lua.Reason, lua.Fingerprint, lua.Build, lua.Trust, lua.Evidence, lua.Measurement)
}

// lacksLua reports whether the verifier says that the node has no TA to run the instance's Lua in.
func lacksLua(report *wire.InstanceReport, now time.Time) bool {
	return report != nil && wire.BlocksLua(report.Reason) && !now.After(report.ValidUntil)
}
