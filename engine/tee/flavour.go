package tee

import (
	"errors"
	"fmt"

	"tidelock.dev/tidelock/wire"
)

// ErrNotInstalled is wrapped by the error for a flavour of the TA that the TEE does not have.
var ErrNotInstalled = errors.New("the TA was not found")

// A Flavoured device can also start the TA's other flavours.
type Flavoured interface {
	Device
	// As returns the same TEE as a device that starts this flavour.
	As(wire.Flavour) Device
}

// For takes a device that starts the small TA, and returns one that starts the given flavour on the same TEE.
func For(device Device, flavour wire.Flavour) Device {
	if flavour == wire.Core {
		return device
	}
	if flavoured, ok := device.(Flavoured); ok {
		return flavoured.As(flavour)
	}
	return lacking(flavour)
}

// Through returns a device that starts each flavour by way of wrap.
func Through(device Device, wrap func(Device) Device) Flavoured {
	return wrapped{wrap(device), device, wrap}
}

type wrapped struct {
	Device
	inner Device
	wrap  func(Device) Device
}

func (w wrapped) As(flavour wire.Flavour) Device { return w.wrap(For(w.inner, flavour)) }

type lacking wire.Flavour

func (l lacking) Start() (Port, error) {
	return nil, fmt.Errorf("%w: this back end has no %v flavour", ErrNotInstalled, wire.Flavour(l))
}
