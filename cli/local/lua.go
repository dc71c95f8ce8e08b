package local

import (
	"fmt"

	"tidelock.dev/tidelock/engine/tee"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// leaveRoomForLua has the agent lower a budget that would fit OP-TEE as it is usually built, but not beside the large TA.
func leaveRoomForLua(node *agent.Config, compiled *plan.Compiled, options Options) {
	budget := max(node.SecureBytes, compiled.Manifest.SecureBytes)
	if wire.Backend(options.Backend) == wire.OPTEE && compiled.Program.Flavour() == wire.Lua && budget < tee.OPTEEBytes {
		node.NodeSecureBytes = tee.OPTEEBytes
	}
}

// admitLua approves the node's large TA if its plan is of that flavour. Otherwise it is not even loaded.
func admitLua(node agent.Config, flavour wire.Flavour) (wire.LuaAdmission, error) {
	if flavour != wire.Lua {
		return wire.LuaAdmission{}, nil
	}
	key, err := agent.DeviceKey(node.Device, wire.Lua, node.Fleet)
	if err != nil {
		return wire.LuaAdmission{}, fmt.Errorf("the pipeline has Lua steps, which need the large TA: %w", err)
	}
	return wire.LuaAdmission{Fingerprints: []string{key.Fingerprint()}}, nil
}
