package stages

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A host stands between an honest agent and its TAs, and cheats as the test says.
type host struct {
	tee.Device
	dead atomic.Bool

	lock sync.Mutex
	// onFrame returns what the TA is to ingest in place of a frame. The engine sees the reply to the last.
	onFrame func(header wire.FrameHeader, frame []byte) [][]byte
	// onParcel may change the bytes of one that the TA has made.
	onParcel func(parcel *wire.Parcel, document []byte)
}

func (h *host) cheat(set func()) {
	h.lock.Lock()
	defer h.lock.Unlock()
	set()
}

func (h *host) Start() (tee.Port, error) {
	port, err := h.Device.Start()
	if err != nil {
		return nil, err
	}
	return &hostPort{port, h}, nil
}

type hostPort struct {
	tee.Port
	*host
}

const commandBytes, replyHeaderBytes = 32, 5

func (p *hostPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	if p.dead.Load() {
		return nil, errors.New("the power is off")
	}
	p.lock.Lock()
	defer p.lock.Unlock()
	if entry == wire.EntryCall && p.onFrame != nil {
		size = copy(p.Input(), p.rewrite(bytes.Clone(p.Input()[:size])))
	}
	output, err := p.Port.Enter(entry, size)
	for rest := output; entry == wire.EntryCall && p.onParcel != nil && len(rest) > 0; {
		answer := rest[replyHeaderBytes:][:binary.LittleEndian.Uint32(rest[1:])]
		if parcel, err := wire.DecodeParcel(answer); err == nil {
			p.onParcel(parcel, answer)
		}
		rest = rest[replyHeaderBytes+len(answer):]
	}
	return output, err
}

func (p *hostPort) rewrite(commands []byte) (rewritten []byte) {
	for len(commands) > 0 {
		head, document := commands[:commandBytes], commands[commandBytes:][:binary.LittleEndian.Uint32(commands[1:])]
		commands = commands[commandBytes+len(document):]
		with := func(document []byte) []byte {
			command := append(bytes.Clone(head), document...)
			binary.LittleEndian.PutUint32(command[1:], uint32(len(document)))
			return command
		}
		documents := [][]byte{document}
		if header, err := wire.DecodeFrameHeader(document); err == nil {
			documents = p.onFrame(header, document)
		}
		for _, unseen := range documents[:len(documents)-1] {
			_, _ = p.Port.Enter(wire.EntryCall, copy(p.Input(), with(unseen))) // a test that counts on it fails if it does
		}
		rewritten = append(rewritten, with(documents[len(documents)-1])...)
	}
	return rewritten
}
