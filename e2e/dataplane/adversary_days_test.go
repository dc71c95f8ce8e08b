package dataplane

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

func dailySums(zone, maxDelay string) string {
	return strings.NewReplacer("size: 10s", "size: 1d, zone: "+zone, "maxDelay: 0s", "maxDelay: "+maxDelay).Replace(sums)
}

func (w *world) unix(text string) int64 {
	instant, err := time.Parse(time.RFC3339, text)
	w.check(err)
	return instant.Unix()
}

// The sender's last row is on 2 January by the local clock, and on another day in UTC.
func TestASenderThatCrashedSpoilsItsOwnLocalDayAndNoOther(t *testing.T) {
	for zone, last := range map[string]string{"Asia/Tokyo": "2024-01-02T03:00:00+09:00", "America/New_York": "2024-01-02T22:00:00-05:00"} {
		w := newWorld(t, dailySums(zone, "0s"), "a")
		midnight := w.unix("2024-01-02T00:00:00" + last[len(last)-6:])
		n, first := w.newNode(1, 1<<20), w.newSender("a", nil)
		first.frame(at(w.unix(last), 1)) // never sent
		n.check(n.Heartbeat())
		next := w.newSender("a", first)
		next.end(at(midnight, 2), at(midnight+86400, 4))
		n.commit(next)
		w.expect("- Partial SenderRestarted", fmt.Sprint(midnight, " Partial SenderRestarted [2]"), fmt.Sprint(midnight+86400, " Verified [4]"))
	}
}

// 31 March has 23 hours in Berlin, so a row that is less than a day past the watermark is two days on.
func TestALostFrameReachesAcrossAShortDay(t *testing.T) {
	w := newWorld(t, dailySums("Europe/Berlin", "23h30m"), "a")
	april := w.unix("2024-04-01T00:00:00+02:00")
	s := w.newSender("a", nil)
	c := w.newCheat(s)
	s.frame(at(april+60, 1))
	c.do(wire.Command{Kind: wire.CommandGap, ID: s.hello.Incarnation, Number: 1})
	arrays := c.fold(0, s.frame(at(april+120, 2)), s.end(at(april+86400, 4)))
	for _, day := range arrays {
		c.closeWindow(day.pane, arrays, nil, faithfully)
	}
	c.publish()
	w.expect("- Partial FramesLost", fmt.Sprint(april, " Partial FramesLost [2]"), fmt.Sprint(april+86400, " Verified [4]"))
}

func TestTheVerifierSpeaksOfLocalDaysInInstants(t *testing.T) {
	w := newWorld(t, dailySums("Europe/Berlin", "0s"), "a")
	start, end := w.unix("2024-03-31T00:00:00+01:00"), w.unix("2024-04-01T00:00:00+02:00")
	s := w.newSender("a", nil)
	c := w.newCheat(s)
	arrays := c.fold(0, s.end(at(start, 1), at(end, 2)))
	c.closeWindow(arrays[0].pane, arrays, nil, faithfully)
	c.publish()
	w.now = w.now.Add(time.Hour)
	c.publish()
	result, report := w.results[0], w.ledger.Report(w.now)
	if result.Window.Start.Unix() != start || result.Window.End.Unix() != end || result.Frontier.Unix() != end || report.Frontier.Unix() != end ||
		!strings.Contains(report.Message, "the window at 2024-03-31T22:00:00Z") {
		t.Errorf("the verdict is %+v for %v, and the report %+v", result.Verdict, result.Window, report)
	}
}
