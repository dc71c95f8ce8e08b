// Package statefile keeps a value in one file, so that a power cut leaves the old value or the new.
//
// A file is a line that names its format and version, the SHA-256 of the rest, and the value in gob.
// Gob skips fields that it does not know, so a release can add fields without a new version.
package statefile

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// ErrCorrupt is wrapped by the error for a file that was cut or damaged.
var ErrCorrupt = errors.New("the file is damaged")

// ErrLocked is wrapped by the error for a file that another holder has locked.
var ErrLocked = errors.New("it is locked")

// A File is the place of one value.
type File struct {
	Path string
	// Format names what the file holds, and Version its layout.
	Format  string
	Version int
}

func (f File) prefix() string { return "tidelock " + f.Format + " " }
func (f File) title() []byte  { return fmt.Appendf(nil, "%s%d\n", f.prefix(), f.Version) }

// Load reads the value. If there is none, the error wraps fs.ErrNotExist.
func (f File) Load(value any) error {
	content, err := os.ReadFile(f.Path)
	if err != nil {
		return err
	}
	title, rest, _ := bytes.Cut(content, []byte("\n"))
	if len(rest) < sha256.Size || sha256.Sum256(slices.Concat(title, rest[sha256.Size:])) != [sha256.Size]byte(rest) {
		return fmt.Errorf("reading %s: %w", f.Path, ErrCorrupt)
	}
	if !bytes.HasPrefix(content, f.title()) {
		return fmt.Errorf("reading %s: it holds %q, and this release reads %q", f.Path, title, bytes.TrimSpace(f.title()))
	}
	if err := gob.NewDecoder(bytes.NewReader(rest[sha256.Size:])).Decode(value); err != nil {
		return fmt.Errorf("reading %s: %w", f.Path, err)
	}
	return nil
}

// Save replaces the value, and returns once the disk has it.
func (f File) Save(value any) error {
	title := f.title()
	content := bytes.NewBuffer(append(title, make([]byte, sha256.Size)...))
	if err := gob.NewEncoder(content).Encode(value); err != nil {
		return fmt.Errorf("writing %s: %w", f.Path, err)
	}
	hash, rest := sha256.New(), content.Bytes()[len(title):]
	hash.Write(title[:len(title)-1])
	hash.Write(rest[sha256.Size:])
	copy(rest, hash.Sum(nil))

	if err := MakeFolder(filepath.Dir(f.Path)); err != nil {
		return err
	}
	next := f.Path + ".next"
	if err := synced(next, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, content.Bytes()); err != nil {
		_ = os.Remove(next) // on a full disk, it would hold what room there was
		return err
	}
	if err := os.Rename(next, f.Path); err != nil {
		return err
	}
	return synced(filepath.Dir(f.Path), os.O_RDONLY, nil)
}

// Lock keeps others from locking the file until the result is closed. It locks PATH.lock, since Save replaces PATH.
func (f File) Lock() (*os.File, error) {
	if err := MakeFolder(filepath.Dir(f.Path)); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(f.Path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrLocked, err), lock.Close())
	}
	return lock, nil
}

// Remove deletes the file if there is one, and returns once a power cut cannot bring it back.
func (f File) Remove() error {
	if err := os.Remove(f.Path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return synced(filepath.Dir(f.Path), os.O_RDONLY, nil)
}

// MakeFolder is os.MkdirAll, with each new folder's name on the disk before anything relies on it.
func MakeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return synced(filepath.Dir(path), os.O_RDONLY, nil)
}

func synced(path string, flags int, content []byte) error {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	if content != nil {
		_, err = file.Write(content)
	}
	return errors.Join(err, file.Sync(), file.Close())
}
