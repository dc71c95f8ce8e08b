// Package bench is `tidelock bench`. Each workload is an ordinary pipeline on the path that `run` uses.
package bench

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/engine"
	agent "tidelock.dev/tidelock/node-agent"
)

// maxWindows bounds the sealed frames, which are held in memory at 12 MB for each window.
const maxWindows = 500

type options struct {
	agent.TEEOptions
	resources          engine.Resources
	windows, batchRows int
	output             string
}

// Command returns the bench command.
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "bench [WORKLOAD...]",
		Short: "Measure throughput, sealed and verified",
		Long: `Bench runs StreamBox-TZ's workloads (winsum, filter, sumbykey) on this machine. Each window has a
million rows of three 32-bit fields. The clock runs from the first sealed frame sent over ZeroMQ
until the reader has the last row and its verdict.`,
		Example: "  tidelock bench sumbykey --windows 100 -o json",
		RunE:    o.run,
	}
	flags := command.Flags()
	flags.IntVar(&o.windows, "windows", 50, "how many windows to send")
	flags.IntVar(&o.batchRows, "batch-rows", 20_000, "the most rows in a frame")
	flags.StringVarP(&o.output, "output", "o", "table", "output format: table or json")
	flags.AddGoFlagSet(o.Flags())
	return command
}

func (o *options) check(names []string) (chosen []workload, err error) {
	switch {
	case o.windows < 1 || o.windows > maxWindows:
		return nil, fmt.Errorf("--windows %d: it must be from 1 to %d", o.windows, maxWindows)
	case o.batchRows < 1:
		return nil, fmt.Errorf("--batch-rows %d: it must be at least 1", o.batchRows)
	case o.output != "table" && o.output != "json":
		return nil, fmt.Errorf("--output %q: it must be table or json", o.output)
	}
	if o.resources, err = o.Resources(); err != nil || len(names) == 0 {
		return workloads, err
	}
	for _, name := range names {
		found := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if step, ok := unbuilt[name]; ok {
			return nil, fmt.Errorf("the workload %s needs %s, which is not built yet", name, step)
		} else if found < 0 {
			return nil, fmt.Errorf("there is no workload %q; there are winsum, filter and sumbykey", name)
		}
		chosen = append(chosen, workloads[found])
	}
	return chosen, nil
}

func (o *options) run(cmd *cobra.Command, names []string) error {
	chosen, err := o.check(names)
	if err != nil {
		return exit.Usage(err)
	}
	out := cmd.OutOrStdout()
	if o.output == "table" {
		fmt.Fprintf(out, "%-9s %14s %8s %16s  %s\n", "WORKLOAD", "MILLION ROWS/S", "SECONDS", "CHECKSUM", "TEE")
	}
	for _, w := range chosen {
		m, err := o.measure(cmd.Context(), w)
		if err == nil && o.output == "json" {
			err = json.NewEncoder(out).Encode(m)
		} else if err == nil {
			_, err = fmt.Fprintf(out, "%-9s %14.1f %8.3f %16d  %s\n", m.Workload, m.RowsPerSecond/1e6, m.Seconds, m.Checksum, m.TEE)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
