package archive

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/verifier/snapshot"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func eachKind(t *testing.T, test func(*testing.T, *recording)) {
	for name, recorded := range map[string]func() *recording{"windowed": windowed, "unwindowed": unwindowed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, recorded())
		})
	}
}

func (r *recording) newLedger() *ledger.Ledger {
	return ledger.New(r.fleet.Public(), r.Instance, func(start wire.LaneStart) (wire.Key, error) { return start.AuditKey(r.fleet) })
}

// pending counts what a plain ledger waits for before each document, and after the last.
func (r *recording) pending() (counts []int64) {
	l := r.newLedger()
	for _, document := range r.documents {
		counts = append(counts, l.Report(time.Now()).Results.Pending)
		bundle, _ := wire.EncodeBundle([][]byte{document})
		l.Append(bundle, time.Now())
	}
	return append(counts, l.Report(time.Now()).Results.Pending)
}

// partsLast has each result's bytes come after the segment that follows them, as a node is free to.
func (r recording) partsLast() *recording {
	r.documents = slices.Clone(r.documents)
	for i := len(r.documents) - 2; i >= 0; i-- {
		if wire.KindOf(r.documents[i]) == wire.KindPart && wire.KindOf(r.documents[i+1]) == wire.KindSegment {
			r.documents[i], r.documents[i+1] = r.documents[i+1], r.documents[i]
		}
	}
	return &r
}

// part returns where the bytes of a result are.
func (r *recording) part(result int) int {
	for i, document := range r.documents {
		if wire.KindOf(document) == wire.KindPart {
			if result--; result < 0 {
				return i
			}
		}
	}
	panic("no such result")
}

// alter changes the bytes of a result, in a recording whose documents are its own.
func (r *recording) alter(result int) {
	at := r.part(result)
	r.documents[at] = bytes.Clone(r.documents[at])
	r.documents[at][len(r.documents[at])-1] ^= 1
}

func (r *recording) moveToEnd(at int) {
	r.documents = slices.Concat(r.documents[:at], r.documents[at+1:], r.documents[at:at+1])
}

func TestAnHonestLogPassesWhereverItIsCut(t *testing.T) {
	eachKind(t, func(t *testing.T, r *recording) {
		r = r.partsLast()
		c := newCentre(t, r, 0)
		c.play(r.documents...)
		verdicts, pending := c.judge(), r.pending()
		if len(verdicts) != minutes || slices.Max(pending) == 0 {
			t.Fatalf("the recording has %d verdicts, and these are Pending in turn: %v", len(verdicts), pending)
		}
		for cut := 1; cut < len(c.log); cut++ {
			var caused int64
			for _, verdict := range verdicts {
				if verdict.Cause.Sequence < c.log[cut].Sequence {
					caused++
				}
			}
			before, after := c.audit(c.between(0, cut)), c.audit(c.between(cut, len(c.log)))
			if want := (wire.Counts{Verified: caused + pending[cut]}); before.Results != want {
				t.Errorf("before message %d the results are %+v, and should be %+v", cut, before.Results, want)
			}
			if want := (wire.Counts{Verified: minutes - caused}); after.Results != want {
				t.Errorf("from message %d the results are %+v, and should be %+v", cut, after.Results, want)
			}
			if read := before.Rows.Read + after.Rows.Read; read != minutes || len(before.Findings)+len(after.Findings) > 0 {
				t.Errorf("around message %d there are %d rows, and the findings %v and %v", cut, read, before.Findings, after.Findings)
			}
			if !before.Span.Resumed.IsZero() || !after.Span.Resumed.Equal(c.log[cut].Arrived) {
				t.Errorf("around message %d the replays resume at %v and %v", cut, before.Span.Resumed, after.Span.Resumed)
			}
		}
	})
}

func TestAWrongResultFailsJustTheRangesThatAnswerForIt(t *testing.T) {
	eachKind(t, func(t *testing.T, r *recording) {
		r = r.partsLast()
		at := r.part(2)
		r.alter(2)
		c := newCentre(t, r, 0)
		c.play(r.documents...)
		c.judge()
		for name, test := range map[string]struct {
			from, to  int
			incorrect int64
		}{
			"it is all of the range":          {at, at + 1, 1},
			"it was Pending at the end":       {1, at, 1},
			"the range is before it":          {0, r.part(1) + 1, 0},
			"the range is after it":           {at + 1, len(c.log), 0},
			"the one before was Pending then": {0, r.part(1), 0},
		} {
			audit := c.audit(c.between(test.from, test.to))
			named := slices.ContainsFunc(audit.Findings, func(f wire.Finding) bool { return f.Reason == "ResultAltered" })
			if audit.Results.Incorrect != test.incorrect || audit.Results.Pending > 0 || named != (test.incorrect > 0) {
				t.Errorf("%s: the results are %+v, with %+v", name, audit.Results, audit.Findings)
			}
		}
	})
}

