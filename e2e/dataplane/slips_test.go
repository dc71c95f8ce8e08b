package dataplane

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A slipping device now and then changes what the real engine asks of its lanes, and hides that from it.
// That makes a cheat for any pipeline, which is right but for one command.
type slipping struct {
	dice
	percent int
}

type slippingPort struct {
	tee.Port
	slipping
	// seen are the commands so far, by kind.
	seen map[wire.CommandKind][][]byte
	// misled says that the lane and the engine number the inputs of this scan differently.
	misled bool
}

func (s slipping) Start() (tee.Port, error) {
	port, err := device.Start()
	// Lanes run at once, so each has dice of its own.
	return &slippingPort{Port: port, slipping: slipping{seeded(s.Int()), s.percent}, seen: map[wire.CommandKind][][]byte{}}, err
}

// The layout of a command, and of a reply: a byte, the length of a document, a fixed part, and the document.
const (
	commandHead, replyHead = 32, 5
	// rightFlag is where an input says which side it is on.
	rightFlag = replyHead + 8
)

func splitMessages(buffer []byte, head int) (messages [][]byte) {
	for len(buffer) > 0 {
		size := head + int(binary.LittleEndian.Uint32(buffer[1:]))
		messages, buffer = append(messages, bytes.Clone(buffer[:size])), buffer[size:]
	}
	return messages
}

func isInput(command []byte) bool { return wire.CommandKind(command[0]) == wire.CommandInput }

func (p *slippingPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	if entry != wire.EntryCall {
		return p.Port.Enter(entry, size)
	}
	commands := splitMessages(p.Input()[:size], commandHead)
	first, count := max(0, slices.IndexFunc(commands, isInput)), 0
	for isInput(commands[min(first+count, len(commands)-1)]) && first+count < len(commands) {
		count++
	}
	p.replay(commands)
	inputs := commands[first : first+count]
	if count > 0 {
		inputs = p.shuffle(slices.Clone(inputs))
		p.misled = len(inputs) != count
	}
	changed := slices.Concat(slices.Concat(commands[:first], inputs, commands[first+count:])...)
	output, err := p.Port.Enter(entry, copy(p.Input(), changed))
	if err != nil || !p.misled {
		return output, err
	}
	return disguise(output, first, len(inputs), count)
}

// replay may put an earlier command in the place of one that moves rows.
func (p *slippingPort) replay(commands [][]byte) {
	moving := []wire.CommandKind{wire.CommandInput, wire.CommandMerge, wire.CommandRun, wire.CommandExport, wire.CommandImport, wire.CommandEmit}
	for i, command := range commands {
		if kind := wire.CommandKind(command[0]); slices.Contains(moving, kind) {
			if p.seen[kind] = append(p.seen[kind], command); p.chance(p.percent) {
				commands[i] = pick(p.dice, p.seen[kind][max(0, len(p.seen[kind])-6):]...)
			}
		}
	}
}

// shuffle may leave out an input of a scan, repeat it, move it or put it on the other side.
func (p *slippingPort) shuffle(inputs [][]byte) [][]byte {
	if !p.chance(3 * p.percent) {
		return inputs
	}
	switch at := p.IntN(len(inputs)); p.IntN(5) {
	case 0, 1:
		return slices.Delete(inputs, at, at+1)
	case 2:
		return slices.Insert(inputs, at, inputs[at])
	case 3:
		inputs[0], inputs[at] = inputs[at], inputs[0]
	default:
		inputs[at] = bytes.Clone(inputs[at])
		inputs[at][rightFlag] ^= 1
	}
	return inputs
}

// disguise makes the replies to the inputs that a lane was given into as many as the engine sent.
func disguise(output []byte, first, given, sent int) ([]byte, error) {
	var replies, segments [][]byte
	for _, message := range splitMessages(output, replyHead) {
		switch status := wire.Status(message[0]); {
		case status == wire.StatusWants:
			return nil, errors.New("the engine would supply the wrong input")
		case status > wire.StatusWants:
			segments = append(segments, message)
		default:
			replies = append(replies, message)
		}
	}
	if len(replies) <= first+given {
		return nil, errors.New("the lane refused an input")
	}
	return slices.Concat(slices.Concat(segments, replies[:first], slices.Repeat([][]byte{make([]byte, replyHead)}, sent), replies[first+given:])...), nil
}

// A directUplink stores all that it is sent at once.
type directUplink struct{ *world }

func (u directUplink) Send(documents [][]byte) error {
	u.arrive(documents...)
	return nil
}

func (directUplink) Sync() error { return nil }

// attempt starts an engine, and gives it all the frames that it lacks.
func (tr *trial) attempt(config engine.Config) (err error) {
	e, err := engine.Start(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	for i, s := range tr.senders {
		index, err := e.Join(s.session.Join(instance, 0))
		if err != nil {
			return err
		}
		var frames []engine.Frame
		for _, sealed := range tr.frames[i][e.Ack(index).Next:] {
			frames = append(frames, engine.Frame{Sender: index, Sealed: sealed})
		}
		if _, err := e.Ingest(frames); err != nil {
			return err
		}
		if err := e.Checkpoint(); err != nil {
			return err
		}
	}
	return nil
}

func TestAnEngineThatSlipsIsNeverVerifiedWrongly(t *testing.T) {
	var trials, caught atomic.Int64
	t.Cleanup(func() {
		if trials.Load() >= 100 && caught.Load() == 0 {
			t.Error("no slip got as far as a result")
		}
	})
	forEachSeed(t, func(t *testing.T, d dice) {
		trials.Add(1)
		tr := newTrial(t, d.sketch(false).evaluation(20), func() int { return 2 + d.IntN(12) })
		lanes := 1 + d.IntN(2)
		config := engine.Config{
			Resources: engine.Resources{Lanes: lanes, SecureBytes: lanes << 20}, Fleet: fleet.Public(), Plan: tr.signed, Key: tr.key,
			Uplink: directUplink{tr.world}, Store: &disk{}, SpillDir: t.TempDir(),
		}
		// When the TA refuses a slip the engine stops, and the next goes on from its checkpoint.
		for _, percent := range []int{pick(d, 8, 25), 8, 4, 0} {
			if config.Device = (slipping{d, percent}); tr.attempt(config) == nil {
				break
			}
		}
		counts := tr.ledger.Report(tr.now).Results
		if caught.Add(int64(counts.Incorrect)); tr.drained && counts.AllCorrect() {
			tr.expectAnswers()
			return
		}
		for _, result := range tr.results {
			if result.State.Correct() && result.Window != nil {
				tr.compare(boundsOf(result), result)
			}
		}
	})
}
