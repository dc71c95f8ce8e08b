package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
)

// An Outage says why no status can be believed.
type Outage struct {
	// Reason is what each status that it turns Stale then has.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Since is when the heartbeat ran out, if that is known.
	Since *metav1.Time `json:"since,omitempty"`
}

// The reasons that the view itself gives.
const (
	reasonExpired = "StatusExpired"
	reasonLost    = "ClusterLost"
)

var expiryMessages = map[string]string{
	reasonExpired: "The operator has stopped renewing this status, or this machine's clock is ahead.",
	reasonLost:    "This status can no longer be read from the API server.",
}

func (o *Objects) outage(now time.Time) *Outage {
	if o.lost != nil {
		lost := &Outage{Reason: reasonLost, Message: "The API server is lost: " + kube.Printable(o.lost.Error())}
		if o.Heartbeat != nil && o.Heartbeat.Status.Expired(now) {
			lost.Since = o.Heartbeat.Status.ValidUntil
		}
		return lost
	}
	if o.Heartbeat == nil || !o.Heartbeat.Status.Expired(now) {
		return nil
	}
	beat := o.Heartbeat.Status
	if beat.ValidUntil != nil {
		return &Outage{Reason: reasonExpired, Since: beat.ValidUntil, Message: fmt.Sprintf(
			"The operator's heartbeat ran out at %s: the operator is down or cut off, or this machine's clock is ahead.", Stamp(beat.ValidUntil))}
	}
	why := standingOf(beat.Progress, v1alpha1.ConditionReady, "", beat.Validity)
	return &Outage{Reason: reasonExpired, Message: fmt.Sprintf("The operator does not vouch for its statuses (%s): %s", why.Reason, why.Message)}
}

func (o *Objects) warnings() (warnings []string) {
	if o.Err != nil && o.lost == nil {
		for line := range strings.SplitSeq(o.Err.Error(), "\n") {
			warnings = append(warnings, kube.Printable(line))
		}
	}
	return append(warnings, o.hidden...)
}

// Stamp is how a time prints. It is empty for none.
func Stamp(t *metav1.Time) string {
	if t == nil {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// A belief turns objects into rows.
type belief struct {
	now    time.Time
	outage *Outage
}

func standingOf(progress v1alpha1.Progress, condition string, trust v1alpha1.Trust, validity v1alpha1.Validity) Standing {
	s := Standing{Trust: trust, Reason: "NoStatus", Message: "The operator has written no status.", ValidUntil: validity.ValidUntil}
	if c := meta.FindStatusCondition(progress.Conditions, condition); c != nil {
		s.Reason, s.Message = kube.Printable(c.Reason), kube.Printable(c.Message)
	}
	return s
}

// current turns a state that nobody vouches for any more into Stale. Nodes and verdicts spell Stale and Pending alike.
func current[State ~string](state State, s *Standing, b belief) State {
	const stale, pending = "Stale", "Pending"
	state = cmp.Or(state, pending)
	if state == stale || state == pending || b.outage == nil && !(v1alpha1.Validity{ValidUntil: s.ValidUntil}).Expired(b.now) {
		return state
	}
	last := &Last{State: string(state), Reason: s.Reason, Message: s.Message}
	s.Reason = reasonExpired
	if b.outage != nil {
		s.Reason = b.outage.Reason
	}
	s.Message = expiryMessages[s.Reason]
	if state == "Incorrect" || state == "Partial" || state == "Refused" {
		s.Last = last
		s.Message += fmt.Sprintf(" It last said %s.", state)
	}
	return stale
}

// Expired reports whether it was the view that made this Stale.
func (s Standing) Expired() bool { return expiryMessages[s.Reason] != "" }
