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
		names = append(names, "mqtt-motion", "lab-filter", "flights-delayed", "lab-winsum", "lab-climate")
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
	examples := must(filepath.Glob(program.Root(t, "examples") + "/*/output.txt"))
	if testing.Short() {
		examples = examples[:1]
	}
	for _, example := range examples {
		in := filepath.Dir(example)
		t.Run(filepath.Base(in), func(t *testing.T) {
			arguments := []string{"run", in + "/pipeline.yaml", "--input", must(filepath.Glob(in + "/readings.*"))[0]}
			run := program.Run(t, 0, exec.Command(program.Root(t, "e2e", "optee", "tidelock.sh"), append(arguments, strings.Fields(runFlags)...)...))
			if want := string(must(os.ReadFile(example))); !slices.Equal(sortedLines(run.Stdout()), sortedLines(want)) {
				t.Errorf("it printed\n%s\nand should have\n%s", run.Stdout(), want)
			}
			if !strings.Contains(run.Stderr(), "development") {
				t.Errorf("it does not say that the TEE's keys are public:\n%s", run.Stderr())
			}
		})
	}
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }
