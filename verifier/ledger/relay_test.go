package ledger

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

// A relayRig gives a ledger the records of a relay's lane, with no TA.
type relayRig struct {
	*Ledger
	t    *testing.T
	lane *lane
	// said has a line for each verdict.
	said []string
}

func newRelay(t *testing.T) *relayRig {
	plan := &wire.Plan{Instance: instance, Revision: 1, Epoch: 1, Program: wire.RelayProgram(), Manifest: wire.Manifest{Freshness: 5 * time.Second, Relay: &wire.Relay{}}}
	r := &relayRig{Ledger: New(fleet.Public(), instance, func(wire.LaneStart) (wire.Key, error) { return wire.Key{}, nil }), t: t}
	r.now = time.Unix(1000, 0).UTC()
	r.certificate = &wire.Certificate{Key: fleet.Public(), Revision: 1, Issued: r.now, Timing: wire.DefaultTiming}
	r.adopt(plan)
	r.lane = newLane(wire.ID{1}, 0, plan, wire.Key{}, newNotary(t).begin())
	r.lanes[r.lane.id], r.live = r.lane, []*lane{r.lane}
	return r
}

func named(run byte, publisher string) wire.Record {
	return wire.Record{Kind: wire.RecordPublisher, ID: wire.ID{run}, Relayed: &wire.RelayRecord{Publisher: publisher}}
}

// took leaves the stamp for segment to set.
func took(run byte, sequence uint64, flags wire.MessageFlags) wire.Record {
	return wire.Record{Kind: wire.RecordMessage, ID: wire.ID{run}, Number: sequence, Relayed: &wire.RelayRecord{Flags: flags}}
}

// segment arrives so long after the last.
func (r *relayRig) segment(after time.Duration, records ...wire.Record) {
	r.now, r.verdicts = r.now.Add(after), nil
	for _, record := range records {
		if record.Kind == wire.RecordMessage && record.Relayed.Stamp == 0 {
			record.Relayed.Stamp = r.now.UnixMicro()
		}
	}
	r.lane.backlog, r.backlog, r.heard = append(r.lane.backlog, heldSegment{records: records}), r.backlog+1, r.now
	r.replay()
	for _, verdict := range r.verdicts {
		line := fmt.Sprint(verdict.State, " ", verdict.Rows.Read)
		for _, f := range verdict.Findings {
			line += strings.TrimRight(fmt.Sprint(", ", f.Reason, " ", f.Sender, " ", f.Frames), " ")
		}
		r.said = append(r.said, line)
	}
}

func (r *relayRig) idle(span time.Duration) {
	for beat := wire.DefaultTiming.Heartbeat(); span > 0; span -= beat {
		r.segment(beat)
	}
}

func (r *relayRig) expect(verdicts ...string) {
	r.t.Helper()
	if got, want := strings.Join(r.said, "\n"), strings.Join(verdicts, "\n"); got != want {
		r.t.Errorf("the verdicts are\n%s\nand should be\n%s", got, want)
	}
	r.said = nil
}

// midway leaves something of every kind unjudged.
func (r *relayRig) midway() *relayRig {
	late := took(1, 3, wire.AtLeastOnce)
	late.Relayed.Stamp = r.now.UnixMicro()
	r.segment(0, named(1, "bed"), named(2, "cot"), took(1, 0, 0), took(2, 0, 0))
	r.idle(30 * time.Second)
	r.relay.Judged = r.now.Add(10 * time.Second)
	r.segment(10*time.Second, late)
	r.said = nil
	return r
}

func TestARelayHasAVerdictASecondAndOneForTheRest(t *testing.T) {
	r := newRelay(t)
	r.segment(0, named(1, "bed"), took(1, 0, 0))
	r.segment(400*time.Millisecond, took(1, 1, 0), took(1, 1, 0), took(1, 0, 0))
	r.segment(600*time.Millisecond, took(1, 2, 0))
	r.segment(time.Millisecond, took(1, 3, 0), took(1, 4, wire.Mark))
	if report := r.Report(r.now); report.Results != (wire.Counts{Verified: 2, Pending: 1}) || report.Publishers != 1 || report.State != wire.Verified {
		t.Errorf("the report is %+v", report)
	}
	r.segment(time.Millisecond)
	r.segment(time.Second, took(1, 5, wire.Mark|wire.EndsRun))
	r.idle(10 * time.Minute)
	r.segment(0, took(1, 3, 0))
	r.segment(0)
	r.expect("Verified 1", "Verified 3", "Verified 4")
	if r.idle(endedRunLife); len(r.relay.Runs) > 0 || r.Report(r.now).Publishers != 0 {
		t.Errorf("it still follows %d runs", len(r.relay.Runs))
	}
}

func TestMessagesThatTheTAHasNotTakenAreNamed(t *testing.T) {
	r := newRelay(t)
	r.segment(0, named(1, "bed"), named(2, "cot"), took(1, 1, 0), took(2, 0, 0), took(2, 4, wire.Mark), took(2, 2, 0))
	r.segment(time.Second, took(1, 2, 0))
	r.segment(time.Second, took(2, 6, wire.Mark))
	r.expect("Partial 2, MessagesMissing bed 0, MessagesMissing cot 1-3", "Verified 3", "Partial 3, MessagesMissing cot 5")

	var holes []wire.Record
	for i := range uint64(100) {
		holes = append(holes, took(1, 4+2*i, 0))
	}
	r.segment(time.Second, holes...)
	if findings := r.latest.Findings; len(findings) != maxRelayFindings || !strings.HasSuffix(findings[len(findings)-1].Message, "there are 84 more such findings") {
		t.Errorf("a hundred gaps gave %+v", findings)
	}
}

