package operator

import (
	"hash/fnv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

const (
	// In a small fleet a status is valid for this many times quietAfter, and renewed when one is left.
	validQuietPeriods = 4
	// minRenewalMargin leaves time for the write itself when quietAfter is very short.
	minRenewalMargin  = 2 * time.Second
	detailWritesBurst = 20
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

// A pacer decides which statuses are worth an API write. Its objects share its rates, so that they cost no more in a large fleet.
type pacer struct {
	renewalsPerSecond int64
	details           *rate.Limiter
	// covered is how many objects the FleetStatus stands in for, should the operator die. It is 0 while there is none.
	covered atomic.Int64
}

func newPacer(renewalsPerSecond int64, detailsPerSecond rate.Limit) *pacer {
	return &pacer{renewalsPerSecond: renewalsPerSecond, details: rate.NewLimiter(detailsPerSecond, detailWritesBurst)}
}

// lease says until when a status written now is valid, and the latest that this could be for any object.
func (p *pacer) lease(uid types.UID, timing wire.Timing, now time.Time) (until, latest time.Time) {
	shortest := (validQuietPeriods - 1) * timing.QuietAfter
	until = now.Add(shortest + timing.QuietAfter + time.Second) // timeOf rounds down
	cycle := time.Duration(p.covered.Load()) * time.Second / time.Duration(p.renewalsPerSecond)
	if cycle <= shortest {
		return until, until
	}
	// Each object is renewed at its own place in the cycle, whenever it was last written, so a herd does not
	// come back as one. The cycle grows in steps, because each new length deals the places afresh.
	cycle = (cycle + shortest - 1).Truncate(shortest)
	place := fnv.New64a()
	_, _ = place.Write([]byte(uid))
	past := time.Duration((uint64(until.UnixNano()) + place.Sum64()>>1) % uint64(cycle))
	return until.Add(cycle - past), until.Add(cycle)
}

// stamp reports whether a status is to be written now, and if so dates it. It also says when to
// ask again, or 0. A status that claims something must expire, and so must be renewed.
func (p *pacer) stamp(uid types.UID, v *v1alpha1.Validity, change change, claims bool, timing wire.Timing, now time.Time) (write bool, again time.Duration) {
	margin := max(timing.QuietAfter, minRenewalMargin)
	until, latest := p.lease(uid, timing, now)

	switch {
	case change == headlineChange, claims && v.Expired(now.Add(margin)):
		write = true
	case change == detailChange, claims && v.ValidUntil.After(latest): // the latter if quietAfter was cut, or the fleet shrank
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
