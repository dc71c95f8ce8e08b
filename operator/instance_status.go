package operator

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

func suspendedMessage(workload string) string {
	if _, isRelay := v1alpha1.RelayOf(workload); isRelay {
		return "The relay is suspended: its nodes pass no message on."
	}
	return "The pipeline is suspended: its nodes keep their open windows, and its senders wait."
}

// foldInstance sets an instance's status. With no report, the last counts and findings stay.
func foldInstance(instance *v1alpha1.PipelineInstance, report *wire.InstanceReport, reachable bool, now time.Time) {
	spec, status := instance.Spec, &instance.Status
	status.RunningRevision, status.Peer = 0, v1alpha1.Peer{}
	if report != nil {
		status.RunningRevision = int64(report.Revision)
		status.Trust, status.Unsealed = trustOf(report.Trust), report.Unsealed
		status.Results = v1alpha1.ResultCounts(report.Results)
		status.Rows, status.Publishers = v1alpha1.RowCounts(report.Rows), int32(report.Publishers)
		status.Frontier = timeOf(report.Frontier)
		status.Findings, status.Open = findingsOf(report.Findings), openOf(report.Open)
	}

	readiness := ready("Running", fmt.Sprintf("The node runs revision %d.", spec.Revision))
	switch {
	case spec.Suspended:
		readiness = ready(reasonSuspended, suspendedMessage(spec.Pipeline))
	case !reachable:
		readiness = reconciling("NodeUnreachable", fmt.Sprintf("Node %s is not Attested: see its SecureNode.", spec.Node))
	case lacksLua(report, now):
		readiness = reconciling(report.Reason, report.Message)
	case lacksRoom(spec, report, now):
		readiness = reconciling(wire.SecureMemoryFull, "The node says that it has no room for the "+nounOf(spec.Pipeline)+": "+report.Failure.Message)
	case status.RunningRevision < spec.Revision:
		readiness = reconciling(reasonRollingOut, fmt.Sprintf("The node has yet to prove that it runs revision %d.", spec.Revision))
	}
	readiness.applyTo(&status.Progress, instance.Generation)

	verdict, reason, message := judgeInstance(spec, report, now)
	status.Verdict = verdict
	if report != nil && reason == report.Reason {
		status.Peer = peerOf(report.Peer)
	}
	setVerified(&status.Progress, verdict, reason, message)
}

// lacksRoom reports whether the node refuses the plan that it has now for want of secure memory.
func lacksRoom(spec v1alpha1.PipelineInstanceSpec, report *wire.InstanceReport, now time.Time) bool {
	return report != nil && report.Failure != nil && report.Failure.Why() == wire.SecureMemoryFull &&
		int64(report.Failure.Revision) >= spec.Revision && !now.After(report.ValidUntil)
}

func judgeInstance(spec v1alpha1.PipelineInstanceSpec, report *wire.InstanceReport, now time.Time) (verdict v1alpha1.Verdict, reason, message string) {
	switch {
	case spec.Suspended && (report == nil || report.State != wire.Incorrect):
		return v1alpha1.VerdictPending, reasonSuspended, suspendedMessage(spec.Pipeline)
	case report == nil:
		return v1alpha1.VerdictPending, "NoReport", "The verifier has no report on this instance."
	case now.After(report.ValidUntil):
		return v1alpha1.VerdictStale, "VerifierSilent", silentSince(report.ValidUntil, string(report.State))
	}
	reason = reasonOr(report.Reason, string(report.State))
	switch report.State {
	case wire.Verified:
		if int64(report.Revision) < spec.Epoch {
			return v1alpha1.VerdictPending, reasonEarlierEpoch, "The verifier's report is about an earlier computation."
		}
		return v1alpha1.VerdictVerified, reason, cmp.Or(report.Message, "The evidence agrees with the plan.")
	case wire.Pending, wire.Stale, wire.Partial, wire.Incorrect:
		return v1alpha1.Verdict(report.State), reason, report.Message
	default:
		return v1alpha1.VerdictPending, "UnknownState", fmt.Sprintf("The verifier reports %q: upgrade the operator.", report.State)
	}
}

func findingsOf(reported []wire.Finding) (findings []v1alpha1.Finding) {
	for _, f := range reported[max(0, len(reported)-wire.MaxReportFindings):] {
		findings = append(findings, findingOf(f))
	}
	return findings
}

func findingOf(f wire.Finding) v1alpha1.Finding {
	finding := v1alpha1.Finding{
		Reason:  clean(f.Reason, maxWordBytes),
		Message: clean(f.Message, maxMessageBytes),
		Step:    clean(f.Step, maxMessageBytes),
		Sender:  clean(f.Sender, maxMessageBytes),
		Frames:  clean(f.Frames, maxMessageBytes),
		At:      timeOf(f.At),

		Upstream: peerOf(f.Upstream),
	}
	if f.Window != nil {
		finding.WindowStart, finding.WindowEnd = timeOf(f.Window.Start), timeOf(f.Window.End)
	}
	return finding
}

// peerOf leaves out the namespace, as no link leaves it.
func peerOf(p *wire.Peer) v1alpha1.Peer {
	if p == nil {
		return v1alpha1.Peer{}
	}
	_, name, _ := strings.Cut(p.Pipeline, "/")
	peer := v1alpha1.Peer{Pipeline: clean(name, maxNameBytes), Verdict: int64(p.Verdict)}
	if p.Node != nobody {
		peer.PipelineUID, peer.Node = clean(p.UID, maxWordBytes), clean(p.Node, maxNameBytes)
	}
	return peer
}

func openOf(reported wire.OpenFindings) v1alpha1.OpenFindings {
	open := v1alpha1.OpenFindings{
		OpenCounts:   v1alpha1.OpenCounts{Count: int64(reported.Count), Incorrect: int64(reported.Incorrect)},
		Acknowledged: int64(reported.Acknowledged), Latest: int64(reported.Acknowledged + reported.Count),
	}
	for _, f := range reported.Findings[:min(len(reported.Findings), wire.MaxOpenFindings)] {
		finding := v1alpha1.OpenFinding{Finding: findingOf(f.Finding), Number: int64(f.Number), Epoch: int64(f.Epoch)}
		if f.State == wire.Incorrect || f.State == wire.Partial || f.State == wire.Stale { // the API server would refuse one that it does not know
			finding.Verdict = v1alpha1.Verdict(f.State)
		}
		open.Findings = append(open.Findings, finding)
	}
	return open
}

// openHeadline leaves out the counts, or a node could have a status written for each finding that it causes.
func openHeadline(open v1alpha1.OpenCounts) [2]bool {
	return [...]bool{open.Count > 0, open.Incorrect > 0}
}

func instanceHeadline(s v1alpha1.PipelineInstanceStatus) [9]any {
	return [...]any{gist(s.Progress), s.Verdict, s.Trust, s.Unsealed, s.RunningRevision, openHeadline(s.Open.OpenCounts), s.Open.Acknowledged, s.Peer.Pipeline, s.Peer.Node}
}
