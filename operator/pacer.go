package operator

import (
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

const (
	// A status is valid for this many times quietAfter, and renewed when one is left.
	validQuietPeriods = 4
	// minRenewalMargin leaves time for the write itself when quietAfter is very short.
	minRenewalMargin = 2 * time.Second
	// detailWritesPerSecond is shared by all objects, so that counters cost no more in a large fleet.
	detailWritesPerSecond = 2
	detailWritesBurst     = 20
)

// A change is how much two statuses differ.
type change int

const (
	noChange       change = iota
	detailChange          // counters, times and messages, which can wait
	headlineChange        // a state, which cannot
)

func compare[S any, H comparable](before, after S, headline func(S) H) change {
	switch {
	case headline(before) != headline(after):
		return headlineChange
	case !equality.Semantic.DeepEqual(before, after):
		return detailChange
	default:
		return noChange
	}
}

// A pacer decides which statuses are worth an API write.
type pacer struct{ details *rate.Limiter }

func newPacer() *pacer { return &pacer{rate.NewLimiter(detailWritesPerSecond, detailWritesBurst)} }

// stamp reports whether a status is to be written now, and if so dates it. It also says when to
// ask again, or 0. A status that claims something must expire, and so must be renewed.
func (p *pacer) stamp(v *v1alpha1.Validity, change change, claims bool, timing wire.Timing, now time.Time) (write bool, again time.Duration) {
	margin := max(timing.QuietAfter, minRenewalMargin)
	until := now.Add(validQuietPeriods*timing.QuietAfter + time.Second) // timeOf rounds down

	switch {
	case change == headlineChange:
		write = true
	case claims && (v.Expired(now.Add(margin)) || v.ValidUntil.After(until)): // the latter if quietAfter was cut
		write = true
	case change == detailChange:
		rested := v.UpdatedAt == nil || now.Sub(v.UpdatedAt.Time) >= timing.Heartbeat()
		if write = rested && p.details.AllowN(now, 1); !write {
			again = timing.Heartbeat()
		}
	}
	if write {
		*v = v1alpha1.Validity{UpdatedAt: timeOf(now)}
		if claims {
			v.ValidUntil = timeOf(until)
		}
	}
	if claims {
		again = sooner(again, v.ValidUntil.Add(-margin), now)
	}
	return write, again
}

// sooner shortens a wait, of which 0 is for ever, to end just after a deadline that has yet to pass.
func sooner(wait time.Duration, deadline, now time.Time) time.Duration {
	if left := deadline.Sub(now) + time.Millisecond; left > 0 && (wait == 0 || left < wait) {
		return left
	}
	return wait
}

func verdictClaims(verdict v1alpha1.Verdict) bool {
	return verdict != v1alpha1.VerdictStale && verdict != v1alpha1.VerdictPending
}
