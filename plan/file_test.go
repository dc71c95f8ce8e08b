package plan_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
)

var clean = strings.Replace(
	withSteps("filter: true", "map: {one: 1, half: 0.50, label: '\"é\"'}", "aggregate: {by: [label], values: {total: sum(one * half)}}"),
	"      fields:", "      text: {nulls: [-999, 99.9, NA, 2024-01-01]}\n      fields:", 1)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	want := compile(t, clean)
	asJSON := must(yaml.YAMLToJSON([]byte(clean)))
	fromCluster := strings.Replace(clean, "{name: test}",
		"{name: test, namespace: default, uid: u, generation: 2, creationTimestamp: null, labels: {a: b}, managedFields: [{f: 1}]}", 1) + "status: {ready: yes}\n"

	for sentence, file := range map[string]string{
		"Windows line ends and a BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16 from PowerShell":      must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"JSON on one line":            string(asJSON),
		"JSON with tabs":              string(must(json.MarshalIndent(json.RawMessage(asJSON), "", "\t"))),
		"among other documents":       "---\n# note\n---\nkind: StreamClient\nspec: {on: !tag }\n---\n" + clean + "---\n",
		"kubectl get":                 string(must(yaml.JSONToYAML(must(yaml.YAMLToJSON([]byte(fromCluster)))))),
		"kubectl get with no name":    `{"kind": "List", "items": [` + string(asJSON) + `]}`,
		"keys with no value":          clean + "  placement:\n",
		"anchors and merges": strings.NewReplacer(
			"{name: i, type: int64}", "&first {name: i, type: int64}", "{name: x, type: float64}", "{<<: [{type: float64}, *first], name: x}",
		).Replace(clean),
	} {
		t.Run(sentence, func(t *testing.T) {
			if diff := cmp.Diff(want, compile(t, file)); diff != "" {
				t.Errorf("the plan (-clean +got):\n%s", diff)
			}
		})
	}
}

// throughKubectl compiles a file after the conversion that kubectl and the operator's client make.
func throughKubectl(file string) (*plan.Compiled, error) {
	var resource struct{ Spec v1alpha1.StreamPipelineSpec }
	if err := json.Unmarshal(must(yaml.YAMLToJSON([]byte(file))), &resource); err != nil {
		return nil, err
	}
	return plan.Compile("default", "test", &resource.Spec)
}

func TestKubectlGivesTheSamePlan(t *testing.T) {
	if diff := cmp.Diff(compile(t, clean), must(throughKubectl(clean))); diff != "" {
		t.Errorf("the plan (-file +kubectl):\n%s", diff)
	}
}

func TestTrapsAreNamedAfterKubectlFellIntoThem(t *testing.T) {
	for step, want := range map[string]string{
		"filter: !ok":                         "YAML reads that as a tag",
		"aggregate: {values: {n: count()}}":   "YAML reads those as booleans",
		"map: {\"on\": ok}\n    - filter: on": `write "on" with its quotes for the column`,
		"map: {nested: {a: 1}}":               "no maps or objects",
	} {
		if _, err := throughKubectl(withSteps(step)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, and want %q", step, err, want)
		}
	}
}

func TestWhatYAMLWouldMisreadMustBeQuoted(t *testing.T) {
	for step, want := range map[string]string{
		"aggregate: {values: {p95: quantile(x, 0.95)}}": `values.p95: inside { }, YAML ends "quantile(x" at the comma`,
		`map: {a: startsWith(room, "k")}`:               "not valid YAML",
		"map: {a: i in [1, 2]}":                         "not valid YAML",
		"filter: ok ? i > 0 : x > 0":                    "not valid YAML",
		`filter: "hall" == room`:                        "not valid YAML",
		"filter: !ok":                                   "as a tag",
		"filter: ! ok":                                  "as a tag",
		"filter: !ok && i > 0":                          "as a tag",
		"filter: !(i > 0)":                              "as a tag",
		"map: {a: !ok}":                                 "as a tag",
		"aggregate: {values: {n: count()}}":             `values.n: YAML reads an unquoted "n" as a boolean`,
		"select: [i, y]":                                `select[1]: YAML reads an unquoted "y" as a boolean`,
		"filter: on":                                    `unquoted "on" as a boolean`,
		"map: {a: 2.0}":                                 `kubectl would send "2.0" as 2`,
		"map: {a: 010}":                                 `kubectl would send "010" as 8`,
		"map: {a: .inf}":                                "kubectl cannot send",
		"map: {a: null}":                                "YAML reads null as no value",
		"map: {a: [1]}":                                 "must be a single value, and is a list",
		"{name: 1, filter: ok}":                         `YAML reads "1" as a number`,
	} {
		t.Run(step, func(t *testing.T) {
			refused(t, withSteps("filter: ok", step, "filter: ok"), "p.yaml:16: ", want, "quote")
		})
	}
}

