package browser

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view/viewtest"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/operator/operatortest"
)

// thousand is a made-up fleet. Nodes 1 to 960 run climate, and every tenth of those also runs pumps.
func thousand(climate, pumps *v1alpha1.StreamPipeline) (objects []client.Object) {
	for n := 1; n <= 1000; n++ {
		node := viewtest.Node(fmt.Sprint("edge-", n), "Attested", "Attested")
		i := viewtest.Instance(climate, node.Name, "Verified", "Verified")
		turn := func(verdict v1alpha1.Verdict, reason, message string, minutesAgo int) {
			i.Status.Verdict, i.Status.Progress = verdict, viewtest.Because(v1alpha1.ConditionVerified, reason, message)
			i.Status.History = append(i.Status.History,
				v1alpha1.VerdictChange{Verdict: verdict, Reason: reason, Since: *viewtest.Ago(time.Duration(minutesAgo) * time.Minute)})
		}
		switch {
		case n == 417:
			const message = `frames 212-214 of sender "gateway-417" were left out`
			turn("Stale", "SenderQuiet", "", 41)
			turn("Verified", "Verified", "", 36)
			turn("Incorrect", "FrameMissing", message, 9)
			start := viewtest.Ago(10 * time.Minute).Truncate(time.Minute)
			i.Status.Findings = []v1alpha1.Finding{{
				Reason: "FrameMissing", Message: message, Step: viewtest.FirstStage, Sender: "gateway-417", Frames: "212-214",
				At: viewtest.Ago(9 * time.Minute), WindowStart: &metav1.Time{Time: start}, WindowEnd: &metav1.Time{Time: start.Add(time.Minute)},
			}}
		case n == 88 || n == 731:
			turn("Pending", "NotStarted", "", 3+n%23)
			turn("Partial", "FramesLost", "", 1+n%23)
		case n <= 960 && n%53 == 0:
			turn("Stale", "NodeQuiet", "", 2+n%47)
		case n == 998:
			node = viewtest.Node(node.Name, "Refused", "DeviceKeyChanged")
		case n == 999:
			node.Spec.Revoked = true
		case n > 994:
			node = viewtest.Node(node.Name, "Waiting", "NotApproved")
		}
		if n%4 == 1 {
			node.Status.Trust, node.Status.Backend, i.Status.Trust = "development", "optee", "development"
		}
		objects = append(objects, node)
		if n <= 960 {
			objects = append(objects, i)
		}
		if n <= 960 && n%10 == 0 {
			objects = append(objects, viewtest.Instance(pumps, node.Name, "Verified", "Verified"))
		}
	}
	return objects
}

