package view

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// watchSeconds is how long the API server is asked to keep a watch. That it then ends the watch
	// shows that the connection was alive, which silence cannot.
	watchSeconds = 10
	// lease is how long a kind counts as current after such a sign of life.
	lease = (watchSeconds + 5) * time.Second
	// listTimeout bounds one list, and listPause the rate of lists.
	listTimeout = time.Minute
	listPause   = 2 * time.Second
)

// A Follower keeps the resources current. Unlike an informer's cache, it knows when they may not be:
// a live heartbeat must not vouch for instances whose own watch has broken.
type Follower struct {
	cluster   client.WithWatch
	namespace string

	lock         sync.Mutex
	readings     [kindCount]reading
	currentUntil [kindCount]time.Time
}

// Follow returns once each kind has been listed or has failed to be. It follows them until ctx ends.
func Follow(ctx context.Context, cluster client.WithWatch, namespace string) *Follower {
	f := &Follower{cluster: cluster, namespace: namespace}
	var first sync.WaitGroup
	for i := range kinds {
		first.Add(1)
		go f.follow(ctx, i, sync.OnceFunc(first.Done))
	}
	first.Wait()
	return f
}

// Objects returns the resources as they are now, or as they last were.
func (f *Follower) Objects() *Objects {
	f.lock.Lock()
	defer f.lock.Unlock()
	readings := f.readings
	for i := range readings {
		if readings[i].err == nil && wallClock().After(f.currentUntil[i]) {
			readings[i].err = fmt.Errorf("watching %s: no answer for %v", kinds[i].plural, lease)
		}
	}
	return gather(f.namespace, readings)
}

// wallClock drops the monotonic reading, which stands still while a laptop sleeps.
func wallClock() time.Time { return time.Now().Round(0) }

// follow lists again after any trouble. So for someone who may list and not watch, it polls.
func (f *Follower) follow(ctx context.Context, kind int, listed func()) {
	for {
		pause := time.After(listPause)
		version := f.list(ctx, kind)
		listed()
		for version != "" {
			version = f.watch(ctx, kind, version)
		}
		select {
		case <-ctx.Done():
			return
		case <-pause:
		}
	}
}

func (f *Follower) list(ctx context.Context, kind int) (version string) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	r, version := kinds[kind].list(ctx, f.cluster, client.InNamespace(f.namespace))

	f.lock.Lock()
	defer f.lock.Unlock()
	if r.err != nil {
		f.readings[kind].err = r.err
		return ""
	}
	f.readings[kind], f.currentUntil[kind] = r, wallClock().Add(lease)
	return version
}

// watch applies the changes after a version. It returns the version to go on from, or "" if the watch broke.
func (f *Follower) watch(ctx context.Context, kind int, version string) string {
	ctx, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	began := time.Now()
	watcher, err := f.cluster.Watch(ctx, kinds[kind].newList(), &client.ListOptions{
		Namespace: f.namespace,
		Raw:       &metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchSeconds))},
	})
	if err != nil {
		return ""
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(client.Object)
		if !ok { // an error, such as that the version is too old
			return ""
		}
		version = object.GetResourceVersion()
		f.apply(kind, event.Type, object)
	}
	if ctx.Err() != nil || time.Since(began) < (watchSeconds-1)*time.Second {
		return ""
	}
	f.lock.Lock()
	defer f.lock.Unlock()
	f.currentUntil[kind] = wallClock().Add(lease)
	return version
}

func (f *Follower) apply(kind int, change watch.EventType, object client.Object) {
	f.lock.Lock()
	defer f.lock.Unlock()
	switch change {
	case watch.Added, watch.Modified:
		f.readings[kind].put(object)
	case watch.Deleted:
		delete(f.readings[kind].objects, client.ObjectKeyFromObject(object))
	}
}
