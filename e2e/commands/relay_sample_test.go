package commands

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
)

// relaySample is what a `relay run` left. Once released, it never changes.
const relaySample = "testdata/relay-run"

// TestWriteRelaySample has verdicts of each cause: a second of messages, a heartbeat, and a publisher's silence.
func TestWriteRelaySample(t *testing.T) {
	if os.Getenv("TIDELOCK_VECTORS") != "write" {
		t.Skip("the sample is frozen; wire/testdata/README.md says how to write it")
	}
	w := newWard(newDesk(t), anonymous)
	w.run("")
	witness := w.sub("doctor", "-t ward/#")
	publisher, lines := w.feed("bed-7", "-q 1 -t ward/bed-7/pulse")
	fmt.Fprintln(lines, "0")
	w.awaitOutput(witness, "0\n")
	w.interrupt(w.relay, 0)

	w.run("--evidence audit")
	fmt.Fprintln(lines, "1")
	w.await(w.relay, "MessagesMissing")
	publisher.Signal(syscall.SIGKILL)
	for range 60 { // runs of their own bring segments at uneven times, so that a small change of cadence moves some verdict
		w.pub(0, "bed-8", "-q 1 -t ward/bed-8/pulse -m 60", "")
	}
	w.await(w.relay, "PublisherQuiet")
	w.interrupt(w.relay, 1)

	w.check(os.RemoveAll(relaySample))
	w.check(os.CopyFS(filepath.Join(relaySample, "audit"), os.DirFS(w.path("audit"))))
	w.check(os.Mkdir(filepath.Join(relaySample, "keys"), 0o755))
	for _, name := range []string{"fleet.state", "simulated-device"} {
		w.check(os.WriteFile(filepath.Join(relaySample, "keys", name), []byte(w.read("ward.keys/"+name)), 0o644))
	}
}

func withRelaySample(t *testing.T) desk {
	d := newDesk(t)
	d.check(os.CopyFS(d.folder, os.DirFS(program.Root(t, "e2e", "commands", relaySample))))
	return d
}

// A ledger that gave a relay its verdicts at other messages of its log would call the centre's false.
func TestARelaysFrozenEvidenceHasTheVerdictsOfItsDay(t *testing.T) {
	d := withRelaySample(t)
	verify := d.tidelock(1, "verify audit")
	d.says(verify.Stdout(), "default/relay/ward on node local\n  messages: 61\n  verdicts: 9 Verified, 1 Stale, 1 Partial\n", `messages 0 of publisher "bed-7"`, `publisher "bed-7" has gone quiet`)
}

func TestRelayRunGoesOnFromItsFrozenState(t *testing.T) {
	w := newWard(withRelaySample(t), anonymous)
	w.run("--keys keys --evidence next")
	w.says(w.relay.Stderr(), "runs revision 3")
	w.interrupt(w.relay, 0)
	w.same(w.read("keys/fleet.pub"), w.read("audit/fleet.pub"))
	fleet, err := wire.ParsePublic(w.read("audit/fleet.pub"))
	w.check(err)
	uid := func(folder string) string {
		index, err := wire.OpenArchive(fleet, []byte(w.read(folder+"/index")))
		w.check(err)
		return index.Instances[0].UID
	}
	w.same(uid("next"), uid("audit"))
}
