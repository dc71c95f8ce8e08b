package plan_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A pipeline whose program changes by one byte is a new computation, and loses its open windows.
func TestProgramsKeepTheirBytes(t *testing.T) {
	var frozen []struct{ Name, Digest, Spec string }
	if err := yaml.Unmarshal(must(os.ReadFile("testdata/programs.yaml")), &frozen); err != nil || len(frozen) == 0 {
		t.Fatalf("read %d programs: %v", len(frozen), err)
	}
	for _, program := range frozen {
		if got := fmt.Sprintf("%x", sha256.Sum256(compile(t, header+"  "+strings.ReplaceAll(program.Spec, "\n", "\n  ")).Program.Encode())); got != program.Digest {
			t.Errorf("%s: the digest is %s, and was %s", program.Name, got, program.Digest)
		}
	}
}
