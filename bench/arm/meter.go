package main

import (
	"sync/atomic"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A meter adds up what the calls of all lanes cost. It leaves out what a node does once: loading, attesting and opening.
type meter struct {
	// A call counts as ingesting if its first command does.
	ingesting, rest tally
}

type tally struct{ calls, instructions atomic.Int64 }

func (m *meter) wrap(device tee.Device) tee.Device { return meteredDevice{device, m} }

type meteredDevice struct {
	tee.Device
	*meter
}

func (d meteredDevice) Start() (tee.Port, error) {
	port, err := d.Device.Start()
	if err != nil {
		return nil, err
	}
	return meteredPort{port, d.meter}, nil
}

type meteredPort struct {
	tee.Port
	*meter
}

func (p meteredPort) Enter(entry wire.Entry, size int) (output []byte, err error) {
	if entry != wire.EntryCall {
		return p.Port.Enter(entry, size)
	}
	into := &p.rest
	if wire.CommandKind(p.Input()[0]) == wire.CommandIngest {
		into = &p.ingesting
	}
	into.calls.Add(1)
	into.instructions.Add(instructions(func() { output, err = p.Port.Enter(entry, size) }))
	return output, err
}
