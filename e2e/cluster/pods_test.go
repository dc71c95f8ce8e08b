package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This looks at the pods as the API server admitted them, and not at the chart's templates.
func podsHaveLeastRights(r *rig) {
	var pods corev1.PodList
	r.check(r.api.List(r.Context(), &pods, client.InNamespace(system)))
	for _, pod := range pods.Items {
		for _, status := range pod.Status.ContainerStatuses {
			if status.RestartCount > 0 {
				r.Errorf("%s has restarted %d times since it was installed", pod.Name, status.RestartCount)
			}
		}
		// A kubelet can read the Secrets of all its pods.
		if pod.Spec.NodeName != r.centre {
			r.expectNoSecret(&pod)
		}
	}

	for _, node := range append(r.edges[:], r.centre) {
		agent := r.agentOn(node)
		r.expectNoSecret(agent)
		r.expectUnprivileged(agent)
	}
	rights := func(account string) string {
		return r.run("kubectl", "-n", system, "auth", "can-i", "--list", "--as", "system:serviceaccount:"+system+":"+account)
	}
	if got, want := rights(r.agentOn(r.centre).Spec.ServiceAccountName), rights("nobody-in-particular"); got != want {
		r.Errorf("the agent's account may\n%s\nand any account may only\n%s", got, want)
	}
}

func (r *rig) expectNoSecret(pod *corev1.Pod) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret != nil {
			r.Errorf("%s mounts the Secret %s", pod.Name, volume.Secret.SecretName)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if token := source.ServiceAccountToken; source.Secret != nil || token != nil && token.Audience != audience {
				r.Errorf("%s mounts a Secret or a token for the API server, in %s", pod.Name, volume.Name)
			}
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if slices.ContainsFunc(container.EnvFrom, func(from corev1.EnvFromSource) bool { return from.SecretRef != nil }) ||
			slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil }) {
			r.Errorf("%s has a Secret in its environment", pod.Name)
		}
	}
}

func (r *rig) expectUnprivileged(pod *corev1.Pod) {
	if pod.Spec.HostNetwork || pod.Spec.HostPID || pod.Spec.HostIPC {
		r.Errorf("%s shares a namespace with its host", pod.Name)
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		c := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
		capabilities := ptr.Deref(c.Capabilities, corev1.Capabilities{})
		for what, holds := range map[string]bool{
			"be unprivileged":       !ptr.Deref(c.Privileged, false) && !ptr.Deref(c.AllowPrivilegeEscalation, true),
			"not be root":           ptr.Deref(cmp.Or(c.RunAsNonRoot, pod.Spec.SecurityContext.RunAsNonRoot), false),
			"have no capability":    len(capabilities.Add) == 0 && slices.Contains(capabilities.Drop, "ALL"),
			"have a read-only root": ptr.Deref(c.ReadOnlyRootFilesystem, false),
		} {
			if !holds {
				r.Errorf("%s of %s should %s", container.Name, pod.Name, what)
			}
		}
	}
}
