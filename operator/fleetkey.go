package operator

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/wire"
)

const (
	fleetSecret, fleetSecretKey       = "tidelock-fleet-key", "fleet.key"
	fleetConfigMap, fleetConfigMapKey = "tidelock-fleet", "fleet.pub"
)

// ensureFleetKey returns the fleet key, which it makes on first use, and publishes its public half.
func ensureFleetKey(ctx context.Context, reader client.Reader, writer client.Writer, namespace string) (fleet *wire.Secret, err error) {
	// Replicas that start together race to create both objects, and the loser reads the winner's.
	err = retry.OnError(retry.DefaultRetry, isRace, func() error {
		// The ConfigMap is made last and read first, so one that has no Secret means a lost key.
		public := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fleetConfigMap}}
		if err := reader.Get(ctx, client.ObjectKeyFromObject(public), public); client.IgnoreNotFound(err) != nil {
			return err
		}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fleetSecret}}
		err := reader.Get(ctx, client.ObjectKeyFromObject(secret), secret)
		if apierrors.IsNotFound(err) {
			if public.Data[fleetConfigMapKey] != "" {
				return fmt.Errorf("the Secret %s is gone, and clients have pinned the key that ConfigMap %s shows: "+
					"restore the Secret, or delete the ConfigMap to start a new fleet", fleetSecret, fleetConfigMap)
			}
			secret.Immutable, secret.Data = new(true), map[string][]byte{fleetSecretKey: wire.NewSecret().Export()}
			err = writer.Create(ctx, secret)
		}
		if err != nil {
			return err
		}
		if fleet, err = wire.ParseSecret(secret.Data[fleetSecretKey]); err != nil {
			return fmt.Errorf("%s in Secret %s: %w", fleetSecretKey, fleetSecret, err)
		}
		return publishFleetKey(ctx, writer, public, fleet.Public())
	})
	if err != nil {
		return nil, fmt.Errorf("loading the fleet key from namespace %s: %w", namespace, err)
	}
	return fleet, nil
}

func publishFleetKey(ctx context.Context, writer client.Writer, public *corev1.ConfigMap, key wire.Public) error {
	if public.Data[fleetConfigMapKey] == key.String() {
		return nil
	}
	if public.Data == nil {
		public.Data = map[string]string{}
	}
	public.Data[fleetConfigMapKey] = key.String()
	if public.ResourceVersion == "" {
		return writer.Create(ctx, public)
	}
	return writer.Update(ctx, public)
}
