package operator

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
)

// pipelineWith is a manifest with these keys in its spec, and a source unless they name one.
func pipelineWith(t *testing.T, keys string) (file []byte, object *unstructured.Unstructured) {
	if !strings.Contains(keys, "sources:") {
		keys += ", sources: [{name: s, fields: [{name: x, type: int64}]}]"
	}
	file = fmt.Appendf(nil, "{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: p, namespace: default}, spec: {%s}}", keys)
	if err := yaml.Unmarshal(file, &object); err != nil {
		t.Fatal(err)
	}
	return file, object
}

func TestTheAPIServerRefusesOnlyPipelinesThatDoNotCompile(t *testing.T) {
	const window, count = "window: {size: 1m}, ", "aggregate: {values: {c: count()}}"
	const returned = "fields: [{name: a, type: int64}]"
	source := func(keys string) string { return "sources: [{name: s, " + keys + "}]" }
	var fields, steps []string
	for i := range 127 {
		fields = append(fields, fmt.Sprintf("{name: f%062d, type: bool}", i))
		steps = append(steps, fmt.Sprintf("{name: s%062d, from: s%062d, filter: true}", i+1, i))
	}
	largest := fmt.Sprintf("sources: [{name: s%062d, fields: [%s]}], steps: [%s]", 0, strings.Join(fields, ", "), strings.Join(steps[:64], ", "))

	for _, test := range [][2]string{
		{window + largest, ""},
		{"steps: [{filter: true}, {name: '', from: '', map: {window_end: 1}}, {name: '', select: [x]}]", ""},
		{"steps: [{name: a, from: s, filter: x > 1, map: null}, {from: a, filter: x > 2}]", ""},
		{"steps: [{name: a}]", "a step does exactly one thing"},
		{"steps: [{filter: x > 1, map: {z: x}}]", "exactly one thing"},
		{"steps: [{map: {}}]", "spec.steps[0].map"},
		{"steps: [{select: []}]", "names no columns"},
		{"steps: [{name: a, filter: true}, {name: a, filter: true}]", "two steps have the same name"},
		{"steps: [{name: s, filter: true}]", "the name of a source"},
		{"steps: [{name: a b, filter: true}]", "use ASCII letters"},
		{"steps: [{from: typo, filter: true}]", "must name a source or a step"},
		{"steps: [{" + count + "}]", "without a window"},
		{window + "steps: [{" + count + "}, {aggregate: {by: [c]}}]", ""},
		{"sources: [{name: s}, {name: t}], steps: [{union: {with: t}}]", ""},
		{"steps: [{union: {with: t}}]", "a union's with must name"},
		{"steps: [{join: {with: s, by: [x]}}]", "without a window"},
		{window + "steps: [{name: a, distinct: {by: [x]}}, {from: s, join: {with: a, by: [x]}}, {top: {k: 1, orderBy: [x desc]}}]", ""},
		{"steps: [{lua: {filter: return true}}, {lua: {map: return row, " + returned + "}}]", ""},
		{window + "steps: [{lua: {reduce: return row, by: [x], " + returned + "}}]", ""},
		{"steps: [{lua: {reduce: return row, " + returned + "}}]", "without a window"},
		{"steps: [{lua: {}}]", "exactly one of filter, map and reduce"},
		{"steps: [{lua: {filter: return true, map: return row}}]", "exactly one of filter, map and reduce"},
		{"steps: [{lua: {filter: ''}}]", "spec.steps[0].lua.filter"},
		{"steps: [{lua: {filter: return true, by: [x]}}]", "only a reduce has by"},
		{"steps: [{lua: {filter: return true, " + returned + "}}]", "a filter has none"},
		{"steps: [{lua: {map: return row}}]", "needs fields"},
		{"steps: [{lua: {map: return row, fields: [{name: a, type: bool, maxBytes: 4}]}}]", "only a string has maxBytes"},
		{window + "steps: [{join: {with: t}}]", "a join's with must name"},
		{window + "steps: [{distinct: {}}]", "names no columns"},
		{window + "steps: [{sort: {orderBy: []}}]", "names no columns"},
		{window + "steps: [{top: {k: 0, orderBy: [x]}}]", "spec.steps[0].top.k"},
		{window + "steps: [{" + count + "}, {smooth: {value: c, alpha: 0.3}}, {smooth: {value: c, alpha: 1}}, {smooth: {value: c, alpha: '0.5'}}]", ""},
		{"window: {size: 7d, every: 24h, zone: Europe/Berlin}", ""},
		{"window: {size: 1h, zone: ''}", ""},
		{"window: {size: 1h, zone: Europe/Berlin}", "whole days"},
		{"window: {size: 1d, every: 12h, zone: Europe/Berlin}", "whole days"},
		{window + "steps: [{aggregate: {by: []}}]", "needs by, values or both"},
		{window + "steps: [{aggregate: {values: {window_end: count()}}}]", "choose another name"},
		{window + "steps: [{map: {window_start: 1}}]", "choose another name"},
		{window + source("fields: [{name: window_end, type: bool}]"), "choose another name"},
		{source("fields: [{name: window_end, type: string, maxBytes: 4}], time: {format: '', zone: ''}, text: {delimiter: §, decimal: ','}"), ""},
		{"sources: [{name: s}, {name: s}]", "two sources have the same name"},
		{"sources: [{name: -s}]", "do not start with -"},
		{source("mqtt: {url: 'mqtt://broker', topic: t}"), ""},
		{source("mqtt: {url: 'mqtt://me:secret@broker', topic: t}"), "holds a login"},
		{"sources: [{name: s}, {name: t, mqtt: {url: 'mqtt://broker', topic: t}}]", "cannot mix sealed"},
		{source("mqtt: {url: u, topic: t}, pipeline: {name: p}"), "not both"},
		{source("pipeline: {name: q}, time: {maxDelay: 1s}"), "has no time or text"},
		{source("pipeline: {name: q, by: [x]}"), "set placement.workers"},
		{"placement: {workers: 2}", "and there is none"},
		{"placement: {workers: 33}, " + source("pipeline: {name: q}"), "spec.placement.workers"},
		{"readBy: [a.b, c-d]", ""},
		{"readBy: [other/a]", "spec.readBy[0]"},
		{"readBy: [a, a]", "Duplicate"},
		{source("fields: [{name: a, type: bool}, {name: a, type: bool}]"), "two fields have the same name"},
		{source("fields: [{name: time, type: int64}]"), "the row's own time"},
		{source("fields: [{name: 'null', type: int64}]"), "cannot be called"},
		{source("fields: [{name: a-b, type: int64}]"), "use ASCII letters"},
		{source("fields: [{name: a, type: int64, maxBytes: 4}]"), "only a string has maxBytes"},
		{source("time: {format: unix}"), "format and zone need from"},
		{source("time: {from: [t], format: YYYY-MM-DD}"), "strftime"},
		{source("text: {delimiter: tab}"), "one character"},
		{source("text: {decimal: ;}"), "a point or a comma"},
		{"window: {size: 1d, every: 1h30m}", ""},
		{"window: {size: 1d12h, every: 0.5d}", ""},
		{"window: {size: 3.3s, every: 1.1s}", ""},
		{"window: {size: 1m, every: 7s}", "must divide the window's size"},
		{"window: {size: 36h, every: 1d}", "must divide the window's size"},
		{"window: {size: 1m, every: 0s}", "longer than 0s"},
		{"window: {size: 0.0m}", "longer than 0s"},
		{"secureMemory: 768Ki", ""},
		{"secureMemory: 1.5M", ""},
		{"secureMemory: 64Gi", ""},
		{"secureMemory: 767Ki", "from 768Ki to 64Gi"},
		{"secureMemory: 65Gi", "from 768Ki to 64Gi"},
		{"secureMemory: 4MB", "spec.secureMemory"},
		{"secureMemory: 4194304", "spec.secureMemory"},
		{"freshness: 0s", "longer than 0s"},
		{"suspend: true, rollout: {maxUnavailable: 100%, minReady: 0s}", ""},
		{"rollout: {maxUnavailable: 100000}", ""},
		{"rollout: {maxUnavailable: 0}", "from 1 to 100000"},
		{"rollout: {maxUnavailable: 5000000000}", "from 1 to 100000"},
		{"rollout: {maxUnavailable: 0%}", "from 1% to 100%"},
		{"rollout: {maxUnavailable: '2'}", "with no quotes"},
		{"rollout: {progressDeadline: 0s}", "longer than 0s"},
	} {
		keys, refusal := test[0], test[1]
		file, object := pipelineWith(t, keys)
		err := cluster.Client.Create(t.Context(), object, client.DryRunAll)
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%.200s: got %v, want %q", keys, err, refusal)
		}
		if _, err := plan.CompileFile("p.yaml", file); (err == nil) != (refusal == "") {
			t.Errorf("%.200s: the compiler disagrees: %v", keys, err)
		}
	}

	examples, err := filepath.Glob("../examples/*/pipeline.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		if output, err := cluster.Kubectl("create", "--dry-run=server", "-f", example).CombinedOutput(); err != nil {
			t.Errorf("%s: %s", example, output)
		}
	}
}

