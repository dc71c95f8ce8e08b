package keyfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"tidelock.dev/tidelock/wire"
)

var (
	key                    = wire.SecretFromSeed([32]byte{1})
	secretText, publicText = strings.TrimSpace(string(key.Export())), key.Public().String()
)

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "my key.txt")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func utf16(order unicode.Endianness) func(string) string {
	return func(line string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(line + "\r\n")
		return encoded
	}
}

func TestKeysReadHoweverTheyWereSaved(t *testing.T) {
	for name, save := range map[string]func(line string) string{
		"with no line end":            func(line string) string { return line },
		"with LF":                     func(line string) string { return line + "\n" },
		"with CRLF":                   func(line string) string { return line + "\r\n" },
		"among blank lines":           func(line string) string { return "\n \t" + line + " \n\n" },
		"wrapped by a mail program":   func(line string) string { return line[:40] + "\r\n" + line[40:] },
		"with a byte order mark":      func(line string) string { return "\ufeff" + line + "\r\n" },
		"in UTF-16, as by PowerShell": utf16(unicode.LittleEndian),
		"in big-endian UTF-16":        utf16(unicode.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			if secret, err := Secret(file(t, save(secretText))); err != nil || secret.Public() != key.Public() {
				t.Errorf("the private key is another, or: %v", err)
			}
			if public, err := Public(file(t, save(publicText))); err != nil || public != key.Public() {
				t.Errorf("the public key is %v: %v", public, err)
			}
		})
	}
}

func TestAPublicKeyMayBeGivenAsItself(t *testing.T) {
	if public, err := Public(publicText); err != nil || public != key.Public() {
		t.Errorf("got %v, %v", public, err)
	}
}

func TestAWrongFileIsNamedWithItsFault(t *testing.T) {
	secret := func(path string) error { _, err := Secret(path); return err }
	public := func(path string) error { _, err := Public(path); return err }
	for name, c := range map[string]struct {
		read          func(string) error
		path, message string
	}{
		"a public key for a private one": {secret, file(t, publicText), "the private one is needed"},
		"a private key for a public one": {public, file(t, secretText), "the public one is needed"},
		"an empty file":                  {secret, file(t, ""), "not a private key"},
		"two keys":                       {public, file(t, publicText+"\n"+publicText), "not a public key"},
		"a large file":                   {public, file(t, strings.Repeat("x", 1<<20)), "not a public key"},
		"a folder":                       {secret, t.TempDir(), "is a directory"},
	} {
		if err := c.read(c.path); err == nil || !strings.Contains(err.Error(), c.path) || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%s: got %v, want its path and %q", name, err, c.message)
		}
	}
	if err := secret(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

// Errors end up in logs.
func TestAPrivateKeyTypedInPlaceOfAPathIsNotRepeated(t *testing.T) {
	_, asSecret := Secret(secretText)
	_, asPublic := Public(secretText)
	for _, err := range []error{asSecret, asPublic} {
		if err == nil || strings.Contains(err.Error(), secretText) || !strings.Contains(err.Error(), "private key") {
			t.Errorf("got %v", err)
		}
	}
}
