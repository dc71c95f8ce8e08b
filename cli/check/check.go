// Package check is `tidelock check`, which validates a pipeline or a relay with no cluster and prints its plan.
// It runs on the user's own machine, and is trusted.
package check

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// Command returns the check command.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a pipeline or a relay, and print its plan",
		Long: `Check compiles the StreamPipeline in a YAML or JSON file as the operator would, and prints
its sources, window and output columns, and what each stage reads and keeps in memory.
It needs no cluster. "-" is standard input. A pipeline that reads others needs them in the same file.
For a StreamRelay, it prints the settings, and the grants of the file's StreamClients.

It exits with 2, naming the line and the cause, if the file is wrong.`,
		Example: `  tidelock check pipeline.yaml
  kubectl get streampipeline room-temperature -o yaml | tidelock check -`,
		Args: exit.Args(1, "one pipeline file, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := Read(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			var description bytes.Buffer
			if err := describe(&description, cmd.ErrOrStderr(), Name(args[0]), data); err != nil {
				return exit.Usage(err)
			}
			if _, err := description.WriteTo(cmd.OutOrStdout()); err != nil {
				return fmt.Errorf("printing the plan: %w", err)
			}
			return nil
		},
	}
}

// describe takes a file with both kinds too. One with neither gets the error of a pipeline's.
func describe(w *bytes.Buffer, warnings io.Writer, name string, data []byte) error {
	const separator = "\n---\n\n"
	hasPipeline, hasRelay := plan.Kinds(data)
	if hasPipeline || !hasRelay {
		pipelines, err := plan.CompileLinkedFile(name, data)
		if err != nil {
			return err
		}
		for i, compiled := range pipelines {
			if compiled.Describe(w); hasRelay || i < len(pipelines)-1 {
				w.WriteString(separator)
			}
		}
	}
	if !hasRelay {
		return nil
	}
	file, err := plan.CompileRelayTrial(name, data)
	if err != nil {
		return err
	}
	file.Describe(w)
	if keyless := slices.DeleteFunc(file.Clients, func(c plan.Client) bool { return c.Key != wire.Public{} }); len(keyless) > 0 {
		fmt.Fprintf(warnings, "%d client(s), such as %s, have no publicKey. tidelock relay run makes those, but a cluster would refuse them.\n", len(keyless), keyless[0].Name)
	}
	return nil
}

// ErrRelay is wrapped by the error of Load and LoadLinked for a file that holds only a relay.
var ErrRelay = errors.New("holds a relay and no pipeline; to try that, use tidelock relay run")

// Load compiles the pipeline in a file, or in stdin if path is "-". Its errors are marked with exit.Usage.
func Load(path string, stdin io.Reader) (*plan.Compiled, error) {
	return load(path, stdin, plan.CompileFile)
}

// LoadLinked is Load for a file that may hold several linked pipelines. Each comes after those that it reads.
func LoadLinked(path string, stdin io.Reader) ([]*plan.Compiled, error) {
	return load(path, stdin, plan.CompileLinkedFile)
}

func load[T any](path string, stdin io.Reader, compile func(string, []byte) (T, error)) (none T, _ error) {
	data, err := Read(path, stdin)
	if err != nil {
		return none, err
	}
	compiled, err := compile(Name(path), data)
	if err != nil {
		if pipeline, relay := plan.Kinds(data); relay && !pipeline {
			err = fmt.Errorf("%s %w", Name(path), ErrRelay)
		}
	}
	return compiled, exit.Usage(err)
}

// Name is what messages call the file at path.
func Name(path string) string {
	if path == "-" {
		return "<stdin>"
	}
	return path
}

// Read returns a file of resources, or stdin if path is "-". Its errors are marked with exit.Usage.
func Read(path string, stdin io.Reader) ([]byte, error) {
	input := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, exit.Usagef("reading the file: %w", err)
		}
		defer func() { _ = file.Close() }()
		input = file
	}
	// One byte past the limit is enough for the compiler to refuse the file.
	data, err := io.ReadAll(io.LimitReader(input, plan.MaxFileBytes+1))
	if err != nil {
		return nil, exit.Usagef("reading the file: %w", err)
	}
	return data, nil
}
