package ledger

import (
	"testing"

	"tidelock.dev/tidelock/wire"
)

var (
	simulated   = wire.Origin{Trust: wire.TrustSimulated, Sealed: true}
	development = wire.Origin{Trust: wire.TrustDevelopment, Sealed: true}
	unsealed    = wire.Origin{Trust: wire.TrustHardware}
	sound       = wire.Origin{}
)

func TestAWindowIsAsGoodAsTheWorstOfItsInputs(t *testing.T) {
	s := newHub(t, tens, sums, "east", "west")
	for i, test := range []struct {
		east, west wire.Origin
		want       string
	}{
		{sound, sound, "Verified"},
		{development, sound, "Verified development"},
		{development, simulated, "Verified simulated"},
		{unsealed, development, "Verified development unsealed"},
		{sound, wire.Origin{State: wire.Stale}, "Stale UpstreamStale west"},
		{wire.Origin{State: wire.Stale}, wire.Origin{State: wire.Partial}, "Partial UpstreamPartial west"},
		{wire.Origin{State: wire.Partial}, wire.Origin{State: wire.Incorrect}, "Incorrect UpstreamIncorrect west"},
		{sound, sound, "Verified"},
	} {
		s.result(0, 10*int64(i), test.east)
		s.result(1, 10*int64(i), test.west)
		s.expectWindow(10*int64(i), test.want)
	}
	s.expectNotices("Partial UpstreamPartial west", "Partial UpstreamPartial east", "Incorrect UpstreamIncorrect west")

	s.certificate.Trust = wire.TrustSimulated
	s.result(0, 100, development)
	s.result(1, 100, unsealed)
	s.expectWindow(100, "Verified simulated unsealed")
}

func TestAReportHasTheTrustOfTheLatestFrames(t *testing.T) {
	s := newHub(t, tens, sums, "east", "west")
	s.result(0, 0, development)
	s.result(1, 0, unsealed)
	if report := s.Report(s.now); report.Trust != wire.TrustDevelopment || !report.Unsealed {
		t.Errorf("the trust is %s, and unsealed is %v", report.Trust, report.Unsealed)
	}
	s.result(1, 10, simulated)
	if report := s.Report(s.now); report.Trust != wire.TrustSimulated || report.Unsealed {
		t.Errorf("the trust is %s, and unsealed is %v", report.Trust, report.Unsealed)
	}
}

func TestAFlawTouchesOnlyTheWindowsThatHoldIt(t *testing.T) {
	s := newHub(t, "{size: 20s, every: 10s}", sums, "east")
	for seconds, origin := range []wire.Origin{sound, sound, {State: wire.Partial}, sound, sound} {
		s.result(0, 10*int64(seconds), origin)
	}
	for i, want := range []string{"Verified", "Verified", "Partial UpstreamPartial east", "Partial UpstreamPartial east", "Verified"} {
		s.expectWindow(10*int64(i-1), want)
	}
	if flaws := s.lane.sessions[0].provenance.Flaws; len(flaws) > 0 {
		t.Errorf("%+v are not forgotten", flaws)
	}
}

func TestWithNoWindowAResultIsAsGoodAsItsOwnFrame(t *testing.T) {
	s := stageOf(t, linkedPlan(t, "null", "[]", "east"))
	s.join(0, wire.Hello{Incarnation: wire.ID{1}})
	s.bring(0, wire.Origin{From: wire.Dawn, Until: second, State: wire.Partial, Opens: true}, wire.Dawn)
	for _, test := range []struct {
		origin wire.Origin
		want   string
	}{{sound, "Verified"}, {wire.Origin{State: wire.Stale}, "Stale UpstreamStale east"}, {simulated, "Verified simulated"}, {sound, "Verified"}} {
		s.bring(0, test.origin, wire.Dawn, 0)
		s.play(emit(slot(0), 0), wire.Record{Kind: wire.RecordRelease, Array: slot(0)})
		if got := told(s.verdicts[0]); got != test.want {
			t.Errorf("a result is %q, and want %q", got, test.want)
		}
	}
}

