package dataplane

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/spill"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// This file runs the real engine and TA. It is their device, uplink and store, and stands in for package ingress.

var errPowerCut = errors.New("the power was cut")

// A simNode is the host of one engine after another.
type simNode struct {
	*simulation
	// engine is nil while the node is down.
	engine *engine.Engine
	config engine.Config
	meter  engine.Meter
	ports  []*simPort
	// revision is the one that it shows to senders.
	revision uint64
	lives    int
	crashed  bool
	fuse     *fuse

	// peers has each sender's latest join, by its index in the plan, and acked what it was last told.
	peers map[int]message
	acked map[int]wire.Ack

	disk disk
	// earlier are the checkpoints that the disk has held.
	earlier [][]byte
	// unsynced are the bundles that the centre has yet to store, and last is the one before them.
	unsynced [][]byte
	last     []byte
	loot
}

// A fuse cuts the power after so many calls: into one lane, or if that is -1, into the uplink and the store.
type fuse struct{ lane, calls int }

// burns counts a call. Lanes run side by side, and each touches only a fuse of its own.
func (f *fuse) burns(lane int) bool {
	if f == nil || f.lane != lane {
		return false
	}
	f.calls--
	return f.calls < 0
}

func (s *simulation) newNode(rows int, folder string) *simNode {
	n := &simNode{simulation: s, revision: 1}
	lanes, laneBytes := pick(s.dice, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3), leastLane(&s.plan.Program)
	if rows > 100 {
		lanes, laneBytes = 1+s.IntN(4), max(laneBytes, pick(s.dice, 0, 0, 0, 1<<20, 3<<20))
	}
	n.config = engine.Config{
		Device: n, Uplink: n, Store: n, Resources: engine.Resources{Lanes: lanes, SecureBytes: lanes * laneBytes},
		Fleet: fleet.Public(), Key: instanceKey(), SpillDir: folder,
		// Sealed arrays all go to files or all stay in memory. Lanes would race for a budget in between.
		Trial: engine.Trial{Meter: &n.meter, Spill: spill.Limits{MemoryBytes: pick[int64](s.dice, 1, 1<<30, 1<<30, 1<<30)}},
	}
	return n
}

func (n *simNode) spent() bool { return n.lied && n.engine == nil && n.lives >= mostLives }

// call makes one call into the engine, which it starts if need be, and reports whether the engine lives on.
func (n *simNode) call(what string, do func() error) bool {
	if n.spent() || n.engine == nil && !n.survive("starts", n.boot) {
		return false
	}
	return n.survive(what, do)
}

func (n *simNode) survive(what string, do func() error) bool {
	n.note("the node %s", what)
	err := do()
	for _, port := range n.ports {
		port.report()
	}
	switch {
	case err == nil:
		return true
	case !errors.Is(err, errPowerCut) && !n.lied:
		violate("an honest engine failed as it %s: %w", what, err)
	case !errors.Is(err, errPowerCut):
		n.befall("a lie breaks the engine")
	case n.fuse.lane >= 0:
		n.befall("crash in a call into a lane")
	}
	n.crash()
	return false
}

func (n *simNode) boot() (err error) {
	n.lives, n.ports, n.peers, n.acked = n.lives+1, nil, map[int]message{}, map[int]wire.Ack{}
	if n.revision = n.plan.Revision; n.revision > 1 && n.lives > 1 && n.tells(runsOldPlan) {
		n.revision--
	}
	n.config.Plan = n.signed[n.revision-1]
	n.engine, err = engine.Start(n.config)
	return err
}

// stop ends the engine, and with it every connection.
func (n *simNode) stop() error {
	for _, sender := range n.senders {
		if len(sender.incarnations) > 0 {
			sender.current().connection = 0
		}
	}
	n.link.up, n.link.down = nil, nil
	stopped := n.engine
	if n.engine = nil; stopped == nil {
		return nil
	}
	return stopped.Close()
}

func (n *simNode) lightFuse() {
	switch n.IntN(5) {
	case 0:
		if n.engine != nil {
			n.befall("crash between calls")
			n.crash()
		}
	case 1, 2:
		n.fuse = &fuse{-1, n.IntN(6)}
	default:
		n.fuse = &fuse{n.IntN(n.config.Lanes), n.IntN(12)}
	}
}

func (n *simNode) crash() {
	n.crashed, n.fuse = true, nil
	must(0, n.stop())
	if n.deliver(n.IntN(len(n.unsynced) + 1)); len(n.unsynced) > 0 {
		n.befall("the uplink loses its tail")
		n.unsynced = nil
	}
	if len(n.earlier) == 0 || !n.chance(70) || !spend(&n.diskLosses) {
		return
	}
	n.lossy, n.disk.saved = true, pick(n.dice, nil, recent(n.dice, n.earlier))
	if n.disk.saved == nil {
		n.befall("the disk is lost")
	} else {
		n.befall("the disk goes back to an earlier checkpoint")
		n.wentBack = true
	}
	// The engine now waits for senders that have gone, until someone runs them again.
	for _, sender := range n.senders {
		if sender.listed && sender.finished() && n.chance(80) {
			sender.restart()
		}
	}
}

