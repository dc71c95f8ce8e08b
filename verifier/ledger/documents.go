package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// accept authenticates one document of the log, and files it.
func (l *Ledger) accept(document []byte) error {
	kind := wire.KindOf(document)
	if l.overloaded != "" && (kind == wire.KindSegment || kind == wire.KindPart || kind == wire.KindParcel) {
		return nil
	}
	switch kind {
	case wire.KindCertificate:
		return l.acceptCertificate(document)
	case wire.KindPlan:
		return l.acceptPlan(document)
	case wire.KindLaneStart:
		return l.acceptLaneStart(document)
	case wire.KindSegment:
		return l.acceptSegment(document)
	case wire.KindPart:
		return l.acceptPart(document)
	case wire.KindParcel:
		return l.acceptParcel(document)
	case wire.KindAcknowledgement:
		return l.acceptAcknowledgement(document)
	default:
		return fmt.Errorf("a %v does not belong in a log", kind)
	}
}

func (l *Ledger) acceptCertificate(document []byte) error {
	certificate, err := wire.Open[wire.Certificate](l.fleet, document)
	switch {
	case err != nil:
		return err
	case certificate.Instance != l.instance:
		return errors.New("a certificate is for another instance")
	case l.certificate != nil && !certificate.Issued.After(l.certificate.Issued):
		return nil // the node can repeat old ones, but cannot bring them back
	case l.certificate != nil && certificate.Key != l.certificate.Key:
		l.retire(len(l.live))
	}
	l.certificate = &certificate
	if plan := l.plan(certificate.Plan); plan != nil {
		earlier := l.certified
		l.certified = map[string]time.Time{}
		for _, sender := range plan.Senders {
			l.certified[sender.Name] = cmp.Or(earlier[sender.Name], certificate.Issued)
		}
	}
	return nil
}

func (l *Ledger) plan(digest wire.Digest) *wire.Plan {
	for _, known := range l.plans {
		if known.digest == digest {
			return known.Plan
		}
	}
	return nil
}

func (l *Ledger) acceptPlan(document []byte) error {
	plan, err := wire.OpenPlan(l.fleet, document)
	if err != nil {
		return err
	}
	if plan.Instance != l.instance {
		return errors.New("a plan is for another instance")
	}
	// An engine sends its plan at each start, and one copy serves them all.
	digest := wire.DigestOfSigned(document)
	l.plans = append(l.plans[max(0, len(l.plans)+1-maxPlans):], signedPlan{digest, cmp.Or(l.plan(digest), plan)})
	return nil
}

// signedByInstance checks that the certified TA signed the document.
func (l *Ledger) signedByInstance(document []byte) error {
	if l.certificate == nil {
		return fmt.Errorf("a %v came before the instance had a certificate", wire.KindOf(document))
	}
	return l.certificate.Key.Verify(document)
}

func (l *Ledger) acceptLaneStart(document []byte) error {
	start, err := wire.DecodeLaneStart(document)
	if err != nil || l.lanes[start.Lane] != nil {
		return err
	}
	if err := l.signedByInstance(document); err != nil {
		return err
	}
	plan := l.plan(start.Plan)
	if plan == nil {
		return fmt.Errorf("lane %v runs a plan that the log has not shown", start.Lane)
	}
	// A node that keeps the large TA's certificate can still read the next revision. The small TA refuses Lua by itself.
	if l.certificate.Flavour == wire.Lua && plan.Program.Flavour() != wire.Lua {
		return fmt.Errorf("lane %v runs a plan without Lua in the TA with Lua", start.Lane)
	}
	key, err := l.keys(start)
	if err != nil {
		return err
	}
	if !l.adopt(plan) || l.overloaded != "" {
		return nil
	}
	l.grownBytes += recordBytes
	started := newLane(start.Lane, len(l.lanes), plan, key, slices.Clone(document))
	l.lanes[start.Lane], l.live, l.heard = started, append(l.live, started), l.now
	l.retire(len(l.live) - maxLiveLanes)
	return nil
}

