package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// chooseWorkers keeps one target for each partition. A node holds on to its own for as long as it is selected and
// approved, online or not: it has the partition's open windows, and no other node can get them.
func (r *pipelineRollout) chooseWorkers(ctx context.Context) error {
	count := r.spec.Workers()
	if count == 0 {
		return nil
	}
	chosen := make([]*target, count)
	var others []*target
	for _, t := range r.targets {
		if i := t.instance; i != nil && i.Spec.Worker.Of > 0 && int(i.Spec.Worker.Partition) < count && chosen[i.Spec.Worker.Partition] == nil {
			chosen[i.Spec.Worker.Partition] = t
		} else {
			others = append(others, t)
		}
	}
	if len(others) > 0 && slices.Contains(chosen, nil) {
		// A cache that had yet to see the last choice would give its partition away again.
		if err := errors.Join(r.confirmCache(ctx), r.rank(ctx, others)); err != nil {
			return err
		}
	}
	r.targets = nil
	for partition, t := range chosen {
		if t == nil && len(others) > 0 {
			t, others = others[0], others[1:]
		}
		if t != nil {
			t.worker, r.targets = v1alpha1.Worker{Partition: int32(partition), Of: int32(count)}, append(r.targets, t)
		}
	}
	slices.SortFunc(r.targets, func(a, b *target) int { return cmp.Compare(a.Node, b.Node) })
	if short, lacks := r.shortage(); lacks {
		r.note(short)
	}
	return nil
}

// rank puts first the nodes that can start at once, then those with the fewest stages of this chain, then those with the least to do.
func (r *pipelineRollout) rank(ctx context.Context, candidates []*target) error {
	now, chain := time.Now(), r.neighbours.chain(r.workload.Name, r.spec)
	costs := map[*target][]int{}
	for _, t := range candidates {
		instances, err := r.instancesOn(ctx, t.Node)
		if err != nil {
			return err
		}
		var unfit, stages, load int
		for i := range instances {
			if uid := instances[i].Spec.PipelineUID; uid != t.UID {
				if load++; chain[uid] {
					stages++
				}
			}
		}
		if load >= wire.MaxInstances {
			unfit = 2
		} else if !r.reachable(t.Node, now) || r.lacksItsTA(t.Node) {
			unfit = 1
		}
		costs[t] = []int{unfit, stages, load}
	}
	slices.SortStableFunc(candidates, func(a, b *target) int { return slices.Compare(costs[a], costs[b]) })
	return nil
}

// lacksItsTA reports whether the pipeline has Lua steps, and the node no accepted TA for them.
func (r *pipelineRollout) lacksItsTA(node string) bool {
	if r.newest == nil || r.newest.compiled.Program.Flavour() != wire.Lua {
		return false
	}
	report := r.nodeReports.Get(bus.NodeKey(node))
	return report == nil || report.Lua == nil || report.Lua.State != wire.NodeAttested
}

// shortage says so if some partition has no node.
func (r *pipelineRollout) shortage() (_ wait, lacks bool) {
	if r.spec == nil || len(r.targets) >= r.spec.Workers() {
		return wait{}, false
	}
	return wait{"TooFewNodes", fmt.Errorf("placement.workers is %d, and the nodes that are selected and approved are %d: the rows of the other partitions reach nobody",
		r.spec.Workers(), len(r.targets))}, true
}

// sharing covers all that decides which worker gets a row.
func (e *edition) sharing() string {
	var keys []any
	for _, source := range e.compiled.Manifest.Sources {
		if link := source.Upstream; link != nil && link.Workers > 0 {
			by := slices.DeleteFunc(slices.Clone(source.Fields), func(f wire.Field) bool { return len(link.By) > 0 && !slices.Contains(link.By, f.Name) })
			keys = append(keys, link, by)
		}
	}
	return digestOf(keys)
}
