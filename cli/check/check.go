// Package check is `tidelock check`, which validates a pipeline with no cluster and prints its plan.
// It runs on the user's own machine, and is trusted.
package check

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/plan"
)

// Command returns the check command.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:   "check PIPELINE",
		Short: "Validate a pipeline and print its plan",
		Long: `Check compiles the StreamPipeline in a YAML or JSON file as the operator would, and prints
its sources, window and output columns, and what each stage reads and keeps in memory.
It needs no cluster. "-" is standard input. A pipeline that reads others needs them in the same file.

It exits with 2, naming the line and the cause, if the pipeline is wrong.`,
		Example: `  tidelock check pipeline.yaml
  kubectl get streampipeline room-temperature -o yaml | tidelock check -`,
		Args: exit.Args(1, "one pipeline file, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error {
			pipelines, err := LoadLinked(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			var description bytes.Buffer
			for i, compiled := range pipelines {
				if i > 0 {
					description.WriteString("\n---\n\n")
				}
				compiled.Describe(&description)
			}
			if _, err := description.WriteTo(cmd.OutOrStdout()); err != nil {
				return fmt.Errorf("printing the plan: %w", err)
			}
			return nil
		},
	}
}

// Load compiles the pipeline in a file, or in stdin if path is "-". Its errors are marked with exit.Usage.
func Load(path string, stdin io.Reader) (*plan.Compiled, error) {
	return load(path, stdin, plan.CompileFile)
}

// LoadLinked is Load for a file that may hold several linked pipelines. Each comes after those that it reads.
func LoadLinked(path string, stdin io.Reader) ([]*plan.Compiled, error) {
	return load(path, stdin, plan.CompileLinkedFile)
}

func load[T any](path string, stdin io.Reader, compile func(string, []byte) (T, error)) (none T, _ error) {
	name, input := "<stdin>", stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return none, exit.Usagef("reading the pipeline: %w", err)
		}
		defer func() { _ = file.Close() }()
		name, input = path, file
	}
	// One byte past the limit is enough for the compiler to refuse the file.
	data, err := io.ReadAll(io.LimitReader(input, plan.MaxFileBytes+1))
	if err != nil {
		return none, exit.Usagef("reading the pipeline: %w", err)
	}
	compiled, err := compile(name, data)
	return compiled, exit.Usage(err)
}