// adopt makes a lane's plan the instance's, and reports whether the lane belongs to the current computation.
func (l *Ledger) adopt(plan *wire.Plan) bool {
	switch b := l.book; {
	case b == nil:
		l.book = newBook(plan, l.now)
	case plan.Revision < b.plan.Revision:
		l.notice(wire.Incorrect, plan, rolledBack(plan, b.plan))
		return plan.Epoch == b.plan.Epoch
	case plan.Revision == b.plan.Revision:
	case plan.Epoch == b.plan.Epoch:
		b.plan, b.since = plan, l.now
		for _, name := range b.senders() {
			for _, in := range b.active[name] {
				if !listed(plan, name) {
					l.writeOff(plan, in)
				}
			}
		}
	default:
		if start, open := b.nextWindow(); open {
			l.notice(wire.Partial, b.plan, wire.Finding{Reason: "ComputationChanged", Message: fmt.Sprintf(
				"revision %d computes something else, so the open windows from %s on have no result under revision %d",
				plan.Revision, b.paneText(start), b.plan.Revision)})
		} else if !b.program.Windowed() && len(b.pane(0).owed) > 0 {
			l.notice(wire.Partial, b.plan, wire.Finding{Reason: "ComputationChanged", Message: fmt.Sprintf(
				"revision %d computes something else, so some frames with rows have no result under revision %d", plan.Revision, b.plan.Revision)})
		}
		l.handChange(plan)
		l.retire(len(l.live))
		l.book, l.latest, l.overloaded = newBook(plan, l.now), nil, ""
	}
	return true
}

func rolledBack(used, newest *wire.Plan) wire.Finding {
	return wire.Finding{Reason: "RolledBack", Message: fmt.Sprintf(
		"a lane ran revision %d after the node had run revision %d", used.Revision, newest.Revision)}
}

// retire ends the chains of the oldest lanes. Later lanes can still cite what those had replayed.
func (l *Ledger) retire(count int) {
	for ; count > 0; count-- {
		old := l.live[0]
		l.backlog -= len(old.backlog)
		*old = lane{id: old.id, order: old.order, replayed: old.replayed, exported: old.exported}
		l.live = l.live[1:]
	}
}

func (l *Ledger) acceptSegment(document []byte) error {
	segment, err := wire.DecodeSegment(document)
	if err != nil {
		return err
	}
	lane := l.lanes[segment.Lane]
	switch {
	case lane == nil || lane.plan == nil:
		return fmt.Errorf("a segment is from lane %v, which is unknown or has ended", segment.Lane)
	case segment.Index < lane.received:
		return nil // sent again
	case segment.Index > lane.received:
		return fmt.Errorf("segment %d of lane %v came, and segment %d is missing", segment.Index, lane.id, lane.received)
	}
	if err := l.signedByInstance(document); err != nil {
		return err
	}
	if segment.Previous != lane.head {
		return fmt.Errorf("segment %d of lane %v does not follow the one before it", segment.Index, lane.id)
	}
	records, err := segment.Open(lane.key)
	if err != nil {
		return err
	}
	if len(lane.backlog) == 0 {
		lane.waiting = l.now
	}
	lane.received, lane.head, lane.backlog = lane.received+1, wire.DigestOfSigned(document), append(lane.backlog, heldSegment{l.segments, records})
	l.segments, l.backlog, l.heard, l.grownBytes = l.segments+1, l.backlog+1, l.now, l.grownBytes+entryBytes
	for i := range records {
		l.grownBytes += recordSize(&records[i])
	}
	return nil
}

// acceptPart keeps whatever a reader would. If the two took different bytes for a result, it could be Verified and not open.
func (l *Ledger) acceptPart(document []byte) error {
	part, err := wire.DecodePart(document)
	if err != nil {
		return err
	}
	if lane := l.lanes[part.Lane]; lane == nil || part.Number >= lane.emitted {
		l.parts.hold(part)
	}
	return nil
}

func (l *Ledger) acceptParcel(document []byte) error {
	parcel, err := wire.DecodeParcel(document)
	if err != nil {
		return err
	}
	if lane := l.lanes[parcel.Lane]; lane == nil || parcel.Number >= lane.emitted {
		l.parts.holdParcel(parcel, len(document), l.sequence)
	}
	return nil
}
