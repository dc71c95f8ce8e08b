// Tidelock is the command line. Linked as kubectl-tidelock, it is the kubectl plugin.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/acknowledge"
	"tidelock.dev/tidelock/cli/bench"
	"tidelock.dev/tidelock/cli/check"
	"tidelock.dev/tidelock/cli/clientnew"
	"tidelock.dev/tidelock/cli/draft"
	"tidelock.dev/tidelock/cli/evidence"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/explain"
	"tidelock.dev/tidelock/cli/forward"
	"tidelock.dev/tidelock/cli/node"
	"tidelock.dev/tidelock/cli/relay"
	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/cli/run"
	"tidelock.dev/tidelock/cli/send"
	"tidelock.dev/tidelock/cli/status"
	"tidelock.dev/tidelock/cli/verify"
	"tidelock.dev/tidelock/cli/watch"
	"tidelock.dev/tidelock/cli/web"
)

const version = "0.2.0"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first signal asks a command to finish, and the second kills it
	// A closed pipe must be an error like any other, so that `run` still removes its files.
	signal.Ignore(syscall.SIGPIPE)
	root := newRoot()
	ran := markRun(root)
	err := root.ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	if errors.Is(err, syscall.EPIPE) {
		os.Exit(1) // whoever was reading, such as head, has had enough
	}
	if !*ran {
		err = exit.Usage(err) // cobra itself refused a command, a flag or an argument
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(os.Stderr, "tidelock:", rows.Printable(strings.TrimSpace(line)))
	}
	os.Exit(exit.Status(err))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "tidelock",
		Short:         "Verified stream analytics on edge nodes that cannot be trusted",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if filepath.Base(os.Args[0]) == "kubectl-tidelock" {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tidelock"}
	}
	root.AddCommand(
		draft.Command(), run.Command(), check.Command(), clientnew.Command(), send.Command(), watch.Command(), forward.Command(), relay.Command(),
		status.Command(), explain.Command(), acknowledge.Command(), web.Command(), node.Command(), evidence.Command(), verify.Command(), bench.Command(),
	)
	return root
}

// markRun returns a flag that is set once cobra has accepted the command line.
func markRun(root *cobra.Command) *bool {
	ran := new(bool)
	root.PersistentPreRun = func(*cobra.Command, []string) { *ran = true }
	return ran
}
