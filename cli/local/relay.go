package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/client/login"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/statefile"
)

// RelayOptions say how a relay's node runs.
type RelayOptions struct {
	agent.TEEOptions
	// Folder keeps the fleet's key and a simulated device's from run to run. What the broker
	// has kept from the run before would otherwise look forged.
	Folder string
	// Login is the node's, at the broker.
	Login login.Login
	// Verdict is given each of them, in order.
	Verdict func(*wire.Verdict)
}

// A Relay is a fleet that runs one relay on one node. Nothing but its broker leads to it.
type Relay struct {
	*Fleet
	options RelayOptions
	file    statefile.File
	kept    keptRelay
	epoch   uint64

	stopAgent func()
	// judged is the number of the last verdict that was handed over.
	judged atomic.Uint64
}

// A keptRelay is what an operator would remember.
type keptRelay struct {
	Fleet    [32]byte
	UID      string
	Revision uint64
}

// StartRelay brings the fleet up, and places the relay. The caller must Stop it.
func StartRelay(ctx context.Context, file *plan.RelayFile, options RelayOptions, log *slog.Logger) (*Relay, error) {
	r := &Relay{options: options, file: statefile.File{Path: filepath.Join(options.Folder, "fleet.state"), Format: "local-relay", Version: 1}}
	if err := r.file.Load(&r.kept); errors.Is(err, fs.ErrNotExist) {
		rand.Read(r.kept.Fleet[:])
		r.kept.UID = rand.Text()
	} else if err != nil {
		return nil, fmt.Errorf("%w; remove it to begin a new fleet", err)
	}
	r.Fleet, r.epoch = newFleet(ctx, wire.SecretFromSeed(r.kept.Fleet), r.kept.UID), r.kept.Revision+1
	if err := r.start(file, log); err != nil {
		return nil, errors.Join(err, r.Stop())
	}
	return r, nil
}

func (r *Relay) start(file *plan.RelayFile, log *slog.Logger) error {
	options := Options{TEEOptions: r.options.TEEOptions}
	node, err := r.prepare(options, log)
	if err == nil {
		err = r.giveLogin(&node, &file.Manifest)
	}
	if err == nil {
		err = r.Revise(file)
	}
	if err == nil {
		err = r.serveCentre(&node, r.options.Folder, wire.Core, options)
	}
	if err != nil {
		return err
	}
	node.ResourcesFor = options.ResourcesFor

	running, stop := context.WithCancel(r.Context)
	var stopped sync.WaitGroup
	stopped.Add(1)
	r.stopAgent = func() {
		stop()
		stopped.Wait()
	}
	r.Go(func() error {
		defer stopped.Done()
		return agent.Run(running, node)
	})
	r.Go(r.follow)
	return nil
}

func (r *Relay) giveLogin(node *agent.Config, manifest *wire.Manifest) error {
	node.BrokersDir = filepath.Join(r.folder, "brokers")
	broker, err := wire.ParseBroker(manifest.Relay.Broker)
	if err == nil {
		err = r.options.Login.Save(filepath.Join(node.BrokersDir, manifest.Namespace, broker.Scheme, broker.Address))
	}
	if err != nil {
		return fmt.Errorf("giving the node its login to the broker: %w", err)
	}
	return nil
}

// Revision is that of the newest plan.
func (r *Relay) Revision() uint64 { return r.kept.Revision }

// Revise places a new revision. All must have the first one's name and broker.
func (r *Relay) Revise(file *plan.RelayFile) error {
	r.kept.Revision++
	if err := r.file.Save(&r.kept); err != nil {
		return err
	}
	for i, page := range file.Access.Pages {
		if err := r.put(bus.AccessLists, bus.AccessKey(r.Instance, i), page); err != nil {
			return err
		}
	}
	_, err := r.publish(&wire.Plan{
		Instance: r.Instance, Revision: r.kept.Revision, Epoch: r.epoch, Program: file.Program, Manifest: file.Manifest, Access: file.Access.List.Root(),
	})
	return err
}

func (r *Relay) follow() error {
	return r.Bus.FollowAfter(r.Context, bus.VerdictSubject(r.Instance), 0, func(message bus.Message) error {
		verdict, err := wire.Open[wire.Verdict](r.Key.Public(), message.Data)
		if err == nil {
			r.options.Verdict(&verdict)
			r.judged.Store(verdict.Number)
		}
		return err
	})
}

// Finish stops the node, and returns once all verdicts on its log have been handed over. The report is on that whole log.
//
// A relay has no last frame, and so no notice that all is judged. A ledger of our own tells how many verdicts are due.
func (r *Relay) Finish() (wire.InstanceReport, error) {
	r.stopAgent()
	l := ledger.New(r.Key.Public(), r.Instance, func(start wire.LaneStart) (wire.Key, error) { return start.AuditKey(r.Key) })
	var due uint64
	err := r.Bus.Replay(r.Context, bus.LogSubject(r.Instance), 0, func(message bus.Message) error {
		due += uint64(len(l.AppendAt(message.Sequence, message.Data, message.Arrived)))
		return nil
	})
	for deadline := time.Now().Add(patience); err == nil && r.judged.Load() < due; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			err = fmt.Errorf("%w: the verifier has not caught up in %v", ErrUndecided, patience)
		} else {
			err = context.Cause(r.Context)
		}
	}
	return l.Report(time.Now()), err
}
