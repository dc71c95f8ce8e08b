package tee

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
	"unsafe"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"tidelock.dev/tidelock/wire"
)

// loadTimeout is generous: the TA loads in under a second, even under emulation.
const loadTimeout = 30 * time.Second

// What OP-TEE has as Debian builds it for QEMU, and what the TA takes of it. The tests in e2e/optee hold these to what they measure.
const (
	// OPTEEThreads calls run at once. Linux makes further callers wait.
	OPTEEThreads = 2
	// OPTEEBytes is the memory that is set aside for TAs. The TA's code, which its instances share, fits beside it.
	OPTEEBytes = 13 << 20
	// LaneOverheadBytes is what a lane takes beyond its budget: its stack and data, and OP-TEE's loader.
	LaneOverheadBytes = 192 << 10
	// AttesterBytes is what an instance takes that only attests: the same, and its heap.
	AttesterBytes = LaneOverheadBytes + 256<<10
	// LuaLaneOverheadBytes is LaneOverheadBytes for the large TA, which has more stack and heap, and the interpreter's memory.
	LuaLaneOverheadBytes = LaneOverheadBytes + (288+928)<<10
	// LuaBytes is what a node needs once, to use the large TA at all: its code, and what its attester takes beyond AttesterBytes.
	LuaBytes = 1 << 20
)

// LaneOverhead is what a lane of this flavour takes beyond its budget.
func LaneOverhead(flavour wire.Flavour) int {
	if flavour == wire.Lua {
		return LuaLaneOverheadBytes
	}
	return LaneOverheadBytes
}

// OPTEE runs each TA instance in TrustZone, as a session of the TA that is installed on the host.
type OPTEE struct {
	// Path is the TEE's device. The default is /dev/tee0.
	Path string
	// Patience is how long Start waits for its turn, and then for the TA to load. The default is 30 s.
	Patience time.Duration
	// Flavour is the TA to start. The default is the small one.
	Flavour wire.Flavour
}

// As implements Flavoured.
func (o OPTEE) As(flavour wire.Flavour) Device {
	o.Flavour = flavour
	return o
}

type opteePort struct {
	flavour  wire.Flavour
	device   *os.File
	shared   []byte
	sharedID uint64
	session  *uint32 // nil until it is open
}

// loading lets one instance load at a time. A load keeps a secure thread for as long as it waits for
// tee-supplicant, so two would leave none for the lanes that run.
var loading = make(chan struct{}, 1)

// Start implements Device. See ta/optee for the other end.
func (o OPTEE) Start() (Port, error) {
	patience := cmp.Or(o.Patience, loadTimeout)
	late := fmt.Errorf("starting the TA under OP-TEE: it did not load in %v; run tee-supplicant on the host", patience)
	select {
	case loading <- struct{}{}:
	case <-time.After(patience):
		return nil, late
	}
	port, started := &opteePort{flavour: o.Flavour}, make(chan error)
	go func() { started <- port.start(cmp.Or(o.Path, "/dev/tee0")) }()
	select {
	case err := <-started:
		defer func() { <-loading }()
		if err != nil {
			return nil, errors.Join(fmt.Errorf("starting the TA under OP-TEE: %w", err), port.Close())
		}
		return port, nil
	case <-time.After(patience):
		// The driver waits for tee-supplicant for ever, and nothing cancels that. Should one come, the instance is freed.
		go func() {
			<-started
			_ = port.Close()
			<-loading
		}()
		return nil, late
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
	opening := openArgument{uuid: uuid.MustParse(p.flavour.UUID())}
	if err := exchange(p, iocOpenSession, &opening); err != nil {
		return err
	}
	if err := opening.err(p.flavour); err != nil {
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
	if err := call.err(p.flavour); err != nil {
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
