package tee

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime"
	"time"
	"unsafe"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"tidelock.dev/tidelock/wire"
)

const (
	taUUID = "db32af6c-90ec-4825-8db1-f36d61f795f0" // as in ta/optee/uuid.txt
	taFile = "/lib/optee_armtz/" + taUUID + ".ta"

	// loadTimeout is generous: the TA loads in under a second, even under emulation.
	loadTimeout = 30 * time.Second
)

// OPTEE runs each TA instance in TrustZone, as a session of the TA that is installed on the host.
type OPTEE struct {
	// Path is the TEE's device. The default is /dev/tee0.
	Path string
}

type opteePort struct {
	device   *os.File
	shared   []byte
	sharedID uint64
	session  *uint32 // nil until it is open
}

// Start implements Device. See ta/optee for the other end.
func (o OPTEE) Start() (Port, error) {
	port, started := &opteePort{}, make(chan error)
	go func() { started <- port.start(cmp.Or(o.Path, "/dev/tee0")) }()
	select {
	case err := <-started:
		if err != nil {
			return nil, errors.Join(fmt.Errorf("starting the TA under OP-TEE: %w", err), port.Close())
		}
		return port, nil
	case <-time.After(loadTimeout):
		// The driver waits for tee-supplicant for ever, and nothing cancels that. Should one come, the instance is freed.
		go func() {
			<-started
			_ = port.Close()
		}()
		return nil, fmt.Errorf("starting the TA under OP-TEE: it did not load in %v; run tee-supplicant on the host", loadTimeout)
	}
}

func (p *opteePort) start(path string) (err error) {
	switch p.device, err = os.OpenFile(path, os.O_RDWR, 0); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; use a node that boots OP-TEE, load its optee module, and in a container pass the device in", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; join the group that owns the device, and in a container pass the device in", err)
	case err != nil:
		return err
	}
	var version struct{ implementation, _, _ uint32 }
	if _, err := p.ioctl(iocVersion, unsafe.Pointer(&version)); err != nil || version.implementation != implementationOPTEE {
		return fmt.Errorf("%s is not a device of OP-TEE", path)
	}
	if err := p.share(); err != nil {
		return fmt.Errorf("sharing %d KiB with the TEE: %w", (inputBytes+outputBytes)>>10, err)
	}
	opening := openArgument{uuid: uuid.MustParse(taUUID)}
	if err := exchange(p, iocOpenSession, &opening); err != nil {
		return err
	}
	if err := opening.err(); err != nil {
		return err
	}
	p.session = &opening.session
	return nil
}

func (p *opteePort) share() error {
	request := struct {
		size      uint64
		flags, id uint32
	}{size: inputBytes + outputBytes}
	descriptor, err := p.ioctl(iocShmAlloc, unsafe.Pointer(&request))
	if err != nil {
		return err
	}
	p.sharedID = uint64(request.id)
	p.shared, err = unix.Mmap(descriptor, 0, inputBytes+outputBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return errors.Join(err, unix.Close(descriptor)) // the mapping keeps the memory
}

func (p *opteePort) Input() []byte { return p.shared[:inputBytes:inputBytes] }

func (p *opteePort) Enter(entry wire.Entry, size int) ([]byte, error) {
	call := invokeArgument{command: uint32(entry), session: *p.session, count: 2, parameters: [2]memref{
		{kind: memrefInput, size: uint64(size), id: p.sharedID},
		{kind: memrefOutput, offset: inputBytes, size: outputBytes, id: p.sharedID},
	}}
	if err := exchange(p, iocInvoke, &call); err != nil {
		return nil, fmt.Errorf("entering OP-TEE: %w", err)
	}
	if err := call.err(); err != nil {
		return nil, err
	}
	return p.shared[inputBytes:][:call.parameters[1].size], nil
}

func (p *opteePort) Close() error {
	var errs []error
	if p.session != nil {
		_, err := p.ioctl(iocCloseSession, unsafe.Pointer(p.session))
		errs = append(errs, err)
	}
	if p.shared != nil {
		errs = append(errs, unix.Munmap(p.shared))
	}
	if p.device != nil {
		errs = append(errs, p.device.Close())
	}
	*p = opteePort{}
	return errors.Join(errs...)
}

// The rest is the part of Linux's linux/tee.h that a client needs.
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

// ioctl returns only when the secure world does.
func (p *opteePort) ioctl(request uintptr, argument unsafe.Pointer) (int, error) {
	value, _, errno := unix.Syscall(unix.SYS_IOCTL, p.device.Fd(), request, uintptr(argument))
	if errno != 0 {
		return 0, errno
	}
	return int(value), nil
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

	codeItemNotFound = 0xffff0008
	codeOutOfMemory  = 0xffff000c
	codeSecurity     = 0xffff000f
	codeTargetDead   = 0xffff3024
)

func (r result) err() error {
	switch {
	case r.code == 0:
		return nil
	case r.origin == originTA && r.code <= math.MaxUint8:
		return wire.Status(r.code)
	case r.code == codeItemNotFound:
		return fmt.Errorf("the TA was not found; install it on the host as %s", taFile)
	case r.code == codeSecurity:
		return fmt.Errorf("OP-TEE refused the signature of %s; sign the TA with the key that this OP-TEE was built with", taFile)
	case r.code == codeOutOfMemory:
		return errors.New("OP-TEE is out of secure memory; run fewer lanes, or give each less")
	case r.code == codeTargetDead:
		return errors.New("the TA died; OP-TEE's console says where")
	default:
		return fmt.Errorf("OP-TEE failed with code %#x from layer %d; its console may say why", r.code, r.origin)
	}
}
