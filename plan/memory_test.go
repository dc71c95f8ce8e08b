package plan_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestABudgetGoesInTheManifestAndNowhereElse(t *testing.T) {
	file := withSteps("filter: ok")
	without := compile(t, file)
	if manifest, err := json.Marshal(without.Manifest); err != nil || strings.Contains(string(manifest), "secure") {
		t.Errorf("a plan with no budget would get a new digest: %s, %v", manifest, err)
	}
	for size, want := range map[string]int{"768Ki": 768 << 10, "1.5Mi": 1536 << 10, "4M": 4_000_000, "64Gi": 64 << 30} {
		without.Manifest.SecureBytes = want
		if diff := cmp.Diff(without, compile(t, file+"  secureMemory: "+size)); diff != "" {
			t.Errorf("%s:\n%s", size, diff)
		}
	}
	var description strings.Builder
	if compile(t, file+"  secureMemory: 4096Ki").Describe(&description); !strings.Contains(description.String(), "secure memory:  4Mi\n") {
		t.Errorf("the description lacks the budget:\n%s", &description)
	}
	for size, want := range map[string]string{
		"767Ki": "from 768Ki to 64Gi", "999999999Gi": "from 768Ki to 64Gi", "4MB": "not a size", "4m": "not a size", "-4Mi": "not a size", "'1e999999999'": "not a size",
	} {
		refused(t, file+"  secureMemory: "+size, ":16: spec.secureMemory", want)
	}
}
