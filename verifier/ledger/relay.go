package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

const (
	// relayVerdictEvery is how often a busy relay has a verdict. A heartbeat brings one for the rest.
	relayVerdictEvery = time.Second
	// maxRuns bounds those that are remembered. Past it a quarter go, and one that comes back seems to lack its start.
	maxRuns = 1 << 16
	// endedRunLife is how long a run that has ended is remembered, so that what a broker sends again is known for that.
	endedRunLife = time.Hour
	// maxRelayFindings of one verdict are listed, and the rest counted.
	maxRelayFindings = 16
)

// A relayBook follows the runs of a relay's publishers. A snapshot holds it as JSON.
type relayBook struct {
	Runs map[wire.ID]*publisherRun
	// Clock runs while segments keep coming, so an outage of the node or its uplink makes no publisher seem quiet.
	// Ticked is when it last moved, and Swept is what it said when the runs were last looked through.
	Clock, Swept time.Duration
	Ticked       time.Time
	// Judged is when the last verdict was, and the tally is of all since.
	Judged time.Time
	Tally  relayTally
	// Due is the newest revision that the node has had time to take up, and Coming the one that will be next.
	Due, Coming dueRevision
}

type dueRevision struct {
	Revision uint64
	From     time.Time
}

type publisherRun struct {
	Publisher string
	// Next is the sequence of the message that is due.
	Next uint64
	// Heard is by the book's clock, and Last has the flags of that message.
	Heard time.Duration
	Last  wire.MessageFlags
	Quiet bool
}

type relayTally struct {
	Messages int64
	// Delay is the longest, which was of a message of Slowest.
	Delay   time.Duration
	Slowest string
	// Missing are the findings that make a verdict Partial, and Quiet those that make it Stale.
	Missing, Quiet relayFindings
}

func (t *relayTally) empty() bool { return t.Messages == 0 && t.Missing.Count+t.Quiet.Count == 0 }

type relayFindings struct {
	Listed []wire.Finding
	Count  int
}

func (f *relayFindings) add(finding wire.Finding) {
	if f.Count++; len(f.Listed) < maxRelayFindings {
		f.Listed = append(f.Listed, finding)
	}
}

func (f *relayFindings) list() []wire.Finding {
	if more := f.Count - len(f.Listed); more > 0 {
		f.Listed[len(f.Listed)-1].Message += fmt.Sprintf("; and there are %d more such findings", more)
	}
	return f.Listed
}

func (l *Ledger) relaying() *relayBook {
	if l.relay == nil {
		l.relay = &relayBook{Runs: map[wire.ID]*publisherRun{}, Ticked: l.now}
	}
	return l.relay
}

// applyRelayed takes a record of a relay. Within a lane, one that names a run's publisher comes before its messages.
func (l *Ledger) applyRelayed(lane *lane, record *wire.Record) {
	b := l.relaying()
	run := b.Runs[record.ID]
	if run == nil {
		b.makeRoom()
		run = &publisherRun{Publisher: "run " + record.ID.String(), Heard: b.Clock}
		b.Runs[record.ID] = run
	}
	if record.Kind == wire.RecordPublisher {
		run.Publisher = record.Relayed.Publisher
		return
	}
	l.checkRelayRevision(lane.plan, record.Relayed)
	if record.Number < run.Next {
		return // a broker sends again what a node that crashed had not acknowledged
	}
	if record.Number > run.Next {
		missing := fmt.Sprint(run.Next)
		if record.Number-1 > run.Next {
			missing += fmt.Sprint("-", record.Number-1)
		}
		b.Tally.Missing.add(wire.Finding{Reason: "MessagesMissing", Sender: run.Publisher, Frames: missing, Message: fmt.Sprintf(
			"the TA has no record of messages %s of publisher %q: they were dropped or altered on their way, or had no grant", missing, run.Publisher)})
	}
	run.Next, run.Heard, run.Last, run.Quiet = record.Number+1, b.Clock, record.Relayed.Flags, false
	if run.Last.Has(wire.Mark) {
		return
	}
	l.rows.Read, b.Tally.Messages = l.rows.Read+1, b.Tally.Messages+1
	if delay := l.now.Sub(instant(record.Relayed.Stamp)); delay > b.Tally.Delay {
		b.Tally.Delay, b.Tally.Slowest = delay, run.Publisher
	}
}

