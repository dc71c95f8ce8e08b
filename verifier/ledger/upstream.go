package ledger

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// A provenance is what the centre has said of the frames of an incarnation that stands for an upstream instance.
// Its spans are of instants, or without a window of frames.
type provenance struct {
	Upstream wire.Peer
	// Flaws are the spans that were not Verified, and that a result may still hold.
	Flaws []upstreamFlaw
	// Whatever begins before these rests on frames that had that trust, or whose input was not sealed.
	Simulated, Development, Unsealed int64
	// Latest is the origin of the frame that was ingested last.
	Latest wire.Origin
}

type upstreamFlaw struct {
	From, Until int64
	State       wire.State
	Verdict     uint64
	Cause       flawCause
}

type flawCause string

const (
	byVerdict flawCause = ""
	// byLink is for the time before upstream sealed its results for this computation, or before it began one of its own.
	byLink flawCause = "link"
	// byLateness is for rows that came when their pane had closed.
	byLateness flawCause = "late"
)

// Past maxFlaws, one that is alike grows to hold the next, which can only make results seem worse.
const maxFlaws = 256

// An intake is how much has come of one upstream instance, under any computation.
type intake struct {
	Started        int64
	Results, Bytes uint64
	// Before is the Results of the run before, until the frame that opens this one is booked. Another lane's may come first.
	Before *uint64 `json:",omitempty"`
}

// applyOrigin books the centre's word on a frame, which comes before the records of its rows.
func (l *Ledger) applyOrigin(lane *lane, record *wire.Record) {
	in, origin := lane.sessions[record.Sender], *record.Origin
	upstream, linked := wire.Peer{}, false
	if in != nil {
		upstream, linked = lane.plan.Behind(lane.plan.Senders[record.Sender])
	}
	if !linked {
		l.reject(fmt.Errorf("lane %v gives the origin of a frame that no upstream instance has sent", lane.id))
		return
	}
	if in.provenance == nil {
		in.provenance = &provenance{Upstream: upstream, Simulated: wire.Dawn, Development: wire.Dawn, Unsealed: wire.Dawn}
	}
	if !l.book.program.Windowed() {
		origin.From, origin.Until = int64(record.Number), int64(record.Number)+1
	}
	p := in.provenance
	p.Latest = origin
	p.grade(origin)
	l.takeIn(lane.plan, in, origin, in.seen(record.Number))

	flaw := upstreamFlaw{From: origin.From, Until: origin.Until, State: origin.State, Verdict: origin.Verdict}
	if origin.Opens {
		flaw.Cause = byLink
	}
	if origin.State == wire.Verified || origin.Opens && !l.book.program.Windowed() || !p.add(flaw) {
		return
	}
	// The rows that it lacks may have been the only ones of a window, which then has no verdict to say so.
	if !origin.Opens && !origin.State.Correct() && !in.seen(record.Number) {
		l.notice(origin.State, lane.plan, p.finding(in, flaw))
	}
}

func (p *provenance) grade(origin wire.Origin) {
	if origin.Trust == wire.TrustSimulated {
		p.Simulated = max(p.Simulated, origin.Until)
	}
	if origin.Trust == wire.TrustDevelopment {
		p.Development = max(p.Development, origin.Until)
	}
	if !origin.Sealed {
		p.Unsealed = max(p.Unsealed, origin.Until)
	}
}

// takeIn keeps count of what has come, and reports results that fell between one computation or link and the next.
func (l *Ledger) takeIn(plan *wire.Plan, in *incarnation, origin wire.Origin, again bool) {
	had, known := l.intakes[in.sender]
	if in.started < had.Started {
		return
	}
	if known && in.started > had.Started {
		had.Before = new(had.Results)
	}
	if in.started > had.Started || origin.Bytes > had.Bytes {
		had.Started, had.Results, had.Bytes = in.started, origin.Results, origin.Bytes
	}
	before := had.Before
	if origin.Opens {
		had.Before = nil
	}
	l.intakes[in.sender] = had
	if before != nil && origin.Opens && origin.Results > *before && !again {
		upstream := in.provenance.Upstream
		l.notice(wire.Partial, plan, wire.Finding{Reason: "UpstreamMissed", Sender: in.sender, Upstream: &upstream, Message: fmt.Sprintf(
			"%d results of %v were not sealed for this computation, and had not reached the one before it", origin.Results-*before, upstream)})
	}
}

