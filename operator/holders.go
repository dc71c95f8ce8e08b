package operator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// byWorkload is the cache's index of StreamClients, by workloadsOf.
const byWorkload = "workload"

// workloadsOf returns the WorkloadName of each pipeline and relay that a StreamClient's grants mention, once.
func workloadsOf(o client.Object) (names []string) {
	spec := &o.(*v1alpha1.StreamClient).Spec
	for _, grant := range spec.Send {
		names = append(names, grant.Pipeline)
	}
	for _, grant := range spec.Read {
		names = append(names, grant.Pipeline)
	}
	for _, grant := range slices.Concat(spec.Publish, spec.Subscribe) {
		names = append(names, v1alpha1.RelayWorkload(grant.Relay))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A holder is a StreamClient whose key is sound.
type holder struct {
	*v1alpha1.StreamClient
	key wire.Public
}

// holdersFor returns the clients that name a workload. They are the cache's own, and nobody may change them.
func (c *centre) holdersFor(ctx context.Context, w v1alpha1.Workload) ([]holder, error) {
	var clients v1alpha1.StreamClientList
	err := c.client.List(ctx, &clients, client.InNamespace(w.GetNamespace()), client.MatchingFields{byWorkload: w.WorkloadName()}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, fmt.Errorf("listing StreamClients: %w", err)
	}
	return holdersOf(clients.Items), nil
}

// holdersOf puts the oldest clients first, so that at a limit a newcomer never displaces anyone.
func holdersOf(clients []v1alpha1.StreamClient) (holders []holder) {
	for i := range clients {
		if key, err := keyOfClient(&clients[i]); err == nil && clients[i].DeletionTimestamp == nil {
			holders = append(holders, holder{&clients[i], key})
		}
	}
	slices.SortFunc(holders, func(a, b holder) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return holders
}

// soundKeys are by their text. Checking a key's points would otherwise be most of a pass over a large relay.
var soundKeys = lru.New(2 * wire.MaxGrants)

func keyOfClient(c *v1alpha1.StreamClient) (wire.Public, error) {
	if key, ok := soundKeys.Get(c.Spec.PublicKey); ok {
		return key.(wire.Public), nil
	}
	key, err := wire.ParsePublic(c.Spec.PublicKey)
	if err == nil {
		soundKeys.Add(c.Spec.PublicKey, key)
	}
	return key, err
}
