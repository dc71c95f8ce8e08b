//go:build optee

package guest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
)

const runFlags = "--tee optee --lanes 2"

func TestTheSharedCases(t *testing.T) {
	if _, err := os.Stat(filepath.Join(program.Root(t), "..", "shared", "cases", "check")); err != nil {
		t.Skip("the cases over real data need ../shared/cases, which is not there: only examples/ is run")
	}
	boot(t)
	names := []string{"taxi-late", "lab-dirty"}
	if !testing.Short() {
		names = append(names, "mqtt-motion", "lab-filter", "flights-delayed", "lab-winsum", "lab-climate",
			"taxi-top", "taxi-distinct", "plugs-power", "plugs-forecast", "lab-join", "lab-union", "flights-spread", "flights-local-days")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			output, err := exec.Command(program.Root(t, "e2e", "cases.sh"), "e2e/optee/tidelock.sh", runFlags, name).CombinedOutput()
			if err != nil || !strings.Contains(string(output), name+": ok") {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

func TestTheExamples(t *testing.T) {
	boot(t)
	// Between them, these slide, sort, join, smooth, take a median and hand results from TA to TA.
	quick := []string{"power-sliding", "parcel-weights", "load-forecast", "typical-fares", "fleet-total"}
	for _, example := range program.Examples(t) {
		if testing.Short() && !slices.Contains(quick, example.Name) {
			continue
		}
		t.Run(example.Name, func(t *testing.T) {
			run := program.Run(t, 0, exec.Command(program.Root(t, "e2e", "optee", "tidelock.sh"), append(example.Arguments, strings.Fields(runFlags)...)...))
			if run.Stdout() != example.Output {
				t.Errorf("it printed\n%s\nand should have\n%s", run.Stdout(), example.Output)
			}
			if !strings.Contains(run.Stderr(), "development") {
				t.Errorf("it does not say that the TEE's keys are public:\n%s", run.Stderr())
			}
		})
	}
}