func TestWrongFiles(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(preamble, old, replacement, 1) }
	for file, want := range map[string]string{
		"":                                        "p.yaml:1: the file holds no pipeline",
		"at,celsius\n1,2\n":                       "p.yaml:1: the file holds no pipeline",
		preamble + "---\n" + preamble:             "p.yaml:16: a second StreamPipeline begins here",
		edit("StreamPipeline", "Streampipeline"):  `p.yaml:2: kind: unknown kind "Streampipeline"; did you mean "StreamPipeline"?`,
		edit("kind: StreamPipeline", "kind:"):     "p.yaml:1: kind: is missing; for this spec, write kind: StreamPipeline",
		"spec: {topics: [a]}":                     "p.yaml:1: kind: is missing; for this spec, write kind: StreamRelay",
		edit("v1alpha1", "v1"):                    "p.yaml:1: apiVersion: must be tidelock.dev/v1alpha1",
		edit("{name: test}", "{}"):                "p.yaml:3: metadata.name: a pipeline needs a name",
		edit("test", "My_Test"):                   "p.yaml:3: metadata.name: Kubernetes would refuse",
		edit("test", "t, namespace: a.b"):         "p.yaml:3: metadata.namespace: Kubernetes would refuse",
		edit("window", "windwo"):                  `p.yaml:13: spec.windwo: unknown key; did you mean "window"?`,
		edit("maxBytes", "maxbytes"):              `p.yaml:11: spec.sources[0].fields[2].maxbytes: unknown key; did you mean "maxBytes"?`,
		edit("maxBytes: 8", "maxBytes: 8B"):       "p.yaml:11: spec.sources[0].fields[2].maxBytes: must be a whole number",
		preamble + "  window: {size: 2m}":         "p.yaml:15: spec.window: the key is already at line 13",
		edit("{size: 1m}", "1m"):                  "p.yaml:13: spec.window: must be a mapping with keys from size,",
		edit("1m", "60"):                          `p.yaml:13: spec.window.size: "60" has no unit`,
		edit("[at]", "at"):                        "p.yaml:7: spec.sources[0].time.from: must be a list",
		edit("bool}", "bool"):                     "p.yaml:12: not valid YAML",
		edit("  window", " window"):               "p.yaml:13: not valid YAML",
		edit("  window", "\twindow"):              "indent with spaces",
		edit("room", "r\xe9"):                     "p.yaml:11: not valid YAML: invalid trailing UTF-8 octet; save the file as UTF-8",
		edit("apiVersion: ", "apiVersion:\u00a0"): "line 1 has a no-break space",
		"```yaml\n" + preamble + "```":            "remove the Markdown fence",
		withSource("text: {decimal: ,}"):          "p.yaml:5: spec.sources[0].text.decimal: has no value",
		withSource("text: {nulls: [9.90]}"):       `kubectl would send "9.90" as 9.9`,
		preamble + "  \"\\e[2J\": 1":              `p.yaml:15: spec["\x1b[2J"]: unknown key`,

		withSteps("aggregate:\n        values:\n          a: count()\n          b: sum(z)"): "p.yaml:18: spec.steps[0].aggregate.values.b: at character 5",
		withSteps("&loop {<<: *loop}"): "counting each use of an alias",
		header + "  steps: [&a {select: [" + repeated(1000, "i", ",") + "]}, " + repeated(1000, "*a", ",") + "]": "counting each use of an alias",
	} {
		t.Run(want, func(t *testing.T) { refused(t, file, want) })
	}
}

func FuzzCompileFile(f *testing.F) {
	f.Add(clean)
	f.Add(withSteps(mapStep(`ok && room.contains("a") ? -x : i in [1, null] ? time : 0`)))
	f.Add(withRooms("join: {with: rooms, by: [room]}", "{name: a, aggregate: {by: [room], values: {x: median(x), i: countDistinct(i)}}}",
		"union: {with: a}", "top: {k: 1, by: [room], orderBy: [x desc]}", "smooth: {by: [room], value: i, alpha: 0.5}"))
	f.Fuzz(func(t *testing.T, file string) {
		if _, err := plan.CompileFile("p.yaml", []byte(file)); err != nil {
			refused(t, file, "p.yaml:")
		}
	})
}
