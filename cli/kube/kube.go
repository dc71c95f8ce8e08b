// Package kube gives a command kubectl's usual flags, and a client made from them.
// It runs on the user's own machine, and is trusted.
package kube

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
)

// Flags are --kubeconfig, --context, --namespace and the rest.
type Flags struct {
	config *genericclioptions.ConfigFlags
	set    *pflag.FlagSet
}

// AddFlags adds the flags to a command.
func AddFlags(cmd *cobra.Command) *Flags {
	config := genericclioptions.NewConfigFlags(true)
	config.CacheDir = nil // nothing is cached
	set := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	config.AddFlags(set)
	cmd.Flags().AddFlagSet(set)
	return &Flags{config, set}
}

// Connect returns a client for Tidelock's resources, and the namespace of the flag or the context.
func (f *Flags) Connect() (c client.Client, namespace string, err error) { return f.connect(nil) }

// ConnectToView is Connect for the kinds that make the view. It knows where they are, and so asks for no discovery.
func (f *Flags) ConnectToView() (c client.WithWatch, namespace string, err error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(v1alpha1.GroupVersion.WithKind("SecureNode"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("FleetStatus"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("StreamPipeline"), meta.RESTScopeNamespace)
	mapper.Add(v1alpha1.GroupVersion.WithKind("PipelineInstance"), meta.RESTScopeNamespace)
	// Add would guess "streamrelaies".
	resource := v1alpha1.GroupVersion.WithResource
	mapper.AddSpecific(v1alpha1.GroupVersion.WithKind("StreamRelay"), resource("streamrelays"), resource("streamrelay"), meta.RESTScopeNamespace)
	return f.connect(mapper)
}

func (f *Flags) connect(mapper meta.RESTMapper) (c client.WithWatch, namespace string, err error) {
	loader := f.config.ToRawKubeConfigLoader()
	config, err := loader.ClientConfig()
	// With nothing to go on, kubectl tries localhost:8080, and reports only that this failed.
	if clientcmd.IsEmptyConfig(err) || err == nil && config.Host == clientcmd.ClusterDefaults.Server && *f.config.APIServer == "" {
		return nil, "", exit.Usagef("no cluster is configured: pass --kubeconfig, --context or --server, or set KUBECONFIG")
	}
	if err == nil {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", exit.Usagef("reading the kubeconfig: %w", err)
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, "", err
	}
	config.QPS = -1 // client-go would allow 5 requests a second, and the API server has its own fairness
	c, err = client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper})
	return c, namespace, exit.Usage(err)
}

// Explain adds what to do to an error from a client, where that is known.
func Explain(err error) error {
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err) {
		return fmt.Errorf("this cluster lacks Tidelock's CRDs, which the Helm chart installs and config/crd holds: %w", err)
	}
	return err
}

// Printable makes text from a cluster safe for a terminal: it keeps to its line, and holds no control character.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
