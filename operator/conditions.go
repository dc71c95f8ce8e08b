package operator

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// The bounds of text in statuses and events.
const (
	maxWordBytes    = 64
	maxNameBytes    = 253
	maxMessageBytes = 1024
)

// The reasons that more than one place gives or looks for.
const (
	reasonApproved     = "Approved"
	reasonEarlierEpoch = "EarlierEpoch"
	reasonRevoked      = "Revoked"
	reasonRollingOut   = "RollingOut"
	reasonSuspended    = "Suspended"
)

// A readiness sets the kstatus conditions together, so that they cannot disagree.
type readiness struct {
	// kind is the one of Ready, Reconciling and Stalled that is true.
	kind, reason, message string
}

func ready(reason, message string) readiness {
	return readiness{v1alpha1.ConditionReady, reason, message}
}

func reconciling(reason, message string) readiness {
	return readiness{v1alpha1.ConditionReconciling, reason, message}
}

func stalled(reason, message string) readiness {
	return readiness{v1alpha1.ConditionStalled, reason, message}
}

func (r readiness) applyTo(p *v1alpha1.Progress, generation int64) {
	p.ObservedGeneration = generation
	if r.kind != v1alpha1.ConditionReady {
		setCondition(p, v1alpha1.ConditionReady, metav1.ConditionFalse, r.reason, r.message)
	}
	setCondition(p, r.kind, metav1.ConditionTrue, r.reason, r.message)
	for _, kind := range []string{v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled} {
		if kind != r.kind {
			meta.RemoveStatusCondition(&p.Conditions, kind)
		}
	}
}

func setVerified(p *v1alpha1.Progress, verdict v1alpha1.Verdict, reason, message string) {
	status := metav1.ConditionFalse
	switch verdict {
	case v1alpha1.VerdictVerified:
		status = metav1.ConditionTrue
	case v1alpha1.VerdictPending:
		status = metav1.ConditionUnknown
	}
	setCondition(p, v1alpha1.ConditionVerified, status, reason, message)
}

func setCondition(p *v1alpha1.Progress, kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&p.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: clean(message, maxMessageBytes), ObservedGeneration: p.ObservedGeneration,
	})
}

// condition returns the zero value for one that is absent.
func condition(p v1alpha1.Progress, kind string) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(p.Conditions, kind), &metav1.Condition{})
}

// gist is what conditions say, without their messages and times.
func gist(p v1alpha1.Progress) string {
	text := fmt.Sprint(p.ObservedGeneration)
	for _, c := range p.Conditions {
		text += " " + c.Type + " " + string(c.Status) + " " + c.Reason
	}
	return text
}

func isStalled(p v1alpha1.Progress) bool {
	return meta.IsStatusConditionTrue(p.Conditions, v1alpha1.ConditionStalled)
}

// clean makes text that a node may have chosen fit for a status: printable, on one line, and bounded.
func clean(text string, maxBytes int) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
	if len(text) > maxBytes {
		text = strings.ToValidUTF8(text[:maxBytes-len("…")], "") + "…"
	}
	return text
}

var reasonPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,63}$`)

// reasonOr keeps a reason that the API server would refuse from blocking the whole status.
func reasonOr(reason, fallback string) string {
	if reasonPattern.MatchString(reason) {
		return reason
	}
	return fallback
}

// timeOf rounds as the API server does, so that a time read back is no change.
func timeOf(t time.Time) *metav1.Time {
	if t = t.Truncate(time.Second); t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t}
}

var weakestTrustFirst = []v1alpha1.Trust{v1alpha1.TrustSimulated, v1alpha1.TrustDevelopment, v1alpha1.TrustHardware}

// weaker ranks a trust that is unknown below all others.
func weaker(a, b v1alpha1.Trust) bool {
	return slices.Index(weakestTrustFirst, a) < slices.Index(weakestTrustFirst, b)
}

// trustOf is empty for a level that this release does not know.
func trustOf(trust wire.Trust) v1alpha1.Trust {
	if slices.Contains(weakestTrustFirst, v1alpha1.Trust(trust)) {
		return v1alpha1.Trust(trust)
	}
	return ""
}

func silentSince(validUntil time.Time, last string) string {
	return fmt.Sprintf("The verifier's last report, which said %s, ran out at %s.", last, validUntil.UTC().Format(time.RFC3339))
}

// some names the first few of a list.
func some(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
