package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/operator/operatortest"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	system  = "tidelock-system"
	tenant  = "default"
	timeout = 60 * time.Second
)

// The tests share one control plane and take turns, since nodes and the policy belong to the whole cluster.
var cluster *operatortest.Cluster

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	var err error
	if cluster, err = operatortest.Start(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := 1
	if output, err := cluster.Kubectl("apply", "--server-side", "--force-conflicts", "-k", "../config/default").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "applying config/default: %v\n%s", err, output)
	} else {
		status = m.Run()
	}
	if err := cluster.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

// A rig is a NATS server of its own, and stands in for the user and the verifier.
type rig struct {
	*testing.T
	nats  *server.Server
	bus   *bus.Bus
	fleet *wire.Secret
	stop  func() // the operator
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, stop: func() {}}
	r.startNATS(server.RANDOM_PORT)
	var err error
	r.bus, err = bus.Connect(r.nats.ClientURL(), "test")
	r.must(err)
	r.must(r.bus.Provision(t.Context()))
	r.fleet, err = ensureFleetKey(t.Context(), cluster.Client, cluster.Client, system)
	r.must(err)
	t.Cleanup(func() {
		r.stop()
		r.bus.Close()
		r.stopNATS()
		r.emptyCluster()
	})
	return r
}

func (r *rig) startNATS(port int) {
	var err error
	r.nats, err = server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: r.TempDir(), NoSigs: true})
	r.must(err)
	r.nats.Start()
	if !r.nats.ReadyForConnections(timeout) {
		r.Fatal("NATS did not start")
	}
}

func (r *rig) stopNATS() (port int) {
	if address, ok := r.nats.Addr().(*net.TCPAddr); ok {
		port = address.Port
	}
	r.nats.Shutdown()
	r.nats.WaitForShutdown()
	return port
}

// start runs the operator with no more rights than config/rbac gives it.
func (r *rig) start() *rig {
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + system + ":" + operatorName
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	options := Options{NATSURL: r.nats.ClientURL(), Namespace: system, LeaderElect: true}
	running.Go(func() {
		if err := Run(ctx, config, options); err != nil && ctx.Err() == nil {
			r.Errorf("the operator failed: %v", err)
		}
	})
	r.stop = func() {
		cancel()
		running.Wait()
	}
	return r
}

func (r *rig) emptyCluster() {
	ctx := context.Background()
	for _, list := range []client.ObjectList{&v1alpha1.StreamPipelineList{}, &v1alpha1.StreamRelayList{}} {
		r.must(cluster.Client.List(ctx, list))
		r.must(meta.EachListItem(list, func(item runtime.Object) error {
			return cluster.Client.Patch(ctx, item.(client.Object), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
		}))
	}
	for _, kind := range []client.Object{
		&v1alpha1.StreamPipeline{}, &v1alpha1.StreamRelay{}, &v1alpha1.StreamClient{}, &v1alpha1.PipelineInstance{}, &v1alpha1.Acknowledgement{},
		&v1alpha1.SecureNode{}, &v1alpha1.AttestationPolicy{}, &v1alpha1.FleetStatus{}, &corev1.Node{}, &corev1.Event{},
	} {
		// Thousands take longer than the API server gives one request.
		r.must(retry.OnError(retry.DefaultRetry, apierrors.IsTimeout, func() error { return cluster.Client.DeleteAllOf(ctx, kind, client.InNamespace(tenant)) }))
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// eventually polls until got, printed, equals want.
func (r *rig) eventually(what, want string, got func() any) {
	r.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(20 * time.Millisecond) {
		last := fmt.Sprint(got())
		if last == want {
			return
		}
		if time.Now().After(deadline) {
			r.Fatalf("%s: got %s, want %s", what, last, want)
		}
	}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: tenant, Name: name} }

func (r *rig) create(object client.Object) {
	r.Helper()
	r.must(cluster.Client.Create(r.Context(), object))
}

func (r *rig) delete(object client.Object) {
	r.Helper()
	r.must(cluster.Client.Delete(r.Context(), object))
}

func (r *rig) patch(object client.Object, format string, args ...any) {
	r.Helper()
	r.must(cluster.Client.Patch(r.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// get returns an empty object for one that is absent.
func get[T any, P interface {
	*T
	client.Object
}](r *rig, name string) P {
	object := P(new(T))
	r.must(client.IgnoreNotFound(cluster.Client.Get(r.Context(), client.ObjectKey{Namespace: tenant, Name: name}, object)))
	return object
}

func (r *rig) kubectl(args ...string) string {
	r.Helper()
	output, err := cluster.Kubectl(args...).CombinedOutput()
	if err != nil {
		r.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

// hasEvent reports whether an object has an event of this type and reason.
func (r *rig) hasEvent(name, eventType, reason string) bool {
	var events corev1.EventList
	r.must(cluster.Client.List(r.Context(), &events, client.MatchingFields{"involvedObject.name": name, "type": eventType, "reason": reason}))
	return len(events.Items) > 0
}

func (r *rig) store(bucket bus.Bucket) jetstream.KeyValue {
	r.Helper()
	store, err := r.bus.Bucket(r.Context(), bucket)
	r.must(err)
	return store
}

// entry returns a value and the number of the write that stored it, or nothing.
func (r *rig) entry(bucket bus.Bucket, key string) (value []byte, write uint64) {
	store, err := r.bus.Bucket(r.Context(), bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil, 0
	}
	r.must(err)
	entry, err := store.Get(r.Context(), key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, 0
	}
	r.must(err)
	return entry.Value(), entry.Revision()
}

func (r *rig) put(bucket bus.Bucket, key string, value []byte) {
	r.Helper()
	_, err := r.store(bucket).Put(r.Context(), key, value)
	r.must(err)
}
