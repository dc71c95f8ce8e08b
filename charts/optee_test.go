package charts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

// mountsOf returns what a pod has at each path, leaving out the projected volume of its token.
func mountsOf(pod corev1.PodSpec) map[string]string {
	sources := map[string]string{}
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			sources[volume.Name] = volume.HostPath.Path
		} else if volume.Name == "signed" {
			for _, source := range volume.Projected.Sources {
				sources[volume.Name] += "ConfigMap " + source.ConfigMap.Name
				if optional := source.ConfigMap.Optional; optional != nil && *optional {
					sources[volume.Name] += "?"
				}
				sources[volume.Name] += ";"
			}
		}
	}
	mounts := map[string]string{}
	for _, mount := range pod.Containers[0].VolumeMounts {
		if source := sources[mount.Name]; source != "" {
			mounts[mount.MountPath] = source
		}
	}
	return mounts
}

func TestOnlyOPTEEBringsTheDeviceAndTheTA(t *testing.T) {
	const handOver = "--state-dir=/var/lib/tidelock --owner=65532"
	w := newWorkspace(t)
	for name, c := range map[string]struct {
		flags  []string
		args   string
		mounts map[string]string
		// devices is how many of tidelock.dev/tee the agent asks for.
		devices int64
	}{
		"the simulated TEE needs only the state folder": {nil, handOver, map[string]string{"/var/lib/tidelock": "/var/lib/tidelock"}, 0},
		"each path follows its value": {variants["everything"], handOver + " --device=/dev/tee0 --ta-from=/etc/tidelock/ta --ta-dir=/host/ta", map[string]string{
			"/var/lib/tidelock": "/data/tidelock", "/dev/tee0": "/dev/tee1", "/run/tidelock": "/run/tidelock",
			"/var/lib/kubelet/device-plugins": "/data/kubelet/device-plugins", "/etc/tidelock/ta": "ConfigMap signed;ConfigMap tidelock-ta-lua?;", "/host/ta": "/data/optee_armtz",
		}, 1},
		"the nodes' own image has the TA": {[]string{"--set", "agent.tee=optee,host.ta.configMap="}, handOver + " --device=/dev/tee0", map[string]string{
			"/var/lib/tidelock": "/var/lib/tidelock", "/dev/tee0": "/dev/tee0", "/run/tidelock": "/run/tidelock",
			"/var/lib/kubelet/device-plugins": "/var/lib/kubelet/device-plugins",
		}, 1},
	} {
		pods := w.render(c.flags...).pods()
		host, agent := pods["host"].Spec, pods["agent"].Spec
		if args := strings.Join(host.Containers[0].Args, " "); args != c.args {
			t.Errorf("%s: tidelock-host has %s", name, args)
		}
		if diff := cmp.Diff(c.mounts, mountsOf(host)); diff != "" {
			t.Errorf("%s: tidelock-host's mounts (-want +got):\n%s", name, diff)
		}
		if mounts := mountsOf(agent); len(mounts) != 1 {
			t.Errorf("%s: the agent should have only its state folder of the host, and has %v", name, mounts)
		}
		if devices := agent.Containers[0].Resources.Limits["tidelock.dev/tee"]; devices.Value() != c.devices {
			t.Errorf("%s: the agent asks for %v devices", name, &devices)
		}
	}
}

func TestThePolicyForbidsLuaOnlyIfAsked(t *testing.T) {
	w := newWorkspace(t)
	for _, forbid := range []bool{false, true} {
		policy := field[map[string]any](w.render("--set", fmt.Sprint("policy.forbidLua=", forbid))["AttestationPolicy/default"], "spec")
		if got, has := policy["forbidLua"]; has != forbid || has && got != true {
			t.Errorf("with forbidLua=%t, the policy is %v", forbid, policy)
		}
	}
}

func TestTheAgentKeepsTheUsersLimits(t *testing.T) {
	w := newWorkspace(t)
	for setting, want := range map[string]int{"host.enabled=true": 2, "host.enabled=false": 1} {
		pods := w.render("--set", "agent.tee=optee,agent.resources.limits.memory=1Gi,"+setting).pods()
		if limits := pods["agent"].Spec.Containers[0].Resources.Limits; len(limits) != want || limits.Memory().String() != "1Gi" {
			t.Errorf("with %s, the agent's limits are %v", setting, limits)
		}
	}
}

func TestTheNodesSecureMemoryIsTheAgentsDefaultUnlessGiven(t *testing.T) {
	w := newWorkspace(t)
	for _, size := range []string{"", "0", "28Mi"} {
		args := strings.Join(w.render("--set", "agent.nodeSecureMemory="+size).pods()["agent"].Spec.Containers[0].Args, " ")
		if given := strings.Contains(args, "--node-secure-memory="+size); given != (size != "") {
			t.Errorf("with %q, the agent has %s", size, args)
		}
	}
}
