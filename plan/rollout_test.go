package plan_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
)

func TestSuspendAndRolloutAreCheckedAndChangeNoPlan(t *testing.T) {
	file := withSteps("filter: ok")
	for _, keys := range []string{
		"suspend: true", "suspend: no", "rollout: {}", "rollout: {maxUnavailable: null}",
		"rollout: {maxUnavailable: 3, minReady: 0s, progressDeadline: 1d}", "rollout: {maxUnavailable: 25%}",
	} {
		if diff := cmp.Diff(compile(t, file), compile(t, file+"  "+keys)); diff != "" {
			t.Errorf("%s changes the plan:\n%s", keys, diff)
		}
	}
	for keys, want := range map[string]string{
		"suspend: 1":                        "spec.suspend: must be true or false",
		`suspend: "yes"`:                    "spec.suspend: must be true or false",
		"rollout: {maxUnavailable: 0}":      "spec.rollout.maxUnavailable: must be a number from 1",
		"rollout: {maxUnavailable: 100001}": "must be a number from 1 to 100000",
		"rollout: {maxUnavailable: '2'}":    "with no quotes",
		"rollout: {maxUnavailable: 101%}":   "from 1% to 100%",
		"rollout: {maxUnavailable: 1.5}":    "must be a number from 1",
		"rollout: {maxUnavailable: [1]}":    "must be a number or a percentage",
		"rollout: {minReady: soon}":         `spec.rollout.minReady: "soon" is not a duration`,
		"rollout: {progressDeadline: 0s}":   "spec.rollout.progressDeadline: must be longer than 0s",
	} {
		refused(t, file+"  "+keys, ":16: ", want)
	}
}

func TestAPaceHasDefaultsAndRoundsUp(t *testing.T) {
	pace, err := plan.PaceOf(v1alpha1.Rollout{})
	if err != nil || pace.MaxUnavailable(50) != 1 || pace.MinReady != 10*time.Second || pace.ProgressDeadline != 2*time.Minute {
		t.Errorf("got %+v and %v", pace, err)
	}
	if pace, err = plan.PaceOf(v1alpha1.Rollout{MaxUnavailable: new(intstr.FromString("10%"))}); err != nil || pace.MaxUnavailable(11) != 2 {
		t.Errorf("got %+v and %v", pace, err)
	}
}
