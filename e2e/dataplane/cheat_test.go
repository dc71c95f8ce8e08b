package dataplane

import (
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A cheat is an engine that does as the test says, on one real lane.
type cheat struct {
	*world
	*tee.Lane
	// log is what it has yet to send to the centre.
	log [][]byte
	// resident says that the outputs of its scans stay in the lane.
	resident bool
}

func (w *world) newCheat(senders ...*sender) *cheat { return w.newCheatIn(1<<20, senders...) }

func (w *world) newCheatIn(laneBytes int, senders ...*sender) *cheat {
	lane, err := tee.Open(w.device, fleet.Public(), w.signed, laneBytes)
	w.check(err)
	w.t.Cleanup(func() { w.check(lane.Close()) })
	c := &cheat{world: w, Lane: lane, log: [][]byte{w.signed}}
	for i, s := range senders {
		c.admit(i, s, wire.Dawn)
	}
	return c
}

func (c *cheat) try(command wire.Command) wire.Reply {
	c.t.Helper()
	replies, err := c.Call(command)
	c.check(err)
	c.log = append(c.log, c.TakeLog()...)
	return replies[0]
}

func (c *cheat) do(command wire.Command) wire.Reply {
	c.t.Helper()
	reply := c.try(command)
	if reply.Status != wire.StatusDone {
		c.t.Fatalf("command %d: %v", command.Kind, reply.Status)
	}
	return reply
}

func (c *cheat) admit(index int, s *sender, floor int64) {
	c.do(wire.Command{Kind: wire.CommandSession, Sender: index, Time: floor, Document: s.session.Hello})
}

// ingest takes frames of one sender, and returns the array of each pane that they fed, by its start in seconds.
func (c *cheat) ingest(index int, frames ...[]byte) map[int64]wire.Reference {
	c.t.Helper()
	arrays := map[int64]wire.Reference{}
	for _, frame := range frames {
		_, outputs := c.do(wire.Command{Kind: wire.CommandIngest, Sender: index, Document: frame}).IngestedUnder(c.plan.Program.Version())
		for _, output := range outputs {
			arrays[output.Pane/second] = output.Array
		}
	}
	return arrays
}

func (c *cheat) merge(into, from wire.Reference) wire.Reference {
	return c.do(wire.Command{Kind: wire.CommandMerge, Array: into, From: from}).Reference()
}

func (c *cheat) export(array wire.Reference) []byte {
	return c.do(wire.Command{Kind: wire.CommandExport, Array: array}).Answer
}

func (c *cheat) load(chunk []byte) wire.Reference {
	return c.do(wire.Command{Kind: wire.CommandImport, Document: chunk}).Reference()
}

func (c *cheat) run(seconds int64, array wire.Reference) wire.Reference {
	for stage := 1; stage < len(c.plan.Program.Stages); stage++ {
		array = c.do(wire.Command{Kind: wire.CommandRun, Stage: stage, Time: seconds * second, From: array}).Reference()
	}
	return array
}

// emit returns the part, which it has also put in the log.
func (c *cheat) emit(seconds int64, array wire.Reference, last bool) []byte {
	part := c.do(wire.Command{Kind: wire.CommandEmit, Time: seconds * second, Array: array, Last: last}).Answer
	c.log = append(c.log, part)
	return part
}

func (c *cheat) finish(seconds int64, array wire.Reference) []byte {
	return c.emit(seconds, c.run(seconds, array), true)
}

// take flushes the lane, and returns the log for the test to send or tamper with.
func (c *cheat) take() [][]byte {
	c.do(wire.Command{Kind: wire.CommandFlush})
	log := c.log
	c.log = nil
	return log
}

func (c *cheat) publish() { c.arrive(c.take()...) }
