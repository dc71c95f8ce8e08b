package plan

import (
	"cmp"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"tidelock.dev/tidelock/api/v1alpha1"
)

var percentage = regexp.MustCompile(`^(100|[1-9][0-9]?)%$`)

// A Pace is a spec.rollout, checked and with its defaults. It is no part of any plan.
type Pace struct {
	maxUnavailable             intstr.IntOrString
	MinReady, ProgressDeadline time.Duration
}

// PaceOf reads a spec.rollout. Compile fails for any that it refuses.
func PaceOf(rollout v1alpha1.Rollout) (Pace, error) {
	const at path = "spec.rollout"
	pace := Pace{maxUnavailable: *intstr.ValueOrDefault(rollout.MaxUnavailable, intstr.FromInt32(1))}
	if limit := pace.maxUnavailable; !percentage.MatchString(limit.StrVal) && (limit.IntVal < 1 || limit.IntVal > maxUnavailableNodes) {
		return pace, at.key("maxUnavailable").errorf("must be a number from 1 to %d with no quotes, or a percentage from 1%% to 100%%, and is %s",
			maxUnavailableNodes, quote(limit.String()))
	}
	var readyErr, deadlineErr error
	pace.MinReady, readyErr = duration(at.key("minReady"), cmp.Or(rollout.MinReady, defaultMinReady))
	pace.ProgressDeadline, deadlineErr = positiveDuration(at.key("progressDeadline"), cmp.Or(rollout.ProgressDeadline, defaultProgressDeadline))
	return pace, cmp.Or(readyErr, deadlineErr)
}

// MaxUnavailable says how many of a pipeline's nodes may be changing over at once.
func (p Pace) MaxUnavailable(nodes int) int {
	limit, _ := intstr.GetScaledValueFromIntOrPercent(&p.maxUnavailable, nodes, true) // PaceOf has checked it
	return limit
}
