// This tidelock has only the real run command. It is for the guest, and spares compiling the Kubernetes clients for arm64.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/run"
)

func main() {
	root := &cobra.Command{Use: "tidelock", SilenceUsage: true}
	root.AddCommand(run.Command())
	os.Exit(exit.Status(root.Execute()))
}
