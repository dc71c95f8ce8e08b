package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

const maxDepth = 16

// handOver makes a folder private to owner, with whatever an agent under another user has left in it.
// It takes CAP_CHOWN, and no other capability.
func handOver(folder string, owner int) error {
	// A slip such as /var/lib must not give the node's own files away.
	if !strings.Contains(filepath.Base(folder), "tidelock") {
		return errors.New("the folder and all in it would change hands, so its name must contain \"tidelock\"")
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(folder)
	if err != nil {
		return err
	}
	// The folder itself changes hands last, so its owner says whether the work is done.
	if int(info.Sys().(*syscall.Stat_t).Uid) == owner {
		return nil
	}
	if err := os.Chown(folder, os.Getuid(), -1); err != nil {
		return fmt.Errorf("%w: run as root, with CAP_CHOWN", err)
	}
	if err := os.Chmod(folder, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder) // from which no link leads out
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return giveTree(root, ".", owner, 0)
}

func giveTree(root *os.Root, folder string, owner, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("%s is more than %d folders deep, so no agent made it: move it away", folder, maxDepth)
	}
	entries, err := fs.ReadDir(root.FS(), folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		if !entry.IsDir() {
			err = root.Lchown(name, owner, owner)
		} else if err = root.Lchown(name, os.Getuid(), -1); err == nil { // owning a folder is what lets us read it
			err = giveTree(root, name, owner, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return root.Lchown(folder, owner, owner)
}
