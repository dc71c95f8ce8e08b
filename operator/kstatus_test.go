package operator

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// Flux and Helm wait by this library.
func TestKstatusReadsEveryKind(t *testing.T) {
	r := newRig(t)
	await := func(want string) {
		t.Helper()
		r.eventually("the policy, fleet, node, client, pipeline and instance", want, func() any {
			var got []status.Status
			for _, kind := range []string{"AttestationPolicy", "FleetStatus", "SecureNode", "StreamClient", "StreamPipeline", "PipelineInstance"} {
				var list unstructured.UnstructuredList
				list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
				r.must(cluster.Client.List(t.Context(), &list, client.InNamespace(tenant)))
				for i := range list.Items {
					result, err := status.Compute(&list.Items[i])
					r.must(err)
					got = append(got, result.Status)
				}
			}
			return fmt.Sprint(got)
		})
	}
	r.addPolicy(v1alpha1.AttestationPolicySpec{})
	r.create(&v1alpha1.FleetStatus{ObjectMeta: named(v1alpha1.FleetStatusName)})
	r.addApprovedNode("a")
	gateway, pipeline := sender("gateway", "climate", "a", ""), r.addPipeline("climate")
	r.create(gateway)
	await("[InProgress InProgress InProgress InProgress InProgress]") // with no status, an object would pass for Current

	r.start()
	await("[Current Current InProgress Current Current InProgress]") // an offline node blocks no pipeline
	r.reportNode(nodeReport("a", wire.NodeAttested))
	await("[Current Current Current Current InProgress InProgress]")
	r.reportInstance(instanceReport(r.awaitPlan(on(pipeline, "a"), "[gateway] []"), wire.Verified))
	await("[Current Current Current Current Current Current]")

	r.stop()
	r.patch(pipeline, `{"spec":{"suspend":true}}`)
	await("[Current Current Current Current InProgress Current]")
	r.start().awaitVerdict(pipeline, "a", "Pending Suspended")
	await("[Current Current Current Current Current Current]")

	r.setFilter(pipeline, "wrong")
	r.patch(gateway, `{"spec":{"send":[{"pipeline":"climate","node":"a","source":"typo"}]}}`)
	r.patch(get[v1alpha1.SecureNode](r, "a"), `{"spec":{"revoked":true}}`)
	await("[Current Current Failed Failed Failed]")
}
