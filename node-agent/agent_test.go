package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	mebibyte = 1 << 20
	overhead = 2 * tee.LaneOverheadBytes
	// roomForTwo fits two pipelines of 4 MiB to the byte.
	roomForTwo = tee.AttesterBytes + 2*(4*mebibyte+overhead)
)

func budget(mebibytes int) wire.Manifest { return wire.Manifest{SecureBytes: mebibytes * mebibyte} }

func TestASuspendedInstanceKeepsItsStateAndGivesUpItsMemory(t *testing.T) {
	r := newRig(t, roomForTwo)
	r.place("a", budget(8))
	r.runs("a")
	state := filepath.Join(r.config.StateDir, "instances", keyOf("a"))
	r.check(os.MkdirAll(state, 0o700))
	r.place("a", wire.Manifest{SecureBytes: 8 * mebibyte, Suspended: true})
	r.hasLanes(0, 2)
	r.place("b", budget(8))
	r.runs("b")

	r.place("a", budget(8))
	r.fails("a", wire.SecureMemoryFull, "a budget of 8Mi")
	r.remove("b")
	r.runs("a")
	_, err := os.Stat(state)
	r.check(err)
}

func TestAPipelineThatDoesNotFitWaitsAndDisturbsNone(t *testing.T) {
	r := newRig(t, roomForTwo)
	r.place("m", budget(4))
	r.runs("m")
	r.place("a", wire.Manifest{SecureBytes: 4*mebibyte + 1})
	r.fails("a", wire.SecureMemoryFull, fmt.Sprintf("it needs %s of secure memory (a budget of 4097Ki, and 2 × %s for its lanes), and %s of the node's %s is free",
		wire.SizeText(4*mebibyte+1+overhead), wire.SizeText(overhead/2), wire.SizeText(4*mebibyte+overhead), wire.SizeText(roomForTwo)))
	r.place("z", budget(4))
	r.runs("z")
	r.hasLanes(4, 4)

	t.Log("one that grows past the room is the one to stop, and the room that it leaves is used")
	r.place("m", budget(5))
	r.fails("m", wire.SecureMemoryFull, "a budget of 5Mi")
	r.hasLanes(2, 4)
	r.place("z", wire.Manifest{}) // which has the agent's 2 MiB
	r.runs("z")
	r.runs("a")
	r.remove("a")
	r.runs("m")
}

func TestWhoHasTheMemoryOutlastsARestart(t *testing.T) {
	r := newRig(t, roomForTwo)
	for _, name := range []string{"z", "x"} {
		r.place(name, budget(4))
		r.runs(name)
	}
	r.place("a", budget(4))
	r.fails("a", wire.SecureMemoryFull, "0Mi of the node's")
	r.stopAgent()
	r.place("a", budget(3))
	r.startAgent()
	r.fails("a", wire.SecureMemoryFull, "a budget of 3Mi")
	r.hasLanes(4, 8)

	t.Log("with less memory, the oldest keeps its own")
	r.stopAgent()
	r.config.NodeSecureBytes--
	r.remove("a")
	r.startAgent()
	r.fails("x", wire.SecureMemoryFull, "a budget of 4Mi")
	r.hasLanes(2, 10)

	t.Log("a claim goes with a plan that went while the agent was away")
	r.stopAgent()
	r.check(r.bucket(bus.Plans).Purge(r.Context(), keyOf("z")))
	r.startAgent()
	r.runs("x")
}

func TestWithNoLimitOnlyABudgetTooSmallForItsLanesIsRefused(t *testing.T) {
	r := newRig(t, 0)
	r.place("large", budget(64))
	r.place("small", budget(1))
	r.runs("large")
	r.fails("small", wire.InstanceFailed, "spec.secureMemory and the agent's --lanes: 1024 KiB of secure memory for 2 lanes")
}

func TestTheCentreHearsOfRepeatedFailures(t *testing.T) {
	for reason, fault := range map[string]error{wire.InstanceFailed: errors.New("the TA died"), wire.SecureMemoryFull: wire.StatusFull} {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t, 0)
			r.device.fault.Store(&fault)
			r.place("a", wire.Manifest{})
			r.fails("a", reason, fault.Error())
			r.device.fault.Store(nil)
			r.awaitReport("a", "has started by itself", func(report wire.InstanceReport) bool {
				return report.Revision == 1 && (report.Failure == nil) == (reason == wire.SecureMemoryFull)
			})
		})
	}
}

