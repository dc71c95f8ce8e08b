package local

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/ingress"
	agent "tidelock.dev/tidelock/node-agent"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// A worker is a further node, which runs one instance of a pipeline that reads another.
type worker struct {
	agent.Config
	deviceKey wire.Public
	plan      *wire.Plan
}

// Workers returns how many instances a pipeline that reads others has in a local fleet.
func Workers(compiled *plan.Compiled) int {
	return max(1, compiled.Manifest.Sources[0].Upstream.Workers)
}

// hire makes the workers, whose nodes are like the first but for their names and devices.
func (f *Fleet) hire(first agent.Config, options Options) error {
	for _, compiled := range options.Downstream {
		uid := rand.Text()
		for partition := range Workers(compiled) {
			w := &worker{Config: first}
			w.Node, w.Trial = fmt.Sprintf("%.240s-%d", compiled.Manifest.Name, partition), engine.Trial{}
			w.StateDir = filepath.Join(f.folder, fmt.Sprint("worker-", len(f.workers)))
			w.plan = f.newPlan(wire.Instance{UID: uid, Node: w.Node}, compiled)
			w.plan.Manifest.Partition, w.plan.Manifest.IdleTimeouts = partition, nil // no node here is ever away
			err := os.Mkdir(w.StateDir, 0o700)
			if err == nil {
				w.Device, w.deviceKey, err = options.Device(w.StateDir, w.Fleet)
			}
			if err != nil {
				return err
			}
			f.workers = append(f.workers, w)
		}
	}
	return nil
}

func (f *Fleet) keyOf(p *wire.Plan) (key wire.Public, err error) {
	for _, w := range f.workers {
		if w.plan == p {
			key, err = InstanceKey(w.Device, w.Fleet, p)
		}
	}
	return key, err
}

func (f *Fleet) serveWorkers(backend string) error {
	for _, w := range f.workers {
		err := f.admit(w.Config, w.deviceKey, backend, w.plan.Program.Flavour())
		if err == nil {
			w.Router, err = ingress.Listen("ipc://@tidelock-" + rand.Text()) // nothing is sent to it
		}
		if err != nil {
			return err
		}
		f.Go(func() error { return agent.Run(f.Context, w.Config) })
	}
	return nil
}

// Instances returns the first, and then those of the pipelines downstream.
func (f *Fleet) Instances() []wire.Instance {
	instances := []wire.Instance{f.Instance}
	for _, w := range f.workers {
		instances = append(instances, w.plan.Instance)
	}
	return instances
}
