package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInstallingTAs(t *testing.T) {
	const name = "db32af6c-90ec-4825-8db1-f36d61f795f0.ta"
	to := t.TempDir()
	try := func(name, content string) error {
		from := t.TempDir()
		if err := os.WriteFile(filepath.Join(from, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return install(from, to)
	}
	installed := func(want string) os.FileInfo {
		t.Helper()
		got, _ := os.ReadFile(filepath.Join(to, name))
		info, err := os.Stat(filepath.Join(to, name))
		if all, _ := os.ReadDir(to); err != nil || string(got) != want || info.Mode() != 0o644 || len(all) != 1 {
			t.Fatalf("the folder has %v, and the TA is %.20q (%v)", all, got, err)
		}
		return info
	}

	for _, content := range []string{"HSTO one", "HSTO two"} {
		if err := try(name, content); err != nil {
			t.Fatal(err)
		}
		before := installed(content)
		if err := try(name, content); err != nil || !os.SameFile(before, installed(content)) {
			t.Errorf("the same TA was written again (%v)", err)
		}
	}
	for want, file := range map[string][2]string{
		"holds no TA":         {"notes.txt", "HSTO"},
		"named by its UUID":   {"tidelock.ta", "HSTO"},
		"is not a signed TA":  {name, "\x7fELF"},
		"TA of at most 4 MiB": {name, "HSTO" + strings.Repeat("x", maxTABytes)},
	} {
		if err := try(file[0], file[1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		installed("HSTO two")
	}
}
