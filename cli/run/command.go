// Package run is `tidelock run`: the whole system on this machine, with no cluster.
package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/check"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/feed"
	"tidelock.dev/tidelock/cli/outputs"
	"tidelock.dev/tidelock/cli/rows"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/wire"
)

type options struct {
	agent.TEEOptions
	inputs            []string
	output, rejects   string
	outputs           outputs.Files
	batchRows         int
	live, budgetGiven bool
}

// Command returns the run command.
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "run PIPELINE --input [SOURCE=]FILE",
		Short: "Run a pipeline on this machine, with no cluster",
		Long: `Run seals each input and sends it over ZeroMQ to an engine and its TA, has a verifier judge the
results, and prints their rows. These are the same parts that a cluster runs. If the file has
pipelines that read each other, the first gets the input and the last is printed.

It exits with 0 if every result is Verified or only Stale; with 1 if one is not, or the run failed;
and with 2 for a wrong pipeline, flag or input.`,
		Example: `  tidelock run pipeline.yaml --input readings.csv
  tidelock run join.yaml --input orders=orders.csv --input payments=payments.csv
  tail -f sensor.jsonl | tidelock run pipeline.yaml --input - -o json`,
		Args: exit.Args(1, "one pipeline file"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			o.budgetGiven = cmd.Flags().Changed("secure-memory")
			j := &job{options: o, screen: newScreen(cmd.ErrOrStderr())}
			// Preparing may wait on a pipe or a terminal, and an interrupt must not.
			prepared := make(chan error, 1)
			go func() { prepared <- j.prepare(args[0], cmd.InOrStdin(), cmd.OutOrStdout()) }()
			select {
			case err = <-prepared:
			case <-cmd.Context().Done():
				return context.Cause(cmd.Context())
			}
			if err == nil {
				err = j.run(cmd.Context())
			}
			return errors.Join(err, j.close())
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&o.inputs, "input", "i", nil, "a `[SOURCE=]FILE` of rows, or - for standard input; repeat it for each source, and for more senders")
	flags.StringVarP(&o.output, "output", "o", "table", rows.Usage)
	o.outputs.AddFlags(flags, "rows")
	flags.StringVar(&o.rejects, "rejects", "", feed.RejectsUsage)
	flags.IntVar(&o.batchRows, "batch-rows", wire.MaxFrameRows, "the most rows in a frame")
	flags.BoolVar(&o.live, "live", false, "close windows by the clock while no rows come")
	flags.AddGoFlagSet(o.Flags())
	return command
}

// prepare checks all that the user gave, before anything starts or is written.
func (j *job) prepare(pipeline string, stdin io.Reader, stdout io.Writer) (err error) {
	var labels []rows.Label
	if j.output == "table" {
		labels = []rows.Label{rows.Verdict}
	}
	if j.printer, err = rows.NewPrinter(stdout, j.output, labels...); err != nil {
		return exit.Usage(err)
	}
	if j.batchRows < 1 {
		return exit.Usagef("--batch-rows %d: it must be at least 1", j.batchRows)
	}
	if len(j.inputs) == 0 && pipeline != "-" {
		if compiled, err := check.Load(pipeline, stdin); errors.Is(err, check.ErrRelay) {
			return err
		} else if err == nil && compiled.Manifest.Unsealed() {
			return exit.Usagef("run does not subscribe; give --input a file of the messages, or pipe them in: mosquitto_sub -v -R -t TOPIC | tidelock run %s --input - --live", pipeline)
		}
	}
	if len(j.inputs) == 0 || len(j.inputs) > wire.MaxSenders {
		return exit.Usagef("run needs from 1 to %d --input files, and got %d", wire.MaxSenders, len(j.inputs))
	}
	pipelines, err := check.LoadLinked(pipeline, stdin)
	if err == nil {
		err = j.chooseEnds(pipelines)
	}
	if err != nil {
		return err
	}
	if err := j.chooseBudget(); err != nil {
		return exit.Usage(err)
	}
	paths, err := j.openInputs(pipeline, stdin)
	if err != nil {
		return err
	}
	return j.openOutputs(append(paths, pipeline))
}

// chooseBudget takes the pipeline's own, unless the flag was given.
func (j *job) chooseBudget() error {
	if stated := j.compiled.Manifest.SecureBytes; stated > 0 && !j.budgetGiven {
		if _, err := j.ResourcesFor(stated); err != nil {
			return fmt.Errorf("--lanes and spec.secureMemory: %w", err)
		}
		j.SecureMemory = strconv.Itoa(stated)
	}
	all, err := j.Resources()
	if err == nil && len(j.downstream) > 0 && wire.Backend(j.Backend) == wire.OPTEE {
		j.SecureMemory = strconv.Itoa(j.shareOf(all))
		if _, err = j.Resources(); err != nil {
			return fmt.Errorf("all instances share this machine's TEE, so use fewer workers or --lanes: %w", err)
		}
	}
	return err
}

func (j *job) openOutputs(read []string) (err error) {
	if err := feed.Apart("--rejects", j.rejects, read...); err != nil {
		return err
	}
	if err := j.outputs.Open(read...); err != nil {
		return err
	}
	j.rejectsFile, err = feed.CreateRejects(j.rejects)
	return err
}
