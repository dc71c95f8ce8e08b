package operator

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

var relayClients = flag.Int("relay-clients", 40, "how many StreamClients the crowded relay has")

// writesOf returns how many statuses of a kind this process has written.
func (r *rig) writesOf(kind string) int {
	families, err := metrics.Registry.Gather()
	r.must(err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "tidelock_status_writes_total" && metric.GetLabel()[0].GetValue() == kind {
				return int(metric.GetCounter().GetValue())
			}
		}
	}
	return 0
}

// With -v it gives the figures of docs/resources.md.
func TestACrowdCostsOneStatusForEachClient(t *testing.T) {
	r := newRig(t)
	r.addApprovedNode("a")
	relay, count := r.addWard(), *relayClients
	r.start().awaitAccess(on(relay, "a"), "")
	already, began := r.writesOf("StreamClient"), time.Now()

	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for i := range count {
		group.Go(func() error {
			return cluster.Client.Create(t.Context(), subscriber(fmt.Sprint("bed-", i), "ward", v1alpha1.TopicFilter(fmt.Sprintf("ward/%d/#", i))))
		})
	}
	r.must(group.Wait())
	t.Logf("%d clients were created in %v", count, time.Since(began))
	full := r.awaitAccess(on(relay, "a"), fmt.Sprint(count))
	t.Logf("all were in revision %d, on %d pages, after %v", full.Revision, full.Manifest.Relay.Pages, time.Since(began))
	for done := 0; done < count; {
		done = min(done+1000, count)
		r.eventually("more statuses", "true", func() any { return r.writesOf("StreamClient")-already >= done })
	}
	t.Logf("all had a status after %v", time.Since(began))

	began = time.Now()
	r.delete(subscriber("bed-0", ""))
	r.awaitPlanAfter(full)
	t.Logf("a removal was published in %v", time.Since(began))
	r.awaitAccess(on(relay, "a"), fmt.Sprint(count-1))
	r.create(subscriber("last", "ward", "ward/last"))
	r.awaitClient("last", "Ready Granted")
	r.stop()
	if writes := r.writesOf("StreamClient") - already; writes > count+1 {
		t.Errorf("%d clients cost %d statuses", count+1, writes)
	}
}

func TestPastTheLimitOfGrantsTheNewestClientStalls(t *testing.T) {
	// The first by name is the newest.
	clients, like := make([]v1alpha1.StreamClient, wire.MaxGrants/256+1), greedy("any")
	for i := range clients {
		clients[i] = *like
		clients[i].Name, clients[i].CreationTimestamp = fmt.Sprintf("c%03d", i), metav1.Unix(int64(len(clients)-i), 0)
	}
	compiled, err := plan.CompileRelay(tenant, "ward", &v1alpha1.StreamRelaySpec{Broker: v1alpha1.RelayBroker{URL: "mqtt://broker"}, Topics: []v1alpha1.TopicFilter{"#"}})
	if err != nil {
		t.Fatal(err)
	}
	offers := map[string]offer{"relay/ward": {refused: refusals(accessTo(newEdition(compiled), holdersOf(clients)))}}
	for i := range clients {
		if got := judgeGrants(&clients[i], offers); got.reason != map[bool]string{true: "TooManyGrants", false: "Granted"}[i == 0] {
			t.Errorf("%s is %+v", clients[i].Name, got)
		}
	}
}
