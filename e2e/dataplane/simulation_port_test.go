package dataplane

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A simPort stands between the engine and one lane. On a dishonest node it takes each call apart, and has the
// TA do something other than what the engine asked. So every operator gets a cheat, at every stage of its work.
//
// Lanes run side by side. Each port therefore has its own dice, and keeps what it did until report.
type simPort struct {
	tee.Port
	dice
	node *simNode
	lane int

	// inputs are those of the scan to come. origins says, for each of the one under way, which of the engine's it is.
	inputs  []given
	origins []int
	output  []byte
	// arrays, chunks and frames are what has gone by, for a lie to use again.
	arrays []wire.Reference
	chunks [][]byte
	frames []wire.Command
	// sessions and watermarks are by sender.
	sessions   map[int]wire.Command
	watermarks map[int]int64

	calls int
	// broken is a fault of the TA or of this port. It must end one run, and not the process.
	broken error
	kinds  []wire.CommandKind
	// told are the lies that the TA carried out, and refused those that it would not.
	told, refused []string
}

// A given is an input of a scan. Its origin is -1 if the engine did not give it.
type given struct {
	wire.Command
	origin int
}

// A move is a command, with its inputs if it is a scan.
type move struct {
	wire.Command
	inputs []given
}

func (n *simNode) newPort(inner tee.Port) *simPort {
	return &simPort{
		Port: inner, dice: dice{rand.New(rand.NewPCG(n.Uint64(), 0))}, node: n, lane: len(n.ports),
		chunks: slices.Clone(n.chunks), sessions: map[int]wire.Command{}, watermarks: map[int]int64{},
	}
}

// report puts what the port did in the trace and the tally.
func (p *simPort) report() {
	n := p.node
	if p.broken != nil {
		violate("lane %d: %w", p.lane, p.broken)
	}
	if len(p.kinds) > 0 {
		n.note("  lane %d is asked for %v", p.lane, p.kinds)
	}
	for _, name := range p.told {
		n.confess(name)
	}
	for _, name := range p.refused {
		n.note("the TA refuses a LIE: %s", name)
		n.tally["lies that the TA refused: "+name]++
	}
	if p.lane == 0 {
		n.chunks = p.chunks
	}
	p.kinds, p.told, p.refused = nil, nil, nil
}

func (p *simPort) Enter(entry wire.Entry, size int) (_ []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			p.broken = fmt.Errorf("%v\n%s", cause, debug.Stack())
			err = p.broken
		}
	}()
	if p.node.fuse.burns(p.lane) {
		return nil, errPowerCut
	}
	if p.calls++; p.calls > mostCalls {
		return nil, errors.New("the engine goes round in circles")
	}
	if entry != wire.EntryCall {
		return p.Port.Enter(entry, size)
	}
	commands := decodeCommands(p.Input()[:size])
	for _, c := range commands {
		if c.Kind != wire.CommandNext && c.Kind != wire.CommandUsage {
			p.kinds = append(p.kinds, c.Kind)
		}
	}
	if p.node.deceit == nil {
		return p.Port.Enter(entry, size)
	}
	p.output = nil
	for _, c := range commands {
		reply := p.answer(c)
		if p.put(reply); reply.Status != wire.StatusDone && (reply.Status != wire.StatusMore || c.Kind == wire.CommandIngest) {
			break
		}
	}
	return p.output, nil
}

func (p *simPort) put(reply wire.Reply) {
	p.output = append(binary.LittleEndian.AppendUint32(append(p.output, byte(reply.Status)), uint32(len(reply.Answer))), reply.Answer...)
}

// answer holds inputs back until their scan comes, so that a lie has them all to work on.
func (p *simPort) answer(c wire.Command) wire.Reply {
	if c.Kind == wire.CommandInput {
		p.inputs = append(p.inputs, given{c, len(p.inputs)})
		return wire.Reply{}
	}
	if c.Kind == wire.CommandOffer {
		return wire.Reply{} // it would not outlast its call, and here each command has its own
	}
	m := move{c, p.inputs}
	p.inputs = nil
	reply := p.lieAbout(m)
	if reply.Status == wire.StatusWants {
		input, _ := reply.Wanted()
		if p.origins[input] < 0 {
			return wire.Reply{Status: wire.StatusOutOfOrder}
		}
		binary.LittleEndian.PutUint16(reply.Answer, uint16(p.origins[input]))
	}
	if c.Kind == wire.CommandRelease {
		return wire.Reply{} // a lie may have spent the array
	}
	return reply
}