func TestAWrongResultFailsARangeInWhichItWaitedBehindAnother(t *testing.T) {
	r := *windowed()
	for range 3 {
		r.moveToEnd(r.part(minutes - 3))
	}
	r.alter(minutes - 2)
	c := newCentre(t, &r, 0)
	c.play(r.documents...)
	if results := c.audit(c.between(0, r.part(minutes-3))).Results; results != (wire.Counts{Verified: minutes - 1, Incorrect: 1}) {
		t.Errorf("the results are %+v", results)
	}
}

func TestAResultThatNeverComesIsPending(t *testing.T) {
	eachKind(t, func(t *testing.T, r *recording) {
		r = r.partsLast()
		at := r.part(minutes - 2)
		c := newCentre(t, r, 0)
		c.play(slices.Delete(slices.Clone(r.documents), at, at+1)...)
		for _, to := range []int{at, len(c.log)} {
			if results := c.audit(c.between(1, to)).Results; results.Pending == 0 || results.Verified != minutes-2 {
				t.Errorf("up to message %d the results are %+v", to, results)
			}
		}
	})
}

func TestResultsThatAnOverloadedLedgerPassedOverArePending(t *testing.T) {
	r := windowed()
	at := r.part(2)
	c := newCentre(t, r, 0)
	c.play(r.documents[:at]...)
	for flood := slices.Repeat(r.documents[at:at+1], 1<<16+1); len(flood) > 0; {
		var bundle []byte
		bundle, flood = wire.EncodeBundle(flood)
		must(c.bus.JetStream.Publish(t.Context(), bus.LogSubject(r.Instance), bundle))
	}
	c.play(r.documents[at:]...)
	for from, want := range map[int]wire.Counts{0: {Verified: 2, Pending: 1}, len(c.log) - 1: {Pending: 1}} {
		if results := c.audit(c.between(from, len(c.log))).Results; results != want {
			t.Errorf("from message %d the results are %+v", from, results)
		}
	}
}

func TestAnExportWaitsForAResultOnItsWay(t *testing.T) {
	r := windowed().partsLast()
	c := newCentre(t, r, patience)
	c.play(r.documents[:r.part(1)]...)
	replays := must(c.bus.Conn.SubscribeSync("$JS.API.CONSUMER.CREATE." + bus.Stream + ".>"))
	go func() {
		for range 2 { // it has read the log to its end, and looks again
			must(replays.NextMsg(patience))
		}
		c.play(r.documents[r.part(1)])
	}()
	if results := c.audit(wire.Range{}).Results; results != (wire.Counts{Verified: 2}) {
		t.Errorf("the results are %+v", results)
	}
}

func TestOnlyTheKeysOfLanesInTheRangeAreDisclosed(t *testing.T) {
	r := windowed()
	c := newCentre(t, r, 0)
	c.play(r.documents...)
	_, whole := c.export(wire.Range{})
	from := r.part(minutes - 1)
	want := map[wire.ID][]byte{}
	for _, document := range r.documents[from:] {
		if segment, err := wire.DecodeSegment(document); err == nil {
			want[segment.Lane] = whole.Instances[0].AuditKeys[segment.Lane]
		}
	}
	folder, index := c.export(c.between(from, len(c.log)))
	if diff := cmp.Diff(want, index.Instances[0].AuditKeys); diff != "" || len(whole.Instances[0].AuditKeys) != 4 {
		t.Errorf("of %d keys, those disclosed (-want +got):\n%s", len(whole.Instances[0].AuditKeys), diff)
	}
	state := must(os.ReadFile(filepath.Join(folder, index.Instances[0].Snapshot.File)))
	for lane, key := range whole.Instances[0].AuditKeys {
		if bytes.Contains(state, key) {
			t.Errorf("the snapshot holds the key of lane %v", lane)
		}
	}
}

