package browser

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view/viewtest"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/operator/operatortest"
)

// TestThePage has a real API server, bin/tidelock and Chromium. It writes the statuses itself.
func TestThePage(t *testing.T) {
	cluster := viewtest.Start(t)
	t.Run("an offline site", func(t *testing.T) { testAnOfflineSite(t, cluster) })
	t.Run("a relay", func(t *testing.T) { testARelayWithAPipelinesName(t, cluster) })
	t.Run("green ends", func(t *testing.T) { testGreenEnds(t, cluster) })
	t.Run("a finding holds HTML", func(t *testing.T) { testAFindingWithHTML(t, cluster) })
	t.Run("a thousand nodes", func(t *testing.T) { testAThousandNodes(t, cluster) })
}

// awaitFleet waits for a headline, and returns the fleet with it.
func awaitFleet(t *testing.T, page *Page, headline string) (fleet Fleet) {
	t.Helper()
	began := time.Now()
	program.Eventually(t, "the headline has "+headline, func() (string, bool) {
		fleet = page.Fleet()
		return fleet.Headline, strings.Contains(fleet.Headline, headline)
	})
	t.Logf("%q after %v", headline, time.Since(began).Round(100*time.Millisecond))
	return fleet
}

// greenThings finds whatever is painted green, anywhere on the page.
const greenThings = `[...document.querySelectorAll("*")].filter(element => {
	const [r, g, b] = getComputedStyle(element).backgroundColor.match(/[\d.]+/g).map(Number);
	return g > 1.25 * r && g > 1.1 * b;
}).map(element => element.parentNode.outerHTML)`

func testGreenEnds(t *testing.T, cluster *operatortest.Cluster) {
	pipeline := viewtest.Pipeline("climate", "Verified")
	viewtest.Store(t, cluster.Client, pipeline, viewtest.Heartbeat(time.Hour))
	verified := func(node string) *v1alpha1.PipelineInstance {
		return viewtest.Instance(pipeline, node, "Verified", "Verified")
	}
	viewtest.Store(t, cluster.Client,
		viewtest.Node("edge-1", "Attested", "Attested"), verified("edge-1"), viewtest.Node("edge-2", "Attested", "Attested"), verified("edge-2"))
	cable := newCable(t, cluster)
	web, address := serve(t, cable.kubeconfig, "-A")
	page := Open(t, address+"#open=climate@edge-1&namespace=plant")

	allGreen := func() {
		t.Helper()
		if fleet := awaitFleet(t, page, "Every instance is verified"); !fleet.Green || len(fleet.GreenNodes) != 2 {
			t.Fatalf("all is well, and the page has %+v", fleet)
		}
	}
	noneGreen := func(headline, state string) {
		t.Helper()
		fleet := awaitFleet(t, page, headline)
		var green []string
		if page.Eval(greenThings, &green); len(green) > 0 || fleet.Nodes["edge-1"] != state {
			t.Errorf("with %q, the nodes are %v, and these are green: %q", headline, fleet.Nodes, green)
		}
		if text := page.Text("#pipelines, #instances, #explanation .standing"); strings.Contains(text, "Verified") {
			t.Errorf("with %q, the page says:\n%s", headline, text)
		}
	}
	allGreen()
	shoot(t, page, "well")

	// Nothing is written when these run out: only the clock can tell.
	expiring := verified("edge-2")
	expiring.Status.Validity = viewtest.ValidFor(2 * time.Second)
	viewtest.Store(t, cluster.Client, expiring)
	if fleet := awaitFleet(t, page, "1 instance is not verified"); fleet.Green || !slices.Equal(fleet.GreenNodes, []string{"edge-1"}) {
		t.Errorf("edge-2's verdict has expired, and the page has %+v", fleet)
	}
	page.Await(`document.querySelector("#instances .timeline :last-child").title.startsWith("Stale (StatusExpired)")`)
	viewtest.Store(t, cluster.Client, verified("edge-2"))
	allGreen()

	viewtest.Store(t, cluster.Client, viewtest.Heartbeat(2*time.Second))
	noneGreen("heartbeat ran out", "Stale")
	viewtest.Store(t, cluster.Client, viewtest.Heartbeat(time.Hour))
	allGreen()

	cable.pulled.Store(true)
	noneGreen("The API server is lost", "Stale")
	shoot(t, page, "cluster-lost")
	cable.reset()
	allGreen()

	web.Signal(syscall.SIGSTOP)
	noneGreen("lost tidelock web (no answer", "Unknown")
	shoot(t, page, "server-lost")
	web.Signal(syscall.SIGCONT)
	allGreen()

	web.Signal(syscall.SIGINT)
	web.Expect(0)
	noneGreen("lost tidelock web", "Unknown")
	served, err := url.Parse(address)
	must(t, err)
	serve(t, cable.kubeconfig, "-A", "--listen", served.Host)
	allGreen()
}

