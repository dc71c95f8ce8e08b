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
	flags.IntVar(&o.Lanes, "lanes", 0, "TA instances for each pipeline (default: one for each core, as far as the secure memory allows)")
	flags.StringVar(&o.SecureMemory, "secure-memory", "12Mi", "secure memory for all lanes of a pipeline together")
	return flags
}

// Resources checks the options, and returns what they allow an instance.
func (o *TEEOptions) Resources() (engine.Resources, error) {
	if backend := wire.Backend(o.Backend); backend != wire.Simulated && backend != wire.OPTEE {
		return engine.Resources{}, fmt.Errorf("--tee %q: it must be simulated or optee", o.Backend)
	}
	size, err := resource.ParseQuantity(o.SecureMemory)
	if err != nil || size.CmpInt64(engine.MaxLanes*wire.MaxLaneBytes) > 0 {
		return engine.Resources{}, fmt.Errorf("--secure-memory %q: it must be a size such as 12Mi or 4096Ki, up to 64Gi", o.SecureMemory)
	}
	resources := engine.Resources{Lanes: o.Lanes, SecureBytes: int(size.Value())}
	if o.Lanes == 0 {
		// A lane pays a fixed cost before it holds any row, so many small ones would only spill.
		const worthwhileBytes = 3 << 20
		resources.Lanes = max(1, min(runtime.GOMAXPROCS(0), resources.SecureBytes/worthwhileBytes, engine.MaxLanes))
	}
	if err := resources.Check(); err != nil {
		return resources, fmt.Errorf("--lanes and --secure-memory: %w", err)
	}
	return resources, nil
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
	document, err := tee.Attest(device, fleet, "", wire.Nonce{}, nil)
	if err != nil {
		return nil, wire.Public{}, err
	}
	evidence, err := wire.OpenEvidence(document)
	if err != nil {
		return nil, wire.Public{}, err
	}
	return device, evidence.Device, nil
}
