package node

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/node-agent/probe"
	"tidelock.dev/tidelock/wire"
)

// probed is a report, and the node whose word it is.
type probed struct {
	Node string `json:"node,omitempty"`
	probe.Report
}

func probeCommand() *cobra.Command {
	var options probe.Options
	var output string
	cmd := &cobra.Command{
		Use:   "probe [NAME]",
		Short: "Measure what the TEE costs, on this machine or on a node",
		Long: `Probe measures the cost of a switch into the TA and back, the same work inside the TEE and outside it,
and how much the TA slows the rest of the system. Meanwhile it holds one lane of the smallest size.

With no NAME it probes this machine. With one it runs in that node's agent pod, which takes kubectl, and
the right to list pods and to use pods/exec.
The figures are then the node's own word: nothing attests them. Under an emulator they mean nothing.`,
		Example: "  tidelock node probe --tee optee\n  kubectl tidelock node probe edge-1 -o json",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return oneNode(cmd, args)
		},
	}
	cmd.Flags().StringVar((*string)(&options.TEE), "tee", string(wire.Simulated), "this machine's back end: simulated or optee. A node uses its agent's")
	cmd.Flags().DurationVar(&options.Time, "duration", probe.DefaultTime, "about how long to measure, from 1s to 1m")
	cmd.Flags().StringVarP(&output, "output", "o", "table", "output format: table or json")
	flags := kube.AddFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if output != "table" && output != "json" {
			return exit.Usagef("--output %q: it must be table or json", output)
		}
		if err := options.Check(); err != nil {
			return exit.Usage(err)
		}
		var result probed
		switch {
		case len(args) == 0:
			result.Report, err = probe.Run(cmd.Context(), options)
		case cmd.Flags().Changed("tee"):
			return exit.Usagef("--tee is for this machine: node %s is probed with its agent's back end", args[0])
		default:
			result.Node = args[0]
			if result.Report, err = probeNode(cmd.Context(), flags, result.Node, options.Time); err != nil {
				err = fmt.Errorf("probing node %s: %w", result.Node, err)
			}
		}
		if err != nil {
			return err
		}
		defer result.note(cmd.ErrOrStderr())
		if output == "json" {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
		}
		return result.print(cmd.OutOrStdout())
	}
	return cmd
}

func (p probed) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASUREMENT\tMEDIAN\tQUARTILES\tSAMPLES\tTEE")
	row := func(what, format, unit string, s probe.Spread) {
		fmt.Fprintf(table, "%s\t"+format+"%s\t"+format+" to "+format+"\t%d\t%s\n", what, s.Median, unit, s.P25, s.P75, s.Samples, p.TEE)
	}
	row("switch, in and out", "%.1f", " µs", p.Switch)
	row(fmt.Sprintf("%d rows, inside", p.FrameRows), "%.1f", " µs", p.Inside)
	row(fmt.Sprintf("%d rows, outside", p.FrameRows), "%.1f", " µs", p.Outside)
	row("inside over outside", "%.2f", "", p.Ratio)
	row(fmt.Sprintf("slowdown, a frame every %v", probe.Slice), "%.1f", "%", p.SlowdownPaced)
	row("slowdown, beside a busy lane", "%.1f", "%", p.SlowdownBusy)
	return table.Flush()
}

func (p probed) note(out io.Writer) {
	if p.TEE == wire.Simulated {
		fmt.Fprintln(out, "The TEE is simulated: a switch is a message to another process, and inside and outside differ only by noise.")
	} else {
		fmt.Fprintln(out, "Outside is the same core in a process, with another library's AES in place of the TA's. Under an emulator these times mean nothing.")
	}
	if p.Node != "" {
		fmt.Fprintf(out, "These figures are node %s's own word: nothing attests them.\n", p.Node)
	}
}
