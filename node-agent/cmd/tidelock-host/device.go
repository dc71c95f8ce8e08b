package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// twin makes another file for a device, which owner may open, and returns its path. A runtime gives
// a container's device the owner and mode of the host's file, and the host's own must stay as it is.
// It takes CAP_MKNOD and CAP_CHOWN.
func twin(device, folder string, owner int) (string, error) {
	var original unix.Stat_t
	if err := unix.Stat(device, &original); err != nil {
		return "", fmt.Errorf("%s: %w", device, err)
	}
	if original.Mode&unix.S_IFMT != unix.S_IFCHR {
		return "", fmt.Errorf("%s is not a character device", device)
	}
	// Nobody on the host who has the owner's number can then reach the file.
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o700)); err != nil {
		return "", err
	}
	path := filepath.Join(folder, "tee0")
	next := path + ".next"
	if err := os.Remove(next); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if err := unix.Mknod(next, unix.S_IFCHR|0o600, int(original.Rdev)); err != nil {
		return "", fmt.Errorf("making %s, which takes CAP_MKNOD: %w", next, err)
	}
	if err := os.Chown(next, owner, owner); err != nil {
		return "", err
	}
	return path, os.Rename(next, path)
}
