package operator

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

func TestEachTAsKeysGoInItsOwnList(t *testing.T) {
	p := policy{timing: wire.DefaultTiming, spec: v1alpha1.AttestationPolicySpec{ForbidLua: true, Devices: []v1alpha1.Device{
		{Node: "a", Fingerprint: "listed", LuaFingerprint: "listed-lua", Hardware: true}, {Node: "a", Fingerprint: "spare"}, {Node: "b", Fingerprint: "b", LuaFingerprint: "b-lua"},
	}}}
	user := v1alpha1.SecureNodeSpec{Lua: v1alpha1.LuaApproval{ApprovedFingerprint: "own-lua", HardwareFingerprint: "own-lua"}}
	want := defaultAdmission()
	want.Fingerprints, want.Hardware = []string{"listed", "spare"}, []string{"listed", "listed-lua", "own-lua"}
	want.Lua = wire.LuaAdmission{Fingerprints: []string{"listed-lua", "own-lua"}, Forbidden: true}
	if diff := cmp.Diff(want, p.admission("a", user)); diff != "" {
		t.Errorf("the admission (-want +got):\n%s", diff)
	}
	user.Revoked = true
	if got := p.admission("a", user); got.Lua.Fingerprints != nil {
		t.Errorf("a revoked node has %+v", got)
	}
}

func TestTheLargeTAsStatusIsNoBetterThanTheNodes(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		change func(*nodeFacts)
		want   string
	}{
		"both are attested":         {func(*nodeFacts) {}, "Attested, Attested Attested"},
		"the large one waits":       {func(f *nodeFacts) { f.report.Lua.State, f.admission.Lua.Fingerprints = wire.NodeWaiting, nil }, "Attested, Waiting Waiting"},
		"it has just been approved": {func(f *nodeFacts) { f.report.Lua.State = wire.NodeWaiting }, "Attested, Waiting Approved"},
		"it has just been revoked":  {func(f *nodeFacts) { f.admission.Lua.Revoked = true }, "Attested, Refused Revoked"},
		"it is overdue":             {func(f *nodeFacts) { f.report.Lua.State = wire.NodeStale }, "Attested, Stale Stale"},
		"the node is withdrawn":     {func(f *nodeFacts) { f.admission.Fingerprints = nil }, "Waiting, Waiting ApprovalWithdrawn"},
		"the verifier is silent":    {func(f *nodeFacts) { f.report.ValidUntil = now.Add(-time.Second) }, "Stale, Stale VerifierSilent"},
		"the report is gone":        {func(f *nodeFacts) { f.report = nil }, "Pending, Pending NoReport"},
	} {
		facts := nodeFacts{
			exists:    true,
			admission: wire.Admission{Node: "a", Fingerprints: []string{"small"}, Lua: wire.LuaAdmission{Fingerprints: []string{"large"}}},
			report: &wire.NodeReport{
				State: wire.NodeAttested, Fingerprint: "small", Backend: wire.OPTEE, ValidUntil: now.Add(time.Minute),
				Lua: &wire.NodeReport{State: wire.NodeAttested, Fingerprint: "large"},
			},
		}
		var node v1alpha1.SecureNode
		foldNode(&node, facts, now)
		test.change(&facts)
		foldNode(&node, facts, now)
		if got := fmt.Sprintf("%s, %s %s", node.Status.State, node.Status.Lua.State, node.Status.Lua.Reason); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
