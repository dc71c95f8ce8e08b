// Package explain says why a node, a pipeline, a relay, an instance or a result has its verdict, and what to
// do about it. It is `tidelock explain`, and what the page of `tidelock web` shows of one subject.
// It runs on the user's own machine and is trusted.
package explain

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
)

// An Explanation is the output of `explain -o json`. All of its text is fit for a terminal.
type Explanation struct {
	// Kind is Node, Pipeline, Relay, Instance or Result.
	Kind string `json:"kind"`
	view.Subject
	// State is a node's state, or a verdict. A result's is Unknown if the status does not settle it.
	State string `json:"state"`
	view.Standing
	Advice
	Facts []Fact `json:"facts,omitempty"`
	// Trail leads from the subject, through the instances at the other ends of its links, to where the reason arose.
	// Blame then says whose fault it is.
	Trail []Hop  `json:"trail,omitempty"`
	Blame string `json:"blame,omitempty"`
	// Open counts the findings that nobody has acknowledged.
	Open v1alpha1.OpenCounts `json:"open,omitzero"`
	// Findings are the latest and the open ones, with the newest first.
	Findings []Finding `json:"findings,omitempty"`
	// Steps are those of the spec that the instance has, from its sources to its output.
	Steps   []Step                   `json:"steps,omitempty"`
	History []v1alpha1.VerdictChange `json:"history,omitempty"`
	// Groups are a pipeline's, a relay's or a node's instances, worst first.
	Groups []Group `json:"groups,omitempty"`

	Outage   *view.Outage `json:"outage,omitempty"`
	Warnings []string     `json:"warnings,omitempty"`
	Notice   string       `json:"notice"`
}

// A Fact is for people. Programs have `status -o json`.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// fact leaves out a value that is empty.
func (e *Explanation) fact(name, value string) {
	if value != "" {
		e.Facts = append(e.Facts, Fact{name, value})
	}
}

// A Group is the instances that have one verdict for one reason.
type Group struct {
	Verdict v1alpha1.Verdict `json:"verdict"`
	Reason  string           `json:"reason"`
	Count   int              `json:"count"`
	// Instances are the first maxNamed of them.
	Instances []view.Subject `json:"instances"`
}

const maxNamed = 8

const pipelinePrefix = "pipeline/"

// Parse reads what Subject.String writes, or a pipeline's bare name.
func Parse(namespace, text string) (view.Subject, error) {
	s, names := view.Subject{Namespace: namespace}, []string{}
	if node, ok := strings.CutPrefix(text, "node/"); ok {
		s, names = view.Subject{Node: node}, append(names, node)
	} else {
		s.Pipeline, s.Node, ok = strings.Cut(strings.TrimPrefix(text, pipelinePrefix), "@")
		if names = append(names, s.Name()); ok {
			names = append(names, s.Node)
		}
	}
	for _, name := range names {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return s, fmt.Errorf("%q is none of PIPELINE, PIPELINE@NODE, relay/RELAY, relay/RELAY@NODE and node/NODE", text)
		}
	}
	return s, nil
}

// Of explains a subject. It fails only if the view does not have it.
func Of(v *view.View, s view.Subject, now time.Time) (e *Explanation, err error) {
	switch {
	case s.Pipeline == "":
		e, err = ofNode(v, s)
	case s.Node == "":
		e, err = ofPipelineOrRelay(v, s)
	default:
		e, err = ofInstance(v, s, now)
	}
	if err != nil {
		return nil, err
	}
	e.Subject, e.Outage, e.Warnings, e.Notice = s, v.Outage, v.Warnings, v.Notice
	if e.Last != nil { // bad news does not get better by expiring
		e.Next = append(e.Next, adviceFor(e.Kind, e.Last.Reason, s).Next...)
	}
	return e, nil
}
