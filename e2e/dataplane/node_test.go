package dataplane

import (
	"sync/atomic"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A node runs the real, honest engine.
type node struct {
	*world
	*engine.Engine
	resources engine.Resources
	trial     engine.Trial
	disk      disk
	store     engine.Store
	// switches counts the calls into its lanes.
	switches atomic.Int64
	device   tee.Device
	// streams has it take frames as its lanes come free.
	streams  bool
	abandon  chan struct{}
	spillDir string
	// While slow is set, documents wait in unsent until a Sync, and a crash loses them.
	slow   bool
	unsent [][]byte
	// overhear, if set, is shown the documents of each Sync.
	overhear func(documents [][]byte)
	// durable is what each incarnation has been told that it may drop.
	durable map[*sender]uint64
}

func (w *world) newNode(lanes, laneBytes int, changes ...func(*node)) *node {
	n := &node{world: w, resources: engine.Resources{Lanes: lanes, SecureBytes: lanes * laneBytes}, durable: map[*sender]uint64{}}
	// With so little RAM for sealed arrays, small tests reach the files too.
	n.spillDir, n.trial = w.t.TempDir(), engine.Trial{Meter: &engine.Meter{}, Spill: spill.Limits{MemoryBytes: 64 << 10}}
	n.store, n.device = &n.disk, countedDevice{&n.switches}
	for _, change := range changes {
		change(n)
	}
	n.boot()
	w.t.Cleanup(func() { w.check(n.Close()) })
	return n
}

func (n *node) boot() {
	var err error
	n.Engine, err = engine.Start(engine.Config{
		Device: n.device, Resources: n.resources, Fleet: fleet.Public(), Plan: n.signed, Key: n.key, Uplink: n, Store: n.store,
		SpillDir: n.spillDir, Abandon: n.abandon, Trial: n.trial,
	})
	n.check(err)
}

func (n *node) Send(documents [][]byte) error {
	if n.unsent = append(n.unsent, documents...); n.slow {
		return nil
	}
	return n.Sync()
}

func (n *node) Sync() error {
	n.arrive(n.unsent...)
	if n.overhear != nil {
		n.overhear(n.unsent)
	}
	n.unsent = nil
	return nil
}

// crash loses the lanes, and all but the first delivered of the documents that wait.
func (n *node) crash(delivered int) {
	n.arrive(n.unsent[:min(delivered, len(n.unsent))]...)
	n.unsent = nil
	n.check(n.Close())
	n.boot()
}

// upgrade stops in good order, and starts on the world's current plan.
func (n *node) upgrade() {
	n.check(n.Checkpoint())
	n.crash(len(n.unsent))
}

// sync does what a sender's link does: it joins, and sends what the engine lacks, some frames a round.
func (n *node) sync(s *sender, round int) {
	n.t.Helper()
	n.check(n.offer(s, len(s.frames), round))
}

// offer is sync for the frames before end, and returns the engine's failure.
func (n *node) offer(s *sender, end, round int) error {
	n.t.Helper()
	index, err := n.Join(s.session.Join(instance, n.durable[s]))
	if err != nil {
		return err
	}
	rest := s.frames[min(int(n.Ack(index).Next), end):end]
	take := func(most int, wake <-chan struct{}) (frames []engine.Frame, _ engine.Until) {
		// A sender has only so much credit.
		for due := int(n.Ack(index).Next); len(rest) > max(0, end-due-wire.FrameCredit) && len(frames) < min(most, round); rest = rest[1:] {
			frames = append(frames, engine.Frame{Sender: index, Sealed: rest[0]})
		}
		if frames == nil && wake != nil {
			<-wake
		}
		return frames, engine.UntilDry
	}
	ingest := n.Ingest
	if n.streams {
		ingest = func(frames []engine.Frame) (map[int]*engine.Refusal, error) { return n.Stream(frames, take) }
	}
	for len(rest) > 0 {
		frames, _ := take(round, nil)
		refusals, err := ingest(frames)
		if err != nil {
			return err
		}
		if len(refusals) > 0 {
			n.t.Fatal(refusals)
		}
	}
	n.durable[s] = n.Ack(index).Durable
	return nil
}

func (n *node) send(s *sender) { n.sync(s, wire.FrameCredit) }

// commit sends, and has the engine acknowledge it all as durable.
func (n *node) commit(s *sender) {
	n.send(s)
	n.check(n.Checkpoint())
	n.send(s)
}

type countedDevice struct{ switches *atomic.Int64 }

type countedPort struct {
	tee.Port
	switches *atomic.Int64
}

func (d countedDevice) Start() (tee.Port, error) {
	port, err := device.Start()
	return countedPort{port, d.switches}, err
}

func (p countedPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	p.switches.Add(1)
	return p.Port.Enter(entry, size)
}
