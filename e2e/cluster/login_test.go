package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go"
	authentication "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/keyfile"
)

const audience = "tidelock-nats"

// token asks the API server for a token as a kubelet does. With no pod, it is bound to nothing.
func (r *rig) token(account string, pod *corev1.Pod, audiences ...string) bus.Access {
	r.Helper()
	request := &authentication.TokenRequest{Spec: authentication.TokenRequestSpec{Audiences: audiences}}
	if pod != nil {
		request.Spec.BoundObjectRef = &authentication.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	r.check(r.api.SubResource("token").Create(r.Context(), get[corev1.ServiceAccount](r, system, account), request))
	file := filepath.Join(r.TempDir(), "token")
	r.check(os.WriteFile(file, []byte(request.Status.Token), 0o600))
	return bus.Access{TokenFile: file, Node: r.edges[0]}
}

func (r *rig) agentAccess(node string) bus.Access {
	pod := r.agentOn(node)
	access := r.token(pod.Spec.ServiceAccountName, pod, audience)
	access.Node = node
	return access
}

func (r *rig) secretKey(file string) *wire.Secret {
	key, err := keyfile.Secret(file)
	r.check(err)
	return key
}

// dial goes where the guide sends readers.
func (r *rig) dial(access bus.Access) (b *bus.Bus, err error) {
	for _, variable := range r.environment {
		if url, ok := strings.CutPrefix(variable, "NATS_URL="); ok {
			access.URL = url
		}
	}
	if access.URL == "" {
		r.Fatal("the guide has not exported NATS_URL")
	}
	access.Fleet, err = wire.ParsePublic(r.fleetKey())
	r.check(err)
	if b, err = bus.Dial(r.Context(), access); err == nil {
		r.Cleanup(b.Close)
	}
	return b, err
}

func (r *rig) logIn(as bus.Caller, access bus.Access) *caller {
	r.Helper()
	b, err := r.dial(access)
	r.check(err)
	return &caller{r, as, b.Conn}
}

func (r *rig) expectOnlyAgentsTokens(node string) {
	agent, operator := r.agentOn(node), &r.pods("operator")[0]
	for what, access := range map[string]bus.Access{
		"no token":                           {},
		"the agent's token for the API":      r.token(agent.Spec.ServiceAccountName, agent),
		"the agent's token for another use":  r.token(agent.Spec.ServiceAccountName, agent, "something-else"),
		"the agent's token, bound to no pod": r.token(agent.Spec.ServiceAccountName, nil, audience),
		"the token of another account's pod": r.token(operator.Spec.ServiceAccountName, operator, audience),
	} {
		if _, err := r.dial(access); !errors.Is(err, nats.ErrAuthorization) {
			r.Errorf("logging in with %s gave %v, and should have been refused", what, err)
		}
	}
}
