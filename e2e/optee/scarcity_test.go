//go:build optee

package optee

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// fill opens lanes that share this much, each with its overhead.
func fill(t *testing.T, lanes, totalBytes int) (release func(), err error) {
	plan := must(aggregation{}.plan().Sign(fleet))(t)
	var opened []*tee.Lane
	release = sync.OnceFunc(func() {
		for _, lane := range opened {
			must(0, lane.Close())(t)
		}
	})
	t.Cleanup(release)
	for range lanes {
		lane, err := tee.Open(device, fleet.Public(), plan, totalBytes/lanes-tee.LaneOverheadBytes)
		if err != nil {
			return release, err
		}
		opened = append(opened, lane)
	}
	return release, nil
}

func tryToAttest() error {
	_, err := tee.Attest(device, fleet.Public(), node, wire.Nonce{}, []string{uid})
	return err
}

// If this fails because the TA has grown, raise tee.LaneOverheadBytes.
func TestAllThatTheAgentWouldAdmitFits(t *testing.T) {
	const shared = tee.OPTEEBytes - tee.AttesterBytes
	for _, lanes := range []int{1, 2, shared / (wire.MinLaneBytes + tee.LaneOverheadBytes)} {
		release, err := fill(t, lanes, shared)
		if err := errors.Join(err, tryToAttest()); err != nil {
			t.Errorf("with %d lanes: %v", lanes, err)
		}
		release()
	}
	if _, err := fill(t, 1, tee.OPTEEBytes+1<<20); !errors.Is(err, tee.ErrNoRoom) {
		t.Errorf("a lane larger than tee.OPTEEBytes got %v", err)
	}
}

// If this fails because the large TA has grown, raise tee.LuaLaneOverheadBytes or tee.LuaBytes.
func TestAllTheLuaThatTheAgentWouldAdmitFits(t *testing.T) {
	const shared = tee.OPTEEBytes - tee.AttesterBytes - tee.LuaBytes
	plan := must(luaPlan("return nil").Sign(fleet))(t)
	for _, lanes := range []int{1, 2, shared / (wire.MinLaneBytes + tee.LuaLaneOverheadBytes)} {
		t.Run(strconv.Itoa(lanes), func(t *testing.T) {
			for range lanes {
				lane := must(tee.Open(luaDevice, fleet.Public(), plan, shared/lanes-tee.LuaLaneOverheadBytes))(t)
				t.Cleanup(func() { must(0, lane.Close())(t) })
			}
			must(0, tryToAttest())(t)
			attestLua(t)
		})
	}
}

func TestMemoryThatAnotherClientHoldsIsMissedAndThenUsed(t *testing.T) {
	release := must(fill(t, 1, tee.OPTEEBytes-tee.AttesterBytes))(t)
	if _, err := fill(t, 1, 2<<20); !errors.Is(err, tee.ErrNoRoom) {
		t.Errorf("a lane got %v", err)
	}
	var idle []tee.Port
	port, err := device.Start()
	for ; err == nil; port, err = device.Start() {
		idle = append(idle, port)
	}
	if !errors.Is(err, tee.ErrNoRoom) {
		t.Errorf("after %d more instances, one got %v", len(idle), err)
	}
	for _, port := range idle {
		must(0, port.Close())(t)
	}
	release()
	must(fill(t, 2, tee.OPTEEBytes-tee.AttesterBytes))(t)
	must(0, tryToAttest())(t)
}

func TestMoreCallersThanThreadsWaitTheirTurnAmidSignals(t *testing.T) {
	plan, session := must(aggregation{below: 1000}.plan().Sign(fleet))(t), newSession(t, instanceKey(t))
	frame, _ := sealFrame(session, rand.New(rand.NewPCG(1, 2)), false)
	done := make(chan struct{})
	defer close(done)
	go signalEveryThread(done)

	var callers errgroup.Group
	for range 3 * tee.OPTEEThreads {
		callers.Go(func() error {
			lane, err := tee.Open(device, fleet.Public(), plan, 1<<20)
			if err != nil {
				return err
			}
			commands := []wire.Command{{Kind: wire.CommandSession, Time: wire.Dawn, Document: session.Hello}, {Kind: wire.CommandIngest, Document: frame}}
			for range 10 {
				commands = append(commands, wire.Command{Kind: wire.CommandFlush})
			}
			for _, command := range commands {
				replies, err := lane.Call(command)
				if err == nil && replies[0].Status != wire.StatusDone {
					err = replies[0].Status
				}
				if err != nil {
					return errors.Join(err, lane.Close())
				}
			}
			return lane.Close()
		})
	}
	must(0, callers.Wait())(t)
}

// signalEveryThread sends the signal with which Go preempts, and also to threads that are in the secure world.
func signalEveryThread(until <-chan struct{}) {
	for {
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			_ = syscall.Tgkill(os.Getpid(), id, syscall.SIGURG) // the thread may have ended
		}
		select {
		case <-until:
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func TestLanesGoOnWhileTheSupplicantIsAway(t *testing.T) {
	lane := openLane(t, must(aggregation{}.plan().Sign(fleet))(t), newSession(t, instanceKey(t)))
	bringBack := sync.OnceFunc(func() { must(0, exec.Command("/usr/sbin/tee-supplicant", "-d").Run())(t) })
	must(0, exec.Command("sh", "-c", "kill $(pidof tee-supplicant) && while pidof tee-supplicant; do sleep 0.1; done").Run())(t)
	defer bringBack()

	for range tee.OPTEEThreads + 1 {
		if _, err := (tee.OPTEE{Patience: time.Second}).Start(); err == nil || !strings.Contains(err.Error(), "tee-supplicant") {
			t.Fatalf("got %v, want an error that names tee-supplicant", err)
		}
	}
	answered := make(chan error, 1)
	go func() {
		_, err := lane.Call(wire.Command{Kind: wire.CommandFlush})
		answered <- err
	}()
	select {
	case err := <-answered:
		must(0, err)(t)
	case <-time.After(time.Minute):
		t.Error("loads that wait for tee-supplicant have taken every secure thread")
	}

	bringBack()
	must(fill(t, 1, tee.OPTEEBytes-tee.AttesterBytes-laneBytes-tee.LaneOverheadBytes))(t)
	must(0, tryToAttest())(t)
}
