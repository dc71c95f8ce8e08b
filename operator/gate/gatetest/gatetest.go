// Package gatetest sets up what a gate stands between, for tests: a real NATS server that is
// configured as the chart's is, and agents' tokens from a real API server.
package gatetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	authentication "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/operator/gate"
)

// Audience is the gate's default.
const Audience = "tidelock-nats"

const config = `
listen: "127.0.0.1:%d"
jetstream {store_dir: %q, limits {default_max_consumers: -1}}
tls {cert_file: %q, key_file: %q, timeout: 30}
include %q
`

// StartNATS writes the secrets to a folder, and serves from it on a port, of which -1 is any. The caller must shut it down.
func StartNATS(folder string, port int, secrets gate.Secrets) (*server.Server, error) {
	path := func(name string) string { return filepath.Join(folder, name) }
	err := os.WriteFile(path("nats.conf"), fmt.Appendf(nil, config, port, path("store"), path(gate.ServerCertificate), path(gate.ServerKey), gate.ServerConfig), 0o600)
	for name, content := range secrets {
		err = errors.Join(err, os.WriteFile(path(name), content, 0o600))
	}
	if err != nil {
		return nil, err
	}
	options, err := server.ProcessConfigFile(path("nats.conf"))
	if err != nil {
		return nil, err
	}
	options.NoSigs = true
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		s.Shutdown()
		return nil, errors.New("NATS did not start")
	}
	return s, nil
}

// Token returns what a kubelet would project into an account's pod on a node. With no node, the token is bound to no pod.
func Token(ctx context.Context, cluster client.Client, account client.ObjectKey, node, audience string) (string, error) {
	holder := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}}
	if err := client.IgnoreAlreadyExists(cluster.Create(ctx, holder)); err != nil {
		return "", err
	}
	request := &authentication.TokenRequest{Spec: authentication.TokenRequestSpec{Audiences: []string{audience}}}
	if node != "" {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, GenerateName: account.Name + "-"},
			Spec:       corev1.PodSpec{NodeName: node, ServiceAccountName: account.Name, Containers: []corev1.Container{{Name: "agent", Image: "agent"}}},
		}
		if err := cluster.Create(ctx, pod); err != nil {
			return "", err
		}
		request.Spec.BoundObjectRef = &authentication.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	err := cluster.SubResource("token").Create(ctx, holder, request)
	return request.Status.Token, err
}
