package fleet

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/operator/gate"
	"tidelock.dev/tidelock/operator/gate/gatetest"
	"tidelock.dev/tidelock/operator/operatortest"
	"tidelock.dev/tidelock/wire"
)

const (
	namespace = "default"
	patience  = 15 * time.Minute
)

// A rig is a centre as the chart runs it, but with processes for pods.
type rig struct {
	*testing.B
	*operatortest.Cluster
	folder, url string
	fleet       wire.Public
	secret      *wire.Secret
	services    map[string]*program.Process
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newRig(b *testing.B) *rig {
	r := &rig{B: b, Cluster: must(operatortest.Start()), folder: b.TempDir(), services: map[string]*program.Process{}}
	b.Cleanup(func() { r.check(r.Stop()) })
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	r.url = "tls://" + free.Addr().String()
	r.check(free.Close())

	r.services["operator"] = r.serve("tidelock-operator", "--namespace", namespace, "--nats-secret", "tidelock-nats", "--leader-elect")
	var secrets, key corev1.Secret
	r.await("the operator has made its secrets", func() bool { return r.get("tidelock-nats", &secrets) == nil })
	r.check(r.get("tidelock-fleet-key", &key))
	r.check(os.WriteFile(filepath.Join(r.folder, "fleet.key"), key.Data["fleet.key"], 0o600))
	r.secret = must(wire.ParseSecret(key.Data["fleet.key"]))
	r.fleet = r.secret.Public()
	b.Cleanup(must(gatetest.StartNATS(r.folder, free.Addr().(*net.TCPAddr).Port, secrets.Data)).Shutdown)
	return r
}

func (r *rig) startVerifierAndGate() {
	r.services["verifier"] = r.serve("tidelock-verifier", "--fleet-secret", "fleet.key", "--nats-key", gate.CentreKey)
	r.services["gate"] = r.serve("tidelock-gate", "--fleet-key", r.fleet.String(), "--nats-key", gate.CentreKey, "--issuer-key", gate.IssuerKey, "--agent-account", namespace+"/agent")
}

func (r *rig) get(name string, into client.Object) error {
	return r.Client.Get(r.Context(), client.ObjectKey{Namespace: namespace, Name: name}, into)
}

func (r *rig) start(name string, arguments ...string) *program.Process {
	command := program.Command(r.B, r.folder, name, arguments...)
	command.Env = append(os.Environ(), "KUBECONFIG="+r.Kubeconfig)
	return program.Start(r.B, command)
}

func (r *rig) serve(name string, arguments ...string) *program.Process {
	return r.start(name, append(arguments, "--nats-url", r.url)...)
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A node is a real agent, and the key of the sender at its site.
type node struct {
	*program.Process
	name, endpoint string
	sender         *wire.Secret
}

var started = regexp.MustCompile(`fingerprint=(\S+) endpoint=(\S+)\n`)

// join starts an agent, and approves it.
func (r *rig) join(name, site string, pipelines []string) *node {
	r.addNode(name, site)
	token := must(gatetest.Token(r.Context(), r.Client, client.ObjectKey{Namespace: namespace, Name: "agent"}, name, gatetest.Audience))
	r.check(os.WriteFile(filepath.Join(r.folder, name+".token"), []byte(token), 0o600))
	n := &node{name: name, sender: wire.NewSecret(), Process: r.serve("tidelock-agent", "--node", name, "--token-file", name+".token",
		"--fleet-key", r.fleet.String(), "--listen", "tcp://127.0.0.1:*", "--state-dir", name, "--lanes", "1", "--metrics-bind-address", "127.0.0.1:0")}
	r.await(name+" has started", func() bool { return started.MatchString(n.Stderr()) })
	found := started.FindStringSubmatch(n.Stderr())
	n.endpoint = found[2]
	r.approve(name, found[1], n.sender, pipelines)
	return n
}

func (r *rig) addNode(name, site string) {
	r.check(r.Client.Create(r.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"site": site}}}))
}

// approve also lets the node's own sender feed its pipelines.
func (r *rig) approve(name, fingerprint string, key *wire.Secret, pipelines []string) {
	secure := &v1alpha1.SecureNode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	r.check(client.IgnoreAlreadyExists(r.Client.Create(r.Context(), secure)))
	r.check(r.Client.Patch(r.Context(), secure, client.RawPatch("application/merge-patch+json", fmt.Appendf(nil, `{"spec":{"approvedFingerprint":%q}}`, fingerprint))))
	sender := &v1alpha1.StreamClient{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	sender.Spec.PublicKey = key.Public().String()
	for _, pipeline := range pipelines {
		sender.Spec.Send = append(sender.Spec.Send, v1alpha1.SendGrant{Pipeline: pipeline, Node: name})
	}
	r.check(r.Client.Create(r.Context(), sender))
}

// each does something for the numbers below a count, several at a time.
func each(count int, do func(int)) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait()
}
