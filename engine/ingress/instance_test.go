package ingress

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

const heartbeat = 10 * time.Second

var fleet, senderKey = wire.SecretFromSeed([32]byte{1}), wire.SecretFromSeed([32]byte{2})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig runs the real loop, engine and TA on a fake clock. The test plays the router, and is the uplink.
type rig struct {
	*testing.T
	*Instance
	key   wire.Public
	meter engine.Meter
	// results counts those that were sent, and each Send takes delay.
	results int
	delay   time.Duration
	// callTime is how long each call into a lane takes.
	callTime atomic.Int64
}

type slowDevice struct {
	tee.Device
	callTime *atomic.Int64
}

type slowPort struct {
	tee.Port
	callTime *atomic.Int64
}

func (d slowDevice) Start() (tee.Port, error) {
	port, err := d.Device.Start()
	return slowPort{port, d.callTime}, err
}

func (p slowPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	time.Sleep(time.Duration(p.callTime.Load()))
	return p.Port.Enter(entry, size)
}

func (r *rig) Sync() error { return nil }

func (r *rig) Send(documents [][]byte) error {
	for _, document := range documents {
		if wire.KindOf(document) == wire.KindPart {
			r.results++
		}
	}
	time.Sleep(r.delay)
	return nil
}

// play runs a pipeline with windows of an hour, and the senders a and b.
func play(t *testing.T, idleTimeout string, script func(r *rig)) {
	t.Parallel()
	compiled := must(plan.CompileFile("test.yaml", []byte(`{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: {name: test}, spec: {
		sources: [{name: in, time: {from: [t], format: unix}, idleTimeout: `+idleTimeout+`, fields: [{name: v, type: int64}]}], window: {size: 1h}}}`)))
	placed := wire.Plan{
		Instance: wire.Instance{UID: "uid", Node: "edge"}, Revision: 1, Epoch: 1, Program: compiled.Program, Manifest: compiled.Manifest,
		Senders: []wire.Sender{{Name: "a", Key: senderKey.Public()}, {Name: "b", Key: senderKey.Public()}},
	}
	r := &rig{}
	device, folder := slowDevice{tee.Simulated{Secret: [32]byte{3}}, &r.callTime}, t.TempDir()
	r.key = must(wire.OpenEvidence(must(tee.Attest(device, fleet.Public(), "edge", wire.Nonce{}, []string{"uid"})))).Instances[0].Key
	e := must(engine.Start(engine.Config{
		Device: device, Resources: engine.Resources{Lanes: 2, SecureBytes: 2 << 20}, Fleet: fleet.Public(), Plan: must(placed.Sign(fleet)), Key: r.key,
		Uplink: r, Store: engine.CheckpointFile(filepath.Join(folder, "checkpoint")), SpillDir: filepath.Join(folder, "spill"), Trial: engine.Trial{Meter: &r.meter},
	}))
	defer func() { must(0, e.Close()) }()
	synctest.Test(t, func(t *testing.T) {
		r.T, r.Instance = t, (&Router{instances: map[string]*Instance{}, joined: map[peer]*Instance{}, changed: make(chan struct{})}).NewInstance(e)
		r.Certify(wire.Welcome{}, heartbeat)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { must(0, r.Instance.Run(ctx)) }()
		script(r)
	})
}

type sender struct {
	*rig
	name      peer
	session   *wire.Session
	watermark int64
}

func (r *rig) connect(name string, live bool) *sender {
	hello := wire.Hello{Sender: name, Schema: r.engine.Plan().Program.Sources[0].Schema, Incarnation: wire.ID{name[0]}, Started: 1, Horizon: wire.Dawn}
	s := &sender{rig: r, name: peer(name), session: must(wire.NewSession(hello, senderKey, r.key)), watermark: wire.Dawn}
	join := s.session.Join(r.engine.Plan().Instance, 0)
	join.Live = live
	s.post(message{control: &wire.Control{Join: join}})
	return s
}

func (s *sender) post(m message) {
	m.from = s.name
	s.inbox <- m
	synctest.Wait()
}

// frame has a row at the start of each of these hours.
func (s *sender) frame(hours ...int64) {
	batch, progress := wire.NewBatch(s.engine.Plan().Program.Sources[0]), wire.Progress{WatermarkBefore: s.watermark, Revision: 1}
	for _, hour := range hours {
		s.watermark = hour * time.Hour.Microseconds()
		batch.Add(s.watermark, []wire.Value{wire.IntValue(1)})
	}
	progress.WatermarkAfter = s.watermark
	s.post(message{document: s.session.Seal(progress, batch)})
}

// pass lets time go by, and calls each after every step of it.
func (r *rig) pass(span, step time.Duration, each func()) {
	for range span / step {
		time.Sleep(step)
		synctest.Wait()
		each()
	}
}

func (r *rig) wait(span time.Duration) { r.pass(span, span, func() {}) }

func (r *rig) expectResults(count int, when string) {
	r.Helper()
	if r.results != count {
		r.Fatalf("%s there are %d results, and should be %d", when, r.results, count)
	}
}

