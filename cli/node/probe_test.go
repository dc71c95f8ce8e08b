//go:build linux

package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidelock.dev/tidelock/operator/operatortest"
)

// testProbe goes as far as it can without a kubelet.
func testProbe(t *testing.T, cluster *operatortest.Cluster) {
	t.Setenv("PATH", os.Getenv("KUBEBUILDER_ASSETS"))
	for _, at := range []struct{ namespace, node, component string }{
		{"default", "twice", "agent"}, {"kube-system", "twice", "agent"}, {"default", "bare", "host"},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: at.namespace, Name: at.component, Labels: map[string]string{
				"app.kubernetes.io/name": "tidelock", "app.kubernetes.io/component": at.component,
			}},
			Spec: corev1.PodSpec{NodeName: at.node, Containers: []corev1.Container{{Name: at.component, Image: "none", Args: []string{"--tee=optee"}}}},
		}
		must(t, cluster.Client.Create(t.Context(), pod))
		pod.Status.Phase = corev1.PodRunning
		must(t, cluster.Client.Status().Update(t.Context(), pod))
	}
	for args, want := range map[string]struct {
		status int
		says   string
	}{
		"--duration 1s":         {0, "inside over outside"},
		"--duration 1s -o json": {0, `{"version":1,"tee":"simulated","switch_microseconds":{"median":`},
		"--duration 2m":         {2, "from 1s to 1m"},
		"--tee sgx":             {2, "simulated or optee"},
		"-o yaml":               {2, "table or json"},
		"a b":                   {2, "the name of one node"},
		"a --tee optee":         {2, "its agent's back end"},
		"bare":                  {1, "runs no agent pod"},
		"twice":                 {2, "namespaces default and kube-system"},
		"twice -n kube-system":  {1, `"twice" not found`}, // from the API server, through the real kubectl
	} {
		if status, output := run(t, cluster, "probe "+args, ""); status != want.status || !strings.Contains(output, want.says) {
			t.Errorf("%s: got status %d and %q", args, status, output)
		}
	}
	testANodesAnswers(t, cluster)
}

// A script stands in for kubectl, and so for all that a node can say.
func testANodesAnswers(t *testing.T, cluster *operatortest.Cluster) {
	folder := t.TempDir()
	t.Setenv("PATH", folder)
	const args = "probe twice -n default --duration 3s --as admin --as-group system:masters --as-group a,b"
	if status, output := run(t, cluster, args, ""); status != 1 || !strings.Contains(output, "this takes kubectl") {
		t.Errorf("with no kubectl: got status %d and %q", status, output)
	}
	const report = `{"version":1,"tee":"optee","switch_microseconds":{"median":12.5}}`
	for script, want := range map[string]struct {
		status int
		says   string
	}{
		"echo '" + report + "'":                {0, "12.5 µs"},
		`echo '{"version":2,"tee":"optee"}'`:   {1, "no report of version 1"},
		`echo '{"version":1,"tee":"\033[2J"}'`: {1, "no report of version 1"},
		`printf 'bad\033[2J' >&2; exit 1`:      {1, "bad\ufffd[2J"},
		"while echo more; do :; done":          {1, "in pod default/agent"},
		`echo "$*" >&2; exit 1`: {1, "exec --as=admin --as-group=system:masters --as-group=a,b --kubeconfig=" + cluster.Kubeconfig +
			" --namespace=default agent --namespace=default --container=agent -- /usr/bin/tidelock-agent probe --tee=optee --duration=3s"},
	} {
		must(t, os.WriteFile(filepath.Join(folder, "kubectl"), []byte("#!/bin/sh\n"+script), 0o755))
		status, output := run(t, cluster, args, "")
		if status != want.status || !strings.Contains(output, want.says) || strings.Contains(output, "\x1b") {
			t.Errorf("%s: got status %d and %q", script, status, output)
		}
	}
}
