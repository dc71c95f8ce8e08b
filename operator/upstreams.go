package operator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// nobody is the node of a sender that stands in for instances that a source should have and has not, and the UID of a pipeline
// that it cannot read. That sender never sends, so no window closes without them, unless by an idle time-out that makes it Partial.
const nobody = "(none)"

// An upstream is a pipeline that some edition reads.
type upstream struct {
	uid       string
	instances []*v1alpha1.PipelineInstance
	// whole is false if it has no instance, or none for some partition.
	whole bool
}

func (r *pipelineRollout) findUpstreams(ctx context.Context) error {
	r.upstreams = map[string]*upstream{}
	editions := map[*edition]bool{r.newest: true}
	for _, t := range r.targets {
		editions[t.edition] = true
	}
	for e := range editions {
		for _, name := range e.spec.Reads() {
			r.upstreams[name] = &upstream{uid: nobody}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.upstreams)) {
		p, u := r.neighbours[name], r.upstreams[name]
		if p == nil {
			continue
		}
		_, refused, err := r.inletsOf(ctx, p)
		if err != nil {
			return err
		}
		if wanted, full := refused[r.workload.Name]; full {
			r.note(stall{"TooManyOutlets", fmt.Errorf("pipeline %s can seal for %d sources of instances in all, and has no room for the %d of this one: set placement.workers, or select fewer nodes",
				name, wire.MaxOutlets, wanted)})
		}
		if u.instances, err = r.placed(ctx, p); err != nil {
			return err
		}
		u.uid, u.whole = string(p.UID), isWhole(u.instances)
	}
	return nil
}

func isWhole(instances []*v1alpha1.PipelineInstance) bool {
	workers := map[v1alpha1.Worker]bool{}
	for _, instance := range instances {
		if instance.Spec.Worker.Of != instances[0].Spec.Worker.Of {
			return false
		}
		workers[instance.Spec.Worker] = true
	}
	return len(instances) > 0 && len(workers) >= int(instances[0].Spec.Worker.Of)
}

// linkedSources counts those that read a pipeline. Each always has a sender.
func linkedSources(manifest *wire.Manifest) (count int) {
	for _, source := range manifest.Sources {
		if source.Upstream != nil {
			count++
		}
	}
	return count
}

// upstreamSenders returns the senders of a manifest's pipeline sources, and sets its Upstreams.
// If they need more room than there is, it links none, so that no pipeline seals for a reader that cannot take it all.
func (r *pipelineRollout) upstreamSenders(manifest *wire.Manifest, room int) []wire.Sender {
	var senders, standIns []wire.Sender
	uids, unlinked := map[string]string{}, map[string]string{}
	for i, source := range manifest.Sources {
		if source.Upstream == nil {
			continue
		}
		u, standIn := r.upstreams[source.Upstream.Name], manifest.UpstreamSender(i, nobody, r.fleet.Public())
		if standIns = append(standIns, standIn); !u.whole {
			senders = append(senders, standIn)
		}
		for _, instance := range u.instances {
			senders = append(senders, manifest.UpstreamSender(i, instance.Spec.Node, r.fleet.Public()))
		}
		uids[source.Name], unlinked[source.Name] = u.uid, nobody
	}
	if len(senders) > room {
		r.note(stall{"TooManySenders", fmt.Errorf("the pipelines that this one reads have %d instances, and it has room for %d of its %d senders: sum them up in two stages, each over fewer nodes",
			len(senders), room, wire.MaxSenders)})
		senders, uids = standIns, unlinked
	}
	if len(uids) > 0 {
		manifest.Upstreams = uids
	}
	return senders
}

// A linkSummary says how far the pipelines that one reads have got with sealing for it.
type linkSummary struct {
	statuses []v1alpha1.LinkStatus
	// awaited says what keeps the pipeline from being Ready, and offline which nodes do not, since they are away.
	awaited, offline string
}

func (r *pipelineRollout) summariseLinks(now time.Time) (s linkSummary) {
	if r.newest == nil {
		return s
	}
	for _, name := range r.newest.spec.Reads() {
		u := cmp.Or(r.upstreams[name], &upstream{uid: nobody})
		addresses, uncertified := r.addressesFor(name, u.uid, now)
		status := v1alpha1.LinkStatus{Pipeline: name, Nodes: int32(len(u.instances))}
		var offline, lagging []string
		for _, instance := range u.instances {
			switch node := instance.Spec.Node; {
			case !r.reachable(node, now):
				if offline = append(offline, node); len(offline) <= v1alpha1.MaxOfflineNodes {
					status.OfflineNodes = append(status.OfflineNodes, node)
				}
			case len(uncertified) > 0 || !r.sealsFor(instance, addresses):
				lagging = append(lagging, node)
			case len(addresses) > 0:
				status.Linked++
			}
		}
		status.Offline = int32(len(offline))
		s.statuses = append(s.statuses, status)
		if len(offline) > 0 {
			s.offline += fmt.Sprintf(" Pipeline %s, which it reads, is offline on %s.", name, some(offline))
		}
		switch {
		case s.awaited != "" || len(r.targets) == 0:
		case len(uncertified) > 0:
			s.awaited = fmt.Sprintf("Pipeline %s cannot seal for this one until its key is certified on %s.", name, some(uncertified))
		case !u.whole:
			s.awaited = fmt.Sprintf("Pipeline %s, which this one reads, has too few nodes: see its status. No window closes without it.", name)
		case len(lagging) > 0:
			s.awaited = fmt.Sprintf("%d of %d reachable nodes of pipeline %s seal for this one. Waiting for %s.", status.Linked, status.Nodes-status.Offline, name, some(lagging))
		}
	}
	return s
}

// addressesFor returns what an upstream must seal for, and the nodes whose addresses cannot be known yet.
// Of those, one that is offline is waited for only if it is a worker, whose rows no other gets.
func (r *pipelineRollout) addressesFor(name, uid string, now time.Time) (addresses []wire.ID, uncertified []string) {
	for _, t := range r.targets {
		if !slices.Contains(t.edition.spec.Reads(), name) {
			continue
		}
		inlets := r.inletsTo(uid, t.Instance)
		if len(inlets) == 0 || inlets[0].certified == nil || !t.recorded() || int64(inlets[0].plan.Epoch) != t.instance.Spec.Epoch {
			if t.worker.Of > 0 || r.reachable(t.Node, now) {
				uncertified = append(uncertified, t.Node)
			}
			continue
		}
		for _, in := range inlets {
			addresses = append(addresses, in.plan.Address(in.source, in.certified.key))
		}
	}
	return addresses, uncertified
}

// sealsFor reports whether an instance has proved to run a plan with these outlets, or will have it when it is resumed.
func (b *buckets) sealsFor(instance *v1alpha1.PipelineInstance, addresses []wire.ID) bool {
	key := bus.InstanceKey(identity(instance))
	published, report := b.plans.Get(key), b.instanceReports.Get(key)
	if published == nil || slices.ContainsFunc(addresses, func(a wire.ID) bool { return !slices.Contains(published.outlets, a) }) {
		return false
	}
	return instance.Spec.Suspended || report != nil && int64(report.Revision) >= published.revision
}
