package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
)

const (
	maxTABytes = 4 << 20
	// signedMagic starts OP-TEE's signed header.
	signedMagic = "HSTO"
)

// tee-supplicant finds a TA by this name alone.
var taName = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.ta$`)

// install copies the signed TAs of one folder to the one that the host's tee-supplicant loads from.
// It removes none, and writes only what has changed.
func install(from, to string) error {
	sources, err := filepath.Glob(filepath.Join(from, "*.ta"))
	if err == nil && len(sources) == 0 {
		return fmt.Errorf("%s holds no TA: give it the UUID.ta that make ta-optee has signed", from)
	}
	for _, source := range sources {
		err = errors.Join(err, installOne(source, filepath.Join(to, filepath.Base(source))))
	}
	return err
}

func installOne(source, target string) error {
	if !taName.MatchString(filepath.Base(source)) {
		return fmt.Errorf("%s must be named by its UUID, in lower case", source)
	}
	ta, err := readTA(source)
	if err != nil {
		return err
	}
	if installed, err := readTA(target); err == nil && bytes.Equal(installed, ta) {
		return nil
	}
	// A power cut must leave the old TA or the new one.
	next, err := os.OpenFile(target+".next", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = next.Write(ta)
	if err = errors.Join(err, next.Chmod(0o644), next.Sync(), next.Close()); err == nil {
		err = os.Rename(next.Name(), target)
	}
	if err == nil {
		slog.Info("installed a TA", "file", target, "bytes", len(ta))
	}
	return err
}

func readTA(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	ta, err := io.ReadAll(io.LimitReader(file, maxTABytes+1))
	if err == nil && (len(ta) > maxTABytes || !bytes.HasPrefix(ta, []byte(signedMagic))) {
		err = fmt.Errorf("%s is not a signed TA of at most %d MiB", path, maxTABytes>>20)
	}
	return ta, err
}
