package view

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A Subject names something that can be explained: a node, a pipeline, or with both an instance. A relay is the pipeline relay/NAME.
type Subject struct {
	Namespace string `json:"namespace,omitempty"`
	Pipeline  string `json:"pipeline,omitempty"`
	Node      string `json:"node,omitempty"`
}

// String is the argument that `tidelock explain` takes.
func (s Subject) String() string {
	switch {
	case s.Pipeline == "":
		return "node/" + s.Node
	case s.Node == "" && s.IsRelay():
		return s.Pipeline
	case s.Node == "":
		return "pipeline/" + s.Pipeline
	}
	return s.Pipeline + "@" + s.Node
}

// IsRelay reports whether the subject is a relay, or one of its instances.
func (s Subject) IsRelay() bool {
	_, isRelay := v1alpha1.RelayOf(s.Pipeline)
	return isRelay
}

// Name is that of the StreamPipeline or the StreamRelay.
func (s Subject) Name() string {
	name, _ := v1alpha1.RelayOf(s.Pipeline)
	return name
}

// Noun says which of the two it is.
func (s Subject) Noun() string {
	if s.IsRelay() {
		return "relay"
	}
	return "pipeline"
}

// Command is the command line that explains the subject.
func (s Subject) Command() string {
	if s.Pipeline == "" {
		return "tidelock explain " + s.String()
	}
	return fmt.Sprintf("tidelock explain %v -n %s", s, s.Namespace)
}

// Worst returns the first thing to look at, or nil if no row is wrong.
func (v *View) Worst() *Subject {
	var instance *Subject
	if len(v.Instances) > 0 && v.Instances[0].Wrong {
		i := v.Instances[0]
		instance = new(i.Subject())
		if lastKnown(i.Verdict, i.Standing) == v1alpha1.VerdictIncorrect {
			return instance
		}
	}
	if len(v.Nodes) > 0 && v.Nodes[0].Wrong {
		return &Subject{Node: v.Nodes[0].Name}
	}
	if all := v.Workloads(); len(all) > 0 && all[0].Wrong && (instance == nil || all[0].Stalled) {
		return new(all[0].Subject())
	}
	return instance
}

// Subject names the instance.
func (i Instance) Subject() Subject { return Subject{i.Namespace, i.Pipeline, i.Node} }

// Node returns the node of a name, or nil.
func (v *View) Node(name string) *Node {
	return find(v.Nodes, func(n Node) bool { return n.Name == name })
}

// Pipeline returns the pipeline of a name, or nil.
func (v *View) Pipeline(namespace, name string) *Pipeline {
	return find(v.Pipelines, func(p Pipeline) bool { return p.Namespace == namespace && p.Name == name })
}

// Relay returns the relay that a subject names, or has an instance of, or nil.
func (v *View) Relay(s Subject) *Relay {
	s.Node = ""
	return find(v.Relays, func(r Relay) bool { return r.Subject() == s })
}

// Instance returns the instance that a subject names, or nil.
func (v *View) Instance(s Subject) *Instance {
	return find(v.Instances, func(i Instance) bool { return i.Subject() == s })
}

func find[Row any](rows []Row, matches func(Row) bool) *Row {
	if at := slices.IndexFunc(rows, matches); at >= 0 {
		return &rows[at]
	}
	return nil
}

// History is an instance's, with the last change that an absent operator cannot write: that the status expired.
func (v *View) History(i *Instance, now time.Time) []v1alpha1.VerdictChange {
	if !i.Expired() {
		return i.History
	}
	since := metav1.NewTime(now)
	if v.Outage != nil && v.Outage.Since != nil {
		since = *v.Outage.Since
	}
	if i.ValidUntil.Before(&since) {
		since = *i.ValidUntil
	}
	if n := len(i.History); n > 0 && since.Before(&i.History[n-1].Since) {
		since = i.History[n-1].Since
	}
	return append(slices.Clip(i.History), v1alpha1.VerdictChange{Verdict: i.Verdict, Reason: i.Reason, Since: since})
}
