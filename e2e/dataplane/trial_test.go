package dataplane

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/tell"
	"tidelock.dev/tidelock/wire"
)

// A trial is a model's pipeline in a world, with its senders' frames sealed and its answers known.
type trial struct {
	*world
	want    *evaluation
	senders []*sender
	frames  [][][]byte
}

// newTrial asks batchRows for the size of each sender's frames.
func newTrial(t *testing.T, want *evaluation, batchRows func() int) *trial {
	t.Helper()
	var names []string
	for i, f := range want.feeds {
		names = append(names, fmt.Sprintf("s%d@%s", i, f.source.name))
	}
	tr := &trial{world: newWorld(t, want.spec(), names...), want: want}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%d rows from %d senders, through%s", want.read, len(names), want.spec())
		}
	})
	for i, f := range want.feeds {
		s, sent := tr.newSender(names[i], nil), make([]row, len(f.records))
		for j, r := range f.records {
			sent[j] = r.row(f.source)
		}
		s.stream(batchRows(), sent)
		tr.senders, tr.frames, s.frames = append(tr.senders, s), append(tr.frames, s.frames), nil
	}
	return tr
}

func (r record) row(source *table) row {
	sent := row{time: r["time"].(int64), values: make([]wire.Value, len(source.columns)-1)}
	for i, field := range source.columns[1:] {
		switch value := r[field.name].(type) {
		case bool:
			sent.values[i] = wire.BoolValue(value)
		case int64:
			sent.values[i] = wire.IntValue(value)
		case float64:
			sent.values[i] = wire.FloatValue(value)
		case string:
			sent.values[i] = wire.TextValue([]byte(value))
		}
	}
	return sent
}

// play gives an honest node all the frames, with the senders in any order.
func (tr *trial) play(d dice, lanes, laneBytes int) {
	tr.t.Logf("%d lanes of %d KiB", lanes, laneBytes>>10)
	n := tr.newNode(lanes, laneBytes)
	n.slow, n.streams = true, lanes > 1 && d.chance(70)
	for open := slices.Clone(tr.senders); len(open) > 0; {
		s := pick(d, open...)
		all := tr.frames[slices.Index(tr.senders, s)]
		s.frames = all[:min(len(all), len(s.frames)+1+d.IntN(1+len(all)/4))]
		n.sync(s, 1+d.IntN(8))
		if len(s.frames) == len(all) {
			n.commit(s)
			open = slices.DeleteFunc(open, func(other *sender) bool { return other == s })
		}
	}
	tr.check(n.Sync())
}

// expectModel holds all that the reader and the verifier have against the model.
func (tr *trial) expectModel() {
	tr.t.Helper()
	tr.expectAnswers()
	report := tr.ledger.Report(tr.now)
	if !tr.drained || report.Rows != (wire.RowCounts{Read: tr.want.read, Late: tr.want.late}) || !report.Results.AllCorrect() || len(report.Findings) > 0 {
		tr.t.Fatalf("drained is %v, %d of %d rows should be late, and the report is %+v", tr.drained, tr.want.late, tr.want.read, report)
	}
}

// expectAnswers wants every window's answer once, in order and Verified.
func (tr *trial) expectAnswers() {
	tr.t.Helper()
	byWindow := map[bounds][]*client.Result{}
	for i, result := range tr.results {
		window := boundsOf(result)
		if result.State != wire.Verified {
			tr.t.Fatalf("a result is %s: %+v", result.State, result.Findings)
		}
		if _, known := tr.want.answers[window]; !known {
			tr.t.Fatalf("window %v has a result, and had no rows", window)
		}
		if tr.want.size > 0 && i > 0 && (window.start < boundsOf(tr.results[i-1]).start || byWindow[window] != nil) {
			tr.t.Fatalf("window %v comes after %v", window, boundsOf(tr.results[i-1]))
		}
		byWindow[window] = append(byWindow[window], result)
	}
	for window, want := range tr.want.answers {
		if err := tr.want.compare(want, len(tr.senders) == 1, byWindow[window]...); err != nil {
			tr.t.Fatalf("window %v: %v", window, err)
		}
	}
}

func boundsOf(result *client.Result) bounds {
	if result.Window == nil {
		return bounds{}
	}
	return bounds{result.Window.Start.UnixMicro(), result.Window.End.UnixMicro()}
}

// compare holds results against an answer. alone says that one incarnation gave all of their rows.
func (m *model) compare(want answer, alone bool, results ...*client.Result) error {
	var got answer
	for _, result := range results {
		if got.failed = got.failed || result.Err != nil; result.Err != nil && !errors.Is(result.Err, client.ErrOverflow) {
			return result.Err
		}
		for _, row := range result.Rows {
			r := make(record, len(row))
			for i, value := range tell.Values(result.Columns, row) {
				r[result.Columns[i].Name] = value
			}
			got.rows = append(got.rows, r)
		}
	}
	if got.failed != want.failed || len(got.rows) != len(want.rows) {
		return fmt.Errorf("it has %d rows and overflow %v, and should have %d and %v", len(got.rows), got.failed, len(want.rows), want.failed)
	}
	// Without a window, one sender's rows stay in its order.
	output, united := m.output(), slices.ContainsFunc(m.steps, func(t *table) bool { return t.with != nil })
	if !output.ordered && (m.size > 0 || !alone || united) {
		got.rows = output.arrange(got.rows, want.rows)
	}
	for i, r := range want.rows {
		if !output.matches(got.rows[i], r) {
			return fmt.Errorf("row %d of %d is\n%s, and should be\n%s", i, len(want.rows), output.show(got.rows[i]), output.show(r))
		}
	}
	return nil
}

// arrange puts each row that matches one of want in that one's place, and the others in the places left.
func (t *table) arrange(got, want []record) []record {
	exact := columnNames(t.exact())
	unplaced, arranged := grouped(got, exact), make([]record, len(want))
	for i, r := range want {
		key := r.key(exact)
		like := unplaced[key]
		if at := slices.IndexFunc(like, func(candidate record) bool { return t.matches(candidate, r) }); at >= 0 {
			arranged[i], like[at] = like[at], like[len(like)-1]
			unplaced[key] = like[:len(like)-1]
		}
	}
	var rest []record
	for _, like := range unplaced {
		rest = append(rest, like...)
	}
	for i, r := range want {
		if arranged[i] == nil {
			at := max(0, slices.IndexFunc(rest, func(candidate record) bool { return candidate.key(exact) == r.key(exact) }))
			arranged[i], rest = rest[at], slices.Delete(rest, at, at+1)
		}
	}
	return arranged
}

func (t *table) matches(got, want record) bool {
	for _, c := range t.columns {
		near, isRough := want[c.name].(rough)
		if value, isFloat := got[c.name].(float64); got[c.name] != want[c.name] && (!isRough || !isFloat || !near.admits(value)) {
			return false
		}
	}
	return true
}

func (t *table) show(r record) string {
	var line strings.Builder
	for _, c := range t.columns {
		fmt.Fprintf(&line, " %s=%#v", c.name, r[c.name])
	}
	return line.String()
}
