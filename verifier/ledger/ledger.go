// Package ledger replays one instance's log against its plan, and judges each result. It is the
// part of the verifier that Verified rests on. It shares no code with the engine, has no clock and
// does no I/O, so the same log always gives the same verdicts.
//
// One invariant covers crashes, lanes and rollback alike: a result is correct when its lineage,
// through exactly the plan's stages, covers what every frame of every sender gave to that window
// exactly once, up to a frame whose watermark closes it. State that crosses windows must meet the
// same test, and name its predecessor.
//
// Records are what a TA did, and are believed. Their order, their absence, and the engine's own
// statements in them are not.
package ledger

import (
	"cmp"
	"time"

	"tidelock.dev/tidelock/wire"
)

// AuditKeys gives the key of a lane's segments. The verifier unwraps it; an auditor is handed it.
type AuditKeys func(wire.LaneStart) (wire.Key, error)

// A Ledger judges one instance.
type Ledger struct {
	fleet    wire.Public
	instance wire.Instance
	keys     AuditKeys

	certificate *wire.Certificate
	// certified says, for each sender of the certified plan, since when it has been able to send.
	certified map[string]time.Time
	// plans are the latest that the log has shown.
	plans []signedPlan
	lanes map[wire.ID]*lane
	// live are the lanes that may add to their chains, oldest first.
	live []*lane
	// segments counts all that were accepted, and backlog those not yet replayed to their end.
	segments uint64
	backlog  int
	parts    heldParts
	book     *book
	// dispatcher serves the pipelines that read this one, and intakes counts, by sender, what came of those that it reads.
	dispatcher dispatcher
	intakes    map[string]intake
	// relay is nil unless the instance is a relay's.
	relay *relayBook

	// now is when the bundle in hand arrived, and heard when the last new segment did.
	now, heard time.Time
	// sequence is that bundle's place in the stream.
	sequence uint64
	load

	results  wire.Counts
	rows     wire.RowCounts
	latest   *wire.Verdict
	findings []wire.Finding
	open     openFindings
	verdicts []wire.Verdict
}

type signedPlan struct {
	digest wire.Digest
	*wire.Plan
}

// New returns the ledger of an instance whose log is still empty.
func New(fleet wire.Public, instance wire.Instance, keys AuditKeys) *Ledger {
	return &Ledger{fleet: fleet, instance: instance, keys: keys, lanes: map[wire.ID]*lane{}, dispatcher: dispatcher{Judged: wire.Dawn}, intakes: map[string]intake{}}
}

// Append takes the log's next bundle, and returns the verdicts that it completes. Nothing in a
// bundle can make it fail: what it cannot accept becomes a finding.
func (l *Ledger) Append(bundle []byte, arrived time.Time) []wire.Verdict {
	return l.AppendAt(0, bundle, arrived)
}

// AppendAt is Append with the bundle's sequence in the stream, by which a verdict says where its parcels are.
func (l *Ledger) AppendAt(sequence uint64, bundle []byte, arrived time.Time) []wire.Verdict {
	l.now, l.sequence, l.verdicts, l.issued = arrived.UTC(), sequence, nil, 0
	documents, err := wire.DecodeBundle(bundle)
	if err != nil {
		l.reject(err)
	}
	for _, document := range documents {
		if err := l.accept(document); err != nil {
			l.reject(err)
		}
		l.checkLimits()
		l.replay()
	}
	l.handOn()
	if b := l.book; b != nil && !b.drained && l.backlog == 0 && l.overloaded == "" && b.done() {
		b.drained = true
		l.issue(wire.Verdict{State: wire.Verified, Drained: true}, b.plan)
	}
	return l.verdicts
}

// reject notes bytes that prove nothing. They do not contradict the plan, so they make nothing Incorrect.
func (l *Ledger) reject(err error) {
	l.find(wire.Finding{Reason: "EvidenceRejected", Message: err.Error(), At: l.now})
}

func (l *Ledger) find(finding wire.Finding) {
	l.findings = append(l.findings[max(0, len(l.findings)+1-wire.MaxReportFindings):], finding)
}

// issue fills in what all verdicts carry, but for their numbers and causes, which are the publisher's.
func (l *Ledger) issue(verdict wire.Verdict, plan *wire.Plan) {
	l.issueGraded(verdict, plan, l.book.standing())
}

func (l *Ledger) issueGraded(verdict wire.Verdict, plan *wire.Plan, inputs grade) {
	verdict.Instance, verdict.Pipeline, verdict.Revision = l.instance, plan.Manifest.Pipeline(), plan.Revision
	verdict.Rows, verdict.Trust, verdict.Sealed = l.rows, inputs.lower(l.certificate.Trust), !plan.Manifest.Unsealed() && !inputs.unsealed
	verdict.Frontier = l.frontier()
	if d := &l.dispatcher; verdict.Handover == nil && len(d.Runs) > 0 {
		// It gives no frame, but says where the runs are, so that a courier can find its place by any verdict.
		verdict.Handover = l.hand(wire.Handover{Before: d.Watermark, After: d.Watermark}, 0, nil)
	}
	for _, sender := range plan.Senders {
		verdict.Expected = append(verdict.Expected, sender.Name)
	}
	for i := range verdict.Findings {
		verdict.Findings[i].At, verdict.Findings[i].Window = l.now, verdict.Window
		verdict.Findings[i].Step = cmp.Or(verdict.Findings[i].Step, stepToBlame(verdict.Findings[i], plan))
		if verdict.Passed {
			continue // its own results and notices have said as much
		}
		l.find(verdict.Findings[i])
		if !verdict.State.Correct() {
			l.keepOpen(verdict.Findings[i], verdict.State)
		}
	}
	if verdict.Counted() {
		l.results.Add(verdict.State)
		l.latest = &verdict
	}
	if verdict.State == wire.Incorrect && l.book.incorrect == nil {
		l.book.incorrect = &verdict.Findings[0]
	}
	l.verdicts, l.issued = append(l.verdicts, verdict), l.issued+1+len(verdict.Findings)
}

// notice issues a verdict that is about no one result.
func (l *Ledger) notice(state wire.State, plan *wire.Plan, finding wire.Finding) {
	l.issue(wire.Verdict{State: state, Findings: []wire.Finding{finding}}, plan)
}

func (l *Ledger) frontier() time.Time {
	if l.book == nil || l.book.frontier == wire.Dawn {
		return time.Time{}
	}
	return l.book.instant(l.book.frontier)
}

// instant converts a time that a verdict can carry. JSON has no year outside 0 to 9999.
func instant(micros int64) time.Time {
	return time.UnixMicro(min(max(micros, wire.MinTime), wire.MaxTime)).UTC()
}
