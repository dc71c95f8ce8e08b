package operator

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// An accessList is a relay's, with the digest of each page.
type accessList struct {
	*plan.Access
	digests []wire.Digest
}

func newAccessList(access *plan.Access) *accessList {
	list := &accessList{Access: access}
	for _, page := range access.Pages {
		list.digests = append(list.digests, sha256.Sum256(page))
	}
	return list
}

// A publishedPage is what is worth keeping in memory of a page. It is not signed: a node checks the pages against its plan.
type publishedPage struct {
	// key is its bus.AccessKey, and instance the bus.InstanceKey with which that begins.
	key, instance string
	digest        wire.Digest
}

func decodePage(key string, page []byte) (publishedPage, error) {
	return publishedPage{key: key, instance: key[:max(0, strings.LastIndexByte(key, '.'))], digest: sha256.Sum256(page)}, nil
}

// putPages writes those of a target's pages that the bucket lacks, or has otherwise.
func (c *centre) putPages(ctx context.Context, t *target) error {
	access := t.content.access
	if access == nil {
		return nil
	}
	for i, page := range access.Pages {
		key := bus.AccessKey(t.Instance, i)
		out := func(p *publishedPage) bool { return p != nil && p.digest == access.digests[i] }
		if out(c.pages.Get(key)) {
			continue
		}
		err := c.pages.Put(ctx, key, func(current *publishedPage) ([]byte, error) {
			if out(current) {
				return nil, nil
			}
			return page, nil
		})
		if err != nil {
			return fmt.Errorf("publishing the access list of node %s: %w", t.Node, err)
		}
	}
	return nil
}

// dropSparePages deletes those of a longer list.
func (c *centre) dropSparePages(ctx context.Context, t *target) error {
	if t.content.access == nil {
		return nil
	}
	for i := len(t.content.access.Pages); i < wire.MaxAccessPages; i++ {
		if key := bus.AccessKey(t.Instance, i); c.pages.Get(key) != nil {
			if err := c.pages.Delete(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// A pageSweeper deletes the pages of instances that are gone. A page names no relay, so this is not left to the relay's
// finalizer, which a user can remove. It has one request, for the whole bucket.
type pageSweeper struct{ *centre }

func (r pageSweeper) register(mgr manager.Manager) error {
	all := []reconcile.Request{request("", string(bus.AccessLists))}
	ofRelay := func(workload string) []reconcile.Request {
		if _, isRelay := v1alpha1.RelayOf(workload); isRelay {
			return all
		}
		return nil
	}
	instances := delayed(r.slowSettle, func(_ context.Context, o client.Object) []reconcile.Request {
		return ofRelay(o.(*v1alpha1.PipelineInstance).Spec.Pipeline)
	})
	return builder.ControllerManagedBy(mgr).
		Named("accesslist").
		Watches(&v1alpha1.PipelineInstance{}, instances, builder.WithPredicates(whenChanged(client.Object.GetUID))).
		WatchesRawSource(r.plans.SourceOfMany(settle, func(p publishedPlan) []reconcile.Request { return ofRelay(p.workload.Name) })).
		WatchesRawSource(r.pages.SourceOfMany(settle, func(publishedPage) []reconcile.Request { return all })).
		WithOptions(workers(1)).
		Complete(r)
}

// Reconcile takes the caches' word. Should both be behind, the relay's next pass writes the pages again.
func (r pageSweeper) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	pages := r.pages.Values()
	var instances v1alpha1.PipelineInstanceList
	if err := r.client.List(ctx, &instances, client.UnsafeDisableDeepCopy); err != nil {
		return outcome(0, fmt.Errorf("listing PipelineInstances: %w", err))
	}
	recorded := make(map[string]bool, len(instances.Items))
	for i := range instances.Items {
		recorded[bus.InstanceKey(identity(&instances.Items[i]))] = true
	}
	var err error
	for _, page := range pages {
		if !recorded[page.instance] && r.plans.Get(page.instance) == nil {
			err = errors.Join(err, r.pages.Delete(ctx, page.key))
		}
	}
	return outcome(0, err)
}
