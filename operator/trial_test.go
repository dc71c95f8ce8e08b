package operator

import (
	"fmt"
	"testing"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

func TestHowANodeStandsTrial(t *testing.T) {
	reachable := func(report wire.InstanceReport) sighting { return sighting{reachable: true, report: &report} }
	sightings := map[rune]sighting{
		'.': reachable(wire.InstanceReport{Revision: 4, State: wire.Verified}),
		'r': reachable(wire.InstanceReport{Revision: 5, State: wire.Pending}),
		'q': reachable(wire.InstanceReport{Revision: 5, State: wire.Stale, Reason: "NodeQuiet"}),
		'i': reachable(wire.InstanceReport{Revision: 4, State: wire.Incorrect}),
		'I': reachable(wire.InstanceReport{Revision: 5, State: wire.Incorrect}),
		'f': reachable(wire.InstanceReport{Revision: 4, Failure: &wire.Failure{Revision: 4}}),
		'F': reachable(wire.InstanceReport{Revision: 4, Failure: &wire.Failure{Revision: 5}}),
		'o': {offline: true},
		's': {expired: true},
	}
	// Each letter is a second. A standing is o for away, . for changing, + for passed and ! for failed.
	for name, test := range map[string][2]string{
		"it passes once it has run for minReady":       {".rrr", "...+"},
		"a gap starts minReady again":                  {"rrqrrr", ".....+"},
		"it fails at the deadline":                     {".....", "....!"},
		"a proof and then silence is no proof":         {"rqqqq", "....!"},
		"time offline does not count":                  {"...oo....", "...oo...."},
		"nor does the verifier's silence free a place": {"...sssss.", "........."},
		"going offline afterwards takes no place":      {"rrrqqqqo", "..++++++"},
		"the faults of the earlier spec are not its":   {"ifrrr", "....+"},
		"it fails on the node's word":                  {".F", ".!"},
		"Incorrect fails it even after it has passed":  {"rrrI", "..+!"},
	} {
		instance := &v1alpha1.PipelineInstance{Spec: v1alpha1.PipelineInstanceSpec{Revision: 6, SpecRevision: 5, Epoch: 1}}
		trial, got := &trial{nodes: map[string]*probation{}}, ""
		for second, letter := range test[0] {
			standing, _ := trial.judge(instance, sightings[letter], plan.Pace{MinReady: 2 * time.Second, ProgressDeadline: 4 * time.Second}, time.Unix(1e9+int64(second), 0))
			got += map[any]string{away: "o", changing: ".", passed: "+", failed: "!"}[standing]
		}
		if got != test[1] {
			t.Errorf("%s: got %s, want %s", name, got, test[1])
		}
	}
}

func TestHistoryIsBoundedAndShowsWhenNobodyWatched(t *testing.T) {
	instance, now := &v1alpha1.PipelineInstance{}, time.Unix(1e9, 0)
	see := func(verdict v1alpha1.Verdict, reason string) {
		now, instance.Status.Verdict = now.Add(time.Minute), verdict
		setVerified(&instance.Status.Progress, verdict, reason, "")
		extendHistory(&instance.Status, now)
	}
	see(v1alpha1.VerdictPending, "NoReport")
	see(v1alpha1.VerdictPending, "NoResults")
	see(v1alpha1.VerdictVerified, "Verified")
	see(v1alpha1.VerdictVerified, "Verified")
	instance.Status.ValidUntil = timeOf(now.Add(time.Second))
	see(v1alpha1.VerdictVerified, "Verified")
	if got := fmt.Sprint(historyOf(instance)); got != "[Pending NoResults Verified Verified Stale StatusExpired Verified Verified]" {
		t.Errorf("got %s", got)
	}

	instance.Status.ValidUntil = nil
	for i := range 2 * maxHistory {
		see(v1alpha1.VerdictStale, fmt.Sprint("R", i))
	}
	if got := historyOf(instance); len(got) != maxHistory || got[maxHistory-1] != "Stale R31" {
		t.Errorf("got %s", got)
	}
}
