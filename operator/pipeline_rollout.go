package operator

import (
	"context"
	"errors"
	"slices"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A pipelineRollout is a rollout with all that only pipelines have: links, workers and rolling updates.
type pipelineRollout struct {
	*rollout[*v1alpha1.StreamPipeline]
	// spec is in force, and newest is its edition. Either may be nil.
	spec   *v1alpha1.StreamPipelineSpec
	newest *edition

	// neighbours is empty unless the pipeline reads or is read. upstreams are those that its editions read, by name.
	neighbours neighbours
	upstreams  map[string]*upstream

	// update is nil unless a rolling update is under way. It began from base, and waits for the nodes in awaited.
	update  *v1alpha1.RolloutStatus
	base    *edition
	awaited []string
}

// gatherPipeline works out, from the cache, what each node should run.
func (c *centre) gatherPipeline(ctx context.Context, pipeline *v1alpha1.StreamPipeline) (pass, error) {
	common, policy, err := newRollout(ctx, c, pipeline, pipeline.Spec.Suspend)
	if err != nil {
		return nil, err
	}
	r := &pipelineRollout{rollout: common}
	if r.neighbours, err = c.neighboursOf(ctx, pipeline); err != nil {
		return nil, err
	}
	newest, err := inForce(pipeline.DeepCopy(), r.neighbours)
	r.note(err)
	if err := r.aim(ctx, newest, policy); err != nil || newest == nil {
		return r, err
	}
	if refusal := checkEarlierSpecs(r.earlierSpecs()); refusal != nil {
		r.note(refusal)
		if err := r.aim(ctx, lastEdition(pipeline.DeepCopy()), policy); err != nil || r.newest == nil {
			return r, err
		}
	}
	if err := r.advance(time.Now()); err != nil {
		return nil, err
	}
	if err := r.confirmInstances(ctx); err != nil {
		return nil, err
	}
	return r, r.fill(ctx)
}

// aim puts an edition in force, and finds its nodes. With none, what is published stays where the last spec placed it.
func (r *pipelineRollout) aim(ctx context.Context, newest *edition, policy policy) error {
	r.newest, r.spec, r.targets = newest, r.workload.Status.LastCompiledSpec.DeepCopy(), nil
	if newest != nil {
		r.spec = newest.spec
	} else if r.spec == nil {
		return nil
	}
	if err := r.place(ctx, r.spec.NodeSelector(), policy); err != nil {
		return err
	}
	if err := r.chooseWorkers(ctx); err != nil {
		return err
	}
	if newest != nil {
		r.recall()
	}
	return nil
}

// fill gives every node today's clients and links, whichever edition it is to run.
func (r *pipelineRollout) fill(ctx context.Context) error {
	holders, err := r.holdersFor(ctx, r.workload)
	if err != nil {
		return err
	}
	inlets, _, err := r.inletsOf(ctx, r.workload)
	if err = errors.Join(err, r.findUpstreams(ctx)); err != nil {
		return err
	}
	contentOn := map[*edition]func(*target) content{}
	for _, t := range r.targets {
		if contentOn[t.edition] == nil {
			contentOn[t.edition] = r.contents(t.edition, holders, inlets)
		}
		t.content = contentOn[t.edition](t)
	}
	return nil
}

// contents hashes once what all nodes share. Stored instances hold these digests, so a release that
// computed them otherwise would give every instance a new revision.
func (r *pipelineRollout) contents(e *edition, holders []holder, inlets []inlet) func(*target) content {
	manifest := e.compiled.Manifest
	manifest.Suspended = r.suspended
	g := grantsFor(&manifest, holders)
	everywhere := slices.Concat(manifest.Subscribers(), r.upstreamSenders(&manifest, wire.MaxSenders-g.mostSenders()))
	outlets := outletsTo(inlets, e)
	shared := digestOf(e.programDigest, manifest, g.readers)
	if len(outlets) > 0 {
		shared = digestOf(shared, outlets)
	}
	return func(t *target) content {
		c := content{manifest: &manifest, senders: slices.Concat(g.senders[t.Node], everywhere), readers: g.readers, outlets: outlets}
		c.digest = digestOf(shared, c.senders)
		if t.worker.Partition > 0 {
			own := manifest
			own.Partition = int(t.worker.Partition)
			c.manifest, c.digest = &own, digestOf(c.digest, own.Partition)
		}
		return c
	}
}

func (r *pipelineRollout) steps() []func(context.Context) {
	return []func(context.Context){r.advertise, r.retire, r.revisePipeline, r.publish}
}

// advertise lets clients find the pipeline's UID by its name.
func (r *pipelineRollout) advertise(ctx context.Context) {
	key, uid := bus.PipelineKey(r.workload.Namespace, r.workload.Name), r.workload.UID
	if mirrored := r.pipelines.Get(key); mirrored != nil && mirrored.uid == uid {
		return
	}
	r.note(r.pipelines.Put(ctx, key, func(current *publishedPipeline) ([]byte, error) {
		if current != nil && current.uid == uid {
			return nil, nil
		}
		return []byte(uid), nil
	}))
}

func (r *pipelineRollout) revisePipeline(ctx context.Context) {
	if r.newest == nil {
		return
	}
	before := r.workload.Status.Rollout
	r.revise(ctx, r.keepSpecs)
	r.announceUpdate(before)
}
