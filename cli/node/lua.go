package node

import (
	"fmt"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/wire"
)

// luaKey is the device key that the node's TA with Lua showed, or empty.
func luaKey(node *v1alpha1.SecureNode) string {
	if node.Status.Lua == nil {
		return ""
	}
	return node.Status.Lua.Fingerprint
}

// luaNeedsWord reports whether the node has shown a TA with Lua that its own approval does not cover, as a simulator's does.
func luaNeedsWord(node *v1alpha1.SecureNode) bool {
	return luaKey(node) != "" && (node.Status.Backend != string(wire.Simulated) || node.Spec.Lua.Revoked)
}

// luaWaits reports whether that TA shows its first key, and nobody has approved it.
func luaWaits(node *v1alpha1.SecureNode) bool {
	return luaNeedsWord(node) && node.Status.Lua.State == v1alpha1.NodeWaiting && node.Spec.Lua.ApprovedFingerprint == "" && !node.Spec.Lua.Revoked
}

// checkLuaKey compares the fingerprint that the user gave with what the node showed.
func checkLuaKey(node *v1alpha1.SecureNode, given string) error {
	switch shown := luaKey(node); shown {
	case given:
		return nil
	case "":
		return exit.Usagef("node %s has shown no TA with Lua: nothing was approved. Install it there; the agent's log says what it lacks", node.Name)
	default:
		return exit.Usagef("node %s showed the device key %s for its TA with Lua, and not %s: nothing was approved", node.Name, shown, given)
	}
}

// checkApart keeps one key from being approved for both TAs, which would let the large one pass as the small one.
func (t terms) checkApart(node *v1alpha1.SecureNode) error {
	small, lua := node.Status.Fingerprint, luaKey(node)
	if small == lua || !t.luaOnly && small == node.Spec.Lua.ApprovedFingerprint || t.lua && lua == node.Spec.ApprovedFingerprint {
		return exit.Usagef("node %s shows the device key of one TA as that of the other: nothing was approved. An honest node never does", node.Name)
	}
	return nil
}

// luaQuestion is what the user must check of the large TA, before it is approved.
func luaQuestion(node *v1alpha1.SecureNode) string {
	text := fmt.Sprintf("Its TA with Lua showed the device key %s.\n", luaKey(node))
	if earlier := node.Spec.Lua.ApprovedFingerprint; earlier != "" && earlier != luaKey(node) {
		text += fmt.Sprintf("That key has CHANGED: the one approved before is %s.\n", earlier)
	}
	if node.Spec.Lua.Revoked {
		text += "That TA is REVOKED, and approving it takes it back.\n"
	}
	return text
}

// luaOutcome says how an approval has left the large TA, if there is anything to say.
func (t terms) luaOutcome(node *v1alpha1.SecureNode) (text string) {
	if t.lua && !t.luaOnly {
		text = fmt.Sprintf("Its TA with Lua is approved: %s\n", luaKey(node))
	}
	switch spec := node.Spec; {
	case luaWaits(node):
		text += fmt.Sprintf("Its TA with Lua still waits. To let it run pipelines with Lua, check its key on the node and add: --lua-fingerprint %s\n", luaKey(node))
	case spec.HardwareFingerprint != "" && spec.Lua.ApprovedFingerprint != "" && spec.Lua.HardwareFingerprint == "":
		text += "Your word on the board does not pass to the key of its TA with Lua: give --hardware with --lua-fingerprint.\n"
	}
	return text
}
