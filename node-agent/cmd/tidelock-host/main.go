// Tidelock-host does the little on a node that takes root, so that the agent's pod needs none.
// It gives the state folder to the agent's user, and then idles. Like the agent, it is not trusted.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	folder := flag.String("state-dir", "/var/lib/tidelock", "the agent's state `folder`")
	owner := flag.Int("owner", 65532, "the `UID` that the agent runs as, which is also its group")
	if flag.Parse(); *owner < 1 || *owner > math.MaxInt32 || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "tidelock-host: it takes an --owner from 1 to %d, and no arguments; see --help\n", math.MaxInt32)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := handOver(*folder, *owner)
	if err == nil {
		slog.Info("the state folder is the agent's", "folder", *folder, "owner", *owner)
		<-ctx.Done() // a DaemonSet restarts a program that ends
	}
	if stop(); err != nil {
		fmt.Fprintf(os.Stderr, "tidelock-host: giving %s to user %d: %v\n", *folder, *owner, err)
		os.Exit(1)
	}
}
