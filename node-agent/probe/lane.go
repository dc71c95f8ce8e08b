package probe

import (
	"errors"
	"fmt"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

const (
	name   = "probe"
	second = 1_000_000
	keys   = 256
)

// Under a fleet key that everybody knows, the TA derives keys that have nothing to do with a real pipeline's.
var owner = wire.SecretFromSeed([32]byte{})

var layout = wire.Layout{MaxDelay: second, Fields: []wire.FieldLayout{{Type: wire.Int32}, {Type: wire.Int32}}}

// sumByKey is written by hand, as the compiler would bring CEL into the agent.
func sumByKey() *wire.Plan {
	key, value := wire.Cell{Register: 0, Type: wire.Int64}, wire.Cell{Register: 1, Type: wire.Int64}
	load := func(a, b uint16) []wire.Op {
		return []wire.Op{{Code: wire.OpColumn, A: a}, {Code: wire.OpColumn, A: b}}
	}
	sums := wire.Sink{Grouped: true, Columns: []wire.Cell{key}, Folds: []wire.Fold{{Function: wire.Sum, Cell: value}}}
	return &wire.Plan{
		Instance: wire.Instance{UID: name, Node: name}, Revision: 1, Epoch: 1,
		Program: wire.Program{Size: second, Every: second, Sources: []wire.Layout{layout}, Stages: []wire.Stage{
			{FromSource: true, Ops: load(1, 2), Sink: sums},
			{Ops: load(0, 1), Sink: wire.Sink{Columns: []wire.Cell{key, value}}},
		}},
		Senders: []wire.Sender{{Name: name, Key: owner.Public()}},
	}
}

// A lane holds one full frame in its shared buffer, so that no copy of the host's is timed.
type lane struct {
	port       tee.Port
	size, rows int
}

func openLane(device tee.Device) (*lane, error) {
	port, err := device.Start()
	if err != nil {
		return nil, err
	}
	l := &lane{port: port}
	if err := l.prepare(); err != nil {
		return nil, errors.Join(err, port.Close())
	}
	return l, nil
}

func (l *lane) prepare() error {
	session, err := l.newSession()
	if err != nil {
		return err
	}
	plan, err := sumByKey().Sign(owner)
	if err != nil {
		return err
	}
	if _, err := l.enter(wire.EntryOpen, wire.OpenRequest(owner.Public(), wire.MinLaneBytes, plan)); err != nil {
		return fmt.Errorf("asking for %d KiB of secure memory: %w", wire.MinLaneBytes>>10, err)
	}
	if err := l.load(wire.Command{Kind: wire.CommandSession, Time: wire.Dawn, Document: session.Hello}); err != nil {
		return err
	}
	batch := wire.NewBatch(layout)
	for batch.Add(int64(l.rows), []wire.Value{wire.IntValue(int64(l.rows * 97 % keys)), wire.IntValue(int64(l.rows))}) {
		l.rows++
	}
	frame := session.Seal(wire.Progress{WatermarkBefore: wire.Dawn, WatermarkAfter: wire.Dawn, Revision: 1}, batch)
	return l.load(wire.Command{Kind: wire.CommandIngest, Document: frame})
}

func (l *lane) newSession() (*wire.Session, error) {
	document, err := l.enter(wire.EntryAttest, wire.AttestRequest(owner.Public(), name, wire.Nonce{}, []string{name}))
	if err != nil {
		return nil, err
	}
	evidence, err := wire.OpenEvidence(document)
	if err != nil {
		return nil, err
	}
	if len(evidence.Instances) != 1 {
		return nil, fmt.Errorf("the TA attested to %d instances, and was asked for one", len(evidence.Instances))
	}
	return wire.NewSession(wire.Hello{Sender: name, Horizon: wire.Dawn}, owner, evidence.Instances[0].Key)
}

func (l *lane) enter(entry wire.Entry, input []byte) ([]byte, error) {
	return l.port.Enter(entry, copy(l.port.Input(), input))
}

// load puts a command in the shared buffer, and runs it once.
func (l *lane) load(command wire.Command) error {
	l.size = len(command.Append(l.port.Input()[:0]))
	return l.ingest()
}

// ingest runs the loaded command again. The TA folds a frame as often as it is given it: only a verifier would object.
func (l *lane) ingest() error {
	output, err := l.port.Enter(wire.EntryCall, l.size)
	if err != nil {
		return err
	}
	replies, _, err := wire.DecodeReplies(output)
	if err == nil && (len(replies) != 1 || replies[0].Status != wire.StatusDone) {
		return fmt.Errorf("the TA did not finish a command: it answered %v", replies)
	}
	return err
}

// empty makes a call that holds no command.
func (l *lane) empty() error {
	_, err := l.port.Enter(wire.EntryCall, 0)
	return err
}
