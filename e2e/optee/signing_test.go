//go:build optee

package optee

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/quote"
)

// build-ta.sh left the files that these tests read.

func TestThePrintedValuesAreThoseOfTheTAThatRuns(t *testing.T) {
	printed := string(must(os.ReadFile("reference-values.yaml"))(t))
	if want := `builds: ["` + attest(t, wire.Nonce{}).Build.String() + `", "` + attestLua(t).Build.String() + `"]`; !strings.Contains(printed, want) {
		t.Errorf("the build printed %q, want %s", printed, want)
	}
	// Debian's OP-TEE has no attestation pseudo-TA to ask. This shows that the value is of the file that was loaded.
	predicted := must(quote.Predict(must(os.ReadFile(installedTA))(t)))(t)
	large := must(quote.Predict(must(os.ReadFile("/lib/optee_armtz/" + wire.Lua.UUID() + ".ta"))(t)))(t)
	if want := `measurements: ["` + predicted.String() + `", "` + large.String() + `"]`; !strings.Contains(printed, want) {
		t.Errorf("the build printed %q, want %s", printed, want)
	}
}

func TestTheFirmwareRefusesATASignedWithAnotherKey(t *testing.T) {
	installed := installedTA
	ours, theirs := must(os.ReadFile(installed))(t), must(os.ReadFile("other-key.signed"))(t)
	if _, elf, found := bytes.Cut(ours, []byte("\x7fELF")); !found || !bytes.HasSuffix(theirs, elf) {
		t.Fatal("the two files differ in more than their signatures")
	}
	t.Cleanup(func() { must(0, os.WriteFile(installed, ours, 0o644))(t) })
	must(0, os.WriteFile(installed, theirs, 0o644))(t)
	_, err := device.Start()
	if want := "sign the TA with the key that this OP-TEE was built with"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error that says %q", err, want)
	}
	t.Log(err)
}
