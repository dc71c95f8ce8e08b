package agent

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"

	"k8s.io/apimachinery/pkg/api/resource"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/statefile"
)

// TEEOptions are the flags that choose a TEE and how much of it an instance may use.
type TEEOptions struct {
	Backend      string
	Lanes        int
	SecureMemory string
}

// Flags returns the flags that set the options.
func (o *TEEOptions) Flags() *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.StringVar(&o.Backend, "tee", string(wire.Simulated), "the back end: simulated or optee")
	flags.IntVar(&o.Lanes, "lanes", 0, "TA instances for each pipeline (default: one for each core, as far as the secure memory allows, and at most 2 under OP-TEE)")
	flags.StringVar(&o.SecureMemory, "secure-memory", "12Mi", "secure memory for all lanes of a pipeline together; see also its spec.secureMemory")
	return flags
}

// Resources checks the options, and returns what they allow an instance.
func (o *TEEOptions) Resources() (engine.Resources, error) {
	if backend := wire.Backend(o.Backend); backend != wire.Simulated && backend != wire.OPTEE {
		return engine.Resources{}, fmt.Errorf("--tee %q: it must be simulated or optee", o.Backend)
	}
	size, err := ParseSize(o.SecureMemory)
	if err != nil {
		return engine.Resources{}, fmt.Errorf("--secure-memory %w", err)
	}
	resources, err := o.ResourcesFor(size)
	if err != nil {
		return resources, fmt.Errorf("--lanes and --secure-memory: %w", err)
	}
	return resources, nil
}

// ResourcesFor divides a budget among lanes.
func (o *TEEOptions) ResourcesFor(secureBytes int) (engine.Resources, error) {
	resources := engine.Resources{Lanes: o.Lanes, SecureBytes: secureBytes}
	if o.Lanes == 0 {
		// A lane pays a fixed cost before it holds any row, so many small ones would only spill.
		const worthwhileBytes = 3 << 20
		atOnce := min(runtime.GOMAXPROCS(0), engine.MaxLanes)
		if wire.Backend(o.Backend) == wire.OPTEE {
			atOnce = min(atOnce, tee.OPTEEThreads)
		}
		resources.Lanes = max(min(atOnce, secureBytes/worthwhileBytes), 1+(secureBytes-1)/wire.MaxLaneBytes)
	}
	return resources, resources.Check()
}

// ParseSize reads a flag's number of bytes.
func ParseSize(text string) (int, error) {
	size, err := resource.ParseQuantity(text)
	if err != nil || size.Sign() < 0 || size.CmpInt64(engine.MaxLanes*wire.MaxLaneBytes) > 0 {
		return 0, fmt.Errorf("%q: it must be a size such as 12Mi or 4096Ki, up to 64Gi", text)
	}
	return int(size.Value()), nil
}

// Device opens the TEE, and returns its device key to show that it works. A simulated one keeps its secret in stateDir.
func (o *TEEOptions) Device(stateDir string, fleet wire.Public) (tee.Device, wire.Public, error) {
	var device tee.Device = tee.OPTEE{}
	if wire.Backend(o.Backend) == wire.Simulated {
		var simulated tee.Simulated
		file := statefile.File{Path: filepath.Join(stateDir, "simulated-device"), Format: "simulated-device", Version: 1}
		err := file.Load(&simulated.Secret)
		if errors.Is(err, fs.ErrNotExist) {
			rand.Read(simulated.Secret[:])
			err = file.Save(&simulated.Secret)
		}
		if err != nil {
			return nil, wire.Public{}, err
		}
		device = simulated
	}
	key, err := DeviceKey(device, wire.Core, fleet)
	if err != nil {
		return nil, wire.Public{}, err
	}
	return device, key, nil
}

// DeviceKey asks one of a device's TAs for its device key.
func DeviceKey(device tee.Device, flavour wire.Flavour, fleet wire.Public) (wire.Public, error) {
	evidence, err := tee.Keys(tee.For(device, flavour), fleet, "")
	if err != nil {
		return wire.Public{}, err
	}
	return evidence.Device, nil
}
