// Tidelock-host does the little on a node that takes root, so that the agent's pod needs none. It gives
// the state folder to the agent's user, and for OP-TEE it installs the TA and offers the TEE's device
// to the kubelet. Like the agent, it is not trusted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	stateDir, device, deviceDir, pluginDir, taFrom, taDir string
	owner                                                 int
}

func main() {
	var o options
	flag.StringVar(&o.stateDir, "state-dir", "/var/lib/tidelock", "the agent's state `folder`")
	flag.IntVar(&o.owner, "owner", 65532, "the `UID` that the agent runs as, which is also its group")
	flag.StringVar(&o.device, "device", "", "offer this `device`, such as /dev/tee0, as the resource "+resourceName)
	flag.StringVar(&o.deviceDir, "device-dir", "/run/tidelock", "a `folder` for the agent's copy of the device file, by the path that it has on the host")
	flag.StringVar(&o.pluginDir, "plugin-dir", "/var/lib/kubelet/device-plugins", "the kubelet's `folder` for device plugins")
	flag.StringVar(&o.taFrom, "ta-from", "", "install the signed TAs of this `folder`, and again when they change")
	flag.StringVar(&o.taDir, "ta-dir", "/lib/optee_armtz", "the `folder` that tee-supplicant loads TAs from")
	if flag.Parse(); o.owner < 1 || o.owner > math.MaxInt32 || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "tidelock-host: it takes an --owner from 1 to %d, and no arguments; see --help\n", math.MaxInt32)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "tidelock-host:", err)
		os.Exit(1)
	}
}

// run offers the device last, so that an agent which is scheduled for it finds all else in place.
func (o *options) run(ctx context.Context) error {
	if err := handOver(o.stateDir, o.owner); err != nil {
		return fmt.Errorf("giving %s to user %d: %w", o.stateDir, o.owner, err)
	}
	slog.Info("the state folder is the agent's", "folder", o.stateDir, "owner", o.owner)
	if o.taFrom != "" {
		if err := install(o.taFrom, o.taDir); err != nil {
			return fmt.Errorf("installing the TA: %w", err)
		}
		go repeat(ctx, 10*time.Second, "installing the TA", func() error { return install(o.taFrom, o.taDir) })
	}
	if o.device != "" {
		device, err := twin(o.device, o.deviceDir, o.owner)
		if err != nil {
			return fmt.Errorf("preparing the TEE's device: %w", err)
		}
		repeat(ctx, time.Second, "offering the TEE's device", func() error { return offer(ctx, o.pluginDir, device) })
	}
	<-ctx.Done() // a DaemonSet restarts a program that ends
	return nil
}

// repeat logs a failure when it is news.
func repeat(ctx context.Context, between time.Duration, what string, step func() error) {
	var last error
	for more := true; more; more = pause(ctx, between) {
		err := step()
		if err != nil && fmt.Sprint(err) != fmt.Sprint(last) && !errors.Is(ctx.Err(), context.Canceled) {
			slog.Warn(what, "error", err)
		}
		last = err
	}
}

// pause reports whether ctx has lasted.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
