package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/cli/view/viewtest"
)

func healthy(nodes, pipelines int) *view.Objects {
	o := &view.Objects{Heartbeat: viewtest.Heartbeat(time.Hour)}
	for n := range pipelines {
		o.Pipelines = append(o.Pipelines, viewtest.Pipeline(fmt.Sprint("p", n), "Verified"))
	}
	for n := range nodes {
		o.Nodes = append(o.Nodes, viewtest.Node(fmt.Sprint("edge-", n), "Attested", "Attested"))
		for _, p := range o.Pipelines {
			o.Instances = append(o.Instances, viewtest.Instance(p, o.Nodes[n].Name, "Verified", "Verified"))
		}
	}
	return o
}

func ask(handler http.Handler, method, address, site string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, address, nil), httptest.NewRecorder()
	request.Header.Set("Sec-Fetch-Site", site)
	handler.ServeHTTP(answer, request)
	return answer
}

// These requests go straight to the handler, and to no network.
func TestWhoIsAnswered(t *testing.T) {
	handler := newHandler(func() *view.Objects { return healthy(1, 1) }, []string{"Fleet.example"})
	for name, test := range map[string]struct {
		method, address, site string
		status                int
	}{
		"the page":                          {"GET", "http://127.0.0.1:8470/", "none", 200},
		"its data":                          {"GET", "http://localhost:8470/screen", "same-origin", 200},
		"an IPv6 address":                   {"GET", "http://[::1]:8470/screen", "", 200},
		"an allowed name":                   {"GET", "http://fleet.example/screen", "", 200},
		"no other name":                     {"GET", "http://other.example:8470/screen", "same-origin", 421},
		"nor one that starts as an address": {"GET", "http://127.0.0.1.other.example/", "", 421},
		"no other site":                     {"GET", "http://localhost:8470/screen", "cross-site", 403},
		"nor a page on another port":        {"GET", "http://localhost:8470/screen", "same-site", 403},
		"nothing is written":                {"POST", "http://localhost:8470/screen", "same-origin", 405},
		"only the page's own files":         {"GET", "http://localhost:8470/handler.go", "", 404},
	} {
		answer := ask(handler, test.method, test.address, test.site)
		if answer.Code != test.status || test.status != 200 && strings.Contains(answer.Body.String(), "edge-0") {
			t.Errorf("%s: got %d and %s", name, answer.Code, answer.Body)
		}
		if got := answer.Header().Get("Content-Security-Policy"); !strings.HasPrefix(got, "default-src 'none'") || strings.Contains(got, "unsafe") {
			t.Errorf("%s: the policy is %q", name, got)
		}
	}
}

func TestOneCallerTooManyIsRefused(t *testing.T) {
	release, statuses := make(chan struct{}), make(chan int)
	handler := newHandler(func() *view.Objects { <-release; return healthy(1, 1) }, nil)
	for range maxCallers + 1 {
		go func() { statuses <- ask(handler, "GET", "http://localhost/screen", "").Code }()
	}
	if status := <-statuses; status != http.StatusServiceUnavailable {
		t.Errorf("the first answer is %d", status)
	}
	close(release)
	for range maxCallers {
		if status := <-statuses; status != http.StatusOK {
			t.Errorf("a caller that waited got %d", status)
		}
	}
}

func TestOnlyThisMachineByDefault(t *testing.T) {
	cmd := Command()
	if listen := cmd.Flag("listen").DefValue; !strings.HasPrefix(listen, "127.0.0.1:") {
		t.Errorf("the default address is %s", listen)
	}
	cmd.SetArgs([]string{"--listen", ""})
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	if err := cmd.Execute(); exit.Status(err) != 2 || !strings.Contains(err.Error(), "HOST:PORT") {
		t.Errorf("an empty address gives %v", err)
	}
}

func TestHeadline(t *testing.T) {
	instance := func(verdict v1alpha1.Verdict, reason string) func(*view.Objects) {
		return func(o *view.Objects) { o.Instances[0] = viewtest.Instance(o.Pipelines[0], "edge-0", verdict, reason) }
	}
	for want, change := range map[string]func(*view.Objects){
		"Verified: Every instance is verified":                func(*view.Objects) {},
		"Verified: 1 instance is verified, and the rest idle": instance("Pending", "NoResults"),
		"Pending: 1 instance is not verified":                 instance("Pending", "NotStarted"),
		"Partial: 1 instance is not verified":                 instance("Partial", "FramesLost"),
		"Incorrect: 1 instance is incorrect":                  instance("Incorrect", "FrameMissing"),
		"Pending: Nothing is verified yet":                    func(o *view.Objects) { o.Instances, o.Pipelines = nil, nil },
		"Refused: A node is refused":                          func(o *view.Objects) { o.Nodes[0].Status.State = "Refused" },
		"Stale: A node is stale":                              func(o *view.Objects) { o.Nodes[0].Status.State = "Stale" },
		"Stale: A pipeline is not verified":                   func(o *view.Objects) { o.Pipelines[0].Status.ValidUntil = nil },
		"Stale: A pipeline is stalled":                        func(o *view.Objects) { o.Pipelines[0].Status.Conditions[0].Type = "Stalled" },
		"Stale: Not everything can be read":                   func(o *view.Objects) { o.Nodes, o.Err = nil, errors.New("forbidden") },
		"Stale: Nothing is current":                           func(o *view.Objects) { o.Heartbeat = viewtest.Heartbeat(-time.Second) },
	} {
		o := healthy(2, 1)
		change(o)
		if h := headlineOf(o.View(time.Now())); h.State+": "+h.Text != want {
			t.Errorf("got %+v, want %s", h, want)
		}
	}
}

func TestRowsAreLimited(t *testing.T) {
	v := healthy(600, 1).View(time.Now())
	for rows, want := range map[string][2]int{"": {25, 100}, "-1": {25, 100}, "many": {25, 100}, "400": {400, 500}, "9999999999": {500, 0}} {
		if s := newScreen(v, url.Values{"rows": {rows}}, time.Now()); [2]int{len(s.Instances), s.More} != want || s.Matching != 600 {
			t.Errorf("rows=%s gives %d of %d, and then %d", rows, len(s.Instances), s.Matching, s.More)
		}
	}
}

// BenchmarkScreen is the work of one refresh, with 1,000 nodes and 3 pipelines.
func BenchmarkScreen(b *testing.B) {
	objects := healthy(1000, 3)
	handler := newHandler(func() *view.Objects { return objects }, nil)
	for b.Loop() {
		b.ReportMetric(float64(ask(handler, "GET", "http://localhost/screen", "").Body.Len()), "bytes")
	}
}
