package ledger

import (
	"fmt"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

// linked returns a site with one result, and the hub that it seals its results for. That has taken no frame.
func linked(t *testing.T) (east, hub *stage) {
	hub = stageOf(t, linkedPlan(t, tens, sums, "east"))
	east = newSite(t, wire.Outlet{Address: hub.book.plan.Address(0, hub.certificate.Key), To: wire.Peer{Instance: hub.instance}})
	east.send(10*second, 1*second)
	east.close(0)
	return east, hub
}

// reportAfter is the report of a node that has been heard from, among peers with these reports.
func (s *stage) reportAfter(wait time.Duration, backlog uint64, others ...wire.InstanceReport) wire.InstanceReport {
	s.heard = s.now.Add(wait)
	for _, in := range s.book.incarnations {
		in.stamp = s.heard.UnixMicro()
	}
	report := s.ReportAmong(s.heard, Peers{BacklogBytes: backlog, Report: func(of wire.Instance) *wire.InstanceReport {
		for i := range others {
			if others[i].Instance == of {
				return &others[i]
			}
		}
		return nil
	}})
	report.ValidUntil = s.heard.Add(s.certificate.QuietAfter)
	return report
}

func expectReport(t *testing.T, report wire.InstanceReport, want string) {
	t.Helper()
	got := fmt.Sprint(report.State, " ", report.Reason)
	if report.Peer != nil {
		got += " " + report.Peer.Node
	}
	if got != want {
		t.Errorf("the report is %q, and want %q: %s", got, want, report.Message)
	}
}

const roomy = 1 << 20

var quiet = wire.DefaultTiming.QuietAfter + time.Second

func TestAnInstanceThatUpstreamDoesNotSealForIsNotLinked(t *testing.T) {
	_, hub := linked(t)
	expectReport(t, hub.reportAfter(0, roomy), "Pending NotLinked east")
	expectReport(t, hub.reportAfter(quiet, roomy), "Stale NotLinked east")
	expectReport(t, hub.reportAfter(0, roomy, newSite(t, toOther).reportAfter(0, roomy)), "Pending NotLinked east")
}

func TestAnUpstreamReportExpires(t *testing.T) {
	east, hub := linked(t)
	hub.carry(east)
	hub.close(0)
	expectReport(t, hub.reportAfter(0, roomy, east.reportAfter(0, roomy)), "Verified ")
	expectReport(t, hub.reportAfter(quiet, roomy, east.reportAfter(0, roomy)), "Stale UpstreamStale east")
}

func TestTheGravestUpstreamIsNamed(t *testing.T) {
	hub := newHub(t, tens, sums, "unlinked", "stale", "incorrect")
	report := func(node string, state wire.State) wire.InstanceReport {
		return wire.InstanceReport{Instance: wire.Instance{UID: "sites", Node: node}, State: state, ValidUntil: hub.now}
	}
	expectReport(t, hub.reportAfter(0, roomy, report("stale", wire.Stale)), "Stale UpstreamStale stale")
	expectReport(t, hub.reportAfter(0, roomy, report("stale", wire.Stale), report("incorrect", wire.Incorrect)), "Incorrect UpstreamIncorrect incorrect")
}

func TestAnInstanceThatLeavesResultsAtTheCentreIsFallingBehind(t *testing.T) {
	east, hub := linked(t)
	expectReport(t, hub.reportAfter(0, roomy, east.reportAfter(0, roomy)), "Pending NoResults")
	expectReport(t, hub.reportAfter(quiet, roomy, east.reportAfter(quiet, roomy)), "Stale FallingBehind east")
	hub.carry(east)
	hub.close(0)
	expectReport(t, hub.reportAfter(quiet, roomy, east.reportAfter(quiet, roomy)), "Verified ")

	// The frame that opens another outlet's run is not this one's to take.
	east.revise(func(p *wire.Plan) { p.Outlets = append(p.Outlets, toOther) })
	expectReport(t, hub.reportAfter(quiet, roomy, east.reportAfter(quiet, roomy)), "Verified ")
}

func TestAnInstanceWaitsForAnOutletThatIsFarBehind(t *testing.T) {
	east, hub := linked(t)
	held := east.reportAfter(0, frameBytes, hub.reportAfter(0, roomy))
	expectReport(t, held, "Stale HeldBack hub")
	expectReport(t, hub.reportAfter(0, roomy, held), "Stale FallingBehind east")
	hub.carry(east)
	caughtUp := hub.reportAfter(0, roomy)
	expectReport(t, east.reportAfter(0, frameBytes, caughtUp), "Verified ")
	caughtUp.Took[0].Node = "west"
	expectReport(t, east.reportAfter(0, frameBytes, caughtUp), "Stale HeldBack hub")
}

func TestWhatWasGivenIsRememberedInLittleRoom(t *testing.T) {
	east, _ := linked(t)
	var due uint64
	for window := range int64(600) {
		if east.now = east.now.Add(time.Second); window == 600-int64(quiet/time.Second) {
			due = east.dispatcher.Bytes + frameBytes
		}
		east.send((window + 2) * 10 * second)
	}
	apart := uint64(quiet/time.Second) / 4 * frameBytes
	if got := east.gave(east.now)[0].Due; got > due || got < due-2*apart || len(east.dispatcher.Given) > 8 {
		t.Errorf("%d bytes are due, and want about %d; %d times are kept", got, due, len(east.dispatcher.Given))
	}
}