// add reports whether the flaw is new. Each frame of a result brings the same one.
func (p *provenance) add(flaw upstreamFlaw) bool {
	alike := -1
	for i, other := range p.Flaws {
		if other.State == flaw.State && other.Cause == flaw.Cause {
			if alike = i; other.From <= flaw.From && flaw.Until <= other.Until {
				return false
			}
		}
	}
	if alike < 0 || len(p.Flaws) < maxFlaws && p.Flaws[alike].Verdict != flaw.Verdict {
		p.Flaws = append(p.Flaws, flaw)
		return true
	}
	grown := &p.Flaws[alike]
	grown.From, grown.Until = min(grown.From, flaw.From), max(grown.Until, flaw.Until)
	return grown.Verdict != flaw.Verdict
}

// cameLate books rows of the latest frame that were counted as late. No row of upstream's is late by any fault of its own.
func (l *Ledger) cameLate(plan *wire.Plan, sender int, in *incarnation) {
	p := in.provenance
	flaw := upstreamFlaw{From: p.Latest.From, Until: p.Latest.Until, State: wire.Partial, Verdict: p.Latest.Verdict, Cause: byLateness}
	// Windows that closed by a time-out are Partial already, and say why.
	if p.add(flaw) && plan.IdleTimeout(sender) == 0 {
		l.notice(wire.Partial, plan, p.finding(in, flaw))
	}
}

func (p *provenance) finding(in *incarnation, flaw upstreamFlaw) wire.Finding {
	upstream := p.Upstream
	finding := wire.Finding{Reason: "UpstreamMissed", Sender: in.sender, Upstream: &upstream}
	switch flaw.Cause {
	case byLink:
		finding.Message = fmt.Sprintf("%v had begun before it sealed its results for this computation, or has changed its own", upstream)
	case byLateness:
		finding.Message = fmt.Sprintf("rows of verdict %d of %v came when their window here had closed", flaw.Verdict, upstream)
	case byVerdict:
		finding.Reason, upstream.Verdict = "Upstream"+string(flaw.State), flaw.Verdict
		finding.Message = fmt.Sprintf("it rests on verdict %d of %v, which is %s", flaw.Verdict, upstream, flaw.State)
	}
	return finding
}

// checkProvenance makes a result no better than what an incarnation gave it, or failed to, in a span.
func (in *incarnation) checkProvenance(from, until int64, r *ruling) {
	p := in.provenance
	if p == nil {
		return
	}
	for _, flaw := range p.Flaws {
		switch {
		case flaw.Until <= from || until <= flaw.From || flaw.Cause == byLink && r.beforeAll:
		case flaw.State == wire.Stale:
			r.stale = append(r.stale, p.finding(in, flaw))
		default:
			r.add(flaw.State == wire.Partial, p.finding(in, flaw))
		}
	}
	r.grade = r.and(grade{from < p.Simulated, from < p.Development, from < p.Unsealed})
}

// lastFlaw returns when the last of them ends.
func (in *incarnation) lastFlaw() int64 {
	last := wire.Dawn
	if in.provenance != nil {
		for _, flaw := range in.provenance.Flaws {
			last = max(last, flaw.Until)
		}
	}
	return last
}

// forgetFlaws drops those that end by then.
func (in *incarnation) forgetFlaws(before int64) {
	if p := in.provenance; p != nil {
		p.Flaws = slices.DeleteFunc(p.Flaws, func(flaw upstreamFlaw) bool { return flaw.Until <= before })
	}
}

// A grade is what lowers the trust of a verdict below that of its own node.
type grade struct{ simulated, development, unsealed bool }

func (g grade) and(other grade) grade {
	return grade{g.simulated || other.simulated, g.development || other.development, g.unsealed || other.unsealed}
}

func (g grade) lower(trust wire.Trust) wire.Trust {
	switch {
	case g.simulated:
		return wire.TrustSimulated
	case g.development && trust == wire.TrustHardware:
		return wire.TrustDevelopment
	}
	return trust
}

// standing is the grade of what is about no one result: that of the latest frame of each upstream instance, and of any state.
func (b *book) standing() grade {
	g := b.stateGrade
	for _, sender := range b.plan.Senders {
		for _, in := range b.active[sender.Name] {
			if p := in.provenance; p != nil && !in.superseded {
				g = g.and(grade{p.Latest.Trust == wire.TrustSimulated, p.Latest.Trust == wire.TrustDevelopment, !p.Latest.Sealed})
			}
		}
	}
	return g
}
