package wire

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"

	"github.com/google/go-cmp/cmp"
)

const vectorFolder = "testdata/v1"

// vectorLines holds the lines of every file of vectors. Their names are unique across the files.
var vectorLines = sync.OnceValue(func() map[string]string {
	lines := map[string]string{}
	for _, path := range must(filepath.Glob("testdata/v*/*.txt")) {
		for line := range strings.Lines(string(must(os.ReadFile(path)))) {
			if name, value, ok := strings.Cut(strings.TrimSpace(line), " "); ok && name[0] != '#' {
				lines[name] = value
			}
		}
	}
	return lines
})

// vector returns a copy of some frozen bytes.
func vector(t testing.TB, name string) []byte {
	t.Helper()
	document, err := hex.DecodeString(vectorLines()[name])
	if err != nil || len(document) == 0 {
		t.Fatalf("%s has no bytes named %q (%v)", vectorFolder, name, err)
	}
	return document
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t testing.TB, err error, message string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("got the error %v, want one that says %q", err, message)
	}
}

// counting returns the bytes first, first+1 and so on.
func counting(first byte) (bytes [32]byte) {
	for i := range bytes {
		bytes[i] = first + byte(i)
	}
	return bytes
}

func countingID(first byte) ID {
	bytes := counting(first)
	return ID(bytes[:])
}

var (
	fleetKey, senderKey, readerKey1, readerKey2 = SecretFromSeed(counting(0x00)), SecretFromSeed(counting(0x20)),
		SecretFromSeed(counting(0x40)), SecretFromSeed(counting(0x60))

	// Only a TA derives these two. Doing so here as well holds it to the specification.
	deviceSecret = counting(0x80)
	deviceKey    = keyOfDevice("tidelock/1 device")
	instanceKey  = keyOfDevice("tidelock/1 instance" + string(slices.Concat(
		fleetKey.public.Sign[:], fleetKey.public.Seal[:], hash(sampleInstance.Node), hash(sampleInstance.UID))))

	sampleKeys = map[string]*Secret{
		"fleet": fleetKey, "sender": senderKey, "reader-1": readerKey1, "reader-2": readerKey2, "device": deviceKey, "instance": instanceKey,
	}
)

func keyOfDevice(info string) *Secret {
	return SecretFromSeed([32]byte(must(hkdf.Key(sha256.New, deviceSecret[:], nil, info, 32))))
}

func hash(text string) []byte {
	digest := sha256.Sum256([]byte(text))
	return digest[:]
}

func keyLines() map[string]string {
	lines := map[string]string{"device-secret": hex.EncodeToString(deviceSecret[:])}
	for name, key := range sampleKeys {
		lines[name+".seed"] = hex.EncodeToString(key.seed[:])
		lines[name+".points"] = hex.EncodeToString(slices.Concat(key.public.Sign[:], key.public.Seal[:]))
		lines[name+".secret"] = strings.TrimSuffix(string(key.Export()), "\n")
		lines[name+".public"] = key.Public().String()
		lines[name+".fingerprint"] = key.Public().Fingerprint()
	}
	return lines
}

func TestWriteVectors(t *testing.T) {
	if os.Getenv("TIDELOCK_VECTORS") != "write" {
		t.Skip("the vectors are frozen; testdata/README.md says how to write them")
	}
	cryptotest.SetGlobalRandom(t, 1)
	session := must(NewSession(sampleHello(), senderKey, instanceKey.Public()))
	inputs := map[string][]byte{
		"hello":          session.Hello,
		"plan-folds":     must(foldsPlan().Sign(fleetKey)),
		"plan-ops":       must(opsPlan().Sign(fleetKey)),
		"request-attest": sampleAttestRequest(),
	}
	inputs["request-open"] = OpenRequest(fleetKey.Public(), sampleBudget, inputs["plan-folds"])
	for _, frame := range sampleFrames {
		inputs[frame.name] = frame.seal(session)
	}

	documents := map[string][]byte{}
	for _, sample := range sampleStatements {
		documents[sample.name] = Sign(sample.signer, sample.statement)
	}
	for name, control := range sampleControls {
		documents[name] = control.Encode()
	}
	documents["failure"] = sampleFailure.Encode()
	documents["bundle"], _ = EncodeBundle([][]byte{inputs["plan-folds"], documents["certificate"]})

	writeVectors(t, "keys.txt", "%s", keyLines())
	writeVectors(t, "inputs.txt", "%x", inputs)
	writeVectors(t, "documents.txt", "%x", documents)
}

func writeVectors[T any](t *testing.T, file, verb string, values map[string]T) {
	text := []byte("# Frozen. See ../README.md.\n")
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text = fmt.Appendf(text, "%s "+verb+"\n", name, values[name])
	}
	if err := os.WriteFile(filepath.Join(vectorFolder, file), text, 0o644); err != nil {
		t.Fatal(err)
	}
}
