package operator

import (
	"context"
	"fmt"

	"github.com/nats-io/nkeys"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidelock.dev/tidelock/operator/gate"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// dial connects to NATS, and waits for it: NATS itself may be waiting for the Secret that this makes.
func dial(ctx context.Context, reader client.Reader, writer client.Writer, options Options, fleet *wire.Secret) (*bus.Bus, error) {
	access := bus.Access{
		URL: options.NATSURL, Name: operatorName, Fleet: fleet.Public(), CAFile: options.NATSCAFile, Patient: true,
		Trouble: func(err error) { log.FromContext(ctx).Info("Trouble with NATS", "cause", err.Error()) },
	}
	if options.NATSSecret != "" {
		name := client.ObjectKey{Namespace: options.Namespace, Name: options.NATSSecret}
		secrets, err := ensureNATSSecret(ctx, reader, writer, name, fleet)
		if err == nil {
			access.Centre, err = nkeys.ParseDecoratedUserNKey(secrets[gate.CentreKey])
		}
		if err != nil {
			return nil, fmt.Errorf("loading the login to NATS from Secret %s: %w", name, err)
		}
	}
	return bus.Dial(ctx, access)
}

// ensureNATSSecret makes the Secret on first use, and again for a new fleet key.
func ensureNATSSecret(ctx context.Context, reader client.Reader, writer client.Writer, name client.ObjectKey, fleet *wire.Secret) (secrets gate.Secrets, err error) {
	err = retry.OnError(retry.DefaultRetry, isRace, func() (err error) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
		if err := reader.Get(ctx, name, secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		if secrets = secret.Data; secrets.Certified(fleet.Public()) {
			return nil
		}
		if secret.ResourceVersion != "" && secrets[gate.IssuerKey] == nil {
			return fmt.Errorf("it has no %s, so the operator did not make it: choose another name", gate.IssuerKey)
		}
		if secrets, err = gate.NewSecrets(fleet); err != nil {
			return err
		}
		if secret.Data = secrets; secret.ResourceVersion == "" {
			return writer.Create(ctx, secret)
		}
		return writer.Update(ctx, secret)
	})
	return secrets, err
}
