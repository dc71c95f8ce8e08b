package explain

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/cli/view/viewtest"
	"tidelock.dev/tidelock/plan"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func minute(n int) *metav1.Time { return new(metav1.Date(2026, 3, 2, 9, n, 0, 0, time.UTC)) }

func finding(reason string, start int) v1alpha1.Finding {
	return v1alpha1.Finding{Reason: reason, WindowStart: minute(start), WindowEnd: minute(start + 1)}
}

func TestExplain(t *testing.T) {
	cluster := viewtest.Start(t)
	p := viewtest.Pipeline("climate", "Incorrect")
	viewtest.Store(t, cluster.Client, p, viewtest.Heartbeat(time.Hour))
	i := viewtest.Instance(p, "edge-1", "Incorrect", "FrameMissing")
	f := finding("FrameMissing", 4)
	f.Message, f.Step, f.Sender, f.Frames, f.At = "left out\x1b[2J\nWhat to do", viewtest.FirstStage, "gateway", "3-4", minute(6)
	i.Status.Findings, i.Status.Frontier, i.Status.History[0].Since = []v1alpha1.Finding{f}, minute(9), *minute(6)
	i.Status.Results, i.Status.Rows = v1alpha1.ResultCounts{Verified: 8, Incorrect: 1}, v1alpha1.RowCounts{Read: 90, Late: 2}
	i.Status.Open = viewtest.Open(0, f)
	node := viewtest.Node("edge-1", "Attested", "Attested")
	node.Status.Evidence = "signer"
	viewtest.Store(t, cluster.Client, i, viewtest.Instance(p, "edge-2", "Verified", "Verified"), node, viewtest.Node("edge-3", "Waiting", "NotApproved"))
	twin, ward := viewtest.Relay("climate", "Verified"), viewtest.Relay("ward", "Partial")
	viewtest.Store(t, cluster.Client, twin, ward)
	relaying := viewtest.Instance(ward, "edge-2", "Partial", "MessagesMissing")
	relaying.Status.Findings, relaying.Status.Rows.Read = []v1alpha1.Finding{{Reason: "MessagesMissing", Sender: "bed-7", Frames: "3-4"}}, 90
	relaying.Status.Open = viewtest.Open(0, relaying.Status.Findings...)
	viewtest.Store(t, cluster.Client, relaying, viewtest.Instance(twin, "edge-2", "Verified", "Verified"))
	run := func(args string) (string, error) {
		var stdout bytes.Buffer
		cmd := Command()
		cmd.SilenceUsage = true
		cmd.SetOut(&stdout)
		cmd.SetErr(io.Discard)
		cmd.SetArgs(append([]string{"-n", "plant", "--kubeconfig", cluster.Kubeconfig}, strings.Fields(args)...))
		err := cmd.ExecuteContext(t.Context())
		return stdout.String(), err
	}

	got, err := run("climate@edge-1")
	must(t, err)
	want, err := os.ReadFile("testdata/instance.txt")
	must(t, err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Error(diff)
	}

	for _, test := range []struct {
		args, says string
		status     int
	}{
		{"climate", "1 Verified   Verified      climate@edge-2", 0},
		{"pipeline/climate", "tidelock explain climate@edge-1 -n plant", 0},
		{"node/edge-1", "1 Incorrect  FrameMissing  climate@edge-1\n\n", 0},
		{"node/edge-1", "Evidence:       signer", 0},
		{"node/edge-3", "tidelock node approve edge-3", 0},
		{"climate@edge-1 -o json", "\"faulty\": [\n        2,\n        3\n", 0},
		{"climate@edge-1 --window 2026-03-02T10:04:30+01:00", "on node edge-1 is Incorrect", 0},
		{"climate@edge-1 --window 2026-03-02T09:05:00Z", "on node edge-1 is Verified", 0},
		{"relay/climate", "Relay plant/climate is Verified", 0},
		{"climate@edge-2", "Pipeline plant/climate on node edge-2", 0},
		{"ward", "tidelock explain relay/ward@edge-2 -n plant", 0},
		{"ward -o json", `"kind": "Relay"`, 0},
		{"ward@edge-2", "Publisher:  bed-7\n     Messages:   3-4\n", 0},
		{"relay/ward@edge-2", "tidelock acknowledge relay/ward@edge-2 -n plant --through 1", 0},
		{"pipeline/ward", "has no pipeline ward", 2},
		{"relay/edge-1", "has no relay edge-1", 2},
		{"relay/", "is none of PIPELINE", 2},
		{"ward@edge-1", "relay ward has no instance on node edge-1", 2},
		{"ward@edge-2 --window 2026-03-02T09:05:00Z", "a relay has no windows", 2},
		{"climate@edge-3", "has no instance on node edge-3", 2},
		{"climate -n default", "namespace default has no pipeline climate", 2},
		{"edge-1", "write node/edge-1", 2},
		{"node/edge-9", "there is no SecureNode edge-9", 2},
		{"climate@a,b=c", "is none of PIPELINE", 2},
		{"climate --window 2026-03-02T09:05:00Z", "needs PIPELINE@NODE", 2},
		{"climate@edge-1 --window today", "is a time such as", 2},
		{"climate -o yaml", "--output is json", 2},
		{"climate --as nobody", "forbidden", 1},
	} {
		got, err := run(test.args)
		if err != nil {
			got += err.Error()
		}
		if !strings.Contains(got, test.says) || exit.Status(err) != test.status {
			t.Errorf("explain %s exits with %d, and says:\n%s", test.args, exit.Status(err), got)
		}
	}
}

