package statefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type state struct {
	Epoch   uint64
	Lane    [4]byte
	Senders map[string]int64
	Chunks  [][]byte
}

var (
	sample = state{Epoch: 7, Lane: [4]byte{1, 2, 3, 4}, Senders: map[string]int64{"lab/gateway": -1 << 62}, Chunks: [][]byte{[]byte("a\nb")}}
	frozen = File{Path: "testdata/version-1", Format: "sample", Version: 1}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saved(t *testing.T) File {
	t.Helper()
	file := File{Path: filepath.Join(t.TempDir(), "new", "folder", "state"), Format: "sample", Version: 1}
	check(t, file.Save(sample))
	return file
}

func wantState(t *testing.T, file File, want state) {
	t.Helper()
	var got state
	check(t, file.Load(&got))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWriteVectors(t *testing.T) {
	if os.Getenv("TIDELOCK_VECTORS") != "write" {
		t.Skip("the vector is frozen; ../testdata/README.md says how to write it")
	}
	check(t, frozen.Save(sample))
}

func TestAFileOfVersion1StillLoads(t *testing.T) { wantState(t, frozen, sample) }

func TestSaveReplacesTheValueAndKeepsItPrivate(t *testing.T) {
	file := saved(t)
	wantState(t, file, sample)
	check(t, file.Save(state{Epoch: 8}))
	wantState(t, file, state{Epoch: 8})
	for _, path := range []string{file.Path, filepath.Dir(file.Path)} {
		info, err := os.Stat(path)
		if check(t, err); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestAMissingFileIsNotADamagedOne(t *testing.T) {
	err := File{Path: filepath.Join(t.TempDir(), "state")}.Load(new(state))
	if !errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func TestEveryCutAndFlipIsDamage(t *testing.T) {
	file := saved(t)
	content, err := os.ReadFile(file.Path)
	check(t, err)
	for at := range content {
		flipped := slices.Clone(content)
		flipped[at] ^= 1 << (at % 8)
		zeroed := slices.Concat(content[:at], make([]byte, len(content)-at+1))
		for fault, damaged := range map[string][]byte{"cut": content[:at], "flipped": flipped, "zeroed": zeroed} {
			check(t, os.WriteFile(file.Path, damaged, 0o600))
			if err := file.Load(new(state)); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), file.Path) {
				t.Errorf("%s at byte %d: %v", fault, at, err)
			}
		}
	}
}

// Callers start afresh after damage. They must not do that to the file of a later release.
func TestAnotherFormatOrVersionIsNamedAndIsNotDamage(t *testing.T) {
	for message, file := range map[string]File{
		`holds "tidelock sample 1", and this release reads "tidelock sample 12"`: {frozen.Path, "sample", 12},
		`holds "tidelock sample 1", and this release reads "tidelock sender 1"`:  {frozen.Path, "sender", 1},
	} {
		if err := file.Load(new(state)); err == nil || errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %s", err, message)
		}
	}
}

func TestFieldsMayComeAndGo(t *testing.T) {
	var other struct {
		Epoch uint64
		Added string
	}
	if check(t, frozen.Load(&other)); other.Epoch != 7 || other.Added != "" {
		t.Errorf("got %+v", other)
	}
}

func TestASaveThatDidNotFinishLeavesTheOldValue(t *testing.T) {
	file := saved(t)
	check(t, os.WriteFile(file.Path+".next", []byte(strings.Repeat("half written", 100)), 0o600))
	if file.Save(func() {}) == nil {
		t.Error("a function was saved")
	}
	wantState(t, file, sample)
	check(t, file.Save(state{Epoch: 8}))
	wantState(t, file, state{Epoch: 8})
}

func FuzzLoad(f *testing.F) {
	content, err := os.ReadFile(frozen.Path)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(content)
	f.Fuzz(func(t *testing.T, changed []byte) {
		file := File{Path: filepath.Join(t.TempDir(), "state"), Format: "sample", Version: 1}
		check(t, os.WriteFile(file.Path, changed, 0o600))
		if err := file.Load(new(state)); errors.Is(err, ErrCorrupt) == slices.Equal(changed, content) {
			t.Errorf("got %v", err)
		}
	})
}
