package charts

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// A cluster is an API server that has never heard of Tidelock. No pod runs in it.
type cluster struct{ *workspace }

func newCluster(t *testing.T) cluster {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Fatal("KUBEBUILDER_ASSETS is unset: use `make test`, or export KUBEBUILDER_ASSETS=$(scripts/envtest.sh)")
	}
	log.SetLogger(logr.Discard())
	environment := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute}
	// No controller is there to release a claim, so the finalizer would make a deleted one look kept.
	environment.ControlPlane.GetAPIServer().Configure().Append("disable-admission-plugins", "StorageObjectInUseProtection")
	_, err := environment.Start()
	check(t, err)
	t.Cleanup(func() { check(t, environment.Stop()) })
	c := cluster{newWorkspace(t)}
	check(t, os.WriteFile(c.path("kubeconfig"), environment.KubeConfig, 0o600))
	return c
}

func (c cluster) command(arguments ...string) *exec.Cmd {
	flags := []string{"--kubeconfig", c.path("kubeconfig"), "--cache-dir", c.path("cache")}
	return exec.Command(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"), append(flags, arguments...)...)
}

func (c cluster) kubectl(input string, arguments ...string) string {
	c.Helper()
	command := c.command(arguments...)
	command.Stdin = strings.NewReader(input)
	out, err := command.CombinedOutput()
	if err != nil {
		c.Fatalf("kubectl %v: %v: %s", arguments, err, out)
	}
	return string(out)
}

func (c cluster) get(object, path string) string {
	c.Helper()
	return c.kubectl("", "get", object, "--namespace", "edge", "-o", "jsonpath="+path)
}

func (c cluster) expect(object, path, want string) {
	c.Helper()
	if got := c.get(object, path); got != want {
		c.Errorf("%s has %s = %q, and should have %q", object, path, got, want)
	}
}

func (c cluster) upgrade(flags ...string) string {
	c.Helper()
	return c.helm(append([]string{"upgrade", "--install", "fleet", "./tidelock", "--namespace", "edge", "--create-namespace"}, flags...)...)
}

func TestLifeOfARelease(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const policy = "attestationpolicy/default"
	notes := c.upgrade("--set", "policy.quietAfter=7s", "--set", "policy.builds={"+strings.Repeat("a", 64)+"}")
	if !strings.Contains(notes, "SIMULATED, which protects nothing") || !strings.Contains(notes, "kubectl tidelock status") {
		t.Errorf("the notes are:\n%s", notes)
	}
	c.expect(policy, "{.spec.quietAfter} {.spec.backends}", `7s ["simulated"]`)
	if differences := c.kubectl("", "diff", "--server-side", "--force-conflicts", "-f", "../config/crd/bases"); differences != "" {
		t.Errorf("the chart's CRDs are not those of config/crd:\n%s", differences)
	}
	c.checkRights()
	uid := c.get(policy, "{.metadata.uid}")

	// An upgrade changes the policy and the CRDs in place, and makes room for the nodes that are offline.
	c.kubectl(`{"apiVersion": "v1", "kind": "List", "items": [
		{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "up"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}},
		{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "away"}, "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
		{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "new"}}]}`, "create", "-f", "-")
	crd := c.path("tidelock/generated/crds/tidelock.dev_securenodes.yaml")
	check(t, os.WriteFile(crd, []byte(strings.Replace(string(must(os.ReadFile(crd))), "name: Age", "name: Since", 1)), 0o600))
	c.upgrade("--set", "agent.maxUnavailable=1")
	c.expect(policy, "{.metadata.uid} {.spec.quietAfter} {.spec.builds}", uid+" 30s ")
	c.expect("daemonset/tidelock-agent", "{.spec.updateStrategy.rollingUpdate.maxUnavailable}", "3")
	c.expect("crd/securenodes.tidelock.dev", `{..additionalPrinterColumns[?(@.name=="Since")].name}`, "Since")

	if _, err := c.try("install", "second", "./tidelock", "--namespace", "default"); err == nil || !strings.Contains(err.Error(), "cannot be imported") {
		t.Errorf("a second release got: %v", err)
	}
	c.helm("rollback", "fleet", "1", "--namespace", "edge")
	c.expect(policy, "{.spec.quietAfter}", "7s")

	kept := func() string {
		return c.get(policy, "{.metadata.uid}") + c.get("pvc/tidelock-nats", "{.metadata.uid}") + c.get("crd/streampipelines.tidelock.dev", "{.metadata.uid}")
	}
	before := kept()
	c.helm("uninstall", "fleet", "--namespace", "edge")
	c.expect("deployments,daemonsets,statefulsets,services,secrets", "{.items[*].metadata.name}", "")
	c.upgrade(variants["external"]...)
	if kept() != before {
		t.Error("the policy, the volume or the CRDs did not outlive the release")
	}
}

func (c cluster) checkRights() {
	for _, role := range []string{"view", "edit", "admin", "acknowledger", "approver"} {
		c.kubectl("", "create", "clusterrolebinding", "test-"+role, "--clusterrole", "tidelock-"+role, "--user", role)
	}
	c.kubectl("", "create", "rolebinding", "test-exporter", "--namespace", "edge", "--role", "tidelock-exporter", "--user", "exporter")
	const account = "system:serviceaccount:edge:tidelock-"
	rights := func(user string) string {
		return c.kubectl("", "auth", "can-i", "--list", "--namespace", "edge", "--as", user)
	}
	nobody := rights(account + "nobody")
	for _, component := range []string{"agent", "host", "verifier", "nats"} {
		if got := rights(account + component); got != nobody {
			c.Errorf("the %s has rights:\n%s", component, got)
		}
	}
	for _, each := range []struct{ user, action, want string }{
		{account + "operator", "get secret/tidelock-fleet-key", "yes"},
		{account + "operator", "list secrets", "no"},
		{account + "gate", "create tokenreviews", "yes"},
		{account + "gate", "get secret/tidelock-fleet-key", "no"},
		{"view", "create streampipelines", "no"},
		{"edit", "create streampipelines", "yes"},
		{"view", "list streamrelays", "yes"},
		{"view", "create streamrelays", "no"},
		{"edit", "create streamrelays", "yes"},
		{account + "operator", "update streamrelays --subresource status", "yes"},
		{"edit", "create streamclients", "no"},
		{"admin", "create streamclients", "yes"},
		{"admin", "patch securenodes", "no"},
		{"edit", "create acknowledgements", "no"},
		{"admin", "create acknowledgements", "yes"},
		{"acknowledger", "create acknowledgements", "yes"},
		{"acknowledger", "update acknowledgements --subresource status", "no"},
		{"acknowledger", "patch pipelineinstances", "no"},
		{"approver", "patch securenodes", "yes"},
		{"approver", "patch securenodes --subresource status", "no"},
		{"exporter", "create pods --subresource portforward", "yes"},
		{"exporter", "create pods --subresource exec", "no"},
		{"exporter", "get secret/tidelock-fleet-key", "no"},
	} {
		// "no" is also an exit status of 1.
		out, _ := c.command(append([]string{"auth", "can-i", "--namespace", "edge", "--as", each.user}, strings.Fields(each.action)...)...).Output()
		if got := strings.TrimSpace(string(out)); got != each.want {
			c.Errorf("can %s %s? %q", each.user, each.action, got)
		}
	}
}

// These are the commands of docs/chart.md, for a fleet that was set up with kustomize.
func TestTakingOverFromKustomize(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.kubectl("", "apply", "-k", "../config/default")
	c.kubectl("", "wait", "--for=condition=Established", "--timeout=2m", "crd", "--all")
	c.kubectl("", "apply", "-f", "../config/samples/streampipeline.yaml", "-f", "../config/samples/attestationpolicy.yaml")
	uids := func() string {
		return c.kubectl("", "get", "streampipelines,attestationpolicies", "-A", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	before := uids()
	install := append([]string{"install", "tidelock", "./tidelock", "--namespace", "tidelock-system", "--take-ownership", "--force-conflicts"},
		variants["everything"]...)
	if _, err := c.try(install...); err == nil || !strings.Contains(err.Error(), "set policy.create=false") {
		t.Fatalf("taking over the user's own policy got: %v", err)
	}
	c.helm(append(install, "--set", "policy.create=false")...)
	if after := uids(); after != before || len(strings.Fields(after)) != 2 {
		t.Errorf("the objects were %s, and are %s", before, after)
	}
	c.kubectl("", "delete", "attestationpolicy", "default")
	c.helm(append([]string{"upgrade", "tidelock", "./tidelock", "--namespace", "tidelock-system"}, variants["everything"]...)...)
	c.expect("attestationpolicy/default", "{.spec.backends} {.spec.measurements[0]} {.spec.devices[0]['node','hardware']}",
		`["optee"] `+strings.Repeat("c", 64)+" edge-1 true")
}
