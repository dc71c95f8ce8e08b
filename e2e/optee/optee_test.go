//go:build optee

package optee

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

const backend = wire.OPTEE

var device = tee.OPTEE{}

// The guest's hardware key is all zeros, so its device key can be worked out as OP-TEE and the TA do.
func TestTheDeviceKeyComesFromTheHardwareKey(t *testing.T) {
	id := must(hex.DecodeString(strings.ReplaceAll(strings.TrimSuffix(filepath.Base(installedTA), ".ta"), "-", "")))(t)
	for _, number := range [][]byte{id[:4], id[4:6], id[6:8]} {
		slices.Reverse(number) // as the UUID lies in memory
	}
	usageUniqueTA := []byte{3, 0, 0, 0}
	secret := hmac.New(sha256.New, make([]byte, 16))
	secret.Write(slices.Concat(usageUniqueTA, id, []byte("tidelock/1 device secret")))
	seed := must(hkdf.Key(sha256.New, secret.Sum(nil), nil, "tidelock/1 device", 32))(t)
	if got, want := attest(t, wire.Nonce{}).Device, wire.SecretFromSeed([32]byte(seed)).Public(); got != want {
		t.Errorf("the device key is %v, want %v", got, want)
	}
}

var installedTA = "/lib/optee_armtz/" + wire.Core.UUID() + ".ta"

func TestAFailedStartSaysWhatToDo(t *testing.T) {
	installed := installedTA
	signed := must(os.ReadFile(installed))(t)
	install := func(ta []byte) error { return os.WriteFile(installed, ta, 0o644) }
	for name, test := range map[string]struct {
		path  string
		spoil func() error
		want  string
	}{
		"there is no device":   {path: "/dev/tee7", want: "use a node that boots OP-TEE"},
		"the device is no TEE": {path: "/dev/null", want: "is not a device of OP-TEE"},
		"the TA is missing":    {spoil: func() error { return os.Remove(installed) }, want: "install it on the host as " + installed},
		"the TA was altered":   {spoil: func() error { return install(flipped(signed, len(signed)/2)) }, want: "refused the signature"},
	} {
		t.Run(name, func(t *testing.T) {
			if test.spoil != nil {
				t.Cleanup(func() { must(0, install(signed))(t) })
				must(0, test.spoil())(t)
			}
			if _, err := (tee.OPTEE{Path: test.path}).Start(); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error that says %q", err, test.want)
			}
		})
	}
}