func TestWhichInstancesARangeHolds(t *testing.T) {
	r := windowed()
	c := newCentre(t, r, 0)
	c.play(r.documents...)
	c.judge()
	plans := must(c.bus.Bucket(t.Context(), bus.Plans))
	silent := must(wire.OpenPlan(r.fleet.Public(), r.plan))
	silent.Node, silent.Manifest.Namespace = "edge.2", "other"
	must(plans.Put(t.Context(), bus.InstanceKey(silent.Instance), must(silent.Sign(r.fleet))))
	must(c.bus.JetStream.Publish(t.Context(), bus.LogSubject(silent.Instance), []byte("noise")))
	since := time.Now()
	c.play(r.documents[len(r.documents)-1])

	expect := func(selected wire.Range, want string) {
		t.Helper()
		index, err := Fetch(t.Context(), c.address, selected, t.TempDir())
		var nodes []string
		for _, archived := range index.Instances {
			nodes = append(nodes, archived.Pipeline+"@"+archived.Node)
		}
		if got := strings.Join(nodes, " "); err == nil && got != want || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%+v gives %q (%v), and should give %q", selected, got, err, want)
		}
	}
	const both, none = "default/test@local other/test@edge.2", "no evidence: the centre has no such instance"
	expect(wire.Range{}, both)
	expect(wire.Range{Pipeline: "test", Since: since}, both)
	expect(wire.Range{Namespace: "default"}, "default/test@local")
	expect(wire.Range{Node: "edge.2"}, "other/test@edge.2")
	expect(wire.Range{Until: c.log[1].Arrived}, "default/test@local")
	expect(wire.Range{Pipeline: "tes"}, none)
	expect(wire.Range{Node: "*"}, none)
	expect(wire.Range{Until: c.log[0].Arrived}, "no evidence: nothing reached the centre")
	expect(wire.Range{Since: time.Now()}, "no evidence: nothing reached the centre")
	expect(wire.Range{Since: time.Now().Add(time.Hour)}, "no evidence: the range starts")

	folder, _ := c.export(wire.Range{Since: since})
	for _, audit := range must(Verify(folder, r.fleet.Public())) {
		if !audit.Span.Heard.IsZero() {
			t.Errorf("a repeat, or nothing, passes for evidence from node %s", audit.Node)
		}
	}

	relay := must(wire.OpenPlan(r.fleet.Public(), r.plan))
	relay.UID, relay.Manifest.Namespace, relay.Manifest.Relay = "relay", "third", &wire.Relay{}
	must(plans.Put(t.Context(), bus.InstanceKey(relay.Instance), must(relay.Sign(r.fleet))))
	must(c.bus.JetStream.Publish(t.Context(), bus.LogSubject(relay.Instance), []byte("noise")))
	expect(wire.Range{Pipeline: "test"}, both)
	expect(wire.Range{Pipeline: "relay/test"}, "third/relay/test@local")
	expect(wire.Range{Pipeline: "test", Namespace: "third"}, "third/relay/test@local")
	expect(wire.Range{Pipeline: "relay/test", Namespace: "default"}, none)
	check(t, plans.Delete(t.Context(), bus.InstanceKey(relay.Instance)))

	check(t, plans.Delete(t.Context(), bus.InstanceKey(r.Instance)))
	if results := c.audit(wire.Range{Namespace: "default"}).Results; results.Verified != minutes {
		t.Errorf("once the instance is removed, its results are %+v", results)
	}
	since = time.Now()
	must(c.bus.JetStream.Publish(t.Context(), bus.LogSubject(silent.Instance), []byte("noise")))
	expect(wire.Range{Since: since}, "other/test@edge.2")
}

// saveSnapshot stores what a verifier would after these messages.
func (c *centre) saveSnapshot(log []bus.Message, taken time.Time) wire.Snapshot {
	l := c.newLedger()
	for _, message := range log {
		l.Append(message.Data, message.Arrived)
	}
	head := wire.Snapshot{Instance: c.Instance, First: 1, Sequence: log[len(log)-1].Sequence, Taken: taken}
	check(c, snapshot.Store{Bus: c.bus, Fleet: c.fleet}.Save(c.Context(), &snapshot.Snapshot{Snapshot: head, Ledger: l.Snapshot()}))
	return head
}

