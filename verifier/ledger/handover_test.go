package ledger

import (
	"testing"

	"tidelock.dev/tidelock/wire"
)

var toHub, toOther = wire.Outlet{Address: wire.ID{1}, Key: fleet.Public()}, wire.Outlet{Address: wire.ID{2}, Key: fleet.Public()}

const opening = "0: dawn-dawn, dawn: Verified"

func TestEveryStretchOfTimeHasOneFrame(t *testing.T) {
	s := newSite(t, toHub)
	s.send(5*second, 1*second)
	s.send(35*second, 31*second)
	s.expectFrames(opening, "1: dawn-0, 0: Verified")
	s.close(0)
	s.send(wire.Dusk)
	s.expectFrames("2: 0-1, 10: Verified", "3: 10-30, 30: Verified")
	s.close(30)
	s.tick()
	s.expectFrames("4: 30-31, 40: Verified", "5: 40-dusk, dusk: Verified")

	s.join(0, wire.Hello{Incarnation: wire.ID{2}, Previous: wire.ID{1}, Started: 1, Horizon: 32 * second})
	s.send(55 * second)
	if run := s.issued[0].Handover.Runs[0]; run.Started != 20*second+1 || run.Previous != 20*second || run.Since != 20*second {
		t.Errorf("the second run is %+v", run)
	}
	s.expectFrames(opening, "1: 40-50, 50: Verified")
	if s.results != (wire.Counts{Verified: 2}) {
		t.Errorf("the results are %+v", s.results)
	}
}

func TestASlidingWindowIsPassedOnlyOnceItHasEnded(t *testing.T) {
	s := stageOf(t, planOf(t, "{size: 30s, every: 10s}", sums, wire.Sender{Name: "meter"}), toHub)
	s.join(0, wire.Hello{Incarnation: wire.ID{1}})
	s.send(100 * second)
	s.send(200*second, 150*second)
	s.close(130)
	s.expectFrames(opening, "1: dawn-80, 80: Verified", "2: 80-130, 130: Verified", "3: 130-131, 140: Verified")
}

func TestNoTimePassesUnderAnOutdatedRevisionOrARevokedCertificate(t *testing.T) {
	s := newSite(t, toHub)
	s.certificate.Revision = 2
	s.send(50 * second)
	s.send(wire.Dusk)
	s.expectFrames(opening)
	s.certificate.Revoked = true
	s.revise(func(*wire.Plan) {})
	s.expectFrames()
	s.certificate.Revoked = false
	s.tick()
	s.expectFrames("1: dawn-dusk, dusk: Verified")
}

func TestNoTimePassesWhileASenderHasYetToComeOrEvidenceWaits(t *testing.T) {
	s := stageOf(t, planOf(t, tens, sums, wire.Sender{Name: "a"}, wire.Sender{Name: "b"}), toHub)
	s.join(0, wire.Hello{Incarnation: wire.ID{1}})
	s.send(wire.Dusk)
	s.expectFrames(opening)
	s.join(1, wire.Hello{Incarnation: wire.ID{1}})
	s.play(s.ingest(1, wire.Dusk), wire.Record{Kind: wire.RecordCite, ID: wire.ID{7}})
	s.tick()
	s.expectFrames()
}

func TestANewOutletIsToldWhatItLacks(t *testing.T) {
	s := newSite(t, toHub)
	s.send(35*second, 1*second)
	s.close(0)
	s.issued = nil
	s.revise(func(p *wire.Plan) { p.Outlets = []wire.Outlet{toHub, toOther} })
	if runs := s.issued[0].Handover.Runs; runs[0].First != 4 || runs[0].Frames != 0 {
		t.Errorf("the first outlet's run is %+v", runs[0])
	}
	s.expectFrames("0: dawn-30, 30: Partial")
}

func TestAnIncorrectResultKeepsItsParcels(t *testing.T) {
	s := newSite(t, toHub, toOther)
	s.send(15*second, 1*second, 11*second)
	if h := s.close(0).Handover; h.Parcels == nil || h.Parcels.Count != 2 || h.Parcels.First != 7 || h.Runs[1].Frames != 1 {
		t.Errorf("a Verified result gives %+v", h)
	}
	if early := s.close(10); told(early) != "Incorrect ClosedEarly" || early.Handover.Parcels != nil || early.Handover.Runs[1].Frames != 1 {
		t.Errorf("a result that is %s gives %+v", told(early), early.Handover)
	}
}

