package fleet

import (
	"bytes"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/operator/operatortest"
)

// A rig is a centre with no pipeline yet. Commands run in its folder.
type rig struct {
	t       *testing.T
	folder  string
	cluster *operatortest.Cluster
	nats    *server.Server
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, folder: t.TempDir()}
	var err error
	r.cluster, err = operatortest.Start()
	r.check(err)
	t.Cleanup(func() { r.check(r.cluster.Stop()) })

	r.nats, err = server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: r.path("nats")})
	r.check(err)
	t.Cleanup(r.nats.Shutdown)
	if r.nats.Start(); !r.nats.ReadyForConnections(program.Patience) {
		t.Fatal("NATS did not start")
	}

	r.kubectl("apply", "-k", program.Root(t, "config", "default"))
	r.start("tidelock-operator", "--nats-url", r.nats.ClientURL())
	r.kubectl("-n", "tidelock-system", "wait", "--for=create", "configmap/tidelock-fleet", "--timeout=90s")
	r.write("fleet.pub", r.kubectl("-n", "tidelock-system", "get", "configmap", "tidelock-fleet", "-o", `jsonpath={.data.fleet\.pub}`))
	r.write("fleet.key", r.kubectl("-n", "tidelock-system", "get", "secret", "tidelock-fleet-key", "-o", `go-template={{index .data "fleet.key" | base64decode}}`))
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.folder, name) }

func (r *rig) write(name, content string) {
	r.check(os.WriteFile(r.path(name), []byte(content), 0o600))
}

func (r *rig) kubectl(arguments ...string) string {
	r.t.Helper()
	return program.Run(r.t, 0, r.cluster.Kubectl(arguments...)).Stdout()
}

func (r *rig) apply(manifests string) {
	r.t.Helper()
	command := r.cluster.Kubectl("apply", "-f", "-")
	command.Stdin = strings.NewReader(manifests)
	program.Run(r.t, 0, command)
}

func (r *rig) command(name string, arguments ...string) *exec.Cmd {
	command := program.Command(r.t, r.folder, name, arguments...)
	command.Env = append(os.Environ(), "HOME="+r.folder, "KUBECONFIG="+r.cluster.Kubeconfig, "NATS_URL="+r.nats.ClientURL(), "TIDELOCK_FLEET_KEY=fleet.pub")
	return command
}

func (r *rig) start(name string, arguments ...string) *program.Process {
	return program.Start(r.t, r.command(name, arguments...))
}

func (r *rig) tidelock(status int, arguments ...string) *program.Process {
	r.t.Helper()
	return program.Run(r.t, status, r.command("tidelock", arguments...))
}

func (r *rig) startVerifier() *program.Process {
	return r.start("tidelock-verifier", "--nats-url", r.nats.ClientURL(), "--fleet-secret", "fleet.key")
}

// shows waits until one output matches every pattern.
func (r *rig) shows(output func() string, patterns ...string) {
	r.t.Helper()
	program.Eventually(r.t, "it shows "+strings.Join(patterns, " and "), func() (string, bool) {
		seen := output()
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(seen) {
				return seen, false
			}
		}
		return seen, true
	})
}

func (r *rig) get(kinds string) func() string {
	return func() string { return r.kubectl("get", kinds) }
}

func (r *rig) status() string { return r.tidelock(0, "status").Stdout() }

// An agent keeps its address and its state across restarts.
type agent struct {
	*program.Process
	node, address, fingerprint string
}

func (r *rig) startAgent(a *agent) *agent {
	r.t.Helper()
	listen := "tcp://127.0.0.1:*"
	if a.address != "" {
		listen = "tcp://" + a.address
	}
	a.Process = r.start("tidelock-agent", "--node", a.node, "--nats-url", r.nats.ClientURL(), "--fleet-key", "fleet.pub", "--listen", listen, "--state-dir", a.node)
	const started = `fingerprint=(\S+) endpoint=tcp://(\S+)\n`
	r.shows(a.Stderr, started)
	found := regexp.MustCompile(started).FindStringSubmatch(a.Stderr())
	a.fingerprint, a.address = found[1], found[2]
	return a
}

// A tap stands between senders and an agent, and keeps all that passes.
type tap struct {
	net.Listener
	lock sync.Mutex
	seen bytes.Buffer
}

func (r *rig) tap(address string) *tap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	r.t.Cleanup(func() { r.check(listener.Close()) })
	t := &tap{Listener: listener}
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(io.MultiWriter(t, to), from)
		_ = to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", address); err != nil {
				_ = near.Close()
			} else {
				go relay(far, near)
				go relay(near, far)
			}
		}
	}()
	return t
}

func (t *tap) Write(passing []byte) (int, error) {
	t.lock.Lock()
	defer t.lock.Unlock()
	return t.seen.Write(passing)
}

func (t *tap) saw(text string) bool {
	t.lock.Lock()
	defer t.lock.Unlock()
	return bytes.Contains(t.seen.Bytes(), []byte(text))
}
