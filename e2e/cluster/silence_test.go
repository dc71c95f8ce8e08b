package cluster

import (
	"errors"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/e2e/browser"
)

const (
	quietAfter = "6s"
	// silenceLimit leaves a busy machine much room, and is yet below the default quietAfter.
	silenceLimit = 28 * time.Second
	// noAgent is a node's label, which the suite's values make the agent avoid.
	noAgent = "e2e.tidelock.dev/no-agent"
)

// A switchable part can be stopped, which returns once it has, and started.
type switchable struct{ stop, start func() }

func silenceShows(r *rig) {
	f, page := r.newFlow("silent"), r.openPage()
	green := func() error { return errors.Join(r.statusIsGreen(), r.pageIsGreen(page)) }
	r.await("status and the page are green", green)
	sender := switchable{func() { f.meters[0].Signal(syscall.SIGSTOP) }, func() { f.meters[0].Signal(syscall.SIGCONT) }}
	for _, part := range []struct {
		name, reason string
		switchable
		// other is the verdict of the other node's instance meanwhile.
		other v1alpha1.Verdict
	}{
		{"the agent", "NodeQuiet", r.agentSwitch(r.edges[0]), v1alpha1.VerdictVerified},
		{"a sender", "SenderQuiet", sender, v1alpha1.VerdictVerified},
		{"the verifier", "VerifierSilent", r.centreSwitch("deployment", "verifier"), v1alpha1.VerdictStale},
		{"the operator", "StatusExpired", r.centreSwitch("deployment", "operator"), v1alpha1.VerdictStale},
		{"the gate", "Stale", r.centreSwitch("deployment", "gate"), v1alpha1.VerdictStale},
		{"NATS", "Stale", r.centreSwitch("statefulset", "nats"), v1alpha1.VerdictStale},
	} {
		part.stop()
		shown := r.await("it shows that "+part.name+" has stopped", func() error { return r.showsStale(page, part.other) })
		if shown > silenceLimit {
			r.Errorf("it took %v to show that %s had stopped, with a quietAfter of %s", shown, part.name, quietAfter)
		}
		r.shows([]string{"tidelock", "status"}, part.reason)
		minute := f.advance(0)
		part.start()
		recovered := r.await("status and the page are green again", green)
		f.expect(0, minute)
		r.Logf("%s: not green after %v, and green again after %v", part.name, shown, recovered)
	}
	f.expectNoLoss()
}

// showsStale complains unless status and the page have the first edge node's instance as Stale, and the second's as other.
func (r *rig) showsStale(page *browser.Page, other v1alpha1.Verdict) error {
	status, failed := r.status()
	verdicts := map[string]v1alpha1.Verdict{}
	for _, instance := range status.Instances {
		verdicts[instance.Node] = instance.Verdict
	}
	fleet := page.Fleet()
	green := func(edge int) bool { return slices.Contains(fleet.GreenNodes, r.edges[edge]) }
	return errors.Join(
		unless(failed != nil && verdicts[r.edges[0]] == v1alpha1.VerdictStale && verdicts[r.edges[1]] == other, "status shows %v", verdicts),
		unless(!fleet.Green && !green(0) && green(1) == (other == v1alpha1.VerdictVerified), "the page shows %+v", fleet))
}

func (r *rig) agentSwitch(node string) switchable {
	return switchable{func() {
		r.label(node, noAgent, true)
		r.awaitNoPod("agent", node)
	}, func() { r.label(node, noAgent, false) }}
}

func (r *rig) centreSwitch(kind, component string) switchable {
	scale := func(replicas string) {
		r.run("kubectl", "-n", system, "scale", kind+"/tidelock-"+component, "--replicas", replicas)
	}
	return switchable{func() {
		scale("0")
		r.awaitNoPod(component, r.centre)
	}, func() { scale("1") }}
}

func (r *rig) awaitNoPod(component, node string) {
	r.await("the "+component+" has left "+node, func() error {
		return unless(!slices.ContainsFunc(r.pods(component), func(pod corev1.Pod) bool { return pod.Spec.NodeName == node }), "its pod is there")
	})
}
