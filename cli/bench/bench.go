// Package bench is `tidelock bench`. Each workload is an ordinary pipeline on the path that `run` uses.
package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/engine"
	agent "tidelock.dev/tidelock/node-agent"
)

// maxWindows bounds the sealed frames, which are held in memory at up to 16 MB for each window, or 30 MB with string keys.
const maxWindows = 500

// trials holds, for each value of --hints, whether each run of a workload has them.
var trials = map[string][]bool{"on": {true}, "off": {false}, "both": {true, false}}

type options struct {
	variant Variant
	agent.TEEOptions
	resources          engine.Resources
	windows, batchRows int
	output, hints      string
	shape              shape
	rate               float64
}

// Command returns the bench command.
func Command() *cobra.Command { return CommandFor(product{}) }

// CommandFor returns a bench command that measures a variant.
func CommandFor(variant Variant) *cobra.Command {
	o := options{variant: variant}
	command := &cobra.Command{
		Use:   "bench [WORKLOAD...]",
		Short: "Measure throughput and secure memory, sealed and verified",
		Long: `Bench runs StreamBox-TZ's workloads on this machine: ` + strings.Join(workloadNames(), ", ") + `.
Each window has a million rows of 32-bit fields. The clock runs from the first sealed frame sent
over ZeroMQ until the reader has the last row and its verdict.

With --rate, each frame is sent when its last row is due. Bench then also gives the 50th and 99th
percentiles of the delay from a window's closing frame until the reader has its verdict.`,
		Example: `  tidelock bench sumbykey --windows 100 -o json
  tidelock bench --windows 5 --hints both --secure-memory 256Mi
  tidelock bench topk --keys 100000 --string-keys --skew 1
  tidelock bench sumbykey --windows 200 --rate 10e6`,
		RunE: o.run,
	}
	flags := command.Flags()
	flags.IntVar(&o.windows, "windows", 50, "how many windows to send")
	flags.IntVar(&o.batchRows, "batch-rows", 20_000, "the most rows in a frame")
	flags.StringVarP(&o.output, "output", "o", "table", "output format: table or json")
	flags.StringVar(&o.hints, "hints", "on", "whether the engine tells the TA which arrays are spent: on, off, or both in turn")
	flags.IntVar(&o.shape.Keys, "keys", 0, "how many keys to draw from, 10 to 10000000 (default 11000, and for join 1000000)")
	flags.BoolVar(&o.shape.StringKeys, "string-keys", false, "send each key as a string, such as sensor-0000042")
	flags.Float64Var(&o.shape.Skew, "skew", 0, "draw keys by Zipf's law with this exponent, up to 4 (default: evenly)")
	flags.Float64Var(&o.rate, "rate", 0, "send this many rows a second, and measure the delay (default: as fast as the node takes them)")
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
	case trials[o.hints] == nil:
		return nil, fmt.Errorf("--hints %q: it must be on, off or both", o.hints)
	case o.rate != 0 && !(o.rate >= minRate && o.rate <= maxRate):
		return nil, fmt.Errorf("--rate %v: it must be from %.0f to %.0f rows a second", o.rate, minRate, maxRate)
	}
	if err := o.shape.check(); err != nil {
		return nil, err
	}
	if o.resources, err = o.Resources(); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		names = workloadNames()
	}
	for _, name := range names {
		found := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if found < 0 {
			return nil, fmt.Errorf("there is no workload %q; there are %s", name, strings.Join(workloadNames(), ", "))
		}
		w, err := o.shape.reshape(workloads[found])
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, w)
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
		fmt.Fprintf(out, "%-9s %14s %8s %16s  %-9s  %-5s %15s %12s", "WORKLOAD", "MILLION ROWS/S", "SECONDS", "CHECKSUM", "TEE", "HINTS", "PEAK SECURE MIB", "SPILLED MIB")
		if o.rate > 0 {
			fmt.Fprintf(out, " %13s %13s", "DELAY P50 MS", "DELAY P99 MS")
		}
		fmt.Fprintln(out)
	}
	for _, w := range chosen {
		for _, hints := range trials[o.hints] {
			m, err := o.measure(cmd.Context(), w, hints)
			if err == nil {
				err = o.print(out, m)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *options) print(out io.Writer, m measurement) error {
	if o.output == "json" {
		return json.NewEncoder(out).Encode(m)
	}
	line := fmt.Sprintf("%-9s %14.1f %8.3f %16d  %-9s  %-5s %15.2f %12.1f", m.Workload, m.RowsPerSecond/1e6, m.Seconds, m.Checksum, m.TEE,
		map[bool]string{true: "on", false: "off"}[m.Hints], float64(m.PeakSecureBytes)/(1<<20), float64(m.SpilledBytes)/(1<<20))
	if m.pace != nil {
		line += fmt.Sprintf(" %13.1f %13.1f", m.DelayP50Millis, m.DelayP99Millis)
	}
	_, err := fmt.Fprintln(out, line)
	return err
}
