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

func testAnOfflineSite(t *testing.T, cluster *operatortest.Cluster) {
	sites, total := viewtest.Pipeline("sites", "Stale"), viewtest.Pipeline("total", "Stale")
	total.Status.LastCompiledSpec.Placement = &v1alpha1.Placement{Workers: new(int32(2))}
	total.Status.Links = []v1alpha1.LinkStatus{{Pipeline: "sites", Nodes: 2, Linked: 1, Offline: 1, OfflineNodes: []string{"edge-1"}}}
	viewtest.Store(t, cluster.Client, sites, total, viewtest.Heartbeat(time.Hour))
	site, worker := viewtest.Instance(sites, "edge-1", "Stale", "NodeQuiet"), viewtest.Instance(total, "hub", "Stale", "UpstreamStale")
	worker.Status.Peer = v1alpha1.Peer{Pipeline: "sites", PipelineUID: string(sites.UID), Node: "edge-1"}
	viewtest.Store(t, cluster.Client, site, worker)
	defer func() {
		for _, object := range []client.Object{sites, total, site, worker} {
			must(t, cluster.Client.Delete(t.Context(), object))
		}
	}()

	_, address := serve(t, cluster.Kubeconfig, "-n", viewtest.Namespace)
	page := Open(t, address+"#open=total@hub")
	const trail = `[data-key="Where it comes from"]`
	page.Await("document.querySelector(`" + trail + "`)")
	shoot(t, page, "link")
	for selector, want := range map[string]string{
		"#pipelines td div.quiet": "2 workers read sites (1 offline)",
		trail + " a":              "sites@edge-1",
		trail + " > p":            "It arose in pipeline sites on node edge-1. Node hub is not to blame for this.",
	} {
		if diff := cmp.Diff(want, page.Text(selector)); diff != "" {
			t.Errorf("%s: %s", selector, diff)
		}
	}
	page.Click(trail + " a")
	page.Await(`document.querySelector("#explanation h2").innerText === "sites@edge-1"`)
}
