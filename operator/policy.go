package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// A policy is the AttestationPolicy in force. Its spec is the cache's own, and must not be changed.
type policy struct {
	spec   v1alpha1.AttestationPolicySpec
	timing wire.Timing
}

func (c *centre) policy(ctx context.Context) (policy, error) {
	var object v1alpha1.AttestationPolicy
	err := c.client.Get(ctx, client.ObjectKey{Name: v1alpha1.PolicyName}, &object, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return policy{}, fmt.Errorf("reading the AttestationPolicy: %w", err)
	}
	p := policy{object.Spec, wire.DefaultTiming}
	return p, errors.Join(
		parsePeriod(p.spec.AttestEvery, &p.timing.AttestEvery),
		parsePeriod(p.spec.QuietAfter, &p.timing.QuietAfter),
		parsePeriod(p.spec.CertificateLifetime, &p.timing.CertificateLifetime),
	)
}

func parsePeriod(period v1alpha1.Period, into *time.Duration) error {
	if period == "" {
		return nil
	}
	text, scale := string(period), time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		text, scale = days+"h", 24
	}
	parsed, err := time.ParseDuration(text)
	if err != nil {
		return fmt.Errorf("reading the AttestationPolicy: %w", err)
	}
	*into = parsed * scale
	return nil
}

// admission is in sorted order, so that reordering the policy makes no node attest again.
func (p policy) admission(node string, user v1alpha1.SecureNodeSpec) wire.Admission {
	admission := wire.Admission{Node: node, Builds: set(p.spec.Builds), Measurements: set(p.spec.Measurements), Timing: p.timing}
	for _, backend := range p.spec.Backends {
		admission.Backends = append(admission.Backends, wire.Backend(backend))
	}
	if admission.Backends == nil {
		admission.Backends = []wire.Backend{wire.OPTEE, wire.Simulated}
	}
	slices.Sort(admission.Backends)

	admission.Lua = wire.LuaAdmission{Forbidden: p.spec.ForbidLua, Revoked: user.Lua.Revoked}
	if admission.Revoked = user.Revoked; user.Revoked {
		return admission
	}
	admission.Fingerprints, admission.Hardware = []string{user.ApprovedFingerprint}, []string{user.HardwareFingerprint, user.Lua.HardwareFingerprint}
	admission.AttestationKeys, admission.Lua.Fingerprints = []string{user.AttestationKey}, []string{user.Lua.ApprovedFingerprint}
	for _, device := range p.spec.Devices {
		if device.Node != node {
			continue
		}
		admission.Fingerprints = append(admission.Fingerprints, device.Fingerprint)
		admission.Lua.Fingerprints = append(admission.Lua.Fingerprints, device.LuaFingerprint)
		admission.AttestationKeys = append(admission.AttestationKeys, device.AttestationKey)
		if device.Hardware {
			admission.Hardware = append(admission.Hardware, device.Fingerprint, device.LuaFingerprint)
		}
	}
	admission.Fingerprints, admission.Hardware, admission.AttestationKeys = set(admission.Fingerprints), set(admission.Hardware), set(admission.AttestationKeys)
	admission.Lua.Fingerprints = set(admission.Lua.Fingerprints)
	return admission
}

// set returns the values that are not empty, in order and once each. With none it is nil, as in a decoded admission.
func set(values []string) []string {
	sorted := slices.DeleteFunc(slices.Sorted(slices.Values(values)), func(value string) bool { return value == "" })
	if len(sorted) == 0 {
		return nil
	}
	return slices.Compact(sorted)
}

// A policyReconciler acknowledges the policy. The API server has validated it, and the other reconcilers apply it.
type policyReconciler struct{ *centre }

func (r policyReconciler) register(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.AttestationPolicy{}).WithOptions(workers(1)).Complete(r)
}

func (r policyReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var object v1alpha1.AttestationPolicy
	if err := r.client.Get(ctx, req.NamespacedName, &object); err != nil {
		return outcome(0, client.IgnoreNotFound(err))
	}
	if object.Status.ObservedGeneration == object.Generation {
		return outcome(0, nil)
	}
	ready("InForce", "The policy holds for every node.").applyTo(&object.Status.Progress, object.Generation)
	return outcome(0, client.IgnoreNotFound(r.writeStatus(ctx, &object)))
}
