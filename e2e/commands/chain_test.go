package commands

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func reading(name, rest string) string {
	return fmt.Sprintf("\n---\n{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: %s}, spec: {window: {size: 1m}, "+
		"sources: [{name: in, pipeline: {name: first}}], %s}}", name, rest)
}

// upstream doubles each value.
var upstream = "{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: first}, spec: {window: {size: 1m}, readBy: [a, b], " +
	"sources: [{name: in, time: {from: [at], format: unix}, fields: [{name: value, type: int64}]}], steps: [{map: {value: value * 2}}]}}"

func TestRunPrintsTheLastOfSeveralPipelinesInWindowOrder(t *testing.T) {
	input, want := "at,value\n", []string{}
	for i := range 200 {
		input, want = input+fmt.Sprintf("%d,%d\n", 20*i, i), append(want, fmt.Sprint(2*i))
	}
	d := newDesk(t, "p.yaml", upstream+reading("a", "placement: {workers: 3}, steps: [{select: [value]}]"), "in.csv", input+"soon,1\n")
	run := d.tidelock(0, "run p.yaml -i in.csv -o csv --evidence evidence")
	var starts, values []string
	for _, line := range strings.Fields(run.Stdout())[1:] {
		cells := strings.Split(line, ",")
		starts, values = append(starts, cells[0]), append(values, cells[2])
	}
	if slices.Sort(values); !slices.IsSorted(starts) || !slices.Equal(values, slices.Sorted(slices.Values(want))) {
		t.Errorf("it printed\n%s", run.Stdout())
	}
	d.says(run.Stderr(), "rows: 201 read, 1 rejected")
	d.says(d.tidelock(0, "verify evidence --fleet-key evidence/fleet.pub").Stdout(), "default/first", "a-0", "a-2")
}

func TestRunSaysWhyAnEarlierPipelineFailed(t *testing.T) {
	d := newDesk(t, "p.yaml", upstream+reading("a", ""), "in.csv", "at,value\n1,9223372036854775807\n")
	d.says(d.tidelock(1, "run p.yaml -i in.csv").Stderr(), "default/first: ", "a value overflowed in steps[0] (map)", "default/a: ", "upstream has failed")
}

func TestRunTakesOneChainOfPipelines(t *testing.T) {
	mixed := strings.Replace(reading("a", ""), "sources: [", "sources: [{name: own}, ", 1)
	d := newDesk(t, "fork.yaml", upstream+reading("a", "")+reading("b", ""), "mixed.yaml", upstream+mixed, "in.csv", "at,value\n")
	d.says(d.tidelock(2, "run fork.yaml -i in.csv").Stderr(), "nothing reads a or b")
	d.says(d.tidelock(2, "run mixed.yaml -i in.csv").Stderr(), "first and a both need input")
}
