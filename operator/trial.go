package operator

import (
	"fmt"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// A trial times the nodes that a rolling update has changed. It is in memory only: a new leader starts
// the clocks again, so the time for which nobody watched counts neither for a node nor against it.
type trial struct {
	// of names the rollout and its settings.
	of string
	// halted holds a halt until the status does.
	halted string
	nodes  map[string]*probation
}

type probation struct {
	revision                   int64
	waitingSince, runningSince time.Time
	passed                     bool
}

// A standing is how an instance fares with the newest spec.
type standing int

const (
	away     standing = iota // its node is offline, and has shown nothing either way
	changing                 // it has yet to run for minReady
	passed
	failed
)

// A sighting is what the verifier says of one instance now.
type sighting struct {
	// reachable and offline are both false if the verifier is silent.
	reachable, offline bool
	// report is nil if there is none, or if it has run out, which sets expired.
	report  *wire.InstanceReport
	expired bool
}

// specRevision is the first revision by which an instance can prove that it runs its spec.
func specRevision(instance *v1alpha1.PipelineInstance) int64 {
	return max(instance.Spec.SpecRevision, instance.Spec.Epoch)
}

func (s sighting) proves(revision int64) bool {
	return s.report != nil && int64(s.report.Revision) >= revision
}

func (s sighting) quiet() bool { return s.report != nil && s.report.Reason == "NodeQuiet" }

// fault says what is wrong with the instance from this revision on, or nothing.
func (s sighting) fault(revision int64) string {
	const maxCauseBytes = maxMessageBytes / 2
	switch report := s.report; {
	case report == nil:
		return ""
	case report.State == wire.Incorrect && s.proves(revision):
		return clean(fmt.Sprintf("is Incorrect (%s: %s)", report.Reason, report.Message), maxCauseBytes)
	case report.Failure != nil && int64(report.Failure.Revision) >= revision:
		return clean(fmt.Sprintf("says that the instance fails (%s: %s)", report.Failure.Why(), report.Failure.Message), maxCauseBytes)
	}
	return ""
}

// judge gives the cause along with failed.
func (t *trial) judge(instance *v1alpha1.PipelineInstance, s sighting, pace plan.Pace, now time.Time) (_ standing, cause string) {
	revision, p := specRevision(instance), t.nodes[instance.Spec.Node]
	if p == nil || p.revision != revision {
		p = &probation{revision: revision, waitingSince: now}
		t.nodes[instance.Spec.Node] = p
	}
	if cause := s.fault(revision); cause != "" {
		return failed, cause
	}
	switch running := s.proves(revision) && !s.quiet(); {
	case p.passed:
	case s.offline:
		delete(t.nodes, instance.Spec.Node)
		return away, ""
	case !s.reachable || s.expired: // the verifier's silence must not free this node's place for the next
		delete(t.nodes, instance.Spec.Node)
	case !running && now.Sub(p.waitingSince) >= pace.ProgressDeadline:
		return failed, fmt.Sprintf("has not proved within %v that it runs revision %d (ProgressDeadlineExceeded)", pace.ProgressDeadline, revision)
	case !running:
		p.runningSince = time.Time{}
	default:
		if p.runningSince.IsZero() {
			p.runningSince = now
		}
		p.passed = now.Sub(p.runningSince) >= pace.MinReady
	}
	if p.passed {
		return passed, ""
	}
	return changing, ""
}
