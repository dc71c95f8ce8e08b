package python

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/operator/gate"
	"tidelock.dev/tidelock/operator/gate/gatetest"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// environment is a new virtual one, which holds the SDK's wheel and pytest.
var environment string

func TestMain(m *testing.M) {
	var err error
	if environment, err = os.MkdirTemp("", "tidelock-python-"); err != nil {
		log.Fatal(err)
	}
	output, err := exec.Command("../../scripts/python.sh", "install", environment).CombinedOutput()
	if err == nil {
		m.Run()
	}
	if err = errors.Join(err, os.RemoveAll(environment)); err != nil {
		log.Fatalf("%v\n%s", err, output)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// python returns a command in the environment, which sees no other copy of the SDK.
func python(t *testing.T, folder string, arguments ...string) *exec.Cmd {
	// go test keeps a result until a file changes that the test's own process has looked at.
	for _, tree := range []string{"python", "e2e/python/testdata", "wire/testdata", "scripts/python.sh", "docs/sdk.md"} {
		check(t, filepath.WalkDir(program.Root(t, tree), func(path string, _ fs.DirEntry, _ error) error {
			_, err := os.Stat(path)
			return err
		}))
	}
	command := exec.Command(filepath.Join(environment, "bin", "python"), append([]string{"-I", "-u", "-W", "error", "-X", "pycache_prefix=" + filepath.Join(environment, "bytecode")}, arguments...)...)
	command.Dir = folder
	return command
}

// A rig is a fleet of one node. NATS, the gate and the verifier are in this process, and the agent has its own.
// One key sends to every pipeline, and reads it.
type rig struct {
	*testing.T
	folder        string
	fleet, client *wire.Secret
	secrets       gate.Secrets
	nats          *server.Server
	url           string
	centre        *bus.Bus
	agent         *program.Process
	endpoint      string
	// readable has the UID of each pipeline, and revoked hides them all.
	readable sync.Map
	revoked  atomic.Bool
}

const node = "edge-1.lab"

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, folder: t.TempDir(), fleet: wire.NewSecret(), client: wire.NewSecret(), endpoint: "tcp://127.0.0.1:*"}
	r.write("fleet.pub", r.fleet.Public().String())
	r.write("client.key", string(r.client.Export()))
	r.write("token", node)
	r.secrets = must(gate.NewSecrets(r.fleet))
	r.nats = must(gatetest.StartNATS(r.folder, server.RANDOM_PORT, r.secrets))
	t.Cleanup(func() { r.nats.Shutdown(); r.nats.WaitForShutdown() })
	r.url = fmt.Sprint("tls://", r.nats.Addr())
	r.centre = r.enter(bus.Access{Centre: must(nkeys.FromSeed(r.secrets[gate.CentreKey]))})
	check(t, r.centre.Provision(t.Context()))

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	run := func(service func() error) {
		running.Go(func() {
			if err := service(); err != nil && !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		})
	}
	quiet, serving := slog.New(slog.DiscardHandler), make(chan struct{})
	run(func() error { return verifier.Run(t.Context(), r.centre, r.fleet, quiet) })
	run(func() error {
		return gate.Run(t.Context(), gate.Config{
			Bus: r.centre, Fleet: r.fleet.Public(), Directory: r, Issuer: must(nkeys.FromSeed(r.secrets[gate.IssuerKey])),
			Account: server.DEFAULT_GLOBAL_ACCOUNT, Log: quiet, Serving: func() { close(serving) },
		})
	})
	<-serving
	// The verifier answers only a node that it knows, and an agent that it ignores waits for seconds.
	admission := wire.Admission{Node: node, Backends: []wire.Backend{wire.Simulated}, Timing: wire.DefaultTiming}
	r.put(bus.Admissions, bus.NodeKey(node), wire.Sign(r.fleet, admission))
	program.Eventually(t, "the verifier answers", func() (string, bool) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := r.centre.Request(ctx, bus.ChallengePrefix+bus.NodeKey(node), nil)
		return fmt.Sprint(err), err == nil
	})
	admission.Fingerprints = []string{r.startAgent()}
	r.put(bus.Admissions, bus.NodeKey(node), wire.Sign(r.fleet, admission))
	return r
}

