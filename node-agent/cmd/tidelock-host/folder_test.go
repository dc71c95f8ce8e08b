package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const agent, earlier = 65532, 1000

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// handOverAsInThePod calls handOver on a thread that has no capability but CAP_CHOWN.
func handOverAsInThePod(t *testing.T, folder string) error {
	if os.Getuid() != 0 {
		t.Skip("giving files away takes root")
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so the thread ends with this goroutine
		only := [2]unix.CapUserData{{Effective: 1 << unix.CAP_CHOWN, Permitted: 1 << unix.CAP_CHOWN}}
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &only[0])
		if err == nil {
			err = handOver(folder, agent)
		}
		result <- err
	}()
	return <-result
}

func expect(t *testing.T, path string, owner uint32, mode os.FileMode) {
	t.Helper()
	info, err := os.Lstat(path)
	check(t, err)
	if got := info.Sys().(*syscall.Stat_t).Uid; got != owner || info.Mode().Perm() != mode {
		t.Errorf("%s has the owner %d and the mode %v", path, got, info.Mode())
	}
}

func TestAFolderThatTheKubeletMadeBecomesTheAgents(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "tidelock")
	check(t, os.Mkdir(folder, 0o755))
	for range 2 { // as when the pod restarts, and can no longer look inside
		check(t, handOverAsInThePod(t, folder))
		expect(t, folder, agent, 0o700)
	}
}

func TestAnEarlierAgentsStateIsKeptAndItsLinksAreNotFollowed(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("giving files away takes root")
	}
	outside := t.TempDir()
	folder, other := filepath.Join(outside, "tidelock"), filepath.Join(outside, "other")
	instance := filepath.Join(folder, "instance")
	checkpoint := filepath.Join(instance, "checkpoint")
	check(t, os.MkdirAll(instance, 0o700))
	check(t, os.WriteFile(checkpoint, nil, 0o600))
	check(t, os.WriteFile(other, nil, 0o600))
	check(t, os.Symlink(other, filepath.Join(folder, "to-file")))
	check(t, os.Symlink("..", filepath.Join(folder, "to-folder")))
	for _, path := range []string{checkpoint, instance, folder} {
		check(t, os.Chown(path, earlier, earlier))
	}
	check(t, handOverAsInThePod(t, folder))
	expect(t, folder, agent, 0o700)
	expect(t, instance, agent, 0o700)
	expect(t, checkpoint, agent, 0o600)
	expect(t, other, 0, 0o600)
}

func TestAFolderThatNoAgentMadeIsRefused(t *testing.T) {
	for name, want := range map[string]string{"lib": `must contain "tidelock"`, "tidelock": "folders deep"} {
		folder := filepath.Join(t.TempDir(), name)
		check(t, os.MkdirAll(filepath.Join(folder, strings.Repeat("a/", maxDepth+1)), 0o700))
		if err := handOverAsInThePod(t, folder); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
		expect(t, folder, 0, 0o700)
	}
}
