package local

import (
	"fmt"

	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/wire"
)

// admitLua approves the node's large TA if one of the signed plans needs it. Otherwise it is not even loaded.
func admitLua(node agent.Config, plans ...[]byte) (wire.LuaAdmission, error) {
	for _, document := range plans {
		plan, err := wire.OpenPlan(node.Fleet, document)
		if err != nil {
			return wire.LuaAdmission{}, err
		}
		if plan.Program.Flavour() != wire.Lua {
			continue
		}
		key, err := agent.DeviceKey(node.Device, wire.Lua, node.Fleet)
		if err != nil {
			return wire.LuaAdmission{}, fmt.Errorf("the pipeline has Lua steps, which need the large TA: %w", err)
		}
		return wire.LuaAdmission{Fingerprints: []string{key.Fingerprint()}}, nil
	}
	return wire.LuaAdmission{}, nil
}
