package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/e2e/program"
)

// flightStages makes a pipeline of each step of the benchmark's job. The first runs where the rows come in, and the operator places the others.
func (r *rig) flightStages(names []string) (stages []*v1alpha1.StreamPipeline) {
	var job v1alpha1.StreamPipeline
	r.check(yaml.UnmarshalStrict([]byte(r.read(program.Root(r, "bench", "stages", "flights-lua.yaml"))), &job))
	for i, name := range names {
		stage := job.DeepCopy()
		stage.Namespace, stage.Name = "default", name
		spec := &stage.Spec
		spec.Steps, spec.Freshness, spec.SecureMemory = spec.Steps[i:i+1], "10m", "8Mi"
		if i == 0 {
			spec.Placement = &v1alpha1.Placement{NodeSelector: map[string]string{"e2e.tidelock.dev/" + name: "true"}}
		} else {
			spec.Placement = &v1alpha1.Placement{Workers: new(int32(1))}
			spec.Sources = []v1alpha1.Source{{Name: "flights", Pipeline: &v1alpha1.PipelineSource{Name: names[i-1], By: []v1alpha1.ColumnName{"carrier"}}}}
		}
		if i+1 < len(names) {
			spec.Steps = append(spec.Steps, v1alpha1.Step{Select: []v1alpha1.ColumnName{"carrier", "delay"}})
			spec.ReadBy = []v1alpha1.PipelineName{v1alpha1.PipelineName(names[i+1])}
		}
		stages = append(stages, stage)
	}
	return stages
}

func luaStagesGiveKnownAnswers(r *rig) {
	folder := filepath.Join(program.Root(r), "..", "shared", "cases", "flights-delayed")
	if _, err := os.Stat(folder); err != nil {
		r.Skip("the flights are in ../shared, which is not there")
	}
	known, names, keys := r.sharedCase(folder), []string{"flights-map", "flights-filter", "flights-reduce"}, r.TempDir()
	first, last := &pipeline{r, names[0], keys}, &pipeline{r, names[2], keys}
	r.label(r.edges[0], first.selector(), true)
	for _, stage := range r.flightStages(names) {
		r.check(r.api.Create(r.Context(), stage))
		r.Cleanup((&pipeline{r, stage.Name, keys}).remove)
	}
	r.apply(first.newClient(sender(0), "--send", first.name+"@"+r.edges[0]) + "---\n" + last.newClient("reader", "--read", last.name))
	r.run("kubectl", "wait", "--for=condition=Ready", "--timeout="+patience.String(), "streamclient/"+first.name+"-"+sender(0), "streamclient/"+last.name+"-reader")

	var nodes []string
	for _, name := range names {
		stage := &pipeline{r, name, keys}
		stage.awaitRunning(1)
		for node := range stage.instances() {
			nodes = append(nodes, node)
		}
	}
	if nodes[0] == nodes[1] || nodes[1] == nodes[2] || nodes[0] == nodes[2] {
		r.Fatalf("the stages run on %v", nodes)
	}

	want, windows := parse[map[string]any](r, known.answer), map[any]bool{}
	for _, row := range want {
		row["node"], row["verdict"], row["trust"], windows[row["window_start"]] = nodes[2], "Verified", "simulated", true
	}
	began := time.Now()
	r.run(first.send(0, "--input", known.input)...)
	got := parse[map[string]any](r, r.run("tidelock", "watch", last.name, "--key", last.key("reader"), "-o", "json", "--count", fmt.Sprint(len(windows))))
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 1e-9), cmpopts.SortSlices(byTexts)); diff != "" || len(want) == 0 {
		r.Fatalf("the reader's rows (-want +got):\n%s", diff)
	}
	r.Logf("%d flights passed through %v in %v, and gave the %d known rows", known.rows.Read, nodes, time.Since(began).Round(100*time.Millisecond), len(want))
}
