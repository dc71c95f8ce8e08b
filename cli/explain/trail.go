package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/cli/view"
)

// A Hop is an instance on the way to a fault, with the finding or the standing that it has passed on.
// Its subject is a pipeline if that lacks the instance.
type Hop struct {
	view.Subject
	State   string `json:"state"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// The reasons of a hop that a status does not give.
const (
	reasonGone     = "InstanceGone"
	reasonNoRecord = "FindingNotOnRecord"
)

// A lead points from one instance to the next. The zero value ends a trail.
type lead struct {
	peer   v1alpha1.Peer
	reason string
	// finding is nil if the lead is about how the peer stands now.
	finding *Finding
}

// passedOn reports whether a reason lies with the peer. With FallingBehind, the peer only waits.
func passedOn(reason string) bool {
	return strings.HasPrefix(reason, "Upstream") || reason == "NotLinked" || reason == "HeldBack"
}

func leadOfFinding(f *Finding) lead {
	if f.Upstream.Pipeline == "" {
		return lead{}
	}
	return lead{f.Upstream, f.Reason, f}
}

// leadOf follows the reason for an instance's verdict, or while that is good, its latest open finding from upstream.
func leadOf(i *view.Instance, findings []Finding) lead {
	if i.Peer.Pipeline != "" && passedOn(i.Reason) && i.Peer.Verdict == 0 {
		return lead{peer: i.Peer, reason: i.Reason}
	}
	for n, f := range findings {
		if f.Upstream.Pipeline != "" && (f.Reason == i.Reason || !i.Wrong && f.Number > 0) {
			return leadOfFinding(&findings[n])
		}
	}
	return lead{}
}

// leadOfResult follows the finding that gave a result its verdict, or for one that has none yet, what its instance waits for.
func (e *Explanation) leadOfResult(i *view.Instance) lead {
	if n := slices.IndexFunc(e.Findings, func(f Finding) bool { return f.Reason == e.Reason && f.Message == e.Message }); n >= 0 {
		return leadOfFinding(&e.Findings[n])
	}
	if e.Reason == "NotJudged" {
		return leadOf(i, nil)
	}
	return lead{}
}

// trace follows a lead as far as the statuses go, and adds the advice for where it ends.
func (e *Explanation) trace(v *view.View, from *view.Instance, l lead) {
	first, seen := l, []view.Subject{from.Subject()}
	for l != (lead{}) {
		s, err := Parse(from.Namespace, strings.TrimSuffix(l.peer.Pipeline+"@"+l.peer.Node, "@")) // which keeps all but names out of commands
		if err != nil || slices.Contains(seen, s) {
			break
		}
		var hop Hop
		hop, l = follow(v, s, l)
		e.Trail, seen = append(e.Trail, hop), append(seen, s)
	}
	if len(e.Trail) == 0 {
		return
	}
	last := e.Trail[len(e.Trail)-1]
	e.Blame = blame(from.Subject(), last, first.reason)
	if v.Pipeline(last.Namespace, last.Pipeline) != nil {
		e.Next = append(e.Next, Action{fmt.Sprintf("Go on from %v.", last.onward()), last.onward().Command()})
	}
	if last.Node != "" && last.Reason != reasonGone && last.Reason != reasonNoRecord && !passedOn(last.Reason) && !last.isSound() {
		for _, action := range adviceFor(kindInstance, last.Reason, last.Subject).Next {
			e.Next = append(e.Next, Action{fmt.Sprintf("For %v: %s", last.Subject, action.Text), action.Command})
		}
	}
}

// onward is what to explain next. An instance that is gone leaves only its pipeline.
func (h Hop) onward() view.Subject {
	if h.Reason == reasonGone {
		h.Node = ""
	}
	return h.Subject
}

func (h Hop) isSound() bool {
	return h.State == string(v1alpha1.VerdictVerified) || h.Reason == "NoResults"
}

// follow takes one step, to the subject that a lead names.
func follow(v *view.View, s view.Subject, l lead) (Hop, lead) {
	if p := v.Pipeline(s.Namespace, s.Pipeline); p != nil && s.Node == "" {
		return Hop{s, string(p.Verdict), p.Reason, p.Message}, lead{}
	}
	i := v.Instance(s)
	if s.Node == "" {
		return Hop{s, unknown, "UpstreamMissing", "There is no such pipeline."}, lead{}
	}
	if i == nil || i.Object.Spec.PipelineUID != l.peer.PipelineUID {
		return Hop{s, unknown, reasonGone, "It is not there now. Revoking a node, deselecting it or deleting the pipeline removes an instance with its findings."}, lead{}
	}
	findings := findingsOf(i, nil)
	if l.finding == nil || l.reason == "UpstreamMissed" {
		hop := Hop{s, string(i.Verdict), i.Reason, i.Message}
		if l.reason == "NotLinked" || l.reason == "UpstreamMissed" || !i.Wrong { // the trouble is with the link itself, or is over
			return hop, lead{}
		}
		return hop, leadOf(i, findings)
	}
	if f := causeOf(l.finding, findings); f != nil {
		return Hop{s, string(f.Verdict), f.Reason, f.Message}, leadOfFinding(f)
	}
	return Hop{s, string(l.finding.Verdict), reasonNoRecord, fmt.Sprintf("Its status no longer has the findings of verdict %d.", l.peer.Verdict)}, lead{}
}

// causeOf returns the upstream finding that a downstream one rests on. A status does not number its findings by their verdicts,
// so this is the latest before it that is as grave, and whose window began in its own if both have one.
func causeOf(effect *Finding, upstream []Finding) *Finding {
	var windowless *Finding
	for n := range upstream {
		switch f := &upstream[n]; {
		case f.Verdict != effect.Verdict || effect.At != nil && effect.At.Before(f.At):
		case effect.WindowStart == nil:
			return f
		case f.WindowStart == nil:
			windowless = cmp.Or(windowless, f)
		case !f.WindowStart.Before(effect.WindowStart) && f.WindowStart.Before(effect.WindowEnd):
			return f
		}
	}
	return windowless
}

func blame(from view.Subject, last Hop, reason string) string {
	var where string
	switch {
	case last.Node == "":
		where = fmt.Sprintf("Pipeline %s lacks an instance that is waited for.", last.Pipeline)
	case last.Reason == reasonGone || last.Reason == reasonNoRecord || passedOn(last.Reason):
		where = fmt.Sprintf("The trail ends at %v, and the cause is there or beyond.", last.Subject)
	case reason == "NotLinked" || reason == "UpstreamMissed" || last.isSound():
		where = fmt.Sprintf("The trouble is with the link to %v, or has passed.", last.Subject)
	default:
		where = fmt.Sprintf("It arose in pipeline %s on node %s.", last.Pipeline, last.Node)
	}
	if last.Node == from.Node {
		return fmt.Sprintf("%s That is this node too, but %v is not to blame for this.", where, from)
	}
	return fmt.Sprintf("%s Node %s is not to blame for this.", where, from.Node)
}

// showLinks adds what a pipeline reads, and who may read it.
func (e *Explanation) showLinks(p *view.Pipeline) {
	if p.Workers > 0 {
		e.fact("Workers", fmt.Sprint(p.Workers))
	}
	for _, link := range p.Reads {
		e.fact("Reads", fmt.Sprintf("%s: %d of its %d nodes seal for this one", view.Links([]v1alpha1.LinkStatus{link}), link.Linked, link.Nodes))
	}
	var readers []string
	for _, name := range p.Object.Spec.ReadBy {
		readers = append(readers, kube.Printable(string(name)))
	}
	e.fact("May be read by", strings.Join(readers, ", "))
}
