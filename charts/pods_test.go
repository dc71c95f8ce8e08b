package charts

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

// secretsOf lists what a pod's kubelet is given, as "secret/key".
func secretsOf(pod corev1.PodSpec) (keys []string) {
	for _, volume := range pod.Volumes {
		if volume.Secret != nil {
			keys = append(keys, volume.Secret.SecretName)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if secret := source.Secret; secret != nil && secret.Items == nil {
				keys = append(keys, secret.Name)
			} else if secret != nil {
				for _, item := range secret.Items {
					keys = append(keys, secret.Name+"/"+item.Key)
				}
			}
		}
	}
	for _, container := range pod.Containers {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				keys = append(keys, from.SecretKeyRef.Name+"/"+from.SecretKeyRef.Key)
			}
		}
	}
	return keys
}

func TestEachPodHasOnlyWhatItNeeds(t *testing.T) {
	secrets := map[string][]string{
		"verifier": {"tidelock-fleet-key/fleet.key", "tidelock-nats/centre.nk"},
		"gate":     {"tidelock-nats/centre.nk", "tidelock-nats/issuer.nk"},
		"nats":     {"tidelock-nats/tls.crt", "tidelock-nats/tls.key", "tidelock-nats/auth.conf"},
	}
	components := map[string]string{
		"defaults": "agent gate host nats operator verifier", "everything": "agent gate host nats operator verifier",
		"external": "agent gate operator verifier",
	}
	w := newWorkspace(t)
	for variant, flags := range variants {
		objects := w.render(flags...)
		pods := objects.pods()
		if got := strings.Join(slices.Sorted(maps.Keys(pods)), " "); got != components[variant] {
			t.Errorf("%s runs %s", variant, got)
		}
		for name := range objects {
			if strings.HasPrefix(name, "Secret/") {
				t.Errorf("%s: Helm would own %s, and delete it", variant, name)
			}
		}
		for component, pod := range pods {
			spec, container := pod.Spec, pod.Spec.Containers[0]
			want := &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
			if component == "host" {
				want.Capabilities.Add = []corev1.Capability{"CHOWN"}
				if variant == "everything" { // which has OP-TEE
					want.Capabilities.Add = append(want.Capabilities.Add, "MKNOD")
				}
			}
			for fault, found := range map[string]bool{
				"further containers":     len(spec.Containers)+len(spec.InitContainers) != 1 || container.EnvFrom != nil,
				"other secrets":          !slices.Equal(secretsOf(spec), secrets[component]),
				"the wrong API token":    *spec.AutomountServiceAccountToken != (component == "operator" || component == "gate"),
				"privileges":             !cmp.Equal(container.SecurityContext, want),
				"the host's namespaces":  spec.HostNetwork || spec.HostPID || spec.HostIPC,
				"root":                   component != "host" && (!*spec.SecurityContext.RunAsNonRoot || *spec.SecurityContext.RunAsUser != 65532),
				"no seccomp profile":     spec.SecurityContext.SeccompProfile.Type != corev1.SeccompProfileTypeRuntimeDefault,
				"no requests":            container.Resources.Requests.Cpu().IsZero() || container.Resources.Requests.Memory().IsZero(),
				"no probes":              component != "host" && (container.ReadinessProbe == nil || container.LivenessProbe == nil),
				"no NetworkPolicy":       variant != "external" && objects["NetworkPolicy/tidelock-"+component] == nil,
				"an unfiltered scraping": component == "agent" && pod.Annotations["prometheus.io/scrape"] != "",
			} {
				if found {
					t.Errorf("%s: the %s pod has %s", variant, component, fault)
				}
			}
		}
	}
}

func TestTheCentreIsPinnedWheneverItMatters(t *testing.T) {
	w := newWorkspace(t)
	for setting, pinned := range map[string]bool{
		"agent.tee=simulated": false, "centre.required=true": true, "agent.tee=optee": true, "policy.backends={simulated,optee}": true,
	} {
		pods := w.render("--set", setting).pods()
		for _, component := range []string{"operator", "verifier", "gate", "nats"} {
			affinity := pods[component].Spec.Affinity.NodeAffinity
			required := affinity.RequiredDuringSchedulingIgnoredDuringExecution
			if (required != nil) != pinned {
				t.Fatalf("with %s, the %s requires %v", setting, component, required)
			}
			var term corev1.NodeSelectorTerm
			if pinned {
				term = required.NodeSelectorTerms[0]
			} else {
				term = affinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference
			}
			if key := term.MatchExpressions[0].Key; key != "node-restriction.kubernetes.io/tidelock-centre" {
				t.Errorf("with %s, the %s goes by the label %s", setting, component, key)
			}
		}
	}
}

func TestWhereEachServiceFindsNATS(t *testing.T) {
	const own, external = "--nats-url=tls://tidelock-nats.edge.svc:4222", "--nats-url=tls://nats.example.com:4222 --nats-ca=/etc/tidelock/nats-ca.crt"
	w := newWorkspace(t)
	for variant, want := range map[string]struct{ centre, agent string }{
		"defaults": {own, own}, "everything": {own, "--nats-url=tls://centre.example.com:30422"}, "external": {external, external},
	} {
		pods := w.render(variants[variant]...).pods()
		for component, flags := range map[string]string{"operator": want.centre, "verifier": want.centre, "gate": want.centre, "agent": want.agent} {
			if got := strings.Join(pods[component].Spec.Containers[0].Args, " "); !strings.Contains(got, flags) {
				t.Errorf("%s: the %s has %s, and lacks %s", variant, component, got, flags)
			}
		}
	}
}

func TestNarrowingTheWayToNATSKeepsTidelockIn(t *testing.T) {
	w := newWorkspace(t)
	peers := func(variant string) []networkingv1.NetworkPolicyPeer {
		return field[networkingv1.NetworkPolicySpec](w.render(variants[variant]...)["NetworkPolicy/tidelock-nats"], "spec").Ingress[0].From
	}
	if open := peers("defaults"); open != nil {
		t.Errorf("by default only %v may connect, which shuts out readers", open)
	}
	if got := peers("everything"); len(got) != 2 || got[0].IPBlock == nil || got[1].PodSelector.MatchLabels["app.kubernetes.io/name"] != "tidelock" {
		t.Errorf("NATS admits %v", got)
	}
}
