package wire

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
)

// taUUIDs has every UUID under which a TA was released. Each gives a board another device key.
var taUUIDs = []string{Core.UUID(), Lua.UUID()}

// DeviceKey derives the device key from a device secret, as the TA does.
func DeviceKey(secret [32]byte) *Secret {
	return SecretFromSeed([32]byte(must(hkdf.Key(sha256.New, secret[:], nil, "tidelock/1 device", 32))))
}

// PublicDeviceKeys are the device keys of an all-zero hardware unique key, which OP-TEE uses on QEMU and wherever a port supplies none.
var PublicDeviceKeys = sync.OnceValue(func() (keys []*Secret) {
	for _, uuid := range taUUIDs {
		keys = append(keys, DeviceKey(secretOfZeroKey(uuid)))
	}
	return keys
})

// PubliclyKnown reports whether this is the fingerprint of one of the PublicDeviceKeys. False proves nothing.
func PubliclyKnown(fingerprint string) bool {
	return slices.ContainsFunc(PublicDeviceKeys(), func(key *Secret) bool { return key.Public().Fingerprint() == fingerprint })
}

// secretOfZeroKey follows OP-TEE's huk_subkey_derive. HMAC pads its key with zeros, so the hardware key's length does not matter.
func secretOfZeroKey(uuid string) [32]byte {
	id := must(hex.DecodeString(strings.ReplaceAll(uuid, "-", "")))
	for _, number := range [][]byte{id[:4], id[4:6], id[6:8]} {
		slices.Reverse(number) // as a TEE_UUID lies in memory
	}
	usageUniqueTA := []byte{3, 0, 0, 0}
	mac := hmac.New(sha256.New, nil)
	mac.Write(slices.Concat(usageUniqueTA, id, []byte("tidelock/1 device secret")))
	return [32]byte(mac.Sum(nil))
}