// make has the TA carry out a move.
func (p *simPort) make(m move) wire.Reply {
	if len(m.inputs) > 0 {
		p.origins = nil
	}
	for _, in := range m.inputs {
		if reply := p.do(in.Command); reply.Status.Refused() {
			return reply
		}
		p.origins = append(p.origins, in.origin)
	}
	reply := p.do(m.Command)
	if !reply.Status.Refused() {
		p.remember(m, reply)
	}
	return reply
}

func (p *simPort) do(c wire.Command) wire.Reply {
	output := must(p.Port.Enter(wire.EntryCall, len(c.Append(p.Input()[:0]))))
	replies, segments, err := wire.DecodeReplies(bytes.Clone(output))
	must(0, err)
	for _, segment := range segments {
		p.put(wire.Reply{Status: 0xff, Answer: segment})
	}
	return replies[0]
}

func (p *simPort) remember(m move, reply wire.Reply) {
	gone := func(array wire.Reference) {
		p.arrays = slices.DeleteFunc(p.arrays, func(other wire.Reference) bool { return other == array })
	}
	made := func(array wire.Reference) {
		if gone(array); array != 0 {
			p.arrays = append(p.arrays, array)
		}
	}
	for _, in := range m.inputs {
		if in.Array == 0 {
			p.chunks = append(p.chunks, in.Document)
		} else if in.Spent {
			gone(in.Array)
		}
	}
	switch m.Kind {
	case wire.CommandSession:
		p.sessions[m.Sender] = m.Command
	case wire.CommandEmit:
		p.node.ends = append(p.node.ends, m.Time+p.node.plan.Program.Size) // only the first lane emits, while the others rest
	case wire.CommandIngest:
		watermark, outputs := reply.IngestedUnder(p.node.plan.Program.Version())
		p.watermarks[m.Sender], p.frames = watermark, append(p.frames, m.Command)
		for _, output := range outputs {
			made(output.Array)
		}
	case wire.CommandExport:
		if wire.KindOf(reply.Answer) == wire.KindChunk {
			p.chunks = append(p.chunks, reply.Answer)
		}
	case wire.CommandMerge, wire.CommandRun, wire.CommandImport:
		if reply.Status == wire.StatusDone {
			made(reply.Reference())
		}
	case wire.CommandRelease:
		gone(m.Array)
	}
}

// decodeCommands undoes Command.Append, for which the product has no use.
func decodeCommands(input []byte) (commands []wire.Command) {
	order := binary.LittleEndian
	for len(input) > 0 {
		c := wire.Command{Kind: wire.CommandKind(input[0])}
		arguments, end := input[5:c.Size()], c.Size()+int(order.Uint32(input[1:]))
		c.Document, input = bytes.Clone(input[c.Size():end]), input[end:]
		switch c.Kind {
		case wire.CommandSession, wire.CommandIngest:
			c.Sender, c.Time = int(order.Uint16(arguments)), int64(order.Uint64(arguments[2:]))
		case wire.CommandMerge, wire.CommandExport, wire.CommandRelease:
			c.Array, c.From = wire.Reference(order.Uint64(arguments)), wire.Reference(order.Uint64(arguments[8:]))
		case wire.CommandRun:
			c.Stage, c.Time, c.From = int(order.Uint16(arguments)), int64(order.Uint64(arguments[2:])), wire.Reference(order.Uint64(arguments[10:]))
		case wire.CommandEmit:
			c.Time, c.Array, c.Last = int64(order.Uint64(arguments)), wire.Reference(order.Uint64(arguments[8:])), arguments[16] == 1
		case wire.CommandInput:
			c.Array, c.Right, c.Spent = wire.Reference(order.Uint64(arguments)), arguments[8] == 1, arguments[9] == 1
		case wire.CommandOffer:
			c.Want = wire.Want{Input: int(order.Uint16(arguments)), Chunk: int(order.Uint32(arguments[2:]))}
		case wire.CommandSettle:
			c.Time = int64(order.Uint64(arguments))
		case wire.CommandGap:
			c.Sender, arguments = int(order.Uint16(arguments)), arguments[2:]
			fallthrough
		case wire.CommandCite, wire.CommandForget:
			c.ID, c.Number = wire.ID(arguments), order.Uint64(arguments[16:])
		}
		commands = append(commands, c)
	}
	return commands
}