func testAFindingWithHTML(t *testing.T, cluster *operatortest.Cluster) {
	const html = `"'><img src=x onerror="window.ran=1"><script>window.ran=1</script><b id=planted>&amp;</b>`
	pipeline := viewtest.Pipeline("climate", "Incorrect")
	pipeline.Status.LastCompiledSpec.Steps[0].Filter = new(v1alpha1.Expression(html))
	viewtest.Store(t, cluster.Client, pipeline, viewtest.Heartbeat(time.Hour))
	instance := viewtest.Instance(pipeline, "edge-1", "Incorrect", "FrameMissing")
	instance.Status.Conditions[0].Message = html
	instance.Status.History[0].Reason = html[:64]
	instance.Status.Findings = []v1alpha1.Finding{
		{Reason: html[:64], Message: html, Step: html},
		{Reason: "FrameMissing", Message: html, Step: viewtest.FirstStage, Sender: html, Frames: html},
		{Reason: "ResultAltered", Message: "altered", Step: viewtest.LastStage},
	}
	instance.Status.Open = viewtest.Open(6, instance.Status.Findings[1])
	viewtest.Store(t, cluster.Client, instance, viewtest.Node("edge-1", "Attested", "Attested"))
	_, address := serve(t, cluster.Kubeconfig, "-n", viewtest.Namespace)
	page := Open(t, address)
	if fleet := awaitFleet(t, page, "1 instance is incorrect"); fleet.Green || fleet.Nodes["edge-1"] != "Incorrect" {
		t.Errorf("the page has %+v", fleet)
	}

	page.Click("#verdict a")
	page.Await(`document.querySelector(".finding")`)
	for selector, want := range map[string]string{
		".finding .message":                                 "altered\n" + html + "\n" + html,
		".finding:nth-of-type(1) .faulty b":                 viewtest.LastStage,
		".finding:nth-of-type(2) .faulty b":                 strings.ReplaceAll(viewtest.FirstStage, ", ", "\n"),
		".finding:nth-of-type(2) dd:nth-last-of-type(-n+3)": html + "\n" + html + "\nyes, as number 7",
		".finding:nth-of-type(2) dd:first-of-type":          "Every frame of the sender goes through the step, or the node declares it lost.",
		"#verdict .open":                                    "1 open finding",
		"td .open":                                          "1 open finding",
		".finding:nth-of-type(2) .faulty :has(+code)":       "at fault\nat fault",
		".finding:nth-of-type(2) :nth-child(3) code":        html,
		".finding:nth-of-type(3) .badge":                    html[:64],
		".finding:nth-of-type(3) .faulty":                   "",
	} {
		if diff := cmp.Diff(want, page.Text(selector)); diff != "" {
			t.Errorf("%s: %s", selector, diff)
		}
	}
	stayedText := func() {
		t.Helper()
		var planted bool
		if page.Eval(`Boolean(window.ran || document.querySelector("#planted, [onerror], body script"))`, &planted); planted {
			t.Error("text became markup")
		}
	}
	stayedText()
	shoot(t, page, "html")

	// A link can carry text too.
	page.Go(address + "#" + url.Values{"open": {html}, "text": {html}, "pipeline": {html}}.Encode())
	page.Await(fmt.Sprintf(`document.querySelector("#explanation").innerText.includes(%q)`, "<b id=planted>"))
	stayedText()
}
