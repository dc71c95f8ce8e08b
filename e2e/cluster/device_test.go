package cluster

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tidelock.dev/tidelock/wire"
)

const (
	// The lab's nodes share the host's /dev, and have no /lib of their own.
	standIn  = "/run/stand-in"
	taFolder = "/var/lib/optee_armtz"
	// The numbers of /dev/full, which opens, and knows no ioctl.
	standInMajor, standInMinor = "1", "7"
)

// This leaves the release set for OP-TEE, so no step that needs an agent can follow.
func kubeletHandsOverTheDevice(r *rig) {
	node, ta := r.edges[0], os.Getenv("E2E_TA")
	r.lab("on", node, "mknod", "--mode=600", standIn, "c", standInMajor, standInMinor)
	r.run("kubectl", "-n", system, "create", "configmap", "tidelock-ta", "--from-file", ta)
	simulated := r.agentOn(node).UID
	r.run("helm", "upgrade", "tidelock", "charts/tidelock", "-n", system, "--reset-then-reuse-values", "--set",
		`agent.tee=optee,agent.nodeSelector.kubernetes\.io/hostname=`+node+",host.device="+standIn+",host.ta.dir="+taFolder)

	agent := r.awaitAgentWithDevice(node, simulated)
	if installed := r.lab("on", node, "cat", filepath.Join(taFolder, filepath.Base(ta))); installed != r.read(ta) {
		r.Fatalf("the node's TA has %d bytes, and is not %s", len(installed), ta)
	}
	// The large TA can follow later, with no restart. A kubelet that starts renews its volumes at once.
	lua := filepath.Join(filepath.Dir(ta), wire.Lua.UUID()+".ta")
	r.run("kubectl", "-n", system, "create", "configmap", "tidelock-ta-lua", "--from-file", lua)
	if owner := r.lab("on", node, "stat", "--format=%u %a", standIn); owner != "0 600\n" {
		r.Fatalf("the host's device file now has the owner and mode %s", owner)
	}

	// Until the plugin has registered again, the kubelet admits no pod that asks for the device.
	r.lab("restart-kubelet", node)
	host := r.podOn("host", node)
	r.await("the plugin has registered again", func() error {
		log, err := r.try("", "kubectl", "-n", system, "logs", host.Name)
		return unless(strings.Count(log, "the kubelet has the device") >= 2, "its log is\n%s%v", log, err)
	})
	r.check(r.api.Delete(r.Context(), agent))
	r.awaitAgentWithDevice(node, agent.UID)
	if now := r.podOn("host", node); now.UID != host.UID || now.Status.ContainerStatuses[0].RestartCount > 0 {
		r.Fatal("tidelock-host did not outlast the kubelet")
	}
	r.await("the TA with Lua is installed", func() error {
		installed, err := r.try("", os.Getenv("E2E_LAB"), "on", node, "cat", filepath.Join(taFolder, filepath.Base(lua)))
		return unless(installed == r.read(lua), "the node's copy has %d bytes (%v)", len(installed), err)
	})
}

// awaitAgentWithDevice waits for a new agent to exit, saying what it can learn only from a device that it has opened.
func (r *rig) awaitAgentWithDevice(node string, old types.UID) (agent *corev1.Pod) {
	r.Helper()
	var exit *corev1.ContainerStateTerminated
	r.await("a new agent has tried the device", func() error {
		for _, pod := range r.pods("agent") {
			for _, status := range pod.Status.ContainerStatuses {
				if pod.Spec.NodeName == node && pod.UID != old && status.LastTerminationState.Terminated != nil {
					agent, exit = &pod, status.LastTerminationState.Terminated
				}
			}
		}
		return unless(exit != nil, "none has exited")
	})
	if exit.ExitCode != 1 || !strings.Contains(exit.Message, "/dev/tee0 is not a device of OP-TEE") || strings.Contains(exit.Message, "simulated") {
		r.Fatalf("the agent exited with %d, and said:\n%s", exit.ExitCode, exit.Message)
	}
	r.expectUnprivileged(agent)
	r.expectNoSecret(agent)
	r.expectDeviceRule(agent)
	return agent
}

// Runtimes let every container open /dev/full. A real TEE needs this rule too.
func (r *rig) expectDeviceRule(agent *corev1.Pod) {
	type rule struct {
		Allow        bool
		Major, Minor json.Number
		Access       string
	}
	var container struct {
		Linux struct{ Resources struct{ Devices []rule } }
	}
	r.await("the runtime shows the agent's container", func() error { // the kubelet keeps only the last that exited
		id := strings.TrimPrefix(get[corev1.Pod](r, system, agent.Name).Status.ContainerStatuses[0].ContainerID, "containerd://")
		spec, err := r.try("", os.Getenv("E2E_LAB"), "on", agent.Spec.NodeName, "ctr", "-n", "k8s.io", "containers", "info", "--spec", id)
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(spec), &container)
	})
	if rules := container.Linux.Resources.Devices; !slices.Contains(rules, rule{true, standInMajor, standInMinor, "rw"}) {
		r.Fatalf("the agent's container has the device rules %+v", rules)
	}
}
