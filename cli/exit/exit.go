// Package exit maps errors to the command line's exit statuses.
package exit

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usage marks err as the user's to mend: a wrong pipeline, flag or input. It passes nil through.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// Usagef is Usage of fmt.Errorf.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

// Status is 0 for nil, 2 for an error that Usage marked, and 1 for any other.
func Status(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.As(err, new(usageError)):
		return 2
	default:
		return 1
	}
}

// Args returns a check that a command has this many arguments, which what describes.
func Args(count int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != count {
			return Usagef("%s takes %s, and got %d arguments", cmd.Name(), what, len(args))
		}
		return nil
	}
}

// NoArgs is the check that a command has none.
func NoArgs(cmd *cobra.Command, args []string) error { return Usage(cobra.NoArgs(cmd, args)) }

// Group returns a command that only holds verbs. Alone it shows its help, and an unknown verb is the user's to mend.
func Group(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(verbs...)
	return cmd
}
