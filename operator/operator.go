// Package operator is Tidelock's Kubernetes operator: plans and admissions go out to NATS, and the
// verifier's reports come back as statuses. It holds the fleet key, and is part of the trusted centre.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// +kubebuilder:rbac:groups=tidelock.dev,resources=acknowledgements;attestationpolicies;streamclients,verbs=get;list;watch
// +kubebuilder:rbac:groups=tidelock.dev,resources=streampipelines;streamrelays,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=tidelock.dev,resources=streampipelines/finalizers;streamrelays/finalizers,verbs=update
// +kubebuilder:rbac:groups=tidelock.dev,resources=securenodes,verbs=get;list;watch;create
// +kubebuilder:rbac:groups=tidelock.dev,resources=pipelineinstances,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=tidelock.dev,resources=acknowledgements/status;attestationpolicies/status;fleetstatuses/status;pipelineinstances/status;securenodes/status;streamclients/status;streampipelines/status;streamrelays/status,verbs=update
// +kubebuilder:rbac:groups=tidelock.dev,resources=fleetstatuses,verbs=get;create
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups="",namespace=tidelock-system,resources=secrets;configmaps,verbs=create
// +kubebuilder:rbac:groups="",namespace=tidelock-system,resources=secrets,resourceNames=tidelock-fleet-key,verbs=get
// +kubebuilder:rbac:groups="",namespace=tidelock-system,resources=secrets,resourceNames=tidelock-nats,verbs=get;update
// +kubebuilder:rbac:groups="",namespace=tidelock-system,resources=configmaps,resourceNames=tidelock-fleet,verbs=get;update
// +kubebuilder:rbac:groups="",namespace=tidelock-system,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=tidelock-system,resources=leases,verbs=get;create;update

const operatorName = "tidelock-operator"

// Options configure Run.
type Options struct {
	// NATSURL is the address of NATS, which must have JetStream.
	NATSURL string
	// NATSCAFile holds the roots for a server certificate that the fleet key did not sign.
	NATSCAFile string
	// NATSSecret, if set, names the Secret with NATS's certificate and the centre's login. It is made if it is missing.
	NATSSecret string
	// Namespace holds the fleet key and the leader's lease. Pipelines and relays are served in every namespace.
	Namespace string
	// HealthAddress and MetricsAddress are listened on only if set.
	HealthAddress, MetricsAddress string
	// LeaderElect lets several replicas run, one at a time. The process must exit when Run returns.
	LeaderElect bool
}

// A centre is what the reconcilers share.
type centre struct {
	client client.Client // reads from the cache
	live   client.Reader // reads from the API server
	events events.EventRecorder
	fleet  *wire.Secret
	trials sync.Map // by pipeline
	*scribe
	*buckets
}

// Run runs the operator until ctx ends.
func Run(ctx context.Context, cluster *rest.Config, options Options) error {
	mgr, err := newManager(cluster, options)
	if err != nil {
		return fmt.Errorf("setting up the operator: %w", err)
	}
	fleet, err := ensureFleetKey(ctx, mgr.GetAPIReader(), mgr.GetClient(), options.Namespace)
	if err != nil {
		return err
	}
	nats, err := dial(ctx, mgr.GetAPIReader(), mgr.GetClient(), options, fleet)
	if err != nil {
		return err
	}
	defer nats.Close()
	defer showConnection(nats)()
	var buckets *buckets
	err = nats.Outlast(ctx, func() (err error) {
		buckets, err = openBuckets(ctx, nats, fleet.Public())
		return err
	})
	if err != nil {
		return err
	}
	c := &centre{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder(operatorName),
		fleet: fleet, scribe: newScribe(), buckets: buckets,
	}
	for field, value := range instanceIndexes {
		if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.PipelineInstance{}, field, value); err != nil {
			return fmt.Errorf("watching PipelineInstances (are the CRDs of config/crd installed?): %w", err)
		}
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.StreamPipeline{}, byUpstream, upstreamNames); err != nil {
		return fmt.Errorf("watching StreamPipelines: %w", err)
	}
	if _, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.StreamRelay{}); err != nil {
		return fmt.Errorf("watching StreamRelays (are the CRDs those of this release?): %w", err)
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.StreamClient{}, byWorkload, workloadsOf); err != nil {
		return fmt.Errorf("watching StreamClients: %w", err)
	}
	for _, mirror := range buckets.mirrors() {
		err = errors.Join(err, mgr.Add(mirror))
	}
	err = errors.Join(err,
		policyReconciler{c}.register(mgr),
		nodeReconciler{c}.register(mgr),
		clientReconciler{c}.register(mgr),
		pipelineReconciler{c}.register(mgr),
		relayReconciler{c}.register(mgr),
		pageSweeper{c}.register(mgr),
		instanceReconciler{c}.register(mgr),
		acknowledgementReconciler{c, nats}.register(mgr),
		mgr.Add(&heartbeat{centre: c}),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("nats", connected(nats)),
	)
	if err != nil {
		return fmt.Errorf("setting up the controllers: %w", err)
	}
	return mgr.Start(ctx)
}

func newManager(cluster *rest.Config, options Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if cluster.QPS == 0 { // client-go would allow 5 requests a second; the number of workers is the limit
		cluster = rest.CopyConfig(cluster)
		cluster.QPS = -1
	}
	return manager.New(cluster, manager.Options{
		Scheme:                        scheme,
		Cache:                         cache.Options{DefaultTransform: trimForCache},
		Metrics:                       metrics.Options{BindAddress: cmp.Or(options.MetricsAddress, "0")},
		HealthProbeBindAddress:        options.HealthAddress,
		LeaderElection:                options.LeaderElect,
		LeaderElectionID:              operatorName,
		LeaderElectionNamespace:       options.Namespace,
		LeaderElectionReleaseOnCancel: true,
		// Names are registered for the whole process, in which Run may be called again.
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
}

func connected(nats *bus.Bus) healthz.Checker {
	return func(*http.Request) error {
		if !nats.Conn.IsConnected() {
			return errors.New("NATS is unreachable")
		}
		return nil
	}
}
