package commands

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The unprotected variant is a program of its own, which nothing can import. These are the other ways by which it could get out.
func TestOnlyTheBaselineIsBuiltWithoutProtection(t *testing.T) {
	ways := map[string][]string{
		`const PROTECTED\b`:        {"ta/core/src/platform.rs", "ta/unprotected/src/lib.rs"},
		`PROTECTED: bool = true;`:  {"ta/core/src/platform.rs"},
		`tidelock_unprotected[._]`: {"bench/unprotected/device.go", "ta/unprotected/src/lib.rs"},
		`tags.*unprotected`:        {"Makefile", "scripts/lint.sh"},
	}
	sources := map[string][]byte{}
	root := os.DirFS("../..")
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case slices.Contains([]string{".git", "bin", "dist", "target"}, path):
			return fs.SkipDir
		case entry.Name() == "Makefile" || slices.Contains([]string{".go", ".rs", ".sh", ".toml"}, filepath.Ext(path)) && !strings.HasSuffix(path, "_test.go"):
			sources[path], err = fs.ReadFile(root, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for way, want := range ways {
		pattern, got := regexp.MustCompile(way), []string{}
		for path, source := range sources {
			if pattern.Match(source) {
				got = append(got, path)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q is in %v, and should be only in %v", way, got, want)
		}
	}
}

func TestNoFlagChoosesTheUnprotectedVariant(t *testing.T) {
	d := newDesk(t)
	for _, name := range []string{"unprotected", "none"} {
		if said := d.tidelock(2, "bench winsum --tee "+name).Stderr(); !strings.Contains(said, "it must be simulated or optee") {
			t.Errorf("--tee %s gave %q", name, said)
		}
	}
}
