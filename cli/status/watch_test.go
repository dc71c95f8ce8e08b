package status

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/cli/view/viewtest"
)

func TestWatchAndCheckEndWhenTheHeartbeatDoes(t *testing.T) {
	cluster := viewtest.Start(t)
	p := viewtest.Pipeline("climate", "Verified")
	viewtest.Store(t, cluster.Client, p, viewtest.Heartbeat(time.Hour), viewtest.Node("a", "Attested", "Attested"), viewtest.Instance(p, "a", "Verified", "Verified"))

	output, stdout := io.Pipe()
	cmd := Command()
	cmd.SilenceUsage = true
	cmd.SetOut(stdout)
	cmd.SetErr(io.Discard)
	cmd.SetArgs([]string{"-A", "--watch", "--check", "-o", "json", "--kubeconfig", cluster.Kubeconfig})
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	go func() { stdout.CloseWithError(cmd.ExecuteContext(ctx)) }()

	var views []view.View
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		var v view.View
		must(t, json.Unmarshal(lines.Bytes(), &v))
		if views = append(views, v); len(views) == 1 {
			viewtest.Store(t, cluster.Client, viewtest.Heartbeat(2*time.Second))
		}
	}
	if err := lines.Err(); exit.Status(err) != 1 || !strings.Contains(err.Error(), "heartbeat ran out") {
		t.Errorf("it ended with %v", err)
	}
	if len(views) != 2 || !views[0].OK || views[1].OK || views[1].Instances[0].Verdict != "Stale" {
		t.Errorf("it printed %+v", views)
	}
}

func TestAScreenFitsItsTerminal(t *testing.T) {
	o := &view.Objects{Pipelines: []*v1alpha1.StreamPipeline{viewtest.Pipeline("climate", "Incorrect")}}
	for n := range 100 {
		name := fmt.Sprint("edge-", n)
		o.Nodes = append(o.Nodes, viewtest.Node(name, "Attested", "Attested"))
		o.Instances = append(o.Instances, viewtest.Instance(o.Pipelines[0], name, "Verified", "Verified"))
	}
	o.Instances[99].Status.Verdict = "Incorrect"
	lines := layout{now: time.Now()}.screen(o.View(time.Now()), 60, 24)
	text := strings.Join(lines, "\n")
	if len(lines) != 23 || slices.ContainsFunc(lines, func(line string) bool { return utf8.RuneCountInString(line) >= 60 }) ||
		!strings.Contains(text, "edge-99   Incorrect") || strings.Count(text, "… and") != 2 {
		t.Errorf("got\n%s", text)
	}
}
