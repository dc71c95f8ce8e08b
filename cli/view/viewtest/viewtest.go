// Package viewtest makes resources with the statuses that an operator would write, for tests of the view.
package viewtest

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/operator/operatortest"
)

// Namespace is that of the pipelines and instances.
const Namespace = "plant"

// ValidFor is a validity that ends this long from now.
func ValidFor(d time.Duration) v1alpha1.Validity {
	return v1alpha1.Validity{ValidUntil: Ago(-d)}
}

// Ago is a time in the past.
func Ago(d time.Duration) *metav1.Time { return new(metav1.NewTime(time.Now().Add(-d))) }

// Because is a status's one condition.
func Because(condition, reason, message string) v1alpha1.Progress {
	return v1alpha1.Progress{ObservedGeneration: 1, Conditions: []metav1.Condition{
		{Type: condition, Status: metav1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.Now()},
	}}
}

// Heartbeat vouches for the other statuses for this long.
func Heartbeat(d time.Duration) *v1alpha1.FleetStatus {
	return &v1alpha1.FleetStatus{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.FleetStatusName}, Status: v1alpha1.Heartbeat{Validity: ValidFor(d)}}
}

// Node is a simulated node, whose status is valid for an hour.
func Node(name string, state v1alpha1.NodeState, reason string) *v1alpha1.SecureNode {
	return &v1alpha1.SecureNode{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.SecureNodeStatus{
		State: state, Trust: v1alpha1.TrustSimulated, Backend: "simulated",
		Validity: ValidFor(time.Hour), Progress: Because(v1alpha1.ConditionReady, reason, ""),
	}}
}

const spec = `
sources: [{name: readings, fields: [{name: room, type: string}, {name: celsius, type: float64}]}]
window: {size: 1m}
steps:
  - filter: celsius > -40 && celsius < 60
  - aggregate: {by: [room], values: {mean: avg(celsius)}}
  - {name: rounded, map: {mean: round(mean)}}
`

// The stages of each pipeline, as findings name them.
const (
	FirstStage = "steps[0] (filter), steps[1] (aggregate)"
	LastStage  = "steps[2] (map rounded)"
)

// Pipeline is rolled out, with windows of a minute.
func Pipeline(name string, verdict v1alpha1.Verdict) *v1alpha1.StreamPipeline {
	p := &v1alpha1.StreamPipeline{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}
	if err := yaml.UnmarshalStrict([]byte(spec), &p.Spec); err != nil {
		panic(err)
	}
	p.Status = v1alpha1.StreamPipelineStatus{
		Verdict: verdict, Trust: v1alpha1.TrustSimulated, Instances: v1alpha1.InstanceCounts{Total: 1, Reachable: 1, Running: 1},
		Validity: ValidFor(time.Hour), Progress: Because(v1alpha1.ConditionReady, "RolledOut", ""), LastCompiledSpec: p.Spec.DeepCopy(),
	}
	return p
}

// Relay is rolled out, with three clients.
func Relay(name string, verdict v1alpha1.Verdict) *v1alpha1.StreamRelay {
	r := &v1alpha1.StreamRelay{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}
	r.Spec = v1alpha1.StreamRelaySpec{Broker: v1alpha1.RelayBroker{URL: "mqtts://broker.example"}, Topics: []v1alpha1.TopicFilter{"ward/#"}}
	r.Status = v1alpha1.StreamRelayStatus{
		WorkloadStatus: Pipeline(name, verdict).WorkloadStatus(), Clients: 3, Grants: 4, RevokeWithin: "1h", LastCompiledSpec: r.Spec.DeepCopy(),
	}
	return r
}

// Instance has had its verdict for two hours. For an API server, store the pipeline or the relay first, which gives it its UID.
func Instance(p v1alpha1.Workload, node string, verdict v1alpha1.Verdict, reason string) *v1alpha1.PipelineInstance {
	return &v1alpha1.PipelineInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.GetNamespace(), Name: strings.ReplaceAll(p.WorkloadName(), "/", ".") + "." + node},
		Spec:       v1alpha1.PipelineInstanceSpec{Pipeline: p.WorkloadName(), PipelineUID: string(p.GetUID()), Node: node, Revision: 1, Epoch: 1},
		Status: v1alpha1.PipelineInstanceStatus{
			Verdict: verdict, Trust: v1alpha1.TrustSimulated, RunningRevision: 1,
			Validity: ValidFor(time.Hour), Progress: Because(v1alpha1.ConditionVerified, reason, ""),
			History: []v1alpha1.VerdictChange{{Verdict: verdict, Reason: reason, Since: *Ago(2 * time.Hour)}},
		},
	}
}

// Open numbers findings after those that are acknowledged. FrameMissing is Incorrect, and any other Partial.
func Open(acknowledged int64, findings ...v1alpha1.Finding) v1alpha1.OpenFindings {
	open := v1alpha1.OpenFindings{Acknowledged: acknowledged, Latest: acknowledged}
	for _, f := range findings {
		verdict := v1alpha1.VerdictPartial
		if open.Count, open.Latest = open.Count+1, open.Latest+1; f.Reason == "FrameMissing" {
			verdict, open.Incorrect = v1alpha1.VerdictIncorrect, open.Incorrect+1
		}
		open.Findings = append(open.Findings, v1alpha1.OpenFinding{Finding: f, Number: open.Latest, Verdict: verdict, Epoch: 1})
	}
	return open
}

// Start starts an API server that has the namespace, and ends with the test.
func Start(t testing.TB) *operatortest.Cluster {
	t.Helper()
	cluster, err := operatortest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	if err := cluster.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}); err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Store writes the objects' statuses, and first creates those that do not exist.
func Store(t testing.TB, cluster client.Client, objects ...client.Object) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for _, object := range objects {
		group.Go(func() error {
			stored := object.DeepCopyObject().(client.Object)
			stored.SetResourceVersion("")
			err := cluster.Create(t.Context(), stored)
			if apierrors.IsAlreadyExists(err) {
				err = cluster.Get(t.Context(), client.ObjectKeyFromObject(object), stored)
			}
			if err != nil {
				return err
			}
			object.SetResourceVersion(stored.GetResourceVersion())
			return cluster.Status().Update(t.Context(), object)
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}
