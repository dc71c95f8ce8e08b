package explain

import (
	"fmt"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/wire"
)

var approveLua = Action{"Read luaFingerprint in the agent's log, on the node itself. This shows the keys that the centre got, and asks.", "tidelock node approve {node}"}

// luaAdvice is for a pipeline with Lua steps, or its instance, whose node has no TA to run them in.
var luaAdvice = map[string]Advice{
	wire.LuaForbidden: advise("The pipeline has Lua steps, and the policy forbids the TA that runs them. Pipelines without Lua go on.",
		Action{"Do the same with built-in steps.", editPipeline}, Action{"Or allow Lua, by removing spec.forbidLua.", editPolicy}),
	wire.LuaMissing: advise("The pipeline has Lua steps, and a node shows no evidence from the TA that runs them. Its pipelines without Lua go on.",
		do("Install the second TA that `make ta-optee` signs. With the chart, put it in the ConfigMap that host.ta.luaConfigMap names."),
		Action{"The agent must be of this release, and its log says why the TA does not load.", checkAgent.Command},
		Action{"Or deselect the nodes that are not to run Lua.", editPipeline}),
	wire.LuaNotApproved: advise("The pipeline has Lua steps, and the TA that runs them has a device key of its own, which is not approved. Pipelines without Lua go on.",
		approveLua, Action{"This approves every key that waits for the first time.", "tidelock node approve --all"}),
	wire.LuaRefused: advise("The pipeline has Lua steps, and the policy does not accept what a node's TA for them showed. Pipelines without Lua go on.",
		Action{"If the message names a build or a measurement that is yours, list it beside that of the small TA.", editPolicy}, explainNode),
}

// showLua adds how a node's large TA stands. That is no fault of the node, so it has advice only if the user's word is awaited.
func (e *Explanation) showLua(n *view.Node) {
	lua := n.Lua
	if lua == nil {
		e.fact("TA with Lua", "not shown")
		return
	}
	state := string(lua.State)
	if lua.State != v1alpha1.NodeAttested {
		state = fmt.Sprintf("%s (%s): %s", lua.State, lua.Reason, lua.Message)
	}
	e.fact("TA with Lua", state)
	e.fact("Lua trust", string(lua.Trust))
	e.fact("Lua device key", lua.Fingerprint)
	e.fact("Lua build", lua.Build)
	e.fact("Lua evidence", string(lua.Evidence))
	e.fact("Lua measurement", lua.Measurement)
	if lua.State == v1alpha1.NodeWaiting && n.State == v1alpha1.NodeAttested {
		e.Next = append(e.Next, Action{"For pipelines with Lua, approve the second key. " + approveLua.Text, "tidelock node approve " + n.Name})
	}
}
