package stages

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/e2e/program"
)

// spread cuts a job into three pipelines. The first only takes the rows in, the second has all steps but the last, and the
// third has that. Each of the later two has so many workers.
func spread(b *testing.B, job string, workers int32) string {
	file, err := os.ReadFile("flights-" + job + ".yaml")
	check(b, err)
	var whole v1alpha1.StreamPipeline
	check(b, yaml.UnmarshalStrict(file, &whole))
	steps, last := whole.Spec.Steps, len(whole.Spec.Steps)-1
	reading := func(name string, by ...v1alpha1.ColumnName) []v1alpha1.Source {
		return []v1alpha1.Source{{Name: "rows", Pipeline: &v1alpha1.PipelineSource{Name: name, By: by}}}
	}
	placement, narrow := &v1alpha1.Placement{Workers: &workers}, v1alpha1.Step{Select: []v1alpha1.ColumnName{"carrier", "delay"}}
	var stages bytes.Buffer
	for name, spec := range map[string]v1alpha1.StreamPipelineSpec{
		"lines":   {Sources: whole.Spec.Sources, ReadBy: []v1alpha1.PipelineName{"delayed"}},
		"delayed": {Sources: reading("lines"), Placement: placement, Steps: append(steps[:last:last], narrow), ReadBy: []v1alpha1.PipelineName{"totals"}},
		"totals":  {Sources: reading("delayed", "carrier"), Placement: placement, Steps: steps[last:]},
	} {
		spec.Window, spec.Freshness = whole.Spec.Window, "1h"
		stage, err := yaml.Marshal(map[string]any{"apiVersion": whole.APIVersion, "kind": whole.Kind, "metadata": map[string]string{"name": name}, "spec": spec})
		check(b, err)
		fmt.Fprintf(&stages, "%s---\n", stage)
	}
	path := filepath.Join(b.TempDir(), "stages.yaml")
	check(b, os.WriteFile(path, stages.Bytes(), 0o600))
	return path
}

// Each row is a whole command, on all cores: the sender, an agent and a lane for each instance, NATS, the verifier and the readers.
func BenchmarkWorkers(b *testing.B) {
	input, size := flights(b)
	for _, job := range []string{"lua", "builtin"} {
		for _, workers := range []int32{1, 2, 4} {
			b.Run(fmt.Sprint(job, "/", workers), func(b *testing.B) {
				measure(b, input, size, program.Root(b, "bin", "tidelock"), "run", spread(b, job, workers), "--input", "-", "--lanes", "1", "-o", "csv")
			})
		}
	}
}
