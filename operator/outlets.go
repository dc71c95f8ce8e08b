package operator

import (
	"cmp"
	"context"
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// An inlet is one source of one instance that reads a pipeline.
type inlet struct {
	plan   *wire.Plan
	source int
	// certified is nil until the verifier has vouched for the instance's key, and after it has taken that back.
	certified *certifiedKey
}

// inletsTo returns the sources of an instance's published plan that read the pipeline with this UID.
func (b *buckets) inletsTo(uid string, reader wire.Instance) (inlets []inlet) {
	key := bus.InstanceKey(reader)
	published := b.plans.Get(key)
	if published == nil || published.reader == nil {
		return nil
	}
	for i, source := range published.reader.Manifest.Sources {
		if published.reader.Manifest.Upstreams[source.Name] == uid {
			inlets = append(inlets, inlet{published.reader, i, b.certificates.Get(key)})
		}
	}
	return inlets
}

// inletsOf returns all that a pipeline is to seal for, and how many outlets each reader wants for which there is no room.
// A reader gets all or none, and the oldest come first, so that at the limit a newcomer never displaces anyone.
func (r *pipelineRollout) inletsOf(ctx context.Context, p *v1alpha1.StreamPipeline) (inlets []inlet, refused map[string]int, _ error) {
	var readers []*v1alpha1.StreamPipeline
	for _, name := range p.Spec.ReadBy {
		if reader := r.neighbours[string(name)]; reader != nil && !r.neighbours.inRing(reader.Name) {
			readers = append(readers, reader)
		}
	}
	slices.SortFunc(readers, func(a, b *v1alpha1.StreamPipeline) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	refused = map[string]int{}
	for _, reader := range readers {
		instances, err := r.placed(ctx, reader)
		if err != nil {
			return nil, nil, err
		}
		var wanted []inlet
		for _, instance := range instances {
			wanted = append(wanted, r.inletsTo(string(p.UID), identity(instance))...)
		}
		if len(inlets)+len(wanted) > wire.MaxOutlets {
			refused[reader.Name] = len(wanted)
		} else {
			inlets = append(inlets, wanted...)
		}
	}
	return inlets, refused, nil
}

// outletsTo leaves out an inlet that the edition's output does not fit. That is for the reader to report, and never stalls this pipeline.
func outletsTo(inlets []inlet, e *edition) (outlets []wire.Outlet) {
	upstream := &wire.Plan{Program: e.compiled.Program, Manifest: e.compiled.Manifest}
	for _, in := range inlets {
		if in.certified == nil {
			continue
		}
		if outlet, err := upstream.OutletTo(in.plan, in.source, in.certified.key); err == nil {
			outlets = append(outlets, outlet)
		}
	}
	return outlets
}
