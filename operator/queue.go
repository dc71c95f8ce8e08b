package operator

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// settle gathers a burst of changes into one reconciliation, and so bounds the writes to one object.
	settle = 200 * time.Millisecond
	// maxBackoff is short, because a failing object's status must still follow the verifier.
	maxBackoff = 5 * time.Second
)

// errBehind says that the cache had not yet seen something, which is no fault.
var errBehind = errors.New("the cache is behind the API server")

func isRace(err error) bool {
	return errors.Is(err, errBehind) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// A stall is a fault that no retry mends: a user must change something.
type stall struct {
	reason string
	error
}

// A wait is for something that may well be on its way, as when several objects are applied together.
type wait struct {
	reason string
	error
}

// outcome decides when to come back: soon after a lost race, with back-off after a failure, and otherwise after again, if set.
func outcome(again time.Duration, err error) (reconcile.Result, error) {
	switch {
	case isRace(err):
		return reconcile.Result{RequeueAfter: settle}, nil
	case err != nil:
		return reconcile.Result{}, err
	default:
		return reconcile.Result{RequeueAfter: again}, nil
	}
}

func workers(n int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: n,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](settle, maxBackoff),
	}
}

func request(namespace, name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
}

// settled is handler.EnqueueRequestsFromMapFunc with the delay of settle.
func settled(concerned handler.MapFunc) handler.EventHandler {
	return delayed(func() time.Duration { return settle }, concerned)
}

func delayed(delay func() time.Duration, concerned handler.MapFunc) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	add := func(ctx context.Context, q queue, objects ...client.Object) {
		for _, object := range objects {
			for _, request := range concerned(ctx, object) {
				q.AddAfter(request, delay())
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { add(ctx, q, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { add(ctx, q, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, q, e.Object) },
	}
}

// whenChanged passes creations, deletions, and updates that change this view of an object.
func whenChanged[T client.Object, V comparable](view func(T) V) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() || view(e.ObjectOld.(T)) != view(e.ObjectNew.(T))
	}}
}

// specChanged passes what may change an object's spec.
var specChanged = whenChanged(client.Object.GetGeneration)

// requestsFor lists objects from the cache, and returns a request for each.
func (c *centre) requestsFor(ctx context.Context, list client.ObjectList, options ...client.ListOption) (requests []reconcile.Request) {
	err := c.client.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Listing the objects that a change concerns")
	}
	return requests
}

// trimForCache drops what is large and never read. The operator writes no Node, so their annotations can go.
func trimForCache(cached any) (any, error) {
	if node, ok := cached.(*metav1.PartialObjectMetadata); ok {
		node.Annotations = nil
	}
	if object, ok := cached.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	return cached, nil
}

// Only the metadata of Nodes is cached: the rest is large, and changes with every heartbeat.
func nodeMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: corev1.SchemeGroupVersion.String(), Kind: "Node"}}
}

func nodeMetadataList() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: corev1.SchemeGroupVersion.String(), Kind: "NodeList"}}
}
