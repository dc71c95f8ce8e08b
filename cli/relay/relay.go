// Package relay is `tidelock relay`: a publisher, a subscriber, and a relay on this machine.
// It runs on the user's own device and is trusted.
package relay

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/wire"
)

// Command returns the relay command and its verbs.
func Command() *cobra.Command {
	return exit.Group("relay", "Publish and subscribe through a relay, or try one on this machine", pubCommand(), subCommand(), runCommand())
}

// A voice is standard error, for any goroutine. Each line is fit for a terminal, whoever chose its words.
type voice struct {
	out  io.Writer
	lock sync.Mutex
	told sync.Map
}

func (v *voice) say(line string) {
	v.lock.Lock()
	defer v.lock.Unlock()
	fmt.Fprintln(v.out, rows.Printable(line))
}

func (v *voice) sayf(format string, args ...any) { v.say(fmt.Sprintf(format, args...)) }

// sayTrust says once what each level short of hardware is worth.
func (v *voice) sayTrust(trust wire.Trust) {
	if _, told := v.told.LoadOrStore(trust, true); !told && trust != wire.TrustHardware {
		v.say(rows.TrustNote(trust, true))
	}
}

// logger passes on the warnings of a local fleet's parts.
func (v *voice) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(v, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == "pipeline" {
			return slog.Attr{}
		}
		return a
	}}))
}

// Write takes one line of the logger.
func (v *voice) Write(line []byte) (int, error) {
	v.say("warning: " + strings.TrimSpace(string(line)))
	return len(line), nil
}
