package cluster

import (
	"os"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
)

func suspensionLosesNothing(r *rig) {
	f := r.newFlow("suspended")
	f.patch(f.object(), `{"spec": {"suspend": true}}`)
	for edge := range r.edges {
		f.awaitStopped(edge)
		f.advance(edge)
	}
	if rows := parse[row](r, f.reader.Stdout()); len(rows) != len(r.edges) {
		r.Fatalf("a suspended pipeline gave results: %+v", rows)
	}
	f.patch(f.object(), `{"spec": {"suspend": false}}`)
	f.tick(0, 1)
	f.expectNoLoss()
}

// awaitStopped waits until a node turns a new sender away, because it does not run the pipeline.
// The sender has a key of its own that no plan lists, so it can do no more than ask.
func (p *pipeline) awaitStopped(edge int) {
	p.Helper()
	if _, err := os.Stat(p.key("stranger")); err != nil {
		p.newClient("stranger", "--read", p.name)
	}
	p.await(p.edges[edge]+" has stopped "+p.name, func() error {
		_, err := p.try("", "tidelock", "send", p.name, "--to", p.address(p.edges[edge]), "--key", p.key("stranger"), "--timeout", "1s")
		return unless(err != nil && strings.Contains(err.Error(), "does not run the pipeline"), "%v", err)
	})
}

func instancesFollowLabels(r *rig) {
	f := r.newFlow("relabelled")
	r.label(r.edges[1], f.selector(), false)
	f.awaitRunning(1)
	f.awaitStopped(1)
	f.tick(0)

	r.label(r.edges[1], f.selector(), true)
	f.awaitRunning(2)
	f.outlastChange(1)
	f.tick(0, 1)
}

func revocationStopsOneNode(r *rig) {
	f := r.newFlow("revoked")
	r.follow("Revoke a node")
	if state := get[v1alpha1.SecureNode](r, "", r.edges[1]).Status.State; state != v1alpha1.NodeRefused {
		r.Fatalf("the revoked node is %s", state)
	}
	f.awaitStopped(1)
	f.advance(1)
	f.tick(0)
	for _, row := range parse[row](r, f.reader.Stdout()) {
		if row.Node == r.edges[1] && row.Start.Unix() > 0 {
			r.Fatalf("the revoked node gave %+v", row)
		}
	}

	r.follow("Take it back")
	f.awaitRunning(2)
	f.outlastChange(1)
	f.tick(0, 1)
}

func deletionWaitsForNoNode(r *rig) {
	offline := r.edges[1]
	stored := func() string { return r.lab("on", offline, "ls", "/var/lib/tidelock/instances") }
	stored() // which skips the step on another cluster
	old, kept := r.newFlow("deleted"), r.newFlow("kept")
	old.tick(0, 1)
	uid := string(old.object().UID)
	r.await("the node has the instance's state", func() error { return unless(strings.Contains(stored(), uid), "it has %q", stored()) })
	bootID := get[corev1.Node](r, "", offline).Status.NodeInfo.BootID

	r.lab("stop", offline)
	for _, m := range old.meters {
		m.Signal(syscall.SIGKILL)
	}
	kept.tick(0)
	kept.advance(1)
	old.remove()
	r.await("the instances are gone", func() error { return unless(len(old.instances()) == 0, "%v", old.instances()) })
	old.awaitStopped(0)

	r.lab("start", offline)
	if get[corev1.Node](r, "", offline).Status.NodeInfo.BootID == bootID {
		r.Fatal("the node was not off")
	}
	// The power cut closed no connection, and left no time for a last checkpoint.
	kept.tick(0, 1)
	kept.expectNoLoss()

	// Were anything left of the old pipeline, these rows would be late, or its results would come too.
	clean := r.newFlow("deleted")
	clean.tick(0, 1)
	clean.expectNoLoss()
	r.await("the node has dropped the old state", func() error { return unless(!strings.Contains(stored(), uid), "it has %q", stored()) })
}