// NodeOf and Readable stand in for Kubernetes, as the gate's directory.
func (r *rig) NodeOf(_ context.Context, token string) (string, error) { return token, nil }

func (r *rig) Readable(_ context.Context, reader bus.Caller) (map[string]string, error) {
	readable := map[string]string{}
	if reader == bus.ReaderCaller(r.client.Public()) && !r.revoked.Load() {
		for pipeline, uid := range r.readable.Range {
			readable[pipeline.(string)] = uid.(string)
		}
	}
	return readable, nil
}

func (r *rig) path(name string) string { return filepath.Join(r.folder, name) }

func (r *rig) write(name, content string) {
	check(r.T, os.WriteFile(r.path(name), []byte(content), 0o600))
}

func (r *rig) enter(access bus.Access) *bus.Bus {
	access.URL, access.Fleet = r.url, r.fleet.Public()
	b := must(bus.Dial(r.Context(), access))
	r.Cleanup(b.Close)
	return b
}

func (r *rig) put(bucket bus.Bucket, key string, value []byte) {
	must(must(r.centre.Bucket(r.Context(), bucket)).Put(r.Context(), key, value))
}

// startAgent returns the device's fingerprint. The agent keeps its address and its state across restarts.
func (r *rig) startAgent() string {
	r.agent = program.Start(r.T, program.Command(r.T, r.folder, "tidelock-agent", "--node", node, "--nats-url", r.url, "--token-file", "token",
		"--fleet-key", "fleet.pub", "--listen", r.endpoint, "--state-dir", "node", "--lanes", "1"))
	var started []string
	program.Eventually(r.T, "the agent starts", func() (string, bool) {
		started = regexp.MustCompile(`fingerprint=(\S+) endpoint=(\S+)\n`).FindStringSubmatch(r.agent.Stderr())
		return r.agent.Stderr(), started != nil
	})
	r.endpoint = started[2]
	return started[1]
}

func (r *rig) restartNATS() {
	port := r.nats.Addr().(*net.TCPAddr).Port
	r.nats.Shutdown()
	r.nats.WaitForShutdown()
	r.nats = must(gatetest.StartNATS(r.folder, port, r.secrets))
}

// place runs a pipeline as default/NAME. Only the first revision begins an epoch.
func (r *rig) place(name, file string, revision uint64) {
	compiled := must(plan.CompileFile(file, must(os.ReadFile(file))))
	compiled.Manifest.Name = name
	placed := wire.Plan{
		Instance: wire.Instance{UID: "uid-" + name, Node: node}, Revision: revision, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest,
		Senders: []wire.Sender{{Name: "default/client", Key: r.client.Public()}}, Readers: []wire.Reader{{Name: "default/client", Key: r.client.Public()}},
	}
	r.readable.Store("default/"+name, placed.UID)
	r.put(bus.Plans, bus.InstanceKey(placed.Instance), must(placed.Sign(r.fleet)))
}

// A script is one of testdata. Some pause until the test lets them go on.
type script struct {
	*program.Process
	t     *testing.T
	input io.Writer
}

func (r *rig) start(name string, arguments ...string) *script {
	return startScript(r.T, r.folder, name, arguments...)
}

func startScript(t *testing.T, folder, name string, arguments ...string) *script {
	command := python(t, folder, append([]string{program.Root(t, "e2e", "python", "testdata", name)}, arguments...)...)
	input := must(command.StdinPipe())
	return &script{program.Start(t, command), t, input}
}

func (s *script) prints(text string) {
	s.t.Helper()
	program.Eventually(s.t, "the script prints "+text, func() (string, bool) { return s.Stderr(), strings.Contains(s.Stdout(), text) })
}

func (s *script) goOn() { must(io.WriteString(s.input, "\n")) }