func TestAfterRetentionARangeStartsLaterAndSaysSo(t *testing.T) {
	r := windowed()
	c := newCentre(t, r, 0)
	c.play(r.documents[:r.part(2)]...)
	stored := c.saveSnapshot(c.log, time.Now())
	c.play(r.documents[r.part(2):]...)
	c.judge()
	expect := func(selected wire.Range, verified int64, resumed time.Time, trimmed bool) {
		t.Helper()
		audit := c.audit(selected)
		if audit.Results != (wire.Counts{Verified: verified}) || !audit.Span.Resumed.Equal(resumed) || audit.Span.Trimmed.IsZero() == trimmed {
			t.Errorf("%+v gives %+v and %+v", selected, audit.Results, audit.Span)
		}
	}
	late := c.between(r.part(4), len(c.log))
	expect(wire.Range{}, minutes, time.Time{}, false)
	expect(late, minutes-4, late.Since, false)

	check(t, c.bus.RemoveThrough(t.Context(), stored.Sequence))
	expect(wire.Range{}, minutes-2, stored.Taken, true)
	expect(late, minutes-4, late.Since, false)
	check(t, must(c.bus.Bucket(t.Context(), bus.Plans)).Delete(t.Context(), bus.InstanceKey(r.Instance)))
	expect(wire.Range{}, minutes-2, stored.Taken, true)

	// With its start gone, what is left of a removed instance would read as a log that contradicts its verdicts.
	check(t, c.bus.RemoveThrough(t.Context(), c.log[r.part(3)].Sequence))
	if _, err := Fetch(t.Context(), c.address, wire.Range{}, t.TempDir()); err == nil || !strings.Contains(err.Error(), "retention has removed it") {
		t.Errorf("with no snapshot to start from, the error is %v", err)
	}
}

func TestASlowClockAtTheVerifierHidesNoResultInASnapshot(t *testing.T) {
	r := windowed()
	c := newCentre(t, r, 0)
	c.play(r.documents...)
	selected := c.between(r.part(1), len(c.log))
	c.saveSnapshot(c.log[:r.part(4)], selected.Since.Add(-time.Second))
	if results := c.audit(selected).Results; results != (wire.Counts{Verified: minutes - 1}) {
		t.Errorf("the results are %+v", results)
	}
}

func TestRetentionDuringAnExportFailsIt(t *testing.T) {
	r := windowed()
	c := newCentre(t, r, 0)
	c.play(r.documents...)
	err := (&Server{Bus: c.bus, Fleet: r.fleet}).export(t.Context(), wire.Range{}, func(string) (io.Writer, error) {
		return io.Discard, c.bus.RemoveThrough(t.Context(), 2)
	})
	if err == nil || !strings.Contains(err.Error(), "retention removed evidence meanwhile") {
		t.Errorf("the error is %v", err)
	}
}

func TestRetentionOfOlderEvidenceFailsNoExport(t *testing.T) {
	r := windowed()
	c := newCentre(t, r, 0)
	older := must(c.bus.JetStream.Publish(t.Context(), bus.LogSubject(wire.Instance{UID: "older", Node: "other"}), nil))
	c.play(r.documents...)
	check(t, (&Server{Bus: c.bus, Fleet: r.fleet}).export(t.Context(), wire.Range{}, func(string) (io.Writer, error) {
		return io.Discard, c.bus.RemoveThrough(t.Context(), older.Sequence)
	}))
}

func TestARangeHoldsTheCentreToItsVerdicts(t *testing.T) {
	r := windowed()
	c := newCentre(t, r, 0)
	c.play(r.documents...)
	lie := c.judge()[3]
	check(t, must(c.bus.JetStream.Stream(t.Context(), bus.Stream)).Purge(t.Context(), jetstream.WithPurgeSubject(bus.VerdictSubject(r.Instance))))
	lie.Result.Digest[0] ^= 1
	must(c.bus.JetStream.Publish(t.Context(), bus.VerdictSubject(r.Instance), wire.Sign(r.fleet, lie)))

	at := slices.IndexFunc(c.log, func(m bus.Message) bool { return m.Sequence == lie.Cause.Sequence })
	c.audit(c.between(at+1, len(c.log)))
	c.audit(c.between(0, r.part(1)))
	folder, _ := c.export(c.between(at, at+1))
	if _, err := Verify(folder, r.fleet.Public()); err == nil || !strings.Contains(err.Error(), "verdict 4 says") {
		t.Errorf("the error is %v, and should name verdict 4", err)
	}
}

func TestAReleaseThatKnowsNoRangeRefusesOne(t *testing.T) {
	fleet := wire.NewSecret()
	ranged := wire.Archive{Fleet: fleet.Public(), Range: &wire.Range{}}
	if _, err := wire.Open[wire.Archive](fleet.Public(), ranged.Sign(fleet)); !errors.Is(err, wire.ErrMalformed) { // as they read it
		t.Errorf("an earlier release gets %v", err)
	}
	if _, err := wire.OpenArchive(fleet.Public(), wire.Sign(fleet, ranged)); !errors.Is(err, wire.ErrMalformed) {
		t.Errorf("a range in version 1 gives %v", err)
	}
	must(wire.Open[wire.Archive](fleet.Public(), wire.Archive{}.Sign(fleet)))
}
