// Package keyfile reads the keys that users name on command lines.
package keyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/nats-io/nkeys"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tidelock.dev/tidelock/wire"
)

const maxBytes = 4096

// ErrPEM is wrapped by Secret's error for a file that is meant for TLS.
var ErrPEM = errors.New("this is a PEM file, and not a private key of tidelock client new")

// Secret reads a private key from a file.
func Secret(path string) (*wire.Secret, error) {
	text, err := read(path)
	if err != nil {
		return nil, err
	}
	secret, err := wire.ParseSecret(text)
	if bytes.Contains(text, []byte("-----BEGIN ")) {
		err = ErrPEM
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return secret, nil
}

// Public reads a public key that is given as itself, or as the path of a file.
func Public(keyOrPath string) (wire.Public, error) {
	if strings.HasPrefix(keyOrPath, "tl1:") {
		return wire.ParsePublic(keyOrPath)
	}
	text, err := read(keyOrPath)
	if err != nil {
		return wire.Public{}, err
	}
	public, err := wire.ParsePublic(string(text))
	if err != nil {
		return wire.Public{}, fmt.Errorf("%s: %w", keyOrPath, err)
	}
	return public, nil
}

// NKey reads a NATS key from a file.
func NKey(path string) (nkeys.KeyPair, error) {
	text, err := read(path)
	if err != nil {
		return nil, err
	}
	pair, err := nkeys.ParseDecoratedNKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return pair, nil
}

func read(path string) ([]byte, error) {
	// The error of os.Open would copy the key into a log.
	if _, err := wire.ParseSecret([]byte(path)); err == nil {
		return nil, errors.New("a private key was given where the path of a key file is needed")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(transform.NewReader(io.LimitReader(file, maxBytes), unicode.BOMOverride(transform.Nop)))
}
