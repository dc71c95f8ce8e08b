package operator

import (
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/wire"
)

func TestTheFleetKeyIsMadeOnceAndNeverReplaced(t *testing.T) {
	r := &rig{T: t}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "fleet-"}}
	r.create(namespace)
	ensure := func() (*wire.Secret, error) {
		return ensureFleetKey(t.Context(), cluster.Client, cluster.Client, namespace.Name)
	}

	var keys [4]*wire.Secret
	var errs [4]error
	var replicas sync.WaitGroup
	for i := range keys {
		replicas.Go(func() { keys[i], errs[i] = ensure() })
	}
	replicas.Wait()
	secret, public := &corev1.Secret{}, &corev1.ConfigMap{}
	r.must(cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace.Name, Name: "tidelock-fleet-key"}, secret))
	r.must(cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace.Name, Name: "tidelock-fleet"}, public))
	for i, key := range keys {
		r.must(errs[i])
		if string(key.Export()) != string(secret.Data["fleet.key"]) || key.Public().String() != public.Data["fleet.pub"] {
			t.Errorf("replica %d holds another key than the cluster", i)
		}
	}

	r.delete(secret)
	if _, err := ensure(); err == nil || !strings.Contains(err.Error(), "restore the Secret") {
		t.Errorf("with the Secret lost, got %v", err)
	}
	secret.ResourceVersion, secret.Data["fleet.key"] = "", []byte("damaged")
	r.create(secret)
	if _, err := ensure(); err == nil || !strings.Contains(err.Error(), "not a private key") {
		t.Errorf("with the Secret damaged, got %v", err)
	}
}