func TestPastTheCapFlawsAreMergedAndNoneIsLost(t *testing.T) {
	s, windows := newHub(t, tens, sums, "east"), int64(2*maxFlaws+20)
	for i := range windows {
		s.result(0, 10*i, []wire.Origin{{State: wire.Stale}, sound}[i%2])
	}
	s.result(0, 10*windows, wire.Origin{State: wire.Partial})
	if flaws := len(s.lane.sessions[0].provenance.Flaws); flaws != maxFlaws+1 {
		t.Fatalf("%d flaws are kept", flaws)
	}
	for i := range windows - 1 {
		if i%2 == 0 || i >= 2*maxFlaws-1 {
			s.expectWindow(10*i, "Stale UpstreamStale east")
		} else {
			s.expectWindow(10*i, "Verified")
		}
	}
	s.expectWindow(10*(windows-1), "Verified")
	s.expectWindow(10*windows, "Partial UpstreamPartial east")
}

func TestAFlawThatComesAgainIsReportedOnce(t *testing.T) {
	s := newHub(t, tens, sums, "east")
	partial := wire.Origin{From: 0, Until: 1, State: wire.Partial, Verdict: 3}
	s.bring(0, partial, 0, 0)
	s.bring(0, partial, 10*second, 0)
	s.close(0)
	s.next[0]-- // as after a crash
	s.bring(0, partial, 10*second)
	s.expectNotices("Partial UpstreamPartial east")
}

func TestRowsThatComeLateAreReportedAndSpoilTheWindowsThatOverlap(t *testing.T) {
	s := newHub(t, "{size: 20s, every: 10s}", sums, "east")
	s.result(0, 0, sound)
	s.expectWindow(-10, "Verified")
	s.bring(0, wire.Origin{From: 0, Until: 1, Verdict: 9}, 10*second, 0)
	s.expectNotices("Partial UpstreamMissed east")
	s.result(0, 10, sound)
	s.result(0, 20, sound)
	s.expectWindow(0, "Partial UpstreamMissed east")
	s.expectWindow(10, "Verified")
	if s.rows.Late != 1 {
		t.Errorf("the rows are %+v", s.rows)
	}
}

func TestResultsThatFellBetweenTwoLinksAreReported(t *testing.T) {
	s := newHub(t, tens, sums, "east")
	s.bring(0, wire.Origin{Results: 4, Bytes: 9}, wire.Dusk)
	for started, results := range []uint64{4, 6} {
		s.join(0, wire.Hello{Incarnation: wire.ID{byte(started + 1)}, Started: int64(started + 2)})
		s.bring(0, wire.Origin{Opens: true, Results: results}, wire.Dusk)
	}
	s.expectNotices("Partial UpstreamMissed east")
}

func TestMissedResultsAreReportedWhicheverLaneIsHeardFirst(t *testing.T) {
	s := newHub(t, tens, sums, "east")
	s.bring(0, wire.Origin{Results: 4, Bytes: 9}, wire.Dusk)
	s.join(0, wire.Hello{Incarnation: wire.ID{1}, Started: 2})
	s.next[0] = 1
	s.bring(0, wire.Origin{Results: 7, Bytes: 11}, wire.Dawn)
	for range 2 {
		s.next[0] = 0
		s.bring(0, wire.Origin{Opens: true, Results: 6, Bytes: 10}, wire.Dawn)
	}
	s.expectNotices("Partial UpstreamMissed east")
}

func TestTheOriginOfAFrameThatNoUpstreamSentIsRejected(t *testing.T) {
	for _, s := range []*stage{newSite(t), stageOf(t, linkedPlan(t, tens, sums, "east"))} {
		s.play(wire.Record{Kind: wire.RecordOrigin, Origin: &wire.Origin{State: wire.Incorrect}})
		if len(s.findings) != 1 || s.findings[0].Reason != "EvidenceRejected" {
			t.Errorf("the findings are %+v", s.findings)
		}
	}
}

