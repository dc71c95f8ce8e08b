package agent

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func (r *rig) attestEvery(interval time.Duration) {
	r.readmit(func(admission *wire.Admission) { admission.AttestEvery = interval })
}

// readmit changes the node's admission, at which it attests.
func (r *rig) readmit(change func(*wire.Admission)) {
	entry, err := r.bucket(bus.Admissions).Get(r.Context(), bus.NodeKey(node))
	r.check(err)
	admission, err := wire.Open[wire.Admission](fleet.Public(), entry.Value())
	r.check(err)
	change(&admission)
	r.put(bus.Admissions, bus.NodeKey(node), wire.Sign(fleet, admission))
}

// attestsAfter waits for evidence that is later than this, and returns its time.
func (r *rig) attestsAfter(earlier time.Time) time.Time {
	r.Helper()
	var report wire.NodeReport
	program.Eventually(r, "the node attests", func() (string, bool) {
		entry, err := r.bucket(bus.NodeReports).Get(r.Context(), bus.NodeKey(node))
		if err != nil {
			return err.Error(), false
		}
		report, err = wire.Open[wire.NodeReport](fleet.Public(), entry.Value())
		r.check(err)
		return report.AttestedAt.String(), report.AttestedAt.After(earlier)
	})
	return report.AttestedAt
}

func TestANodeAttestsAtThePolicysInterval(t *testing.T) {
	r := newRig(t, 0)
	r.attestEvery(50 * time.Millisecond)
	var at time.Time
	seen := 0
	// At the default interval, so many would outlast the test's patience.
	program.Eventually(r, "the node has attested ten times", func() (string, bool) {
		at, seen = r.attestsAfter(at), seen+1
		return at.String(), seen == 10
	})
}

// A forestalled device has the verifier forget its first challenge, as one that restarts does.
type forestalled struct {
	tee.Device
	forget func()
}

func (d forestalled) Start() (tee.Port, error) {
	d.forget()
	return d.Device.Start()
}

func TestAChallengeThatWasForgottenIsNotWaitedOut(t *testing.T) {
	r := newRig(t, 0)
	r.attestEvery(time.Hour)
	r.attestsAfter(time.Time{})
	r.stopAgent()
	var forgotten atomic.Pointer[time.Time]
	r.config.Device = forestalled{r.config.Device, func() {
		if forgotten.Load() == nil {
			if _, err := r.bus.Request(r.Context(), bus.ChallengePrefix+bus.NodeKey(node), nil); err != nil {
				t.Error(err)
			}
			forgotten.Store(new(time.Now()))
		}
	}}
	r.startAgent()
	program.Eventually(r, "the challenge is forgotten", func() (string, bool) { return "", forgotten.Load() != nil })
	r.attestsAfter(*forgotten.Load())
}

func TestAPlanThatIsUnsignedOrAlteredIsNotTaken(t *testing.T) {
	r := newRig(t, 0)
	r.place("a", wire.Manifest{})
	entry, err := r.bucket(bus.Plans).Get(r.Context(), keyOf("a"))
	r.check(err)
	signed := entry.Value()
	altered := slices.Clone(signed)
	altered[len(altered)/2] ^= 1

	a := newAgent(r.config)
	defer a.stopAll()
	for _, document := range [][]byte{signed[:len(signed)-64], altered, signed} {
		if len(a.plans) > 0 {
			t.Fatal("the agent took the plan before this one")
		}
		a.onPlan(&bus.Entry{Key: keyOf("a"), Value: document})
	}
	if len(a.plans) != 1 {
		t.Fatal("the agent did not take the signed plan")
	}
}
