package dataplane

import (
	"flag"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

var narrate = flag.Bool("narrate", false, "have TestDemo tell what happens")

const meterSpec = `
  sources:
    - {name: readings, time: {from: [t], format: unix, maxDelay: 0s}, fields: [{name: litres, type: int64}]}
  window: {size: 1m}
  steps: [{aggregate: {values: {litres: sum(litres)}}}]
  freshness: 5s`

// TestDemo is `make demo-attack`. The verdicts that it prints are the ones that the reader gets.
func TestDemo(t *testing.T) {
	out := io.Discard
	if *narrate {
		out = os.Stdout
	}
	w := newWorld(t, meterSpec, "meter")
	s, first := w.newSender("meter", nil), w.now.Unix()
	c := w.newCheat(s)
	fmt.Fprint(out, `A water meter sends 10, 20 and 30 litres each minute, in three sealed frames, and a node adds them up.
The node's operating system is hostile, and gives the data plane what commands it likes.
The data plane (on the simulated back end) and the verifier's ledger are the real ones. The clock is not.
`)
	for minute, act := range []struct {
		told  string
		order []int
		delay time.Duration
		state wire.State
	}{
		{"The node is honest.", []int{0, 1, 2}, 0, wire.Verified},
		{"To lower the bill, it drops the second frame.", []int{0, 2}, 0, wire.Incorrect},
		{"To raise it, it gives the data plane the third frame twice.", []int{0, 1, 2, 2}, 0, wire.Incorrect},
		{"It computes the true total, and sits on it for 40 s.", []int{0, 1, 2}, 40 * time.Second, wire.Stale},
		{"It is honest again.", []int{0, 1, 2}, 0, wire.Verified},
	} {
		start := first + 60*int64(minute)
		w.now = time.Unix(start+60, 0)
		frames := [][]byte{s.frame(at(start, 10)), s.frame(at(start+20, 20)), s.frame(at(start+40, 30))}
		s.watermark = w.now.UnixMicro()
		given := [][]byte{s.frame()} // which has no rows, and closes the minute
		for _, i := range act.order {
			given = append(given, frames[i])
		}
		c.finish(start, c.ingest(0, given...)[start])
		w.now = w.now.Add(act.delay)
		c.publish()

		result := w.results[minute]
		fmt.Fprintf(out, "\n%s  %s\n       The reader gets %d litres: %s\n", result.Window.Start.Format("15:04"), act.told, result.Rows[0][0].Int(), result.State)
		for _, finding := range result.Findings {
			fmt.Fprintf(out, "       %s: %s\n", finding.Reason, finding.Message)
		}
		if result.State != act.state {
			t.Fatalf("%s The result should be %s, and is %s", act.told, act.state, result.State)
		}
	}
	report := w.ledger.Report(w.now)
	fmt.Fprintf(out, "\nGood minutes do not hide bad ones: the instance stays %s (%s).\ndocs/attacks.md has the other attacks.\n\n", report.State, report.Reason)
	w.expectReport(wire.Incorrect, "FrameMissing")
}
