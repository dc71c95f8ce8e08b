package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/node-agent/probe"
	"tidelock.dev/tidelock/wire"
)

const (
	// probeSlack is for reaching the node, and for loading the TA.
	probeSlack = time.Minute
	// answerBytes is several times the size of a report.
	answerBytes = 4 << 10
)

// probeNode runs the probe in a node's agent pod.
func probeNode(ctx context.Context, flags *kube.Flags, node string, limit time.Duration) (report probe.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit+probeSlack)
	defer cancel()
	pod, err := agentPod(ctx, flags, node)
	if err != nil {
		return report, err
	}
	agent, backend := pod.Spec.Containers[0], wire.Simulated
	for _, argument := range agent.Args {
		if argument, ok := strings.CutPrefix(argument, "--tee="); ok {
			backend = wire.Backend(argument)
		}
	}

	// kubectl does the streaming, which would otherwise bring WebSocket and SPDY libraries into this program.
	command := flags.Kubectl(ctx, "exec", pod.Name, "--namespace="+pod.Namespace, "--container="+agent.Name, "--",
		"/usr/bin/tidelock-agent", "probe", "--tee="+string(backend), "--duration="+limit.String())
	var answer, complaint capped
	command.Stdout, command.Stderr = &answer, &complaint
	switch err := command.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return report, errors.New("this takes kubectl: put it on the PATH, or run `tidelock node probe` on the node itself")
	case err != nil:
		return report, fmt.Errorf("in pod %s/%s: kubectl exec: %w: %.500s", pod.Namespace, pod.Name,
			cmp.Or(ctx.Err(), err), kube.Printable(string(bytes.TrimSpace(complaint))))
	}
	// Of a report, only numbers of the node's choosing reach the terminal.
	if err := json.Unmarshal(answer, &report); err != nil || report.Version != probe.Version || report.TEE != backend {
		return report, fmt.Errorf("pod %s/%s answered %.80q, which is no report of version %d on %q",
			pod.Namespace, pod.Name, answer, probe.Version, backend)
	}
	return report, nil
}

// agentPod looks in the namespace of --namespace, or else in all.
func agentPod(ctx context.Context, flags *kube.Flags, node string) (*corev1.Pod, error) {
	cluster, _, err := flags.Connect()
	if err == nil {
		err = corev1.AddToScheme(cluster.Scheme())
	}
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	err = cluster.List(ctx, &pods, client.InNamespace(flags.GivenNamespace()), client.Limit(2),
		client.MatchingLabels{"app.kubernetes.io/name": "tidelock", "app.kubernetes.io/component": "agent"},
		client.MatchingFields{"spec.nodeName": node, "status.phase": string(corev1.PodRunning)})
	switch {
	case err != nil:
		return nil, fmt.Errorf("looking for its agent, in the namespace of --namespace or else in all: %w", err)
	case len(pods.Items) == 0:
		return nil, errors.New("it runs no agent pod; `tidelock status` lists the nodes, and --namespace, if given, must be the chart's")
	case len(pods.Items) > 1:
		return nil, exit.Usagef("it runs agent pods in namespaces %s and %s: give the chart's with --namespace, or wait for an upgrade to end",
			pods.Items[0].Namespace, pods.Items[1].Namespace)
	}
	return &pods.Items[0], nil
}

// capped takes answerBytes and then fails, since a node may write without end.
type capped []byte

func (c *capped) Write(p []byte) (int, error) {
	if len(*c)+len(p) > answerBytes {
		return 0, fmt.Errorf("the node wrote more than %d bytes", answerBytes)
	}
	*c = append(*c, p...)
	return len(p), nil
}
