// This program counts the instructions that each workload of `tidelock bench` spends in calls into the TA.
// run.sh starts it under OP-TEE, in a QEMU whose clocks count instructions. See docs/ta.md.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"

	"tidelock.dev/tidelock/cli/bench"
)

type workload struct {
	name string
	// checksum is what DuckDB gives for two windows.
	checksum uint64
}

var workloads = []workload{
	{"winsum", 999670507238},
	{"filter", 100031382},
	{"sumbykey", 999670802012},
	{"distinct", 22000},
	{"topk", 206675744038},
	{"join", 499570419051},
}

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(names []string) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	if err := checkClock(os.Stdout); err != nil {
		return err
	}
	fmt.Printf("%-9s %18s %10s %10s %13s %12s %14s\n", "WORKLOAD", "INSTRUCTIONS A ROW", "INGESTING", "THE REST", "INGEST CALLS", "OTHER CALLS", "CHECKSUM")
	for _, w := range chosen {
		var m meter
		rows, err := w.run(&m)
		if err != nil {
			return fmt.Errorf("running %s: %w", w.name, err)
		}
		ingesting, rest := float64(m.ingesting.instructions.Load())/rows, float64(m.rest.instructions.Load())/rows
		fmt.Printf("%-9s %18.1f %10.1f %10.1f %13d %12d %14d\n", w.name, ingesting+rest, ingesting, rest, m.ingesting.calls.Load(), m.rest.calls.Load(), w.checksum)
	}
	return nil
}

func choose(names []string) (chosen []workload, err error) {
	if len(names) == 0 {
		return workloads, nil
	}
	for _, name := range names {
		found := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if found < 0 {
			return nil, fmt.Errorf("there is no workload %q; there are winsum, filter, sumbykey, distinct, topk and join", name)
		}
		chosen = append(chosen, workloads[found])
	}
	return chosen, nil
}

// run succeeds only if every result is Verified, and the checksum right.
func (w workload) run(m *meter) (rows float64, err error) {
	var printed bytes.Buffer
	command := bench.CommandFor(bench.Through(m.wrap))
	command.SilenceUsage, command.SilenceErrors = true, true
	command.SetArgs([]string{w.name, "--windows=2", "--tee=optee", "--lanes=2", "--output=json"})
	command.SetOut(&printed)
	if err := command.Execute(); err != nil {
		return 0, err
	}
	var result struct{ Checksum, Rows uint64 }
	if err := json.Unmarshal(printed.Bytes(), &result); err != nil {
		return 0, err
	}
	if result.Checksum != w.checksum {
		return 0, fmt.Errorf("the checksum is %d, and must be %d", result.Checksum, w.checksum)
	}
	return float64(result.Rows), nil
}