// upgrade stops in good order, for the next engine to run the newest plan.
func (n *simNode) upgrade() {
	if n.engine != nil && !n.tells(ignoresRevision) && n.checkpoint() {
		n.deliver(len(n.unsynced))
		must(0, n.stop())
	}
	if n.engine == nil {
		n.heartbeat()
	}
}

func (n *simNode) checkpoint() bool {
	defer n.acknowledge()
	return n.call("takes a checkpoint", func() error { return n.engine.Checkpoint() })
}

func (n *simNode) heartbeat() {
	n.call("sends a heartbeat", func() error { return n.engine.Heartbeat() })
}

// serve takes the frames between control messages as one round.
func (n *simNode) serve(messages []message) {
	defer n.acknowledge()
	var round []engine.Frame
	for _, m := range messages {
		if m.frame != nil {
			if index, ok := n.indexOf(m); ok {
				round = append(round, engine.Frame{Sender: index, Sealed: m.frame})
			}
			continue
		}
		if !n.ingest(round) || m.Sync && !n.checkpoint() || m.Join != nil && !n.join(m) {
			return
		}
		round = nil
	}
	n.ingest(round)
}

func (n *simNode) indexOf(m message) (int, bool) {
	for index, peer := range n.peers {
		if n.engine != nil && peer.over == m.over {
			return index, true
		}
	}
	return 0, false
}

func (n *simNode) ingest(round []engine.Frame) bool {
	var frames []string
	for _, frame := range round {
		frames = append(frames, fmt.Sprint(n.peers[frame.Sender].Name, "/", must(wire.DecodeFrameHeader(frame.Sealed)).Sequence))
	}
	return len(round) == 0 || n.call(fmt.Sprint("ingests ", frames), func() error {
		refusals, err := n.engine.Ingest(round)
		for _, index := range slices.Sorted(maps.Keys(refusals)) {
			n.dismiss(index)
		}
		return err
	})
}

func (n *simNode) join(m message) bool {
	if index, again := n.indexOf(m); again {
		n.dismiss(index)
		return true
	}
	return n.call("admits "+m.Name, func() error {
		index, err := n.engine.Join(m.Join)
		if errors.As(err, new(*engine.Refusal)) {
			n.answer(m, nil)
			return nil
		}
		if err == nil {
			n.dismiss(index)
			n.peers[index] = m
		}
		return err
	})
}

// answer sends an acknowledgement, or without one a refusal.
func (n *simNode) answer(to message, ack *wire.Ack) {
	n.post(&n.link.down, message{incarnation: to.incarnation, over: to.over, Control: wire.Control{Ack: ack}})
}

func (n *simNode) dismiss(index int) {
	if peer, ok := n.peers[index]; ok {
		n.answer(peer, nil)
		delete(n.peers, index)
		delete(n.acked, index)
	}
}

func (n *simNode) acknowledge() {
	if n.engine == nil {
		return
	}
	for _, index := range slices.Sorted(maps.Keys(n.peers)) {
		ack := n.engine.Ack(index)
		if last, ok := n.acked[index]; ok && ack == last {
			continue
		}
		if n.acked[index] = ack; ack.Durable < ack.Next && n.tells(acknowledgesEarly) {
			ack.Durable = ack.Next
		}
		n.answer(n.peers[index], &ack)
	}
}

// Start implements tee.Device.
func (n *simNode) Start() (tee.Port, error) {
	inner, err := device.Start()
	if err != nil {
		return nil, err
	}
	n.ports = append(n.ports, n.newPort(inner))
	return n.ports[len(n.ports)-1], nil
}

// Send implements engine.Uplink.
func (n *simNode) Send(documents [][]byte) error {
	for documents = n.tamper(documents); len(documents) > 0; {
		var bundle []byte
		bundle, documents = wire.EncodeBundle(documents)
		n.unsynced = append(n.unsynced, bundle)
	}
	return n.cut("as the log is sent")
}

// Sync implements engine.Uplink.
func (n *simNode) Sync() error {
	err := n.cut("as the log is synced")
	if err == nil {
		n.deliver(len(n.unsynced))
	}
	return err
}

func (n *simNode) cut(when string) error {
	if !n.fuse.burns(-1) {
		return nil
	}
	n.befall("crash " + when)
	return errPowerCut
}

// deliver has the centre store so many bundles. One whose acknowledgement was lost is sent again.
func (n *simNode) deliver(count int) {
	for ; count > 0 && len(n.unsynced) > 0; count-- {
		if n.last != nil && n.chance(n.garbling) {
			n.befall("the uplink repeats a bundle")
			n.centre.store(n.last)
		}
		n.last, n.unsynced = n.unsynced[0], n.unsynced[1:]
		n.centre.store(n.last)
	}
}

// Load implements engine.Store.
func (n *simNode) Load(value any) error { return n.disk.Load(value) }

// Save implements engine.Store.
func (n *simNode) Save(value any) error {
	if err := n.cut("before a checkpoint is written"); err != nil {
		return err
	}
	n.earlier = append(n.earlier, n.disk.saved)
	if err := n.disk.Save(value); err != nil {
		return err
	}
	return n.cut("after a checkpoint is written")
}
