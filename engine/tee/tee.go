// Package tee starts TA instances and passes commands to them. It is untrusted, like all of the host.
package tee

import (
	"bytes"
	"errors"
	"fmt"

	"tidelock.dev/tidelock/wire"
)

// The buffers that a port shares with its TA. The input holds several frames, so that they share one switch of worlds.
const (
	inputBytes  = 4*wire.MaxFrameBytes + 4096
	outputBytes = 512 << 10
)

// ErrNoRoom is wrapped by the error for an instance that the TEE had too little memory to start.
var ErrNoRoom = errors.New("the TEE has too little memory free in one piece")

// A Device is a TEE that can run the TA.
type Device interface {
	// Start makes a new instance of the TA.
	Start() (Port, error)
}

// A Port is the way into one TA instance. It takes one caller at a time.
type Port interface {
	// Input is the shared buffer that the TA reads. It has inputBytes.
	Input() []byte
	// Enter runs an entry on the first size bytes of Input. Its output is valid until the next
	// Enter. An error that is a wire.Status is a refusal; after any other, the instance is gone.
	Enter(entry wire.Entry, size int) ([]byte, error)
	Close() error
}

// request runs an entry and returns a copy of its output.
func request(port Port, entry wire.Entry, input []byte) ([]byte, error) {
	if len(input) > len(port.Input()) {
		return nil, wire.StatusMalformed
	}
	output, err := port.Enter(entry, copy(port.Input(), input))
	return bytes.Clone(output), err
}

// Attest asks a new TA instance for evidence that covers these pipelines.
func Attest(device Device, fleet wire.Public, node string, nonce wire.Nonce, uids []string) ([]byte, error) {
	port, err := device.Start()
	if err != nil {
		return nil, err
	}
	evidence, err := request(port, wire.EntryAttest, wire.AttestRequest(fleet, node, nonce, uids))
	if err = errors.Join(err, port.Close()); err != nil {
		return nil, fmt.Errorf("asking the TA for evidence: %w", err)
	}
	return evidence, nil
}

// Keys returns a TA's evidence for the sake of the keys in it. That answers no challenge, so it proves nothing to anyone else.
func Keys(device Device, fleet wire.Public, node string, uids ...string) (*wire.Evidence, error) {
	document, err := Attest(device, fleet, node, wire.Nonce{}, uids)
	if err != nil {
		return nil, err
	}
	return wire.OpenEvidence(document)
}

// A Lane is a TA instance that holds a plan. It takes one caller at a time.
type Lane struct {
	ID wire.ID
	// Segments counts the audit segments that the lane has given.
	Segments uint64
	port     Port
	log      [][]byte
}

// Open starts a lane with a signed plan and a budget of secure memory.
func Open(device Device, fleet wire.Public, plan []byte, budgetBytes int) (*Lane, error) {
	port, err := device.Start()
	if err != nil {
		return nil, err
	}
	document, err := request(port, wire.EntryOpen, wire.OpenRequest(fleet, budgetBytes, plan))
	if errors.Is(err, wire.StatusFull) && budgetBytes >= wire.MinLaneBytes && budgetBytes <= wire.MaxLaneBytes {
		err = fmt.Errorf("%w: %w", err, ErrNoRoom)
	}
	if errors.Is(err, wire.StatusUnauthentic) {
		err = fmt.Errorf("the plan is not as the fleet key signed it: %w", err)
	}
	var start wire.LaneStart
	if err == nil {
		start, err = wire.DecodeLaneStart(document)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening a lane with %d KiB of secure memory: %w", budgetBytes>>10, err), port.Close())
	}
	return &Lane{ID: start.Lane, port: port, log: [][]byte{document}}, nil
}

// Call runs commands in as few switches of worlds as it can, up to and including the first that is
// refused, wants a chunk or is an unfinished ingest. It returns one reply for each that ran.
func (l *Lane) Call(commands ...wire.Command) ([]wire.Reply, error) {
	replies := make([]wire.Reply, 0, len(commands))
	for len(replies) < len(commands) {
		more, err := l.Step(commands[len(replies):]...)
		if err != nil {
			return nil, err
		}
		for i := range more {
			more[i].Answer = bytes.Clone(more[i].Answer)
		}
		replies = append(replies, more...)
		status, kind := replies[len(replies)-1].Status, commands[len(replies)-1].Kind
		if status != wire.StatusDone && (status != wire.StatusMore || kind == wire.CommandIngest) {
			break
		}
	}
	return replies, nil
}

// Step is Call for one switch of worlds, so it may stop sooner. The answers are good only until the lane's next use.
func (l *Lane) Step(commands ...wire.Command) ([]wire.Reply, error) {
	input := l.port.Input()[:0]
	for _, command := range commands {
		if len(input)+command.Size() > inputBytes {
			break
		}
		input = command.Append(input)
	}
	output, err := l.port.Enter(wire.EntryCall, len(input))
	if err != nil {
		return nil, fmt.Errorf("calling lane %v: %w", l.ID, err)
	}
	replies, segments, err := wire.DecodeReplies(output)
	if err == nil && len(replies) == 0 {
		err = fmt.Errorf("calling lane %v: a command is larger than the shared buffer", l.ID)
	}
	for _, segment := range segments {
		l.log, l.Segments = append(l.log, bytes.Clone(segment)), l.Segments+1
	}
	return replies, err
}

// TakeLog returns the lane start and the audit segments that it has not returned before.
func (l *Lane) TakeLog() [][]byte {
	log := l.log
	l.log = nil
	return log
}

// Close ends the TA instance, and with it all of its arrays.
func (l *Lane) Close() error { return l.port.Close() }