func TestAResultIsVerifiedOnlyIfNothingCanBeAgainstIt(t *testing.T) {
	type findings = []v1alpha1.Finding
	for name, test := range map[string]struct {
		findings findings
		results  v1alpha1.ResultCounts
		window   int
		want     string
	}{
		"no finding":                      {nil, v1alpha1.ResultCounts{Verified: 9}, 4, "Verified NoFinding"},
		"a finding about another window":  {findings{finding("ResultLate", 3)}, v1alpha1.ResultCounts{Verified: 8, Stale: 1}, 4, "Verified NoFinding"},
		"the worst of its own findings":   {findings{finding("FrameMissing", 4), finding("FramesLost", 4)}, v1alpha1.ResultCounts{}, 4, "Incorrect FrameMissing"},
		"past the frontier":               {nil, v1alpha1.ResultCounts{Verified: 9}, 9, "Pending NotJudged"},
		"a finding of a newer verifier":   {findings{finding("Novel", 4)}, v1alpha1.ResultCounts{Verified: 9}, 4, "Unknown Novel"},
		"a finding without a window":      {findings{{Reason: "RowsAfterClose"}}, v1alpha1.ResultCounts{Verified: 9}, 4, "Unknown NotOnRecord"},
		"its finding may have made room":  {slices.Repeat(findings{finding("RowsAfterClose", 1)}, 8), v1alpha1.ResultCounts{Verified: 9}, 4, "Unknown NotOnRecord"},
		"a bad result is unaccounted for": {nil, v1alpha1.ResultCounts{Verified: 8, Partial: 1}, 4, "Unknown NotOnRecord"},
		"nothing was ever verified":       {nil, v1alpha1.ResultCounts{}, 4, "Unknown NotOnRecord"},
	} {
		p := viewtest.Pipeline("climate", "Verified")
		i := viewtest.Instance(p, "a", "Verified", "Verified")
		i.Status.Findings, i.Status.Results, i.Status.Frontier = test.findings, test.results, minute(9)
		v := (&view.Objects{Pipelines: []*v1alpha1.StreamPipeline{p}, Instances: []*v1alpha1.PipelineInstance{i}}).View(time.Now())
		e, err := OfResult(v, v.Instances[0].Subject(), minute(test.window).Time, time.Now())
		must(t, err)
		if got := e.State + " " + e.Reason; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestStepsHaveTheCompilersLabels(t *testing.T) {
	specs := []v1alpha1.StreamPipelineSpec{viewtest.Pipeline("p", "").Spec}
	files, err := filepath.Glob("../../examples/*/pipeline.yaml")
	must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		var p v1alpha1.StreamPipeline
		must(t, yaml.Unmarshal(text, &p))
		specs = append(specs, p.Spec)
	}
	for _, spec := range specs {
		compiled, err := plan.Compile("plant", "p", &spec)
		must(t, err)
		for _, stage := range compiled.Manifest.Stages {
			i := &view.Instance{Verdict: "Incorrect", Object: &v1alpha1.PipelineInstance{}}
			if f := findingOf(v1alpha1.OpenFinding{Finding: v1alpha1.Finding{Reason: "OffPlan", Step: stage}}, i, stepsOf(&spec)); len(f.Faulty) != strings.Count(stage, ", ")+1 {
				t.Errorf("stage %q marks %v of %v", stage, f.Faulty, stepsOf(&spec))
			}
		}
	}
}

func TestAnEarlierComputationsFindingMarksNoStep(t *testing.T) {
	i := &view.Instance{Verdict: "Verified", Object: &v1alpha1.PipelineInstance{}}
	f := findingOf(v1alpha1.OpenFinding{Finding: v1alpha1.Finding{Reason: "FrameMissing", Step: viewtest.FirstStage}}, i, stepsOf(&viewtest.Pipeline("p", "").Spec))
	if !f.Earlier || f.Faulty != nil {
		t.Errorf("got %+v", f)
	}
}

func section(t *testing.T, page, heading string) string {
	text, err := os.ReadFile(filepath.Join("../../docs", page))
	must(t, err)
	_, section, _ := strings.Cut(string(text), "\n## "+heading)
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

// documented returns the second cell of each reason's row, in the tables of one section of the manual.
func documented(t *testing.T, page, heading string) map[string]string {
	reasons := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\| (.*?) \\|").FindAllStringSubmatch(section(t, page, heading), -1) {
		for reason := range strings.SplitSeq(row[1], "`, `") {
			reasons[reason] = strings.Trim(row[2], "`")
		}
	}
	if len(reasons) == 0 {
		t.Fatalf("%s has no table under %s", page, heading)
	}
	return reasons
}

func TestEachDocumentedReasonHasAdvice(t *testing.T) {
	for reason, verdict := range documented(t, "verdicts.md", "Findings") {
		if kind := findingAdvice[reason]; string(kind.verdict) != strings.TrimPrefix(verdict, "none") || len(kind.Next) == 0 {
			t.Errorf("the manual has %s as %s, and explain has %+v", reason, verdict, kind)
		}
	}
	for reason := range documented(t, "attestation.md", "Refusals") {
		if len(nodeAdvice[reason].Next) == 0 {
			t.Errorf("explain has no advice for a node that is %s", reason)
		}
	}
}
