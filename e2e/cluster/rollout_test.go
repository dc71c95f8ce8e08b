package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
)

const (
	original = `{"by": ["meter"], "values": {"total": "sum(watts)", "samples": "count()"}}`
	withPeak = `{"by": ["meter"], "values": {"total": "sum(watts)", "samples": "count()", "peak": "max(watts)"}}`
	// It compiles, but its rows hold a name twice. With the longest names, they do not fit the least secure memory.
	withName = `{"by": ["meter"], "values": {"total": "sum(watts)", "samples": "count()", "name": "max(meter)"}}`
)

func (f *flow) update(aggregate, minReady string) {
	f.patch(f.object(), `{"spec": {"rollout": {"maxUnavailable": 1, "minReady": %q}, "steps": [{"aggregate": %s}]}}`, minReady, aggregate)
}

func updateGoesNodeByNode(r *rig) {
	f := r.newFlow("rolling")
	before := f.instances()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	// A watch from no version waits for the API server's cache to catch up with etcd, which the lab's old etcd may never tell it.
	var now v1alpha1.PipelineInstanceList
	r.check(r.api.List(ctx, &now, client.InNamespace("default")))
	changes, err := r.api.Watch(ctx, &now, client.InNamespace("default"), client.MatchingFields{"spec.pipeline": f.name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: now.ResourceVersion}})
	r.check(err)
	defer changes.Stop()

	// The API server gives every write in order, so this needs no clock.
	f.update(withPeak, "2s")
	start, changing, changed := time.Now(), "", map[string]bool{}
	for len(changed) < len(before) {
		event := <-changes.ResultChan()
		instance, ok := event.Object.(*v1alpha1.PipelineInstance)
		if !ok {
			r.Fatalf("the update reached only %v, and then the watch gave %+v", changed, event)
		}
		switch node := instance.Spec.Node; {
		case instance.Spec.Epoch == before[node].Spec.Epoch || changed[node]:
		case changing != "" && changing != node:
			r.Fatalf("%s got the update before %s ran it", node, changing)
		case instance.Status.RunningRevision >= instance.Spec.Epoch:
			changing, changed[node] = "", true
			r.Logf("%s runs the update after %.1f s", node, time.Since(start).Seconds())
		default:
			changing = node
		}
	}
	f.awaitRunning(2)

	for edge := range f.meters {
		f.outlastChange(edge)
		if got := f.expect(edge, f.advance(edge)); got.Peak != 1000 {
			r.Fatalf("%+v lacks the update's column", got)
		}
	}
}

func badUpdateHalts(r *rig) {
	f := r.newFlowOf("halted", strings.Replace(meters, "type: string", "type: string, maxBytes: 16000", 1)+"  secureMemory: 768Ki\n")
	before := f.instances()
	f.update(withName, "1h") // the rows that break it may take any time to come
	first, other := 0, 1
	r.await("one node runs the update", func() error {
		for edge, node := range r.edges {
			if instance := f.instances()[node]; instance.Status.RunningRevision > before[node].Spec.Revision && instance.Spec.Epoch > before[node].Spec.Epoch {
				first, other = edge, 1-edge
				return nil
			}
		}
		return fmt.Errorf("%+v", f.object().Status.Conditions)
	})

	var readings strings.Builder
	for meter := range 50 {
		fmt.Fprintf(&readings, "%d,%016000d,1\n", 60*f.meters[first].minute+1, meter)
	}
	f.write(first, readings.String())
	f.advance(first)
	stalled := func() error {
		object := f.object()
		return holds(v1alpha1.ConditionStalled, object, object.Status.Progress)
	}
	r.await("the rollout has halted", stalled)
	r.Log(meta.FindStatusCondition(f.object().Status.Conditions, v1alpha1.ConditionStalled).Message)
	r.shows([]string{"tidelock", "status"}, "InstanceFailed", "secure memory")
	if _, err := r.try("", "tidelock", "status", "--check"); err == nil {
		r.Fatal("status --check passes while a rollout has halted")
	}

	// With no time left to wait, only the failure holds the update back.
	f.update(withName, "1ms")
	r.await("the rollout is still halted", stalled)
	for range 3 {
		f.tick(other)
	}
	if was, is := before[r.edges[other]].Spec, f.instances()[r.edges[other]].Spec; is.Revision != was.Revision {
		r.Fatalf("the other node went from %+v to %+v", was, is)
	}

	f.update(original, "1s")
	f.awaitRunning(2)
	f.outlastChange(first)
	f.tick(first, other) // the other node has kept even its open window
	r.awaitGreen()
}
