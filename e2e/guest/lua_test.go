//go:build optee

package guest

import (
	"fmt"
	"strings"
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

func TestLuaGivesTheSameTextAndTakesTheSameStepsAsOnThisMachine(t *testing.T) {
	if testing.Short() {
		t.Skip("the quick run leaves it out")
	}
	there, here := luaRunner(t), lua.Runner{Program: program.Root(t, "bin", "tidelock"), Flags: "--lanes 1"}
	if got, want := there.Libraries(t, 500), here.Libraries(t, 500); got != want {
		t.Errorf("the libraries give\n%.2000s\nand here\n%.2000s", got, want)
	}

	// After much varied work, a loop uses up the steps that are left, one for each turn.
	pipeline := lua.Pipeline("steps", "", lua.Step("filter", `local t = {}
		for i = 1, 300 do t[{}], t[i / 3] = json.decode('{"a": [1.5, "é"]}'), ("%g"):format(i ^ 0.5):rep(99):match("%d+") end
		for i = 1, row.n do end
		return true`), "{select: ['n']}")
	most := func(r lua.Runner, from, step int) int {
		var rows strings.Builder
		for i := range 33 {
			fmt.Fprintf(&rows, "0,%d,\n", from+i*step)
		}
		return from + step*(strings.Count(r.Run(t, 1, pipeline, rows.String()).Stdout(), "\n")-2)
	}
	turns := 0
	for step := 1 << 15; step > 0; step >>= 5 {
		turns = most(here, turns, step)
	}
	if got := most(there, turns-16, 1); got != turns || turns <= 0 {
		t.Errorf("there are steps left for %d turns, and here for %d", got, turns)
	}
}