// aheadOfTheClock is a site whose first run has windows at 100 s and 110 s, the second of them Partial, and that then runs twice more.
func aheadOfTheClock(t *testing.T) *stage {
	east := newSite(t, toHub)
	east.send(110*second, 101*second, 111*second)
	east.close(100)
	for run := range byte(3) {
		east.join(0, wire.Hello{Incarnation: wire.ID{run + 2}, Previous: wire.ID{run + 1}, Started: int64(run + 1), Horizon: 112 * second})
		if east.send(wire.Dusk); run == 0 {
			east.expectWindow(110, "Partial SenderRestarted")
		}
	}
	return east
}

func TestAFlawAheadOfTheCentresClockOutlastsItsRun(t *testing.T) {
	hub := stageOf(t, linkedPlan(t, tens, sums, "east"))
	hub.carry(aheadOfTheClock(t))
	hub.expectWindow(100, "Verified")
	hub.expectWindow(110, "Partial UpstreamPartial east")
}

func TestAHostCannotHideARunThatIsAheadOfTheCentresClock(t *testing.T) {
	var runs []wire.Run
	for _, v := range aheadOfTheClock(t).issued {
		if run := v.Handover.Runs[0]; run.First == 0 {
			runs = append(runs, run)
		}
	}
	// It takes none of the first run's frames, and all of the others'.
	for _, order := range [][]int{{1, 2}, {0, 1, 2}, {0, 2, 1}, {2, 0, 1}} {
		hub := stageOf(t, linkedPlan(t, tens, sums, "east", "west"))
		for _, run := range order {
			if hub.join(0, runs[run].Hello(wire.Instance{}, "", wire.Digest{})); run > 0 {
				hub.bring(0, sound, wire.Dusk)
			}
		}
		hub.join(1, wire.Hello{Incarnation: wire.ID{1}})
		hub.result(1, 100, sound)
		hub.expectWindow(100, "Partial SenderRestarted")
	}
}

func TestASmoothedValueKeepsTheTrustOfAllThatIsInIt(t *testing.T) {
	s := newHub(t, tens, trend, "east")
	s.result(0, 0, sound)
	s.expectWindow(0, "Verified")
	s.result(0, 10, unsealed)
	s.expectWindow(10, "Verified unsealed")
	// That a window had no rows bears on the value too.
	s.bring(0, wire.Origin{From: 20 * second, Until: 30 * second, Trust: wire.TrustDevelopment, Sealed: true}, 30*second)
	s.result(0, 30, sound)
	s.expectWindow(30, "Verified development unsealed")
	if report := s.Report(s.now); report.Trust != wire.TrustDevelopment || !report.Unsealed {
		t.Errorf("the trust is %s, and unsealed is %v", report.Trust, report.Unsealed)
	}
}

func TestSmoothCanStartOnAPipelineThatHasBegun(t *testing.T) {
	for before, want := range map[wire.Origin]string{
		{From: wire.Dawn, Until: 100 * second, State: wire.Partial, Opens: true}: "Verified",
		{From: wire.Dawn, Until: 100 * second, State: wire.Partial}:              "Partial StateIncomplete",
	} {
		s := stageOf(t, linkedPlan(t, tens, trend, "east"))
		s.join(0, wire.Hello{Incarnation: wire.ID{1}})
		s.bring(0, before, 100*second)
		s.result(0, 100, sound)
		s.expectWindow(100, want)

		// Once there is a state, what a link misses is missing from it.
		s.bring(0, wire.Origin{From: wire.Dawn, Until: 120 * second, State: wire.Partial, Opens: true}, 120*second)
		s.result(0, 120, sound)
		s.expectWindow(120, "Partial StateIncomplete")
	}
}