func TestASilentSenderTimesOutOnTime(t *testing.T) {
	for name, b := range map[string]func(r *rig) (each func()){
		"it never connected": func(*rig) func() { return func() {} },
		"it died":            func(r *rig) func() { r.connect("b", false).frame(0); return func() {} },
		"it has no rows":     func(r *rig) func() { b := r.connect("b", false); return func() { b.frame() } },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, "1m", func(r *rig) {
				a, each := r.connect("a", false), b(r)
				a.frame(0, 1)
				r.pass(59*time.Second, time.Second, func() { a.frame(1); each() })
				r.expectResults(0, "before the time-out")
				r.pass(2*time.Second, time.Second, each)
				r.expectResults(1, "after it")
				a.frame(2)
				r.pass(time.Second, time.Second, each)
				r.expectResults(2, "a second after the other has passed the next window")
				r.pass(time.Minute, time.Second, each)
				r.expectResults(3, "once both are silent")
			})
		})
	}
}

func TestASenderThatComesBackIsWaitedForAgain(t *testing.T) {
	play(t, "1m", func(r *rig) {
		a, b := r.connect("a", false), r.connect("b", false)
		a.frame(0)
		r.pass(2*time.Minute, heartbeat, func() { a.frame(1) })
		r.expectResults(1, "after the time-out")
		b.frame(0)
		r.pass(50*time.Second, heartbeat, func() { a.frame(2) })
		r.expectResults(1, "while b catches up")
	})
}

func TestALiveSenderIsIdleOnlyOnceItsFramesStop(t *testing.T) {
	play(t, "2s", func(r *rig) {
		a := r.connect("a", true)
		a.frame(0)
		r.pass(5*time.Minute, heartbeat, func() { a.frame() })
		r.expectResults(0, "while it beats")
		r.wait(heartbeat + 3*time.Second)
		r.expectResults(1, "after a beat is overdue")
	})
}

// A subscriber is live only while it hears from its broker.
func TestASenderIsLiveForAsLongAsItSays(t *testing.T) {
	play(t, "2s", func(r *rig) {
		a := r.connect("a", false)
		a.frame(0)
		a.post(message{control: &wire.Control{Live: new(true)}})
		r.pass(time.Minute, heartbeat, func() { a.frame() })
		r.expectResults(0, "while it is live")
		a.post(message{control: &wire.Control{Live: new(false)}})
		r.pass(3*time.Second, time.Second, func() { a.frame() })
		r.expectResults(1, "once it only beats")
	})
}

func TestABlockedUplinkDoesNotCountAgainstASender(t *testing.T) {
	play(t, "1m", func(r *rig) {
		a := r.connect("a", false)
		a.frame(0, 1)
		r.delay = time.Hour
		a.frame(1)
		r.wait(time.Hour - time.Second)
		r.delay = 0
		r.wait(30 * time.Second)
		r.expectResults(0, "soon after")
		r.wait(45 * time.Second)
		r.expectResults(2, "a time-out later")
	})
}

func TestSendersGetTimeToConnectToANewEngine(t *testing.T) {
	play(t, "200ms", func(r *rig) {
		a := r.connect("a", false)
		a.frame(0, 1)
		r.wait(rejoinTime - time.Second)
		r.expectResults(0, "while b may be trying")
		r.wait(2 * time.Second)
		r.expectResults(2, "after that")
	})
}

func TestAnEngineThatNeverRestsStillTimesOutADeadSender(t *testing.T) {
	s := &silence{senders: []quietSender{{timeout: time.Minute}}}
	for turn := range turnsPerTimeout {
		if len(s.idle(heartbeat)) > 0 {
			t.Fatalf("it is idle after %d turns", turn)
		}
		s.worked(time.Second)
	}
	if len(s.idle(heartbeat)) == 0 {
		t.Error("it is not idle")
	}
}

func TestADeadSenderTimesOutBesideAStreamThatNeverRunsDry(t *testing.T) {
	play(t, "5s", func(r *rig) {
		a := r.connect("a", false)
		a.frame(0, 1)
		r.callTime.Store(int64(20 * time.Millisecond))
		// A lane is always at work, as frames come more often than calls end.
		r.pass(9*time.Second, 15*time.Millisecond, func() { a.frame(1) })
		r.callTime.Store(0)
		r.wait(100 * time.Millisecond)
		r.expectResults(1, "well after the time-out")
	})
}

func TestAProcessThatWasSuspendedBlamesNoSender(t *testing.T) {
	s := &silence{senders: []quietSender{{timeout: time.Minute, quiet: 59 * time.Second}}, look: time.Second}
	s.waited(time.Hour)
	if s.waited(time.Second); len(s.idle(heartbeat)) > 0 {
		t.Error("it is idle")
	}
}

func TestAnIdleHourTakesTwoCheckpoints(t *testing.T) {
	play(t, "30d", func(r *rig) {
		a := r.connect("a", false)
		a.frame(0)
		r.wait(checkpointEvery)
		if r.acked[0].Durable != 1 {
			t.Fatalf("five seconds after a row, its sender is told %+v", r.acked[0])
		}
		before := r.meter.Usage()
		r.pass(time.Hour, heartbeat, func() { a.frame() })
		after := r.meter.Usage()
		if count, bytes := after.Checkpoints-before.Checkpoints, after.CheckpointBytes-before.CheckpointBytes; count != 2 || bytes > 4<<10 || r.acked[0].Durable < 350 {
			t.Errorf("%d checkpoints wrote %d bytes, and the sender is told %+v", count, bytes, r.acked[0])
		}
		a.post(message{control: &wire.Control{Sync: true}})
		if r.acked[0].Durable != 361 {
			t.Errorf("after a sync, the sender is told %+v", r.acked[0])
		}
	})
}
