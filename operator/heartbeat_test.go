package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

func (r *rig) awaitFleet(want string) (f *v1alpha1.FleetStatus) {
	r.Helper()
	r.eventually("the FleetStatus", want, func() any {
		f = get[v1alpha1.FleetStatus](r, v1alpha1.FleetStatusName)
		return kstatus(f.Generation, f.Status.Progress)
	})
	if vouches := f.Status.ValidUntil != nil; vouches != strings.HasPrefix(want, "Ready") {
		r.Fatalf("a FleetStatus that is %s is valid until %v", want, f.Status.ValidUntil)
	}
	return f
}

// forbid takes a resource out of the operator's rights, until the test ends or allow is called.
func (r *rig) forbid(resource string) (allow func()) {
	role := get[rbacv1.ClusterRole](r, operatorName)
	whole := role.DeepCopy()
	for i := range role.Rules {
		role.Rules[i].Resources = slices.DeleteFunc(role.Rules[i].Resources, func(name string) bool { return name == resource })
	}
	r.must(cluster.Client.Update(r.Context(), role))
	ctx := context.WithoutCancel(r.Context())
	allow = func() {
		whole.ResourceVersion = ""
		r.must(cluster.Client.Update(ctx, whole))
	}
	r.Cleanup(allow)
	return allow
}

func (r *rig) awaitMetrics(lines ...string) {
	r.Helper()
	r.eventually("the metrics that are missing", "[]", func() any {
		families, err := metrics.Registry.Gather()
		r.must(err)
		var text strings.Builder
		for _, family := range families {
			_, err := expfmt.MetricFamilyToText(&text, family)
			r.must(err)
		}
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.Contains(text.String(), "\n"+line) })
	})
}

func TestTheHeartbeatVouchesOnlyForCurrentStatuses(t *testing.T) {
	r := newRig(t)
	r.addPolicy(v1alpha1.AttestationPolicySpec{QuietAfter: "4s"})
	pipeline, plans := verified(r, "a")
	first := r.awaitFleet("Ready Current").Status
	if length := first.ValidUntil.Sub(first.UpdatedAt.Time); length != 4*time.Second {
		t.Errorf("the heartbeat is valid for %v", length)
	}
	r.eventually("the next beat", "true", func() any { return r.awaitFleet("Ready Current").Status.ValidUntil.After(first.ValidUntil.Time) })
	r.awaitMetrics(`tidelock_nodes{state="Attested",trust="simulated"} 1`, `tidelock_instances{pipeline="default/climate",verdict="Verified"} 1`,
		`tidelock_instances{pipeline="default/climate",verdict="Incorrect"} 0`, `tidelock_pipeline_ready{pipeline="default/climate"} 1`,
		`tidelock_status_writes_total{kind="PipelineInstance"}`, "tidelock_statuses_current 1")

	// A new leader finds a good status that has turned false, and cannot write it.
	r.stop()
	allow := r.forbid("pipelineinstances/status")
	r.reportInstance(instanceReport(plans[0], wire.Incorrect))
	r.start().awaitFleet("Reconciling WritesFailing")
	r.awaitVerdict(pipeline, "a", "Verified Verified")
	r.awaitMetrics("tidelock_statuses_current 0")
	r.eventually("a warning", "true", func() any { return r.hasEvent(v1alpha1.FleetStatusName, "Warning", "WritesFailing") })

	allow()
	r.awaitFleet("Ready Current")
	if verdict := r.instance(pipeline, "a").Status.Verdict; verdict != v1alpha1.VerdictIncorrect {
		t.Errorf("the heartbeat vouches for the verdict %s", verdict)
	}
	r.delete(r.awaitFleet("Ready Current"))
	r.awaitFleet("Ready Current")
}

func TestWhatLooksTooGood(t *testing.T) {
	r := newRig(t)
	pipeline, plans := verified(r, "a", "b")
	r.awaitNode("a", "Ready Attested, Attested")
	r.awaitNode("b", "Ready Attested, Attested")
	r.stop()
	c := &centre{client: cluster.Client, buckets: r.byHand().buckets}
	await := func(after time.Duration, want string) {
		t.Helper()
		r.eventually("what looks too good", want, func() any {
			s, err := c.takeCensus(t.Context())
			r.must(err)
			var names []string
			for _, name := range s.tooGood(c.buckets, time.Now().Add(after)) {
				names = append(names, name[:min(len(name), len("PipelineInstance climate-a"))])
			}
			slices.Sort(names)
			return strings.Join(names, ", ")
		})
	}
	await(0, "")
	await(2*time.Hour, "PipelineInstance climate-a, PipelineInstance climate-b, SecureNode a, SecureNode b, StreamPipeline climate")

	r.patch(r.instance(pipeline, "a"), `{"spec":{"revision":50,"epoch":50}}`) // a rollout is no backlog
	r.patch(get[v1alpha1.SecureNode](r, "b"), `{"spec":{"revoked":true}}`)
	await(0, "SecureNode b")
	r.reportInstance(instanceReport(plans[1], wire.Partial))
	await(0, "PipelineInstance climate-b, SecureNode b, StreamPipeline climate")
}

