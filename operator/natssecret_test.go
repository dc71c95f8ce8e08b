package operator

import (
	"reflect"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/operator/gate"
	"tidelock.dev/tidelock/wire"
)

func TestTheNATSSecretLastsAsLongAsTheFleetKey(t *testing.T) {
	r := &rig{T: t}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "nats-"}}
	r.create(namespace)
	ensure := func(name string, fleet *wire.Secret) (gate.Secrets, error) {
		return ensureNATSSecret(t.Context(), cluster.Client, cluster.Client, client.ObjectKey{Namespace: namespace.Name, Name: name}, fleet)
	}

	for _, fleet := range []*wire.Secret{wire.NewSecret(), wire.NewSecret()} {
		var held [4]gate.Secrets
		var errs [4]error
		var replicas sync.WaitGroup
		for i := range held {
			replicas.Go(func() { held[i], errs[i] = ensure("tidelock-nats", fleet) })
		}
		replicas.Wait()
		stored := &corev1.Secret{}
		r.must(cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace.Name, Name: "tidelock-nats"}, stored))
		for i, secrets := range held {
			if r.must(errs[i]); !reflect.DeepEqual(secrets, gate.Secrets(stored.Data)) || !secrets.Certified(fleet.Public()) {
				t.Errorf("replica %d holds other secrets than the cluster, or those of another fleet", i)
			}
		}
	}

	r.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "theirs"}, StringData: map[string]string{"password": "x"}})
	if _, err := ensure("theirs", wire.NewSecret()); err == nil || !strings.Contains(err.Error(), "did not make it") {
		t.Errorf("with somebody else's Secret, got %v", err)
	}
}
