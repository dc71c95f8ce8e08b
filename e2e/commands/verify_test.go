package commands

import (
	"io"
	"os"
	"strings"
	"testing"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/verify"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
)

const marker = "vault-7f3a9c1e"

func withEvidence(t *testing.T) desk {
	d := newDesk(t, "p.yaml", totals, "a.csv", "at,room,value\n1,"+marker+",1\n", "other.pub", wire.NewSecret().Public().String())
	d.says(d.tidelock(0, "run p.yaml -i a.csv --lanes 1 --evidence audit").Stdout(), marker)
	return d
}

func TestEvidenceVerifiesAndHoldsNoRow(t *testing.T) {
	d := withEvidence(t)
	d.says(d.tidelock(0, "verify audit").Stdout(), "default/test", "1 read", "1 Verified", "simulated")
	d.tidelock(0, "verify audit --fleet-key "+strings.TrimSpace(d.read("audit/fleet.pub")))
	if found := program.Holding(t, d.path("audit"), marker); len(found) > 0 || len(program.Holding(t, d.path("audit"), "default/test")) == 0 {
		t.Errorf("the marker is in %v", found)
	}
	d.says(d.tidelock(1, "verify audit --fleet-key other.pub").Stderr(), "another fleet's")
	d.says(d.tidelock(1, "verify tmp").Stderr(), "no evidence")
}

func TestNoByteOfEvidenceCanChange(t *testing.T) {
	d := withEvidence(t)
	// Thousands of processes would take minutes, so this calls the command in place.
	status := func() int {
		command := verify.Command()
		command.SetArgs([]string{d.path("audit")})
		command.SetOut(io.Discard)
		command.SetErr(io.Discard)
		return exit.Status(command.Execute())
	}
	files, err := os.ReadDir(d.path("audit"))
	d.check(err)
	for _, file := range files {
		name := "audit/" + file.Name()
		saved := d.read(name)
		try := func(what string, at int, content string) {
			if d.check(os.WriteFile(d.path(name), []byte(content), 0o600)); status() != 1 {
				t.Fatalf("%s passes with %s at byte %d", name, what, at)
			}
		}
		for at := range len(saved) {
			try("a flipped bit", at, saved[:at]+string([]byte{saved[at] ^ 1<<(at%8)})+saved[at+1:])
		}
		try("a cut", len(saved)-1, saved[:len(saved)-1])
		try("a space", len(saved), saved+" ")
		if d.check(os.Remove(d.path(name))); status() != 1 {
			t.Fatalf("it passes without %s", name)
		}
		if d.check(os.WriteFile(d.path(name), []byte(saved), 0o600)); status() != 0 {
			t.Fatalf("it fails with %s restored", name)
		}
	}
}
