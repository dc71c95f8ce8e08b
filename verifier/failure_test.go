package verifier

import (
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func TestANodesNoticeOfFailureShowsInItsOwnInstance(t *testing.T) {
	r := newRig(t)
	r.expectAppraisal(r.honest(), wire.NodeAttested, "")
	r.request(bus.FailurePrefix, wire.Failure{UID: "*", Revision: 1, Message: "of no instance"}.Encode())
	notice := wire.Failure{UID: instance.UID, Revision: 1, Message: "out of memory"}
	r.request(bus.FailurePrefix, notice.Encode())
	var report *wire.InstanceReport
	r.eventually("the report has it", func() bool {
		report = stored[wire.InstanceReport](r, bus.InstanceReports, bus.InstanceKey(instance))
		return report != nil && report.Failure != nil
	})
	r.equal("the report", []any{report.State, report.Reason, *report.Failure}, []any{wire.Stale, "InstanceFailed", notice})
}

func TestAFailureOnlyMakesAReportWorse(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		age         time.Duration
		revision    uint64
		state, want wire.State
	}{
		"a good instance":               {0, 2, wire.Verified, wire.Stale},
		"one that never started":        {0, 0, wire.Pending, wire.Stale},
		"it hides nothing that's wrong": {0, 2, wire.Incorrect, wire.Incorrect},
		"nor what is missing":           {0, 2, wire.Partial, wire.Partial},
		"a later revision runs":         {0, 3, wire.Verified, wire.Verified},
		"the node no longer says so":    {wire.FailureLifetime + 1, 2, wire.Verified, wire.Verified},
	} {
		report := wire.InstanceReport{State: test.state, Revision: test.revision}
		(&failure{wire.Failure{Revision: 2}, now.Add(-test.age)}).applyTo(&report, now)
		if report.State != test.want || (report.Failure == nil) != (test.want == wire.Verified) {
			t.Errorf("%s: it is %s with the failure %v", name, report.State, report.Failure)
		}
	}
}

func TestAWantOfRoomHasItsOwnReasonUntilALaneIsHeard(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		reason string
		heard  time.Duration
		want   string
	}{
		"no lane since":              {wire.SecureMemoryFull, -time.Second, wire.SecureMemoryFull},
		"a lane since":               {wire.SecureMemoryFull, time.Second, ""},
		"a lane that keeps failing":  {"", time.Second, wire.InstanceFailed},
		"a reason of the node's own": {"Suspended", -time.Second, wire.InstanceFailed},
	} {
		notice, err := wire.DecodeFailure(wire.Failure{Revision: 2, Reason: test.reason}.Encode())
		report := wire.InstanceReport{State: wire.Verified, Revision: 2}
		(&failure{notice, now}).unlessDisproved(now.Add(test.heard)).applyTo(&report, now)
		if err != nil || report.Reason != test.want || notice.Reason == "Suspended" {
			t.Errorf("%s: %+v gives the reason %q and the error %v", name, notice, report.Reason, err)
		}
	}
}
