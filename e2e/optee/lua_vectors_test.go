package optee

import (
	"fmt"
	"os"
	"testing"

	"tidelock.dev/tidelock/wire"
)

func TestWriteVectors(t *testing.T) {
	if os.Getenv("TIDELOCK_VECTORS") != "write" {
		t.Skip("see wire/testdata/README.md")
	}
	const code = "\nassert(row.room ~= 'Kühlraum', row.room .. ' is cold')"
	plan, source := luaPlan(code), wire.Source{Name: "rooms", Fields: []wire.Field{{Name: "room", From: "room", Type: wire.String, MaxBytes: 16}}}
	plan.Program.Sources, plan.Manifest.Sources = []wire.Layout{source.Layout()}, []wire.Source{source}
	lines := fmt.Sprintf("# Written by e2e/optee. Its fleet key has the seed 01 00…, and its reader 03 00….\nplan-script %x\npart-script %x\n", must(plan.Sign(fleet))(t), runScript(t, code))
	must(0, os.WriteFile("../../wire/testdata/v3/script.txt", []byte(lines), 0o644))(t)
}