func TestTheCentreHearsOfAFullDiskAndNoRowIsLost(t *testing.T) {
	r := newRig(t, 0)
	r.stopAgent()
	r.config.Spill = spill.Limits{MemoryBytes: 1, DiskBytes: 1}
	r.startAgent()
	r.placeSteps("a", wire.Manifest{}, "window: {size: 1d}")
	feed, err := client.Dial(r.Context(), client.SenderConfig{Endpoint: r.endpoint, Pipeline: "default/a", Fleet: fleet.Public(), Key: sender})
	r.check(err)
	defer feed.Abort()
	r.check(feed.Send(1, []wire.Value{wire.IntValue(7)}))
	r.fails("a", wire.DiskFull, "the disk is full")
	if testutil.ToFloat64(exhaustedTotal.WithLabelValues("default/a", wire.DiskFull)) == 0 {
		t.Error("it was not counted")
	}

	r.stopAgent()
	r.config.Spill.DiskBytes = 0
	r.startAgent()
	r.check(feed.Close(r.Context()))
	r.awaitReport("a", "has its result", func(report wire.InstanceReport) bool {
		return report.Rows.Read == 1 && report.Results.Verified+report.Results.Stale == 1
	})
}

func TestACutCheckpointIsCountedAndItsWindowIsPartial(t *testing.T) {
	r := newRig(t, 0)
	discards := discardsTotal.WithLabelValues("default/cut", engine.CheckpointDamaged)
	before := testutil.ToFloat64(discards)
	r.placeSteps("cut", wire.Manifest{}, "window: {size: 3000d}")
	feed, err := client.Dial(r.Context(), client.SenderConfig{Endpoint: r.endpoint, Pipeline: "default/cut", Fleet: fleet.Public(), Key: sender})
	r.check(err)
	defer feed.Abort()
	r.check(feed.Send(time.Now().UnixMicro(), []wire.Value{wire.IntValue(7)}))
	r.check(feed.Flush(r.Context()))

	r.stopAgent()
	r.check(os.Truncate(filepath.Join(r.config.StateDir, "instances", keyOf("cut"), "checkpoint"), 40))
	r.startAgent()
	r.check(feed.Send(time.Now().UnixMicro(), []wire.Value{wire.IntValue(8)}))
	r.check(feed.Close(r.Context()))
	r.awaitReport("cut", "has lost a row", func(report wire.InstanceReport) bool {
		return report.Results.Partial > 0 && report.Results.Verified+report.Results.Stale+report.Results.Incorrect == 0
	})
	if got := testutil.ToFloat64(discards) - before; got != 1 {
		t.Errorf("%v discards were counted", got)
	}
}

func TestADeletedInstanceDoesNotWaitForTheCentreToTakeItsLog(t *testing.T) {
	for name, order := range map[string][]bus.Bucket{"its plan goes first": {bus.Plans}, "its certificate goes first": {bus.Certificates, bus.Plans}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			r.place("a", wire.Manifest{})
			r.runs("a")
			feed, err := client.Dial(r.Context(), client.SenderConfig{Endpoint: r.endpoint, Pipeline: "default/a", Fleet: fleet.Public(), Key: sender})
			r.check(err)
			bundles := r.refuseBundles()
			var closing sync.WaitGroup
			t.Cleanup(closing.Wait)
			closing.Go(func() { _ = feed.Close(r.Context()) }) // it asks for a checkpoint, which never comes
			_, err = bundles.NextMsg(program.Patience)
			r.check(err)

			for _, bucket := range order {
				r.check(r.bucket(bucket).Delete(r.Context(), keyOf("a")))
			}
			r.hasLanes(0, 2)
		})
	}
}

func TestAnInstanceStopsWithoutItsCertificateAndStartsAgainWithIt(t *testing.T) {
	r := newRig(t, 0)
	r.place("a", wire.Manifest{})
	r.runs("a")
	certificate, err := r.bucket(bus.Certificates).Get(r.Context(), keyOf("a"))
	r.check(err)
	r.check(r.bucket(bus.Certificates).Delete(r.Context(), keyOf("a")))
	r.hasLanes(0, 2)
	r.put(bus.Certificates, keyOf("a"), certificate.Value())
	r.hasLanes(2, 4)
}

func TestLanesFollowFromTheBudget(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for _, test := range []struct {
		options          TEEOptions
		mebibytes, lanes int
	}{
		{TEEOptions{}, 1, 1}, {TEEOptions{}, 6, 2}, {TEEOptions{}, 64, 4}, {TEEOptions{}, 5 << 10, 5},
		{TEEOptions{Backend: "optee"}, 12, 2}, {TEEOptions{Backend: "optee", Lanes: 3}, 3, 3},
	} {
		if got, err := test.options.ResourcesFor(test.mebibytes * mebibyte); err != nil || got.Lanes != test.lanes {
			t.Errorf("%+v: got %+v and %v", test, got, err)
		}
	}
}

func TestTheDefaultBudgetFitsStockOPTEE(t *testing.T) {
	var options TEEOptions
	if err := options.Flags().Parse([]string{"--tee", "optee", "--lanes", fmt.Sprint(tee.OPTEEThreads)}); err != nil {
		t.Fatal(err)
	}
	resources, err := options.Resources()
	if err == nil {
		err = openRoom(t.TempDir(), tee.OPTEEBytes, nil).take("a", wire.Core, resources)
	}
	if err != nil {
		t.Error(err)
	}
}
