package browser

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view/viewtest"
	"tidelock.dev/tidelock/operator/operatortest"
)

func testARelayWithAPipelinesName(t *testing.T, cluster *operatortest.Cluster) {
	pipeline, relay := viewtest.Pipeline("ward", "Verified"), viewtest.Relay("ward", "Partial")
	viewtest.Store(t, cluster.Client, pipeline, relay, viewtest.Heartbeat(time.Hour))
	computing, relaying := viewtest.Instance(pipeline, "edge-1", "Verified", "Verified"), viewtest.Instance(relay, "edge-1", "Partial", "MessagesMissing")
	missing := v1alpha1.Finding{Reason: "MessagesMissing", Message: "2 messages of bed-7 did not reach the TA", Sender: "bed-7", Frames: "3-4", At: viewtest.Ago(time.Minute)}
	relaying.Status.Findings, relaying.Status.Open, relaying.Status.Rows.Read = []v1alpha1.Finding{missing}, viewtest.Open(0, missing), 90
	viewtest.Store(t, cluster.Client, computing, relaying)
	defer func() {
		for _, object := range []client.Object{pipeline, relay, computing, relaying} {
			must(t, cluster.Client.Delete(t.Context(), object))
		}
	}()

	_, address := serve(t, cluster.Kubeconfig, "-n", viewtest.Namespace)
	page := Open(t, address)
	awaitFleet(t, page, "1 instance is not verified")
	page.Click("#pipelines a.name")
	page.Await(`document.querySelector("#explanation h2")?.innerText === "relay/ward"`)
	shoot(t, page, "relay")
	page.Click("#explanation .names a")
	page.Await(`document.querySelector("#explanation h2").innerText === "relay/ward@edge-1"`)
	shoot(t, page, "relay-instance")
	for selector, want := range map[string]string{
		"#pipelines-title":                 "Pipelines and relays",
		"#pipelines td div.quiet":          "3 clients at mqtts://broker.example",
		".finding dt:nth-of-type(2)":       "Publisher",
		".finding dt:nth-of-type(3)":       "Messages",
		"#pipelines tr:nth-child(2) .name": "ward",
	} {
		if diff := cmp.Diff(want, page.Text(selector)); diff != "" {
			t.Errorf("%s: %s", selector, diff)
		}
	}
	page.Click("#pipelines .counts a")
	page.Await(`[...document.querySelectorAll("#instances a.name")].map(a => a.innerText).join() === "relay/ward@edge-1"`)
}
