package operator

import (
	"context"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
)

// A relayRollout is a rollout that gives every node the same plan and the same access list, all at once.
type relayRollout struct {
	*rollout[*v1alpha1.StreamRelay]
	// spec is in force, and newest is its edition. If none is, all three are nil, and there is no target.
	spec   *v1alpha1.StreamRelaySpec
	newest *edition
	access *accessList
}

// gatherRelay works out, from the cache, what each node should run.
func (c *centre) gatherRelay(ctx context.Context, relay *v1alpha1.StreamRelay) (pass, error) {
	common, policy, err := newRollout(ctx, c, relay, relay.Spec.Suspend)
	if err != nil {
		return nil, err
	}
	r := &relayRollout{rollout: common}
	r.spec, r.newest, err = relayInForce(relay)
	if r.note(err); r.newest == nil {
		return r, nil
	}
	if err := r.place(ctx, r.spec.NodeSelector(), policy); err != nil {
		return nil, err
	}
	holders, err := r.holdersFor(ctx, relay)
	if err != nil {
		return nil, err
	}
	r.access = newAccessList(accessTo(r.newest, holders))
	manifest := r.access.Manifest(r.newest.compiled.Manifest)
	manifest.Suspended = r.suspended
	// Stored instances hold this digest, so a release that computed it otherwise would give each a new revision.
	everywhere := content{manifest: &manifest, access: r.access, digest: digestOf(r.newest.programDigest, manifest, r.access.List.Root())}
	for _, t := range r.targets {
		t.edition, t.content = r.newest, everywhere
	}
	return r, nil
}

// relayInForce returns a copy of the relay's spec if it compiles, or else why not and the last one that did, if any.
// If that was another release's and does not compile in this one, none is: no removal could reach its plans, and a relay that stops loses no state.
func relayInForce(relay *v1alpha1.StreamRelay) (*v1alpha1.StreamRelaySpec, *edition, error) {
	compiled, err := plan.CompileRelay(relay.Namespace, relay.Name, &relay.Spec)
	if err == nil {
		return relay.Spec.DeepCopy(), newEdition(compiled), nil
	}
	last, invalid := relay.Status.LastCompiledSpec.DeepCopy(), stall{"InvalidSpec", err}
	if last != nil {
		if compiled, err := plan.CompileRelay(relay.Namespace, relay.Name, last); err == nil {
			return last, newEdition(compiled), invalid
		}
	}
	return nil, nil, invalid
}

func accessTo(relay *edition, holders []holder) *plan.Access {
	clients := make([]plan.Client, len(holders))
	for i, h := range holders {
		clients[i] = plan.Client{Name: h.Name, Key: h.key, Spec: &h.Spec}
	}
	return plan.AccessTo(&relay.compiled.Manifest, clients)
}

// refusals are by client.
func refusals(access *plan.Access) map[string]stall {
	refused := make(map[string]stall, len(access.Refused))
	for name, fault := range access.Refused {
		refused[name] = stall{fault.Reason, fault}
	}
	return refused
}

func (r *relayRollout) steps() []func(context.Context) {
	return []func(context.Context){r.retire, func(ctx context.Context) { r.revise(ctx, r.keepSpec) }, r.publish}
}

func (r *relayRollout) keepSpec(relay *v1alpha1.StreamRelay) {
	relay.Status.LastCompiledSpec = r.spec.DeepCopy()
}

// describe is stored with the conditions, and not with a reserved revision: beside the last pass's Ready, its counts would say that a removal is done.
func (r *relayRollout) describe(status *v1alpha1.StreamRelayStatus) {
	if r.newest == nil {
		status.Clients, status.Grants, status.RevokeWithin = 0, 0, ""
		return
	}
	status.Clients, status.Grants = int32(r.access.Clients), int32(len(r.access.List.Grants))
	status.RevokeWithin = v1alpha1.Duration(plan.FormatDuration(r.timing.For(&r.newest.compiled.Manifest).CertificateLifetime))
}

func (r *relayRollout) show(ctx context.Context) (time.Duration, error) {
	now, before := time.Now(), *r.workload.Status.DeepCopy()
	s := r.summarise(now)
	r.keepSpec(r.workload)
	r.describe(&r.workload.Status)
	r.sumUp(s, r.readiness(s.readiness()))
	_, again, err := r.store(ctx, before.Progress, compare(before, r.workload.Status, relayHeadline), now)
	return again, err
}

func relayHeadline(s v1alpha1.StreamRelayStatus) [8]any {
	return [...]any{gist(s.Progress), s.Verdict, s.Trust, s.Instances, openHeadline(s.Open), s.Clients, s.Grants, s.RevokeWithin}
}