func TestAResultWhoseParcelsAreNotTheLanesIsAltered(t *testing.T) {
	s := newSite(t, toHub)
	s.send(10*second, 1*second)
	records := s.dispatch()
	records[0].Digest[0] ^= 1
	s.play(run(1, slot(0), 1, 0), records[0], emit(1, 0))
	if got := told(s.verdicts[0]); got != "Incorrect ResultAltered" {
		t.Errorf("it is %s", got)
	}
}

func TestWindowsThatANodeJumpsOverAreInDoubt(t *testing.T) {
	s := newSite(t, toHub)
	s.send(wire.Dawn, 51*second)
	s.close(50)
	s.expectFrames(opening, "1: dawn-50, 50: Partial ClosedEarly", "2: 50-51, 60: Incorrect ClosedEarly")
}

func TestALossIsNoDoubtPastTheHorizonOfItsSender(t *testing.T) {
	s := newSite(t, toHub)
	s.send(10 * second)
	// The node declares frames lost, and their sender starts again before it has sent one that would bound them.
	s.play(wire.Record{Kind: wire.RecordGap, ID: wire.ID{1}, Number: 5})
	s.join(0, wire.Hello{Incarnation: wire.ID{2}, Previous: wire.ID{1}, Started: 1, Horizon: 25 * second})
	s.send(wire.Dusk)
	s.expectFrames(opening, "1: dawn-10, 10: Verified", "2: 10-30, 30: Partial SenderRestarted", "3: 30-dusk, dusk: Verified")
}

func TestAStretchWithNoResultIsNoBetterThanItsInputs(t *testing.T) {
	s := newHub(t, tens, sums, "east")
	s.bring(0, wire.Origin{From: wire.Dawn, Until: 0}, 0)
	s.bring(0, wire.Origin{From: 0, Until: 1, State: wire.Incorrect}, 10*second)
	// One bundle holds both frames, and the later is the better.
	s.play(wire.Record{Kind: wire.RecordOrigin, Number: 3, Origin: &wire.Origin{
		From: 10 * second, Until: 20 * second, State: wire.Verified, Trust: wire.TrustDevelopment,
	}}, s.ingest(0, 20*second))
	s.bring(0, wire.Origin{From: 20 * second, Until: 30 * second}, 30*second)
	s.expectFrames(opening, "1: dawn-0, 0: Verified", "2: 0-10, 10: Incorrect UpstreamIncorrect east", "3: 10-30, 30: Verified development unsealed")

	// Nor does a result hide it, that comes in the same bundle.
	s.play(wire.Record{Kind: wire.RecordOrigin, Number: 5, Origin: &wire.Origin{
		From: 30 * second, Until: 40 * second, State: wire.Verified, Trust: wire.TrustSimulated, Sealed: true,
	}}, s.ingest(0, 50*second, 40*second))
	s.close(40)
	s.expectFrames("4: 30-40, 40: Verified simulated", "5: 40-41, 50: Verified")
}

func TestNoWindowMixesTwoComputationsUpstreamAndIsVerified(t *testing.T) {
	for name, test := range map[string]struct {
		watermark int64
		notices   []string
	}{
		"while its sender runs":     {10 * second, []string{"Partial UpstreamPartial east"}},
		"once its sender has ended": {wire.Dusk, nil},
	} {
		t.Run(name, func(t *testing.T) {
			east, hub := newSite(t, toHub), stageOf(t, linkedPlan(t, "{size: 60s}", sums, "east"))
			east.send(test.watermark, 1*second)
			east.close(0)
			east.revise(func(p *wire.Plan) { p.Epoch = p.Revision })
			// The same file is sent again, so the total has its first row twice.
			east.join(0, wire.Hello{Incarnation: wire.ID{2}, Horizon: wire.Dawn})
			east.send(wire.Dusk, 1*second, 61*second)
			east.expectWindow(0, "Verified")
			east.expectWindow(60, "Verified")
			hub.carry(east)
			if got := hub.close(0); got.State != wire.Partial {
				t.Errorf("the window that has both is %s", told(got))
			}
			hub.expectWindow(60, "Verified")
			hub.expectNotices(test.notices...)
		})
	}
}

func TestAWindowThatUpstreamGaveUpForANewComputationIsPartial(t *testing.T) {
	east, hub := newSite(t, toHub), stageOf(t, linkedPlan(t, "{size: 60s}", sums, "east"))
	east.send(0, 1*second, 61*second)
	east.revise(func(p *wire.Plan) { p.Epoch = p.Revision })
	east.join(0, wire.Hello{Incarnation: wire.ID{2}, Horizon: wire.Dawn})
	east.send(wire.Dusk, 71*second, 121*second)
	east.close(70)
	east.close(120)
	hub.carry(east)
	hub.expectWindow(60, "Partial UpstreamPartial east")
	hub.expectWindow(120, "Verified")
}
