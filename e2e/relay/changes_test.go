package relay

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire/bus"
)

// mosquittoDefaults undoes the rig's settings.
const mosquittoDefaults = "persistence false\nmax_queued_messages 1000\nset_tcp_nodelay false\nlog_type notice\n"

func TestWhatABrokerWithItsDefaultsLosesIsReported(t *testing.T) {
	r := start(t, relaytest.Options{Settings: mosquittoDefaults})
	r.Broker.Stop()
	r.Broker.Start() // with no session, and no welcome
	nurse, monitor := r.subscriber("nurse"), r.publisher("monitor")
	monitor.Send("ward/a", numbers(0, 1500)...)
	check(t, monitor.Flush(relaytest.Patient(t)))
	nurse.Expect(numbers(0, 1500)...)

	r.Agent.Signal(syscall.SIGTERM)
	r.Agent.Expect(0)
	monitor.Send("ward/a", numbers(1500, 3000)...)
	program.Eventually(t, "the queue is full", func() (string, bool) { return "", strings.Contains(r.Broker.Process.Stderr(), "being dropped") })
	r.Start()
	check(t, monitor.Flush(relaytest.Patient(t)))
	monitor.Send("ward/a", "last")
	nurse.AwaitText("last")
	r.finds("MessagesMissing")
	got, troubles := nurse.Got()
	accounted := uint64(len(got))
	for _, trouble := range troubles {
		accounted += trouble.Count
	}
	if nurse.ReportsOnly(relay.Gap, relay.Repeated); accounted != 3001 {
		t.Errorf("it got %d of 3001, and reported %v", len(got), troubles)
	}
}

func TestRevisionsInQuickSuccessionLoseNothing(t *testing.T) {
	r := start(t, relaytest.Options{})
	nurse, monitor := r.subscriber("nurse"), r.publisher("monitor")
	const revisions, each = 6, 100
	for i := range revisions {
		monitor.Send("ward/a", numbers(i*each, (i+1)*each)...)
		if r.MaySubscribe(fmt.Sprint("visitor-", i), "ward/doors"); i%2 == 0 {
			r.Withhold()()
		} else {
			r.Revise()
		}
	}
	check(t, monitor.Close(relaytest.Patient(t)))
	nurse.Expect(numbers(0, revisions*each)...)
	nurse.ReportsOnly()
	r.verified(revisions * each)
}

// unplace takes the plan away, as the operator does from a node that is no longer selected.
func (r rig) unplace() {
	plans, err := r.Bus.Bucket(r.t.Context(), bus.Plans)
	check(r.t, err)
	check(r.t, plans.Delete(r.t.Context(), bus.InstanceKey(r.Instance)))
}

func TestClientsGoOnWithARelayThatIsMadeAnew(t *testing.T) {
	r := start(t, relaytest.Options{})
	nurse, monitor := r.subscriber("nurse"), r.publisher("monitor")
	r.Revise()
	r.announced(monitor)
	monitor.Send("ward/a", "before")
	nurse.Expect("before")
	r.unplace()
	r.UID, r.Revision = "anew", 0
	r.Withhold()()
	r.announced(monitor)
	monitor.Send("ward/a", "after")
	if err := monitor.Flush(relaytest.Patient(t)); !errors.Is(err, relay.ErrUnconfirmed) {
		t.Errorf("of the message that it had not flushed, the publisher was told %v", err)
	}
	nurse.Expect("before", "after")
	nurse.ReportsOnly()
	r.verified(1)
}

func TestARunGoesOnAtANodeThatIsRemovedAndAddedAgain(t *testing.T) {
	r := start(t, relaytest.Options{})
	nurse, monitor := r.subscriber("nurse"), r.publisher("monitor")
	monitor.Send("ward/a", numbers(0, 5)...)
	check(t, monitor.Flush(relaytest.Patient(t)))
	r.verified(5)
	r.unplace()
	r.Says("instance stopped")
	r.Epoch = r.Revision + 1
	r.Revise()
	r.announced(monitor)
	monitor.Send("ward/a", numbers(5, 10)...)
	check(t, monitor.Close(relaytest.Patient(t)))
	nurse.Expect(numbers(0, 10)...)
	nurse.ReportsOnly()
	r.verified(10)
}
