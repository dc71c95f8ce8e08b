package acknowledge

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/view/viewtest"
)

// No operator runs here. e2e/fleet has the command with one.
func TestItAsksOnlyForWhatItShows(t *testing.T) {
	cluster, p := viewtest.Start(t), viewtest.Pipeline("climate", "Verified")
	viewtest.Store(t, cluster.Client, p)
	a, b := viewtest.Instance(p, "a", "Verified", "Verified"), viewtest.Instance(p, "b", "Verified", "Verified")
	lost := v1alpha1.Finding{Reason: "FramesLost", Message: "lost\x1b[2J\nAcknowledged."}
	a.Status.Open, b.Status.Open = viewtest.Open(2, lost, lost, lost, v1alpha1.Finding{Reason: "FrameMissing"}), viewtest.Open(0, lost)
	a.Status.Open.Findings = slices.Delete(a.Status.Open.Findings, 1, 3)
	viewtest.Store(t, cluster.Client, a, b, viewtest.Instance(p, "c", "Verified", "Verified"))
	twin, ward := viewtest.Relay("climate", "Verified"), viewtest.Relay("ward", "Verified")
	viewtest.Store(t, cluster.Client, twin, ward)
	for _, relay := range []*v1alpha1.StreamRelay{twin, ward} {
		i := viewtest.Instance(relay, "a", "Verified", "Verified")
		i.Status.Open = viewtest.Open(0, v1alpha1.Finding{Reason: "MessagesMissing"})
		viewtest.Store(t, cluster.Client, i)
	}

	const first = "climate@a, open findings: 4 (1 incorrect)\n  3. Partial, FramesLost: lost\ufffd[2J\ufffdAcknowledged.\n"
	for _, test := range []struct {
		args, says, asks string
		status           int
	}{
		{"climate@a", first + "  (2 more, which the status does not list)\n  6. Incorrect, FrameMissing: \nnothing was acknowledged: to acknowledge these, add --through 6", "", 2},
		{"climate", "add --all", "", 2},
		{"climate@a --through 4 --note seen", first + "  (1 more, which the status does not list)\n  This leaves 2 open.\nAsked", "{climate.a 4 seen}", 0},
		{"climate --all", "climate@b, open findings: 1\n", "{climate.a 6 }{climate.b 1 }", 0},
		{"climate@b --all --timeout 300ms", "stands: check that the operator runs", "{climate.b 1 }", 1},
		{"relay/climate --all", "relay/climate@a, open findings: 1\n", "{relay.climate.a 1 }", 0},
		{"ward@a --through 1", "1. Partial, MessagesMissing", "{relay.ward.a 1 }", 0},
		{"climate@a --through 2", "Nothing of climate@a is left", "", 0},
		{"climate@c --all", "Nothing of climate@c is left", "", 0},
		{"climate@a --through 7", "has no finding 7", "", 2},
		{"climate@a --through 0", "start at 1", "", 2},
		{"climate --through 1", "needs PIPELINE@NODE", "", 2},
		{"climate@d --all", "has no instance on node d", "", 2},
		{"weather --all", "has no pipeline weather", "", 2},
		{"node/a --all", "is neither", "", 2},
		{"climate@a --all --note " + strings.Repeat("é", 513), "512 characters", "", 2},
		{"climate@a --all --as nobody", "forbidden", "", 1},
	} {
		var stdout bytes.Buffer
		cmd := Command()
		cmd.SilenceUsage = true
		cmd.SetOut(&stdout)
		cmd.SetErr(io.Discard)
		cmd.SetArgs(append([]string{"-n", viewtest.Namespace, "--kubeconfig", cluster.Kubeconfig, "--timeout", "0"}, strings.Fields(test.args)...))
		err := cmd.ExecuteContext(t.Context())
		if got := fmt.Sprint(stdout.String(), err); !strings.Contains(got, test.says) || exit.Status(err) != test.status {
			t.Errorf("acknowledge %.50s exits with %d, and says:\n%s", test.args, exit.Status(err), got)
		}

		var made v1alpha1.AcknowledgementList
		if err := cluster.Client.List(t.Context(), &made); err != nil {
			t.Fatal(err)
		}
		asks := ""
		for _, item := range made.Items {
			asks += fmt.Sprint(item.Spec)
		}
		if asks != test.asks {
			t.Errorf("acknowledge %.50s asks for %q, and should for %q", test.args, asks, test.asks)
		}
		if err := cluster.Client.DeleteAllOf(t.Context(), &v1alpha1.Acknowledgement{}, client.InNamespace(viewtest.Namespace)); err != nil {
			t.Fatal(err)
		}
	}
}
