package tee

import (
	"crypto/hmac"
	"crypto/sha256"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"tidelock.dev/tidelock/wire"
)

// The simulated TA travels inside the binary, so that one file is a whole installation.
//
//go:embed all:embedded
var embedded embed.FS

// executables are the simulated TAs as files in memory.
var executables = [len(wire.Flavours)]func() (*os.File, error){
	wire.Core: executable("tidelock-simulated"),
	wire.Lua:  executable("tidelock-simulated-lua"),
}

func executable(name string) func() (*os.File, error) {
	return sync.OnceValues(func() (*os.File, error) {
		program, err := embedded.ReadFile("embedded/" + name)
		if err != nil {
			return nil, fmt.Errorf("%w: this binary was built without %s; build it with make", ErrNotInstalled, name)
		}
		file, err := memoryFile(name)
		if err != nil {
			return nil, err
		}
		_, err = file.Write(program)
		return file, err
	})
}

func memoryFile(name string) (*os.File, error) {
	descriptor, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("making a file in memory: %w", err)
	}
	return os.NewFile(uintptr(descriptor), name), nil
}

// Simulated runs each TA instance as an ordinary child process. It protects nothing.
type Simulated struct {
	// Secret stands in for the hardware's unique key.
	Secret [32]byte
	// Flavour is the TA to start. The default is the small one.
	Flavour wire.Flavour
}

// As implements Flavoured.
func (s Simulated) As(flavour wire.Flavour) Device {
	s.Flavour = flavour
	return s
}

// DeviceSecret is what the TA is given. As under OP-TEE, it depends on the flavour's UUID.
func (s Simulated) DeviceSecret() [32]byte {
	if s.Flavour == wire.Core {
		return s.Secret
	}
	mac := hmac.New(sha256.New, s.Secret[:])
	mac.Write([]byte(s.Flavour.UUID()))
	return [32]byte(mac.Sum(nil))
}

type simulatedPort struct {
	child  *exec.Cmd
	socket *os.File
	shared []byte
}

// Start implements Device. See ta/simulated for the other end.
func (s Simulated) Start() (Port, error) {
	port := &simulatedPort{}
	if err := port.start(s.Flavour, s.DeviceSecret()); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the simulated TA: %w", err), port.Close())
	}
	return port, nil
}

func (p *simulatedPort) start(flavour wire.Flavour, secret [32]byte) error {
	program, err := executables[flavour]()
	if err != nil {
		return err
	}
	shared, err := memoryFile("tidelock-shared")
	if err != nil {
		return err
	}
	defer shared.Close()
	if err := shared.Truncate(inputBytes + outputBytes); err != nil {
		return err
	}
	p.shared, err = unix.Mmap(int(shared.Fd()), 0, inputBytes+outputBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// A call that blocked would keep one of Go's processors from the network while the child works.
	err = unix.SetNonblock(pair[0], true)
	p.socket = os.NewFile(uintptr(pair[0]), "lane")
	theirs := os.NewFile(uintptr(pair[1]), "engine")
	defer theirs.Close()
	if err != nil {
		return err
	}

	child := &exec.Cmd{
		Path: "/proc/self/fd/3", Args: []string{"tidelock-simulated"}, ExtraFiles: []*os.File{program},
		Stdin: theirs, Stdout: shared, Stderr: os.Stderr,
		// In a group of its own, the lane outlives Ctrl-C for as long as the engine needs it.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := child.Start(); err != nil {
		return err
	}
	p.child = child
	_, err = p.socket.Write(secret[:])
	return err
}

func (p *simulatedPort) Input() []byte { return p.shared[:inputBytes:inputBytes] }

func (p *simulatedPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	var message [12]byte
	binary.LittleEndian.PutUint32(message[0:], uint32(entry))
	binary.LittleEndian.PutUint32(message[4:], uint32(size))
	binary.LittleEndian.PutUint32(message[8:], inputBytes)
	_, err := p.socket.Write(message[:])
	if err == nil {
		_, err = io.ReadFull(p.socket, message[:8])
	}
	if err != nil {
		return nil, fmt.Errorf("the simulated TA died: %w", err)
	}
	if status := wire.Status(binary.LittleEndian.Uint32(message[0:])); status != wire.StatusDone {
		return nil, status
	}
	return p.shared[inputBytes:][:binary.LittleEndian.Uint32(message[4:])], nil
}

func (p *simulatedPort) Close() error {
	var errs []error
	if p.socket != nil {
		errs = append(errs, p.socket.Close()) // which tells the child to exit
	}
	if p.child != nil {
		errs = append(errs, p.child.Wait())
	}
	if p.shared != nil {
		errs = append(errs, unix.Munmap(p.shared))
	}
	*p = simulatedPort{}
	return errors.Join(errs...)
}
