package cluster

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/e2e/program"
)

const system = "tidelock-system"

var patience time.Duration

func init() {
	flag.DurationVar(&patience, "patience", 3*time.Minute, "how long to wait for anything; the default allows for a busy machine")
}

// A cluster is what the steps share. Commands run in its folder, which stands for a user's copy of the repository.
type cluster struct {
	api    client.WithWatch
	folder string
	// centre runs the centre's pods, and edges take rows.
	centre string
	edges  [2]string
	// environment holds what the guide has exported so far, and followed its headings.
	environment, followed []string
	// cause is the first error that failed a check.
	cause error
}

// A rig is the cluster, as one step uses it.
type rig struct {
	*testing.T
	*cluster
}

func newCluster(t *testing.T, kubeconfig string) *cluster {
	r := &rig{t, &cluster{folder: t.TempDir()}}
	for _, name := range []string{"charts", "examples"} {
		r.check(os.Symlink(program.Root(t, name), r.path(name)))
	}
	r.check(os.Mkdir(r.path("bin"), 0o700))
	for _, name := range []string{"tidelock", "kubectl-tidelock"} { // as make install does
		r.check(os.Symlink(program.Root(t, "bin", "tidelock"), r.path("bin/"+name)))
	}
	r.connect(kubeconfig)
	r.environment = append(os.Environ(), "KUBECONFIG="+r.path("kubeconfig"), "NATS_URL=", "TIDELOCK_FLEET_KEY=",
		"PATH="+r.path("bin")+string(os.PathListSeparator)+os.Getenv("PATH"))

	if err := r.api.List(t.Context(), new(v1alpha1.SecureNodeList)); err == nil {
		t.Fatal("this cluster has Tidelock's CRDs, and the suite would end by deleting them and the fleet key: give it another")
	} else if !meta.IsNoMatchError(err) {
		t.Fatal(err)
	}
	var nodes corev1.NodeList
	r.check(r.api.List(t.Context(), &nodes))
	var names []string
	for _, node := range nodes.Items {
		if len(node.Spec.Taints) == 0 {
			names = append(names, node.Name)
		}
	}
	if len(names) < 3 {
		t.Fatalf("the suite needs three nodes without taints, and this cluster has %v", names)
	}
	r.centre, r.edges = names[0], [2]string(names[1:3])
	return r.cluster
}

// connect copies the current context, so that a user who switches it meanwhile does not take the suite along.
func (r *rig) connect(kubeconfig string) {
	config, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	r.check(err)
	r.check(api.MinifyConfig(config))
	config.Contexts[config.CurrentContext].Namespace = "default"
	r.check(clientcmd.WriteToFile(*config, r.path("kubeconfig")))

	rest, err := clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
	r.check(err)
	rest.QPS = -1
	kinds := runtime.NewScheme()
	r.check(scheme.AddToScheme(kinds))
	r.check(v1alpha1.AddToScheme(kinds))
	r.api, err = client.NewWithWatch(rest, client.Options{Scheme: kinds})
	r.check(err)
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.cause = cmp.Or(r.cause, err)
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.folder, name) }

// await polls until see has no complaint, and returns how long that took.
func (r *rig) await(what string, see func() error) time.Duration {
	r.Helper()
	for start := time.Now(); ; time.Sleep(300 * time.Millisecond) {
		err := see()
		if err == nil {
			return time.Since(start).Round(100 * time.Millisecond)
		}
		if time.Since(start) > patience {
			r.check(fmt.Errorf("gave up waiting until %s: %w", what, err))
		}
	}
}

// unless is a complaint for await, unless all is well.
func unless(ok bool, format string, arguments ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, arguments...)
}

// command goes through env, which finds the program on the PATH that it is given.
func (r *rig) command(ctx context.Context, words ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "env", words...)
	command.Dir, command.Env, command.WaitDelay = r.folder, r.environment, time.Second
	return command
}

// try runs a command to its end, and returns its standard output. An error holds all that it printed.
func (r *rig) try(input string, words ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	command := r.command(ctx, words...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := command.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", strings.Join(words, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (r *rig) run(words ...string) string {
	r.Helper()
	output, err := r.try("", words...)
	r.check(err)
	return output
}

// lab runs lab.sh. On another cluster it skips the rest of the step.
func (r *rig) lab(words ...string) string {
	r.Helper()
	if os.Getenv("E2E_LAB") == "" {
		r.Skip("this step works on the nodes themselves, so it needs the lab")
	}
	return r.run(append([]string{os.Getenv("E2E_LAB")}, words...)...)
}

func (r *rig) start(words ...string) *program.Process {
	return program.Start(r.T, r.command(context.Background(), words...))
}

func (r *rig) apply(manifests string) {
	r.Helper()
	_, err := r.try(manifests, "kubectl", "apply", "-f", "-")
	r.check(err)
}