// The operator of release 0.1 stalled such a pipeline, and the API server stored it.
func TestAStoredPipelineThatBreaksARuleCanStillBeShownAndDeleted(t *testing.T) {
	r := newRig(t)
	const crd, steps = "crd/streampipelines.tidelock.dev", "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/steps/items"
	rules := r.kubectl("get", crd, "-o", "jsonpath={.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.steps.items.x-kubernetes-validations}")
	setRules := func(rules string) {
		patch, err := json.Marshal([]any{map[string]any{"op": "add", "path": steps + "/x-kubernetes-validations", "value": json.RawMessage(rules)}})
		r.must(err)
		r.kubectl("patch", crd, "--type=json", "-p", string(patch))
	}
	_, wrong := pipelineWith(t, "steps: [{filter: x > 1, select: [x]}]")
	accepted := func() any { return cluster.Client.Create(t.Context(), wrong.DeepCopy(), client.DryRunAll) == nil }

	t.Cleanup(func() { setRules(rules) })
	setRules("[]")
	r.eventually("the lack of rules", "true", accepted)
	r.create(wrong.DeepCopy())
	setRules(rules)
	wrong.SetName("another")
	r.eventually("the rules", "false", accepted)

	r.start().delete(r.awaitPipeline("p", "Stalled InvalidSpec, Pending"))
	r.eventually("the pipeline's name", "", func() any { return get[v1alpha1.StreamPipeline](r, "p").Name })
}
