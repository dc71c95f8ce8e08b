package operator

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// The bounds of status.earlierSpecs. A status too large to store would keep a removed reader in every plan.
const (
	maxEarlierSpecs      = 8
	maxEarlierSpecsBytes = 512 << 10
)

// An edition is one spec, compiled. Specs that compile to the same plan are one edition.
type edition struct {
	compiled *plan.Compiled
	// spec is nil for a relay. upstreams are the outputs of the pipelines that it reads.
	spec      *v1alpha1.StreamPipelineSpec
	upstreams []v1alpha1.PipelineOutput
	// programDigest and digest cover the computation, and that with the manifest.
	programDigest, digest string
	// key is the specDigest of the edition's instances. It is the digest, except for instances that
	// release 0.1 made, which have none, and those whose spec another release compiled differently.
	key string
}

func newEdition(compiled *plan.Compiled) *edition {
	program := wire.Digest(sha256.Sum256(compiled.Program.Encode())).String()
	digest := digestOf(program, compiled.Manifest)
	return &edition{compiled: compiled, programDigest: program, digest: digest, key: digest}
}

// editionOf returns nil for a spec that does not compile, and why.
func editionOf(p *v1alpha1.StreamPipeline, spec *v1alpha1.StreamPipelineSpec, upstreams []v1alpha1.PipelineOutput) (*edition, error) {
	compiled, err := plan.CompileOver(p.Namespace, p.Name, spec, upstreams)
	if err != nil {
		return nil, err
	}
	e := newEdition(compiled)
	e.spec, e.upstreams = spec, upstreams
	return e, nil
}

// lastEdition returns nil if no spec has compiled yet, or another release's does not compile in this one.
func lastEdition(p *v1alpha1.StreamPipeline) *edition {
	if p.Status.LastCompiledSpec == nil {
		return nil
	}
	last, _ := editionOf(p, p.Status.LastCompiledSpec, p.Status.UpstreamOutputs)
	return last
}

// inForce returns the pipeline's spec if it compiles, or else why not and the last one that did, if any.
func inForce(p *v1alpha1.StreamPipeline, others neighbours) (*edition, error) {
	upstreams, err := others.outputsFor(p)
	if err != nil {
		return lastEdition(p), err
	}
	newest, err := editionOf(p, &p.Spec, upstreams)
	if err == nil {
		return newest, nil
	}
	last := lastEdition(p)
	if last != nil && settings(*last.spec) == settings(p.Spec) {
		return last, stall{"UpstreamChanged", fmt.Errorf("a pipeline that this one reads has changed, and no longer fits: %w", err)}
	}
	return last, stall{"InvalidSpec", err}
}

// settings is all of a spec whose change lifts a halt.
func settings(spec v1alpha1.StreamPipelineSpec) string {
	spec.Suspend, spec.ReadBy = false, nil
	return digestOf(spec)
}

// recall works out whether a rolling update is under way, and which edition each instance holds.
func (r *pipelineRollout) recall() {
	stored := &r.workload.Status
	r.update, r.base = nil, r.newest
	for _, t := range r.targets {
		t.holds, t.edition = r.newest, r.newest
	}
	if r.spec.Rollout == nil {
		return
	}
	last := cmp.Or(lastEdition(r.workload), r.newest)
	switch r.update = stored.Rollout.DeepCopy(); {
	case last.digest != r.newest.digest:
		from := cmp.Or(r.update, &v1alpha1.RolloutStatus{From: last.digest}).From
		r.update = &v1alpha1.RolloutStatus{From: from, FirstRevision: stored.Revision + 1}
	case r.update == nil:
		return
	case settings(*last.spec) != settings(*r.spec):
		r.update.Halted = ""
	}

	known := map[string]*edition{r.newest.key: r.newest}
	find := func(key string) *edition {
		if known[key] == nil {
			found := last // as StreamPipelineStatus.SpecOf has it
			if i := slices.IndexFunc(stored.EarlierSpecs, func(e v1alpha1.EarlierSpec) bool { return e.Digest == key }); i >= 0 {
				found, _ = editionOf(r.workload, stored.EarlierSpecs[i].Spec.DeepCopy(), stored.EarlierSpecs[i].UpstreamOutputs)
			}
			// One that no longer compiles could not lose a reader, so its instances go ahead.
			// So do workers that share the rows in another way, or some rows would reach two of them, and some none.
			if known[key] = r.newest; found != nil && found.digest != r.newest.digest && found.sharing() == r.newest.sharing() {
				earlier := *found
				earlier.key, known[key] = key, &earlier
			}
		}
		return known[key]
	}
	r.base = find(r.update.From)
	for _, t := range r.targets {
		if t.holds = r.base; t.instance != nil {
			t.holds = find(t.instance.Spec.SpecDigest)
		}
		t.edition = t.holds
	}
}

// earlierSpecs keeps what an instance holds until the next pass has seen that it took another.
func (r *pipelineRollout) earlierSpecs() (specs []v1alpha1.EarlierSpec) {
	if r.update == nil {
		return nil
	}
	needed := map[string]*edition{r.base.key: r.base}
	for _, t := range r.targets {
		needed[t.holds.key] = t.holds
	}
	delete(needed, r.newest.key)
	for _, key := range slices.Sorted(maps.Keys(needed)) {
		specs = append(specs, v1alpha1.EarlierSpec{Digest: key, Spec: *needed[key].spec.DeepCopy(), UpstreamOutputs: needed[key].upstreams})
	}
	return specs
}

func checkEarlierSpecs(specs []v1alpha1.EarlierSpec) error {
	text, err := json.Marshal(specs)
	if err == nil && (len(specs) > maxEarlierSpecs || len(text) > maxEarlierSpecsBytes) {
		return stall{"TooManySpecs", errors.New("unfinished rollouts have left the nodes on too many specs to take another: " +
			"go back to one of status.earlierSpecs, or remove spec.rollout to change all nodes at once")}
	}
	return err
}
