package stages

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/tell"
	"tidelock.dev/tidelock/verifier/archive"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	readings = "sources: [{name: in, time: {from: [t], format: unix}, fields: [{name: key, type: string}, {name: v, type: int64}]}], "
	tens     = "window: {size: 10s}, "
	sumByKey = "steps: [{aggregate: {by: [key], values: {v: sum(v)}}}]"
)

func reads(upstream string) string {
	return "sources: [{name: in, pipeline: {name: " + upstream + "}}], "
}

func shares(upstream string, workers int) string {
	return fmt.Sprintf("placement: {workers: %d}, sources: [{name: in, pipeline: {name: %s, by: [key]}}], ", workers, upstream)
}

// sites sums each key at each site, and total does so for them all.
func sites(nodes string) stage {
	return stage{"sites", nodes, "readBy: [total, middle], " + readings + tens + sumByKey}
}

var total = stage{"total", "hub", reads("sites") + tens + sumByKey}

func TestATotalWaitsForEverySiteAndForNoMore(t *testing.T) {
	r := newRig(t)
	r.apply(sites("east west empty"), total)
	east, west := r.dial("east"), r.dial("west")
	east.send(1, "a", 1).send(2, "b", 2).send(11, "a", 4).send(21, "a", 8).send(31, "a", 16).flush()
	west.send(3, "a", 100).send(10, "b", 200).flush()
	r.expect("total", "0 Verified [a 101] [b 2]")

	// West has no rows from 20 s to 30 s, and so no result that could close that window.
	west.send(45, "c", 400).flush()
	r.expect("total", "0 Verified [a 101] [b 2]", "10 Verified [a 4] [b 200]", "20 Verified [a 8]")
	east.end()
	west.end()
	results := r.drained("total")
	r.expect("total", "0 Verified [a 101] [b 2]", "10 Verified [a 4] [b 200]", "20 Verified [a 8]", "30 Verified [a 16]", "40 Verified [c 400]")
	if got := fmt.Sprint(results[0].Expected, results[0].Present); got != "[pipeline:in:east pipeline:in:west pipeline:in:empty] [pipeline:in:east pipeline:in:west]" {
		t.Errorf("the senders expected and present are %s", got)
	}
	if got := story(r.drained("sites")); len(got) != 7 {
		t.Errorf("the sites' own reader has %q", got)
	}

	// A site that has ended can begin again.
	r.dial("east").send(51, "d", 1).end()
	r.await("total", "has the site's second run", func(results []*client.Result) bool { return slices.Contains(story(results), "50 Verified [d 1]") })

	for _, instance := range []wire.Instance{{UID: "sites", Node: "west"}, {UID: "total", Node: "hub"}} {
		folder := t.TempDir()
		r.check(archive.Save(t.Context(), r.bus, fleet, folder, instance))
		audits, err := archive.Verify(folder, fleet.Public())
		if r.check(err); audits[0].Results.Verified < 3 || !audits[0].Results.AllCorrect() {
			t.Errorf("an auditor of %v finds %+v", instance, audits[0].Results)
		}
	}
}

