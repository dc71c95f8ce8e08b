// Package operatortest starts a real kube-apiserver and etcd with Tidelock's CRDs, for tests.
// There is no kubelet and no garbage collector: a test creates its own Nodes.
package operatortest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A Cluster is a running control plane, seen by its administrator.
type Cluster struct {
	Config *rest.Config
	// Client knows the built-in kinds and Tidelock's, and has no cache.
	Client client.WithWatch
	// Kubeconfig is a file for other processes.
	Kubeconfig string

	environment *envtest.Environment
	assets, dir string
}

// Start starts a cluster from the programs in KUBEBUILDER_ASSETS. The caller must Stop it.
func Start() (*Cluster, error) {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		return nil, errors.New("KUBEBUILDER_ASSETS is unset: use `make test`, or export KUBEBUILDER_ASSETS=$(scripts/envtest.sh)")
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the repository: %w", err)
	}
	dir, err := os.MkdirTemp("", "tidelock-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Kubeconfig: filepath.Join(dir, "kubeconfig"), assets: assets, dir: dir, environment: &envtest.Environment{
		CRDDirectoryPaths:     []string{filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "config", "crd", "bases")},
		ErrorIfCRDPathMissing: true,
		// Tests delete what they like, so USE_EXISTING_CLUSTER must not point them at a real cluster.
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 2 * time.Minute,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
	}}
	if err := c.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the control plane: %w", err), c.Stop())
	}
	return c, nil
}

func (c *Cluster) start() (err error) {
	if c.Config, err = c.environment.Start(); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	return os.WriteFile(c.Kubeconfig, c.environment.KubeConfig, 0o600)
}

// Kubectl returns a kubectl command for this cluster.
func (c *Cluster) Kubectl(args ...string) *exec.Cmd {
	flags := []string{"--kubeconfig", c.Kubeconfig, "--cache-dir", filepath.Join(c.dir, "cache")}
	return exec.Command(filepath.Join(c.assets, "kubectl"), append(flags, args...)...)
}

// Stop ends the control plane and removes its files.
func (c *Cluster) Stop() error { return errors.Join(c.environment.Stop(), os.RemoveAll(c.dir)) }
