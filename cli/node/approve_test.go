//go:build linux

package node

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/operator/operatortest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// terminal returns a pseudo-terminal on which this has been typed.
func terminal(t *testing.T, typed string) *os.File {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	must(t, err)
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
	_, err = keyboard.WriteString(typed)
	must(t, err)
	return tty
}

func TestApprove(t *testing.T) {
	cluster, err := operatortest.Start()
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	shown, other := "sha256:"+strings.Repeat("ab", 32), "sha256:"+strings.Repeat("cd", 32)

	t.Run("hardware and quotes", func(t *testing.T) { testTerms(t, cluster) })
	t.Run("the TA with Lua", func(t *testing.T) { testLua(t, cluster) })
	t.Run("a fleet", func(t *testing.T) { testAFleet(t, cluster) })
	t.Run("probes", func(t *testing.T) { testProbe(t, cluster) })
	for name, test := range map[string]struct {
		args, typed, before string
		status              int
		says, after         string
	}{
		"the key that was shown is approved":   {args: "edge --fingerprint " + shown, says: "only `hardware` protects", after: shown},
		"its case and prefix do not matter":    {args: "edge --fingerprint " + strings.Repeat("AB", 32), says: "approved", after: shown},
		"another key is refused":               {args: "edge --fingerprint " + other, status: 2, says: "nothing was approved"},
		"a part of the key is refused":         {args: "edge --fingerprint " + shown[:20], status: 2, says: "all 64"},
		"an empty flag is not an absent one":   {args: "edge --fingerprint=", typed: "y\n", status: 2, says: "all 64"},
		"an unknown node is named":             {args: "typo --fingerprint " + shown, status: 2, says: "node typo has shown no device key"},
		"a pipe gets the command, and no say":  {args: "edge", status: 2, says: "node approve edge --fingerprint " + shown + " --kubeconfig " + cluster.Kubeconfig},
		"a terminal may say yes":               {args: "edge", typed: "y\n", says: shown, after: shown},
		"its default is no":                    {args: "edge", typed: "\n", status: 1, says: "nothing was approved"},
		"a changed key is pointed out":         {args: "edge", typed: "n\n", before: other, status: 1, says: "CHANGED", after: other},
		"an approved key needs no second time": {args: "edge", before: shown, says: "already approved", after: shown},
	} {
		t.Run(name, func(t *testing.T) {
			node := &v1alpha1.SecureNode{Spec: v1alpha1.SecureNodeSpec{ApprovedFingerprint: test.before}}
			node.Name = "edge"
			must(t, cluster.Client.Create(t.Context(), node))
			defer func() { must(t, cluster.Client.Delete(t.Context(), node)) }()
			node.Status = v1alpha1.SecureNodeStatus{Fingerprint: shown, Backend: "\x1b[2J", Trust: v1alpha1.TrustSimulated}
			must(t, cluster.Client.Status().Update(t.Context(), node))

			status, text := run(t, cluster, "approve "+test.args, test.typed)

			must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(node), node))
			if status != test.status || !strings.Contains(text, test.says) || strings.Contains(text, "\x1b") || node.Spec.ApprovedFingerprint != test.after {
				t.Errorf("got status %d, approval %q and %q", status, node.Spec.ApprovedFingerprint, text)
			}
		})
	}
}

// run runs a command with a pipe for its input, unless something is typed.
func run(t *testing.T, cluster *operatortest.Cluster, args, typed string) (status int, output string) {
	var both bytes.Buffer
	var stdin io.Reader = strings.NewReader("y\n")
	if typed != "" {
		stdin = terminal(t, typed)
	}
	cmd := Command()
	cmd.SilenceUsage = true
	cmd.SetIn(stdin)
	cmd.SetOut(&both)
	cmd.SetErr(&both)
	cmd.SetArgs(append(strings.Fields(args), "--kubeconfig", cluster.Kubeconfig))
	return exit.Status(cmd.ExecuteContext(t.Context())), both.String()
}