func testAThousandNodes(t *testing.T, cluster *operatortest.Cluster) {
	climate, pumps := viewtest.Pipeline("climate", "Incorrect"), viewtest.Pipeline("pumps", "Verified")
	viewtest.Store(t, cluster.Client, climate, pumps, viewtest.Heartbeat(time.Hour))
	viewtest.Store(t, cluster.Client, thousand(climate, pumps)...)
	_, address := serve(t, cluster.Kubeconfig, "-n", viewtest.Namespace)
	page := Open(t, address)
	expect := func(bands, instances string) {
		t.Helper()
		program.Eventually(t, "the page has "+bands+" and "+instances, func() (string, bool) {
			got := strings.Join(strings.Fields(page.Text("#grid .label, #grid .empty, #matching")), " ")
			return got, strings.TrimSuffix(got, ", worst first") == strings.TrimSpace(bands+" "+instances)
		})
	}
	holds := func(what, expression string) {
		t.Helper()
		var ok bool
		if page.Eval("Boolean("+expression+")", &ok); !ok {
			t.Error("it is not so that " + what)
		}
	}
	choose := func(name, value string) {
		page.Eval(fmt.Sprintf(`{ const c = document.querySelector("[name=%s]"); c.value = %q; c.dispatchEvent(new Event("input")) }`, name, value), nil)
	}

	const all = "Incorrect 1 Refused 1 Partial 2 Stale 18 Waiting 4 Revoked 1 Verified 939 Attested 34"
	expect(all, "25 of 1,056")
	if fleet := page.Fleet(); len(fleet.Nodes) != 1000 || len(fleet.GreenNodes) != 939 || fleet.Green {
		t.Errorf("the page has %d nodes, %d of them green, under %q", len(fleet.Nodes), len(fleet.GreenNodes), fleet.Headline)
	}
	holds("every node is in sight without scrolling", `document.querySelector("#grid").getBoundingClientRect().bottom <= innerHeight`)
	holds("each state has a sign of its own",
		`new Set([...document.querySelectorAll("#grid .label .mark")].map(mark => getComputedStyle(mark, "::before").clipPath)).size == 8`)
	if diff := cmp.Diff("climate@edge-417\nclimate@edge-731\nclimate@edge-88", page.Text("#instances tr:nth-child(-n+3) .name")); diff != "" {
		t.Error("the worst are not first:", diff)
	}
	var spells string // the first and the last change their widths as time passes
	page.Eval(`[...document.querySelector("#instances .timeline").children].map(i => i.dataset.state + " " + Math.round(parseFloat(i.style.width))).join()`, &spells)
	if !regexp.MustCompile(`^Verified \d+,Stale 8,Verified 45,Incorrect [1-4]\d$`).MatchString(spells) {
		t.Errorf("the timeline, in hundredths of an hour, is %s", spells)
	}
	page.Prefer("light")
	shoot(t, page, "fleet")

	page.Click("#instances .more a")
	expect(all, "100 of 1,056")
	choose("state", "wrong")
	expect("Incorrect 1 Refused 1 Partial 2 Stale 18", "21 of 21")
	choose("trust", "development")
	expect("Incorrect 1 Stale 5", "6 of 6")
	page.Click("#clear")
	expect(all, "25 of 1,056")
	choose("pipeline", "plant/pumps")
	expect("Verified 96", "25 of 96")
	page.Click("[name=text]")
	page.Type("Edge-12")
	expect("Verified 1", "1 of 1")
	page.Type("x")
	expect("No node passes the filters.", "")
	page.Click("#clear")
	expect(all, "25 of 1,056")
	page.Click(`#grid [data-key=Stale] .label`)
	expect("Stale 18", "18 of 18")
	page.Eval(`history.back()`, nil)
	expect(all, "25 of 1,056")

	// The keyboard reaches a cell, and keeps its place through refreshes.
	page.Eval(`document.querySelector("[data-node=edge-1]").focus()`, nil)
	page.Press("ArrowRight")
	page.Press("Enter")
	page.Await(`document.querySelector("#explanation h2")?.innerText == "edge-2"`)
	page.Press("Escape")
	page.Await(`document.querySelector("#explanation").hidden && document.activeElement.dataset.node == "edge-2"`)

	page.Click("[data-node=edge-417]")
	page.Await(`document.querySelector("#explanation h2")?.innerText == "edge-417"`)
	shoot(t, page, "node")
	page.Click("#explanation .names a")
	page.Await(`document.querySelector("#explanation .faulty")`)
	page.Resize(1440, 1120)
	page.Eval(`scrollTo(0, 0)`, nil)
	const dark = `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 64`
	holds("the page is light", "!("+dark+")")
	shoot(t, page, "light")
	page.Prefer("dark")
	holds("the page follows the system into the dark", dark)
	if green := page.Fleet().GreenNodes; len(green) != 939 {
		t.Errorf("in the dark, %d nodes are green", len(green))
	}
	shoot(t, page, "dark")
	page.Eval(`theme.value = "light", theme.dispatchEvent(new Event("input"))`, nil)
	page.Go(address + "?again")
	expect(all, "25 of 1,056")
	holds("the chosen theme outlasts a reload", "!("+dark+")")

	page.Resize(390, 844)
	holds("a phone need not scroll sideways", `document.documentElement.scrollWidth <= innerWidth`)
	shoot(t, page, "phone")
}
