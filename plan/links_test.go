package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// piped returns a pipeline on one line, and the line that ends its document.
func piped(name, spec string) string {
	return fmt.Sprintf("{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: %s}, spec: {%s}}\n---\n", name, spec)
}

const (
	minutes  = "window: {size: 1m}, "
	readings = "readBy: [total], sources: [{name: s, fields: [{name: room, type: string, maxBytes: 8}, {name: kw, type: float32}, {name: node, type: int32}]}]"
	twoWays  = "placement: {workers: 2}, "
)

// sites gives time, room, kw and node, and raw does so with no window.
var sites, raw = piped("sites", minutes+readings), piped("raw", readings)

func readerOf(name, keys string) string {
	return "sources: [{name: s, pipeline: {name: " + name + "}, " + keys + "}]"
}

func linked(t *testing.T, file string) []*plan.Compiled {
	t.Helper()
	compiled, err := plan.CompileLinkedFile("p.yaml", []byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func TestASourceTakesItsFieldsFromUpstream(t *testing.T) {
	for sentence, test := range map[string]struct{ upstream, spec, fields, output, outlet string }{
		"with none declared, all but time and node": {
			sites, minutes + readerOf("sites", ""),
			"[{room string room 8} {kw float64 kw 0}]", "[{time time} {room string} {kw float64} {node string}]", "[1 2] by [1 2] of 1",
		},
		"declared ones, by other names and with upstream's size": {
			sites, twoWays + "sources: [{name: s, pipeline: {name: sites, by: [r]}, fields: [{name: id, from: node, type: int64}, {name: r, from: room, type: string}]}]",
			"[{id int64 node 0} {r string room 8}]", "[{time time} {id int64} {r string} {node string}]", "[3 1] by [1] of 2",
		},
		"a time as an integer, and a longer string": {
			sites, readerOf("sites", "fields: [{name: at, from: time, type: int64}, {name: room, type: string, maxBytes: 9}]"),
			"[{at time time 0} {room string room 9}]", "[{time time} {at int64} {room string} {node string}]", "[0 1] by [0 1] of 1",
		},
		"rows with no window keep their time": {
			raw, readerOf("raw", "fields: [{name: kw, type: float64}]"),
			"[{kw float64 kw 0} {time time time 0}]", "[{time time} {kw float64} {node string}]", "[2 0] by [2 0] of 1",
		},
		"which travels once": {
			raw, readerOf("raw", "fields: [{name: at, from: time, type: int64}]"),
			"[{at time time 0}]", "[{time time} {at int64} {node string}]", "[0] by [0] of 1",
		},
	} {
		both := linked(t, piped("total", test.spec)+test.upstream)
		up, down := both[0], both[1]
		fields := down.Manifest.Sources[0].Fields
		if got := strings.ReplaceAll(fmt.Sprint(fields[:len(fields)-1]), " false}", "}"); got != test.fields || fields[len(fields)-1] != wire.NodeField {
			t.Errorf("%s: the fields are %v", sentence, fields)
		}
		if got := fmt.Sprint(down.Manifest.Columns); got != test.output {
			t.Errorf("%s: the output is %s", sentence, got)
		}
		upstream := &wire.Plan{Program: up.Program, Manifest: up.Manifest}
		outlet, err := upstream.OutletTo(&wire.Plan{Program: down.Program, Manifest: down.Manifest}, 0, wire.Public{})
		if got := fmt.Sprint(outlet.Columns, " by ", outlet.By, " of ", outlet.Partitions); err != nil || got != test.outlet {
			t.Errorf("%s: the outlet is %s, %v", sentence, got, err)
		}
		stage, want := down.Program.Stages[0], slices.Index(outlet.Columns, 0)+1
		if up.Program.Windowed() {
			want = 0
		}
		if read := stage.Ops[stage.Sink.Columns[0].Register]; read.Code != wire.OpColumn || int(read.A) != want {
			t.Errorf("%s: the time is %+v, and want column %d", sentence, read, want)
		}
	}
}

func chainOf(length int) string {
	file := piped("p1", "readBy: [p2], sources: [name: s]")
	for i := 2; i <= length; i++ {
		file += piped(fmt.Sprint("p", i), fmt.Sprintf("readBy: [p%d], ", i+1)+readerOf(fmt.Sprint("p", i-1), ""))
	}
	return file
}

func TestWrongLinks(t *testing.T) {
	total := func(spec string) string { return sites + piped("total", spec) }
	field := func(keys string) string { return total(readerOf("sites", "fields: [{"+keys+"}]")) }
	by := func(names string) string { return "{name: s, pipeline: {name: sites, by: [" + names + "]}}" }
	hop := func(name, from, to string) string { return piped(name, "readBy: ["+to+"], "+readerOf(from, "")) }
	for file, want := range map[string]string{
		total(readerOf("site", "")):                                     `p.yaml:3: spec.sources[0].pipeline.name: there is no pipeline "site"`,
		sites + piped("other", readerOf("sites", "")):                   "add other to its spec.readBy",
		hop("a", "a", "a"):                                              "in a ring: a reads a",
		hop("z", "a", "z") + hop("a", "b", "b, z") + hop("b", "a", "a"): "p.yaml:3: spec.sources[0].pipeline.name: pipelines cannot read each other in a ring: a reads b reads a",
		chainOf(9):    "at most 8 pipelines, and here p9 reads p8 reads p7",
		chainOf(33):   "the file has 33 pipelines",
		sites + raw:   "p.yaml:3: a second StreamPipeline begins here, and no source links it",
		sites + sites: "names of their own",
		sites + piped("total, namespace: b", readerOf("sites", "")):                                              "one namespace",
		piped("total", readerOf("raw", "")) + piped("raw", readings+", steps: [filter: x]"):                      "p.yaml:3: spec.steps[0].filter",
		raw + piped("total", minutes+readerOf("raw", "")):                                                        "give it the same window as this",
		total(readerOf("sites", "time: {maxDelay: 1s}")):                                                         "has no time of its own",
		total(readerOf("sites", "text: {decimal: ','}")):                                                         "come typed",
		total(readerOf("sites", "mqtt: {url: u, topic: t}")):                                                     "not both",
		field("name: rom, type: string"):                                                                         `gives no column "rom"; did you mean "room"?`,
		field("name: kw, type: float32"):                                                                         "write float64",
		field("name: id, from: node, type: int32"):                                                               "write int64",
		field("name: kw, type: int64"):                                                                           "is float64",
		field("name: room, type: string, maxBytes: 7"):                                                           "can have 8 bytes",
		field("name: node, type: int64"):                                                                         "write from: node",
		field("name: kw, type: float64}, {name: w, from: kw, type: float64"):                                     "an earlier field reads",
		total("sources: [" + by("room") + "]"):                                                                   "set spec.placement.workers",
		total(twoWays + "sources: [" + by("node") + "]"):                                                         "added once a row has its worker",
		total(twoWays + "sources: [" + by("rom") + "]"):                                                          `did you mean "room"?`,
		total(twoWays + "sources: [" + by("kw, kw") + "]"):                                                       "listed twice",
		total(twoWays + "sources: [" + by("room, kw") + ", {name: t, pipeline: {name: sites, by: [kw, room]}}]"): "is by float64, string, and source s by string, float64",
		total("placement: {workers: 0}, " + readerOf("sites", "")):                                               "from 1 to 32",
		total("placement: {workers: 33}, " + readerOf("sites", "")):                                              "from 1 to 32",
		piped("a", twoWays+readings):                                                                             "there is none",
		piped("a", "readBy: [ns/b], sources: [name: s]"):                                                         "spec.readBy[0]: no pipeline can be called",
		piped("a", "readBy: [b, b], sources: [name: s]"):                                                         "listed twice",
	} {
		if _, err := plan.CompileLinkedFile("p.yaml", []byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, and want %q", err, want)
		}
	}
	if got := len(linked(t, chainOf(8))); got != 8 {
		t.Errorf("the longest chain has %d pipelines", got)
	}
}

func TestCompileAmongFollowsTheLookup(t *testing.T) {
	specs := map[string]*v1alpha1.StreamPipelineSpec{
		"a": {ReadBy: []v1alpha1.PipelineName{"b"}, Sources: []v1alpha1.Source{{Name: "s"}}},
		"b": {Sources: []v1alpha1.Source{{Name: "s", Pipeline: &v1alpha1.PipelineSource{Name: "a"}}, {Name: "t"}}},
	}
	find := func(name string) *v1alpha1.StreamPipelineSpec { return specs[name] }
	if both, err := plan.CompileAmong("n", "b", find); err != nil || len(both) != 2 || both[0].Manifest.Pipeline() != "n/a" {
		t.Errorf("got %v, %v", both, err)
	}
	specs["a"].Freshness = "0s"
	if _, err := plan.CompileAmong("n", "b", find); err == nil || !strings.HasPrefix(err.Error(), "pipeline a: spec.freshness") {
		t.Errorf("got %v", err)
	}
}

func TestALinkIsDescribed(t *testing.T) {
	var text strings.Builder
	linked(t, sites+piped("total", minutes+twoWays+"sources: [{name: s, idleTimeout: 5m, pipeline: {name: sites, by: [room]}}]"))[1].Describe(&text)
	for _, want := range []string{"from window_start", "string(253)  from the name of the row's node", "Reads pipeline sites. Its rows go to one of 2 workers, by room; idleTimeout 5m"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}
}
