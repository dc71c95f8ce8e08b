//go:build optee

package guest

import (
	"testing"

	"tidelock.dev/tidelock/e2e/lua"
	"tidelock.dev/tidelock/e2e/program"
)

func luaRunner(t *testing.T) lua.Runner {
	boot(t)
	return lua.Runner{Program: program.Root(t, "e2e", "optee", "tidelock.sh"), Flags: runFlags}
}

func TestTheDelayedFlightsInLua(t *testing.T) {
	luaRunner(t).Flights(t, "flights-lua.yaml", !testing.Short())
}

// Those that recurse through C also show that the TA's stack is enough.
func TestEachLuaBombEndsInANamedFailure(t *testing.T) { luaRunner(t).Bombs(t) }
