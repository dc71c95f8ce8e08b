package tee

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"tidelock.dev/tidelock/wire"
)

// This file is the part of Linux's linux/tee.h that a client needs.
const (
	iocVersion      = 0x800ca400
	iocShmAlloc     = 0xc010a401
	iocOpenSession  = 0x8010a402
	iocInvoke       = 0x8010a403
	iocCloseSession = 0x8004a405

	implementationOPTEE = 1
	memrefInput         = 5
	memrefOutput        = 6
)

type memref struct{ kind, offset, size, id uint64 }

type openArgument struct {
	uuid, _       [16]byte
	_, _, session uint32
	result
	_ uint32 // the count of parameters, of which there are none
}

type invokeArgument struct {
	command, session, _ uint32
	result
	count      uint32
	parameters [2]memref
}

// ioctl returns only when the secure world does. The driver itself waits for a secure thread, and no signal
// ends a call that has entered, so one that was interrupted has done nothing.
func (p *opteePort) ioctl(request uintptr, argument unsafe.Pointer) (int, error) {
	for {
		switch value, _, errno := unix.Syscall(unix.SYS_IOCTL, p.device.Fd(), request, uintptr(argument)); errno {
		case 0:
			return int(value), nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

// exchange passes an argument as its address and size, each in 64 bits.
func exchange[T any](p *opteePort, request uintptr, argument *T) error {
	var pin runtime.Pinner
	pin.Pin(argument)
	defer pin.Unpin()
	span := [2]uint64{uint64(uintptr(unsafe.Pointer(argument))), uint64(unsafe.Sizeof(*argument))}
	_, err := p.ioctl(request, unsafe.Pointer(&span))
	return err
}

// A result is a GlobalPlatform code, and the layer that gave it.
type result struct{ code, origin uint32 }

const (
	originTA = 4

	codeItemNotFound  = 0xffff0008
	codeOutOfMemory   = 0xffff000c
	codeBusy          = 0xffff000d
	codeCommunication = 0xffff000e
	codeSecurity      = 0xffff000f
	codeTargetDead    = 0xffff3024
)

func taFile(flavour wire.Flavour) string { return "/lib/optee_armtz/" + flavour.UUID() + ".ta" }

func (r result) err(flavour wire.Flavour) error {
	switch {
	case r.code == 0:
		return nil
	case r.origin == originTA && r.code <= math.MaxUint8:
		return wire.Status(r.code)
	case r.code == codeItemNotFound:
		return fmt.Errorf("%w; install it on the host as %s", ErrNotInstalled, taFile(flavour))
	case r.code == codeSecurity:
		return fmt.Errorf("OP-TEE refused the signature of %s; sign the TA with the key that this OP-TEE was built with", taFile(flavour))
	case r.code == codeOutOfMemory:
		return fmt.Errorf("%w; run fewer lanes, give each less, or stop another TA", ErrNoRoom)
	case r.code == codeBusy:
		return errors.New("OP-TEE is busy with other callers")
	case r.code == codeCommunication:
		return errors.New("OP-TEE lost touch with Linux; see that tee-supplicant runs on the host")
	case r.code == codeTargetDead:
		return errors.New("the TA died; OP-TEE's console says where")
	default:
		return fmt.Errorf("OP-TEE failed with code %#x from layer %d; its console may say why", r.code, r.origin)
	}
}