func TestAPublisherIsQuietOnceItsMarkIsOverdue(t *testing.T) {
	r := newRelay(t)
	r.segment(0, named(1, "bed"), named(2, "cot"), took(1, 0, 0), took(2, 0, wire.Mark))
	r.segment(24 * time.Hour) // an outage of the uplink says nothing of publishers
	r.idle(20 * time.Second)
	r.expect("Verified 1")
	r.idle(300 * time.Second)
	r.expect("Stale 1, PublisherQuiet bed")
	r.idle(time.Hour)
	r.segment(time.Second, took(1, 1, 0))
	r.expect("Stale 1, PublisherQuiet cot", "Verified 2")
	r.segment(-time.Hour) // nor does a verifier whose clock is behind the last one's
	r.idle(40 * time.Second)
	r.expect("Stale 2, PublisherQuiet bed")
}

// Two verifiers must sign the same verdict.
func TestQuietPublishersAreThoseThatHaveSpokenInOrder(t *testing.T) {
	r := newRelay(t)
	records, want := []wire.Record{named(99, "mute")}, "Stale 9"
	for run := range byte(9) {
		records, want = append(records, named(run, fmt.Sprint(run)), took(run, 0, 0)), fmt.Sprint(want, ", PublisherQuiet ", run)
	}
	r.segment(0, records...)
	r.idle(40 * time.Second)
	r.expect("Verified 9", want)
}

func TestALateMessageMakesARelayStale(t *testing.T) {
	r := newRelay(t)
	late := took(2, 0, 0)
	late.Relayed.Stamp = r.now.UnixMicro()
	r.segment(6*time.Second, named(1, "bed"), named(2, "cot"), took(1, 0, 0), late)
	r.expect("Stale 2, ResultLate cot")
}

func TestARelayThatKeepsAnOldAccessListIsNotVerified(t *testing.T) {
	r := newRelay(t)
	r.certificate.Revision = 2
	spooled, ahead := took(1, 1, 0), took(1, 0, 0)
	spooled.Relayed.Stamp, ahead.Relayed.Stamp = r.now.UnixMicro(), r.now.Add(time.Hour).UnixMicro()
	r.segment(time.Second, named(1, "bed"), ahead)
	r.segment(time.Minute, spooled)
	r.segment(time.Second, took(1, 2, 0), took(1, 3, 0))
	r.expect("Verified 1", "Stale 2, ResultLate bed", "Partial 4, RevisionOutdated")
}

func TestRevisionsInQuickSuccessionExcuseNoOldAccessList(t *testing.T) {
	r := newRelay(t)
	for sequence := range uint64(4) {
		r.certificate.Revision, r.certificate.Issued = r.certificate.Revision+1, r.now
		r.segment(9*time.Second, took(1, sequence, 0))
	}
	r.expect("Verified 1", "Verified 2", "Verified 3", "Partial 4, RevisionOutdated")
}

func TestARelayThatFollowsItsRevisionsIsVerified(t *testing.T) {
	r := newRelay(t)
	for sequence := range uint64(3) {
		r.certificate.Revision, r.certificate.Issued = r.certificate.Revision+1, r.now
		r.segment(time.Second, took(1, 2*sequence, 0))
		r.lane.plan.Revision++
		r.segment(time.Minute, took(1, 2*sequence+1, 0))
	}
	r.expect("Verified 1", "Verified 2", "Verified 3", "Verified 4", "Verified 5", "Verified 6")
}

// crowd brings as many runs as are remembered, with one mark each.
func (r *relayRig) crowd(flags wire.MessageFlags) {
	var records []wire.Record
	for i := range uint32(maxRuns) {
		records = append(records, took(2, 0, wire.Mark|flags))
		binary.BigEndian.PutUint32(records[i].ID[1:], i)
	}
	r.segment(time.Second, records[:1]...) // which moves the clock on
	if r.segment(time.Second, records...); len(r.relay.Runs) > maxRuns {
		r.t.Errorf("it follows %d runs", len(r.relay.Runs))
	}
}

func TestRunsThatHaveEndedMakeRoomFirst(t *testing.T) {
	r := newRelay(t)
	r.segment(0, named(1, "old"), took(1, 0, 0))
	r.crowd(wire.EndsRun)
	r.segment(time.Second, took(1, 1, 0))
	r.expect("Verified 1", "Verified 2")
}

func TestALiveRunIsNotForgottenInSilence(t *testing.T) {
	r := newRelay(t)
	r.segment(0, named(1, "old"), took(1, 0, 0))
	r.crowd(0)
	if len(r.said) != 2 || !strings.HasPrefix(r.said[1], "Stale 1, PublisherQuiet old") {
		t.Errorf("the verdicts are %q", r.said)
	}
	r.said = nil
	r.segment(time.Second, named(1, "old"), took(1, 1, 0))
	r.expect("Partial 2, MessagesMissing old 0")
}

func TestASnapshotOfVersion4GoesOnWithItsPublishers(t *testing.T) {
	const frozen = "testdata/snapshot-4"
	r := newRelay(t)
	if os.Getenv("TIDELOCK_VECTORS") == "write" {
		if err := os.WriteFile(frozen, r.midway().Snapshot(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r.Ledger = must(Restore(r.fleet, r.instance, r.keys, must(os.ReadFile(frozen))))
	r.lane = r.live[0]
	r.segment(time.Second, took(1, 4, 0), took(2, 2, 0))
	r.expect("Partial 5, MessagesMissing bed 1-2, MessagesMissing cot 1, PublisherQuiet cot, ResultLate bed")
}