// checkRelayRevision finds a node that goes on with an access list which it has been certified to replace.
func (l *Ledger) checkRelayRevision(plan *wire.Plan, message *wire.RelayRecord) {
	due, missing := l.revisionDue(), &l.relay.Tally.Missing
	if plan.Revision >= due.Revision || instant(message.Stamp).Before(due.From) ||
		slices.ContainsFunc(missing.Listed, func(f wire.Finding) bool { return f.Reason == "RevisionOutdated" }) {
		return
	}
	missing.Count++
	missing.Listed = slices.Insert(missing.Listed, 0, wire.Finding{Reason: "RevisionOutdated", Message: fmt.Sprintf(
		"the node relayed under the access list of revision %d, long after it was certified for revision %d", plan.Revision, due.Revision)})
}

// revisionDue lets a revision fall due although later ones keep coming.
func (l *Ledger) revisionDue() dueRevision {
	b := l.relay
	for !l.now.Before(b.Coming.From) {
		if b.Due = b.Coming; b.Due.Revision >= l.certificate.Revision {
			break
		}
		b.Coming = dueRevision{l.certificate.Revision, l.certificate.Issued.Add(l.certificate.QuietAfter)}
	}
	return b.Due
}

// makeRoom forgets the runs that have ended before any other, and then those that were heard longest ago.
func (b *relayBook) makeRoom() {
	if len(b.Runs) < maxRuns {
		return
	}
	oldest := slices.SortedFunc(maps.Keys(b.Runs), func(x, y wire.ID) int {
		one, other := b.Runs[x], b.Runs[y]
		return cmp.Or(cmp.Compare(other.Last&wire.EndsRun, one.Last&wire.EndsRun), cmp.Compare(one.Heard, other.Heard), bytes.Compare(x[:], y[:]))
	})
	for _, id := range oldest[:maxRuns/4] {
		if run := b.Runs[id]; run.live() {
			b.findQuiet(run.Publisher, "is no longer followed, as the relay has too many runs")
		}
		delete(b.Runs, id)
	}
}

// endRelaySegment follows each of a relay's segments.
func (l *Ledger) endRelaySegment(plan *wire.Plan, heartbeat bool) {
	b, timing := l.relaying(), l.certificate.Timing
	b.Clock, b.Ticked = b.Clock+min(max(l.now.Sub(b.Ticked), 0), timing.Heartbeat()), l.now
	if b.Clock-b.Swept >= timing.Heartbeat() {
		b.sweep(timing)
	}
	tally := &b.Tally
	if tally.empty() || !heartbeat && l.now.Sub(b.Judged) < relayVerdictEvery {
		return
	}
	verdict := wire.Verdict{State: wire.Verified, Delay: tally.Delay, Findings: slices.Concat(tally.Missing.list(), tally.Quiet.list())}
	if freshness := plan.Manifest.Freshness; tally.Delay > freshness {
		verdict.Findings = append(verdict.Findings, wire.Finding{Reason: "ResultLate", Sender: tally.Slowest, Message: fmt.Sprintf(
			"the record of a message of publisher %q came after %v, and freshness is %v", tally.Slowest, tally.Delay.Round(time.Millisecond), freshness)})
	}
	if tally.Missing.Count > 0 {
		verdict.State = wire.Partial
	} else if len(verdict.Findings) > 0 {
		verdict.State = wire.Stale
	}
	b.Judged, b.Tally = l.now, relayTally{}
	l.issue(verdict, plan)
}

// sweep finds the runs that have gone quiet, and forgets those that ended long ago.
func (b *relayBook) sweep(timing wire.Timing) {
	b.Swept = b.Clock
	var quiet []string
	for id, run := range b.Runs {
		switch silent := b.Clock - run.Heard; {
		case run.Last.Has(wire.EndsRun) && silent > endedRunLife:
			delete(b.Runs, id)
		case run.live() && silent > timing.QuietSince(run.Last):
			run.Quiet, quiet = true, append(quiet, run.Publisher)
		}
	}
	slices.Sort(quiet)
	for _, publisher := range quiet {
		b.findQuiet(publisher, "has gone quiet without closing")
	}
}

func (b *relayBook) findQuiet(publisher, how string) {
	b.Tally.Quiet.add(wire.Finding{Reason: "PublisherQuiet", Sender: publisher, Message: fmt.Sprintf("publisher %q %s, so its last messages may be missing", publisher, how)})
}

func (r *publisherRun) live() bool { return r.Next > 0 && !r.Quiet && !r.Last.Has(wire.EndsRun) }

func (b *relayBook) publishers() (count int) {
	if b == nil {
		return 0
	}
	for _, run := range b.Runs {
		if run.live() {
			count++
		}
	}
	return count
}
