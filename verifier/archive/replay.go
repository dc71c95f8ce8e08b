package archive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
)

// A replay judges one instance's file again, and adds up its Audit.
//
// A range answers for each verdict that its messages cause, and for each result that is Pending at its
// end. The file goes on past the end to show what became of those, and nothing else there is counted.
type replay struct {
	Audit
	fleet  wire.Public
	ledger *ledger.Ledger
	judged map[wire.ResultID]gist
	// relayed is for a relay, whose verdicts have no result to be known by.
	relayed map[wire.LogPosition]relayGist
	until   time.Time
	// first and last are when the messages so far arrived, and before is how the ledger stood without them.
	first, last time.Time
	before      struct {
		rows  wire.RowCounts
		heard time.Time
	}
	// debts is nil until the range has ended.
	debts *ledger.Debts
	// unjudged says that the ledger was overloaded for a time, when results passed it with no verdict.
	unjudged bool
}

// newReplay starts from the state in a snapshot, if the instance has one.
func newReplay(index wire.Archive, archived wire.ArchivedInstance, state []byte) (r *replay, err error) {
	r = &replay{Audit: Audit{Instance: archived.Instance, Pipeline: archived.Pipeline}, fleet: index.Fleet, judged: map[wire.ResultID]gist{}}
	r.relayed = map[wire.LogPosition]relayGist{}
	if index.Range != nil {
		r.Span, r.until = &Span{Range: *index.Range, Trimmed: index.Trimmed}, index.Range.Until
	}
	keys := func(start wire.LaneStart) (wire.Key, error) {
		if key := archived.AuditKeys[start.Lane]; len(key) == len(wire.Key{}) {
			return wire.Key(key), nil
		}
		if r.ledger == nil {
			return wire.Key{}, nil // a lane of the snapshot that has no segment in the file. If it had, this would not open it
		}
		return wire.Key{}, fmt.Errorf("the index has no key for lane %v", start.Lane)
	}
	if archived.Snapshot == nil || r.Span == nil {
		r.ledger = ledger.New(r.fleet, r.Instance, keys)
		return r, nil
	}
	if r.ledger, err = ledger.Restore(r.fleet, r.Instance, keys, state); err != nil {
		return nil, fmt.Errorf("starting from %s: %w", archived.Snapshot.File, err)
	}
	r.Span.Resumed = archived.Snapshot.At
	r.before.rows, r.before.heard = r.ledger.Report(r.Span.Resumed).Rows, r.ledger.Heard()
	return r, nil
}

func (r *replay) run(in io.Reader) error {
	for {
		var header entryHeader
		if err := binary.Read(in, binary.LittleEndian, &header); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		message, err := io.ReadAll(io.LimitReader(in, int64(min(header.Size, 64<<20))))
		if err != nil {
			return err
		}
		if !header.Verdict {
			r.judge(header.Sequence, message, time.Unix(0, header.ArrivedNanos))
		} else if err := r.match(message); err != nil {
			return err
		}
	}
}

func (r *replay) judge(sequence uint64, bundle []byte, arrived time.Time) {
	if r.debts == nil && past(r.until, arrived) {
		r.endRange()
	}
	if r.last = arrived; r.first.IsZero() {
		r.first = arrived
	}
	owed, counted := int64(0), true
	if r.debts != nil {
		owed, counted = r.debts.Left(), r.debts.Waiting()
	}
	verdicts := r.ledger.Append(bundle, arrived)
	counted = counted || r.debts.Left() < owed
	r.unjudged = r.unjudged || counted && r.ledger.Overloaded()
	for i, verdict := range verdicts {
		if r.Pipeline = verdict.Pipeline; verdict.Result != nil {
			r.judged[verdict.Result.ResultID] = gistOf(verdict)
		} else if wire.IsRelay(verdict.Pipeline) {
			r.relayed[wire.LogPosition{Sequence: sequence, Index: i}] = relayGist{verdict.State, verdict.Rows.Read}
		}
		if counted && verdict.Counted() {
			r.Results.Add(verdict.State)
		}
		if counted && r.debts != nil && !verdict.Passed {
			r.Findings = append(r.Findings, verdict.Findings...)
			r.Findings = r.Findings[max(0, len(r.Findings)-wire.MaxReportFindings):]
		}
	}
}

// endRange takes what the ledger has gained since the range began.
func (r *replay) endRange() {
	report := r.ledger.Report(r.last)
	r.debts, r.Trust, r.Results.Pending = r.ledger.Debts(), report.Trust, report.Results.Pending
	r.Unsealed = r.Unsealed || report.Unsealed
	r.Rows = wire.RowCounts{
		Read: report.Rows.Read - r.before.rows.Read, Rejected: report.Rows.Rejected - r.before.rows.Rejected, Late: report.Rows.Late - r.before.rows.Late,
	}
	r.Findings = slices.DeleteFunc(report.Findings, func(f wire.Finding) bool { return r.first.IsZero() || f.At.Before(r.first) })
	if heard := r.ledger.Heard(); r.Span != nil && !heard.Equal(r.before.heard) {
		r.Span.Heard = heard
	}
}

func (r *replay) conclude() Audit {
	if r.debts == nil {
		r.endRange()
	} else {
		r.Results.Pending = min(r.Results.Pending, r.debts.Left())
	}
	if r.unjudged {
		r.Results.Pending = max(r.Results.Pending, 1)
	}
	return r.Audit
}

// match holds the centre's verdict on a result, or on a relay's messages, against the replay's.
func (r *replay) match(document []byte) error {
	theirs, err := wire.Open[wire.Verdict](r.fleet, document)
	if err != nil {
		return err
	}
	if theirs.Result != nil && r.judged[theirs.Result.ResultID] != gistOf(theirs) ||
		wire.IsRelay(theirs.Pipeline) && r.relayed[theirs.Cause] != (relayGist{theirs.State, theirs.Rows.Read}) {
		return fmt.Errorf("the centre's verdict %d says %s, and the evidence does not bear that out", theirs.Number, theirs.State)
	}
	return nil
}

// A gist is what two releases of the verifier must agree on. Their wording and their notices may differ.
type gist struct {
	state       wire.State
	digest      wire.Digest
	windowStart int64
}

// A relayGist is the same for a relay. So releases must also agree on which messages of its log bring a verdict.
type relayGist struct {
	state    wire.State
	messages int64
}

func gistOf(v wire.Verdict) gist {
	g := gist{state: v.State, digest: v.Result.Digest}
	if v.Window != nil {
		g.windowStart = v.Window.Start.UnixMicro()
	}
	return g
}