func TestEachRowGoesToTheOneWorkerOfItsKeyAndNobodySeesIt(t *testing.T) {
	r := newRig(t)
	fields := "[{name: key, type: string, maxBytes: 40}, {name: i, type: int32}, {name: f, type: float32}, {name: b, type: bool}, {name: s, type: string}]"
	r.apply(
		stage{"sites", "east west", "readBy: [total], " + tens + "sources: [{name: in, time: {from: [t], format: unix}, fields: " + fields + "}]"},
		stage{"total", "w0 w1 w2", shares("sites", 3) + tens + "steps: [{select: [time, key, i, f, b, s, node]}]"})

	random, want := rand.New(rand.NewPCG(1, 2)), []string{}
	for _, site := range []string{"east", "west"} {
		s := r.dial(site)
		// Enough for results of many parts, and of several bundles.
		for n := range int64(40_000) {
			key, i, f, b, text := fmt.Sprint("confidential-", random.IntN(300)), int64(random.Int32()), float64(random.IntN(99))/4, n%2 == 0, strings.Repeat("é", random.IntN(9))
			row, plain := []wire.Value{wire.TextValue([]byte(key)), wire.IntValue(i), wire.FloatValue(f), wire.BoolValue(b), wire.TextValue([]byte(text))}, []any{key, i, f, b, text}
			if null := random.IntN(20); null < len(row) {
				row[null], plain[null] = wire.Value{}, nil
			}
			r.check(s.Send(n*500, row))
			want = append(want, fmt.Sprint(slices.Concat([]any{n * 500 / 10e6 * 10e6}, plain, []any{site})))
		}
		s.end()
	}

	var got []string
	workerOf, share := map[string]string{}, map[string]int{}
	for _, result := range r.drained("total") {
		if result.State != wire.Verified {
			t.Fatalf("a verdict is %+v", result.Verdict)
		}
		got, share[result.Node] = append(got, tell.Rows(result)...), share[result.Node]+len(result.Rows)
		for _, row := range result.Rows {
			key := string(row[1].Text())
			if earlier, seen := workerOf[key]; seen && earlier != result.Node {
				t.Fatalf("the key %q went to %s and to %s", key, earlier, result.Node)
			}
			workerOf[key] = result.Node
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("%d rows came of %d, and begin with %q and %q", len(got), len(want), got[:3], want[:3])
	}
	if len(share) != 3 || min(share["w0"], share["w1"], share["w2"]) < len(want)/5 {
		t.Errorf("the workers' shares are %v", share)
	}
	// The hash is part of the format.
	if got := fmt.Sprint(workerOf["confidential-0"], workerOf["confidential-1"], workerOf["confidential-2"], workerOf["confidential-3"], workerOf[""]); got != "w0w2w2w0w0" {
		t.Errorf("the first keys and null went to %s", got)
	}
	r.check(r.bus.Replay(t.Context(), bus.AllLogs, 0, func(message bus.Message) error {
		if bytes.Contains(message.Data, []byte("confidential")) {
			t.Errorf("a row is in the clear on %s", message.Subject)
		}
		return nil
	}))
}

func TestRowsFlowStraightThroughStagesWithNoWindow(t *testing.T) {
	r := newRig(t)
	r.apply(
		stage{"sites", "east", "readBy: [middle], " + readings + "steps: [{filter: v > 0}]"},
		stage{"middle", "w0", "readBy: [total], " + reads("sites") + "steps: [{map: {v: v * 10, site: node}}]"},
		stage{"total", "hub", reads("middle") + "steps: [{select: [time, key, v, site, node]}]"})
	east := r.dial("east").send(1, "a", 1).send(2, "b", -1).flush()
	r.expect("total", "- Verified [1000000 a 10 east w0]")
	east.send(0, "c", 2).end()
	r.drained("total")
	r.expect("total", "- Verified [1000000 a 10 east w0]", "- Verified [0 c 20 east w0]")
}

func TestLongerAndSlidingWindowsHoldShorterOnes(t *testing.T) {
	r := newRig(t)
	r.apply(sites("east"), stage{"total", "hub", reads("sites") + "window: {size: 40s, every: 20s}, " + sumByKey})
	r.dial("east").send(1, "a", 1).send(11, "a", 2).send(25, "a", 4).send(59, "a", 8).end()
	r.expect("total", "-20 Verified [a 3]", "0 Verified [a 7]", "20 Verified [a 12]", "40 Verified [a 8]")
}

func TestAWindowThatFailsUpstreamFailsForEveryWorker(t *testing.T) {
	r := newRig(t)
	r.apply(sites("east"), stage{"total", "w0 w1", shares("sites", 2) + tens + sumByKey})
	r.dial("east").send(1, "a", math.MaxInt64).send(2, "a", 1).send(11, "a", 5).end()
	got := story(r.drained("total"))
	failed := "0 Verified " + client.ErrUpstreamFailed.Error()
	if slices.Sort(got); !slices.Equal(got, []string{failed, failed, "10 Verified [a 5]"}) {
		t.Errorf("the verdicts are %q", got)
	}
}

func TestAResultIsNoBetterThanItsInputs(t *testing.T) {
	r := newRig(t)
	r.apply(sites("east west"),
		stage{"middle", "w0", "readBy: [total], " + reads("sites") + tens + sumByKey},
		stage{"total", "hub", reads("middle") + tens + sumByKey})
	r.dial("west").send(1, "a", 1).send(11, "a", 2).send(21, "a", 4).send(10_000, "a", 8).end()
	// This sender dies with the window at 10 s open, and with the only row of the next.
	east := r.dial("east").send(1, "a", 10).send(11, "a", 20).flush()
	r.nodes["east"].stop()
	east.send(21, "a", 40).Abort()
	r.nodes["east"].start()
	r.dial("east").send(10_000, "a", 80).end()

	results := slices.DeleteFunc(r.drained("total"), func(result *client.Result) bool { return result.Window == nil })
	// East has no result for 20 s, and cannot vouch that it had no rows.
	want := []string{"0 Verified [a 11]", "10 Partial UpstreamPartial [a 22]", "20 Partial UpstreamPartial [a 4]", "10000 Verified [a 88]"}
	if got := story(results); !slices.Equal(got, want) {
		t.Fatalf("the verdicts are %q", got)
	}
	at := *results[1].Findings[0].Upstream
	for _, hop := range []struct{ pipeline, node, reason string }{{"middle", "w0", "UpstreamPartial"}, {"sites", "east", "SenderRestarted"}} {
		upstream := r.drained(hop.pipeline)
		i := slices.IndexFunc(upstream, func(result *client.Result) bool { return result.Instance == at.Instance && result.Number == at.Verdict })
		if at.Node != hop.node || i < 0 || upstream[i].Findings[0].Reason != hop.reason {
			t.Fatalf("the findings lead to %+v, and not to a %s on %s", at, hop.reason, hop.node)
		}
		if next := upstream[i].Findings[0].Upstream; next != nil {
			at = *next
		}
	}
}

func TestAStaleInputMakesAStaleResult(t *testing.T) {
	r := newRig(t)
	r.apply(stage{"sites", "east", "freshness: 1ms, " + sites("").spec}, total)
	east := r.dial("east").send(1, "a", 1).flush()
	r.nodes["east"].stop() // the frame that closes the window so waits for a start
	east.send(11, "a", 2)
	r.nodes["east"].start()
	r.expect("total", "0 Stale UpstreamStale [a 1]")
}
