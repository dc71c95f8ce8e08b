package kube

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"tidelock.dev/tidelock/cli/exit"
)

// Connect sends no request, so these clusters need not exist.
func TestConnect(t *testing.T) {
	const lab = `{clusters: [{name: c, cluster: {server: "https://lab.invalid"}}], contexts: [{name: lab, context: {cluster: c, namespace: plant}}]}`
	for name, test := range map[string]struct{ kubeconfig, flags, namespace, fault string }{
		"the context gives the namespace": {lab, "--context lab", "plant", ""},
		"the flag overrides it":           {lab, "--context lab -n other", "other", ""},
		"a wrong context is named":        {lab, "--context typo", "", `"typo"`},
		"no context is no cluster":        {lab, "", "", "no cluster is configured"},
		"nor is an empty file":            {"", "", "", "no cluster is configured"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("KUBERNETES_SERVICE_HOST", "")
			path, cmd := filepath.Join(t.TempDir(), "config"), &cobra.Command{}
			flags := AddFlags(cmd)
			if err := os.WriteFile(path, []byte("---\n"+test.kubeconfig), 0o600); err != nil {
				t.Fatal(err)
			}
			if err := cmd.ParseFlags(append(strings.Fields(test.flags), "--kubeconfig", path)); err != nil {
				t.Fatal(err)
			}
			_, namespace, err := flags.Connect()
			if namespace != test.namespace || test.fault != "" && (exit.Status(err) != 2 || !strings.Contains(err.Error(), test.fault)) {
				t.Errorf("got %q and %v", namespace, err)
			}
		})
	}
}
