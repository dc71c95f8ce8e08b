package stages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

var chain = []stage{
	sites("east"),
	{"middle", "w0 w1", "readBy: [total], " + shares("sites", 2) + "window: {size: 30s}, " + sumByKey},
	{"total", "hub", reads("middle") + "window: {size: 60s}, steps: [{aggregate: {values: {v: sum(v), keys: count()}}}]"},
}

func TestNoCrashLosesOrRepeatsARow(t *testing.T) {
	r := newRig(t)
	r.apply(chain...)
	restart := func(name string, between func(*node)) func() {
		return func() {
			r.nodes[name].kill()
			between(r.nodes[name])
			r.nodes[name].start()
		}
	}
	crashes := []func(){
		restart("w0", func(*node) {}), restart("w1", (*node).wipe), restart("east", func(*node) {}), restart("hub", (*node).wipe),
		func() { r.stopVerifier(); r.startVerifier() },
	}
	east, want := r.dial("east"), []string{}
	for minute, crash := range crashes {
		for second := range int64(60) {
			// By now the middle has given one result of this minute, and has taken part of the next.
			if east.send(60*int64(minute)+second, fmt.Sprint(second%10), second); second == 45 {
				east.flush()
				for _, worker := range []string{"w0", "w1"} {
					r.awaitReport("middle", worker, "has its rows", func(report wire.InstanceReport) bool { return report.Results.Verified > int64(2*minute) })
				}
				crash()
			}
		}
		want = append(want, fmt.Sprint(60*minute, " Verified [20 1770]"))
	}
	east.end()
	r.expect("total", want...)
	if got := story(r.drained("middle")); len(got) != 4*len(crashes) {
		t.Errorf("the middle has %q", got)
	}
}

func TestAnOfflineSiteIsNamedAndCatchesUp(t *testing.T) {
	r := newRig(t, func(r *rig) { r.timing.QuietAfter = 3 * time.Second })
	r.apply(sites("east west"), total)
	r.dial("east").send(1, "a", 1).end()
	r.nodes["west"].stop()
	r.awaitReport("total", "hub", "names the site", func(report wire.InstanceReport) bool {
		return report.State == wire.Stale && report.Reason == "UpstreamStale" && report.Peer.Node == "west" &&
			strings.HasPrefix(report.Message, "pipeline default/sites on node west is Stale: the node has sent no audit segment")
	})
	r.expect("total")
	r.nodes["west"].start()
	r.dial("west").send(2, "a", 2).end()
	r.expect("total", "0 Verified [a 3]")
	r.awaitReport("total", "hub", "is Verified", func(report wire.InstanceReport) bool { return report.State == wire.Verified })
}

func TestATotalNeedNotWaitForAnIdleSite(t *testing.T) {
	r := newRig(t)
	r.apply(sites("east west"), stage{"total", "hub", "sources: [{name: in, pipeline: {name: sites}, idleTimeout: 1s}], " + tens + sumByKey})
	r.dial("east").send(1, "a", 1).end()
	r.expect("total", "0 Partial SenderIdle [a 1]")
	r.dial("west").send(2, "a", 2).send(12, "a", 4).end()
	r.expect("total", "0 Partial SenderIdle [a 1]", "10 Verified [a 4]")
}

func TestAWorkerThatIsAwayHoldsTheSendersBack(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.BacklogBytes = 64 << 10 })
	r.apply(sites("east"), stage{"total", "hub", reads("sites") + "window: {size: 1h}, steps: [{aggregate: {values: {v: sum(v)}}}]"})
	r.nodes["hub"].stop()
	east := r.dial("east")
	for key := range 10_000 {
		east.send(1, fmt.Sprint(key), 1)
	}
	east.send(10, "a", 0).flush()
	if report := r.awaitReason("sites", "east", "HeldBack"); report.Peer.Node != "hub" {
		t.Fatalf("it waits for %v", report.Peer)
	}
	sent := int64(10_000)
	for waits := false; !waits; sent++ {
		if sent > 20_000 {
			t.Fatal("the sender never has to wait")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		waits = errors.Is(east.send(10, "a", 1).Flush(ctx), context.DeadlineExceeded)
		cancel()
	}
	r.nodes["hub"].start()
	east.end()
	r.expect("total", fmt.Sprintf("0 Verified [%d]", sent))
}

func TestRevisionsKeepTheLinkAndANewComputationSaysWhatItLacks(t *testing.T) {
	r := newRig(t)
	thirties := stage{"total", "hub", reads("sites") + "window: {size: 30s}, " + sumByKey}
	r.apply(sites("east"), thirties)
	east := r.dial("east").send(1, "a", 1).send(11, "a", 2).flush()
	r.expect("sites", "0 Verified [a 1]")

	// Both change and keep their computations, and another reader comes in the middle of its window.
	thirties.spec = "freshness: 2h, " + thirties.spec
	middle := stage{"middle", "w0", thirties.spec}
	r.apply(sites("east"), thirties, middle)
	east.send(31, "a", 4).send(41, "a", 8).flush()
	r.expect("total", "0 Verified [a 3]")
	r.expect("middle", "0 Partial UpstreamMissed [a 2]")

	// The result for 40 s reaches neither computation.
	r.awaitReport("total", "hub", "has the result for 30 s", func(report wire.InstanceReport) bool { return report.Rows.Read == 3 })
	r.nodes["hub"].stop()
	east.send(51, "a", 16).flush()
	r.expect("sites", "0 Verified [a 1]", "10 Verified [a 2]", "30 Verified [a 4]", "40 Verified [a 8]")
	thirties.spec = strings.Replace(thirties.spec, "sum(v)", "max(v)", 1)
	r.place(sites("east"), thirties, middle)
	r.nodes["hub"].wipe() // or it would first run the plan that it has cached
	r.nodes["hub"].start()
	r.settle()
	east.send(61, "a", 32).end()
	r.expect("total", "0 Verified [a 3]", "- Partial ComputationChanged", "- Partial UpstreamMissed", "30 Partial UpstreamMissed [a 16]", "60 Verified [a 32]")
	r.expect("middle", "0 Partial UpstreamMissed [a 2]", "30 Verified [a 28]", "60 Verified [a 32]")
}

func TestResultsThatRetentionTookAreDeclaredLost(t *testing.T) {
	r := newRig(t)
	r.apply(sites("east"), stage{"total", "hub", reads("sites") + "window: {size: 30s}, " + sumByKey})
	r.nodes["hub"].stop()
	east := r.dial("east").send(1, "a", 1).send(11, "a", 2).flush()
	r.expect("sites", "0 Verified [a 1]")
	stream, err := r.bus.JetStream.Stream(t.Context(), bus.Stream)
	r.check(err)
	r.check(stream.Purge(t.Context(), jetstream.WithPurgeSubject(bus.LogSubject(wire.Instance{UID: "sites", Node: "east"}))))
	east.send(61, "a", 4).end()
	r.nodes["hub"].start()
	results := r.drained("total")
	if got := story(results); !slices.Equal(got, []string{"- Partial FramesLost", "0 Partial FramesLost [a 2]", "60 Verified [a 4]"}) {
		t.Errorf("the verdicts are %q", got)
	}
}