func TestHowLongAStatusMayLookTooGood(t *testing.T) {
	// Each step is a census, a second after the last: how many statuses look too good, and how often they have been written.
	type step struct{ count, writes int }
	var flapping []step
	for i := range 15 {
		flapping = append(flapping, step{min(i, 1), i})
	}
	for name, test := range map[string]struct {
		steps []step
		want  string // + for a heartbeat that vouches
	}{
		"a new leader first writes all that it finds": {[]step{{2, 0}, {1, 0}, {0, 0}}, "--+"},
		"a few may wait for a third of quietAfter":    {append([]step{{0, 0}}, slices.Repeat([]step{{3, 0}}, 11)...), "+++++++++++-"},
		"a node that flaps greys nobody":              {flapping, "+++++++++++++++"},
		"a backlog counts from its start to its end":  {[]step{{0, 0}, {4000, 0}, {50, 0}, {0, 0}}, "+--+"},
	} {
		h, got := &heartbeat{centre: &centre{scribe: newScribe()}}, ""
		for second, step := range test.steps {
			tooGood := map[version]string{}
			for i := range step.count {
				tooGood[version{types.UID(fmt.Sprint(i)), fmt.Sprint(step.writes)}] = "some status"
			}
			state := h.judge(tooGood, wire.DefaultTiming, time.Unix(1e9+int64(second), 0))
			got += map[string]string{"Current": "+", "Backlog": "-"}[state.reason]
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestStatusesLastLongerOnlyUnderAHeartbeat(t *testing.T) {
	r := newRig(t)
	r.addPolicy(v1alpha1.AttestationPolicySpec{QuietAfter: "1s"})
	for i := range 60 {
		r.addNode(fmt.Sprint("idle-", i))
	}
	allow := r.forbid("fleetstatuses/status")
	verified(r, "a", "b", "c")
	longest := func() (length time.Duration) {
		for _, name := range []string{"a", "b", "c"} {
			status := r.awaitNode(name, "Ready Attested, Attested").Status
			length = max(length, status.ValidUntil.Sub(status.UpdatedAt.Time))
		}
		return length
	}
	first := r.awaitNode("a", "Ready Attested, Attested").Status.UpdatedAt
	r.eventually("a renewal", "true", func() any { return get[v1alpha1.SecureNode](r, "a").Status.UpdatedAt.After(first.Time) })
	if length := longest(); length != 5*time.Second {
		t.Errorf("with no heartbeat a status is valid for %v", length)
	}
	allow()
	r.eventually("a longer validity", "true", func() any { return longest() > 5*time.Second })
}

func TestALargeFleetIsRenewedEvenly(t *testing.T) {
	const objects, hour = 4000, 3600
	p, statuses, due := newScribe().fleetPacer, make([]v1alpha1.Validity, objects), map[int64][]int{}
	p.covered.Store(objects)
	for i := range objects {
		due[0] = append(due[0], i) // as a herd
	}
	var writes [hour / 60]int
	for second := range int64(hour) {
		now := time.Unix(1e9+second, 0)
		for _, i := range due[second] {
			if second > 0 && statuses[i].Expired(now.Add(wire.DefaultTiming.QuietAfter-time.Second)) {
				t.Fatalf("at %d s a status is about to lapse", second)
			}
			write, again := p.stamp(types.UID(digestOf(i)), &statuses[i], noChange, true, wire.DefaultTiming, now)
			if write && second > 0 {
				writes[second/60]++
			}
			if !statuses[i].Expired(now.Add(25 * time.Minute)) {
				t.Fatalf("a status would outlast the operator until %v", statuses[i].ValidUntil)
			}
			next := second + 1 + int64(again/time.Second)
			due[next] = append(due[next], i)
		}
	}
	if most, least := slices.Max(writes[:]), slices.Min(writes[2:]); most > 4*60 || least < 2*60 {
		t.Errorf("want about 180 renewals in each minute, and got %v", writes)
	}
}
