package commands

import (
	"log/slog"
	"strings"
	"testing"

	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func TestARelaysExportHoldsTheCentreToItsVerdicts(t *testing.T) {
	key, quiet := wire.NewSecret(), slog.New(slog.DiscardHandler)
	w := newWard(newDesk(t, "bed.key", string(key.Export())), anonymous)
	text := strings.NewReplacer("mqtt://localhost", "mqtt://127.0.0.1:"+w.port, "  publish:", "  publicKey: "+key.Public().String()+"\n  publish:").Replace(w.read("relay.yaml"))
	file, err := plan.CompileRelayFile("relay.yaml", []byte(strings.Join(strings.Split(text, "---\n")[:2], "---\n")))
	w.check(err)
	var last wire.Verdict
	options := local.RelayOptions{Folder: w.folder, Verdict: func(v *wire.Verdict) { last = *v }}
	w.check(options.Flags().Parse(nil))
	f, err := local.StartRelay(t.Context(), file, options, quiet)
	w.check(err)
	t.Cleanup(func() { w.check(f.Stop()) })
	fleet := " --fleet-key " + f.Key.Public().String()
	w.tidelock(0, "relay pub relay/ward --key bed.key -t ward/bed-7/a -n --repeat 5 "+w.reach+fleet)
	_, err = f.Finish()
	w.check(err)

	export := serveExports(w.desk, f.Fleet)
	w.tidelock(0, export+"honest --pipeline ward")
	w.says(w.tidelock(0, "verify honest"+fleet).Stdout(), "range: default/relay/ward on all nodes", "messages: 5\n")
	last.Number, last.Rows.Read = last.Number+1, 6
	w.check(f.Bus.Append(t.Context(), bus.VerdictSubject(f.Instance), wire.Sign(f.Key, last), w.check))
	w.tidelock(0, export+"padded --pipeline relay/ward")
	w.says(w.tidelock(1, "verify padded"+fleet).Stderr(), "the evidence does not bear that out")
}
