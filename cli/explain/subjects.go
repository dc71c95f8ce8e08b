package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
)

// The kinds of subject.
const (
	kindNode     = "Node"
	kindPipeline = "Pipeline"
	kindRelay    = "Relay"
	kindInstance = "Instance"
	kindResult   = "Result"
)

func ofNode(v *view.View, s view.Subject) (*Explanation, error) {
	n := v.Node(s.Node)
	if n == nil {
		return nil, fmt.Errorf("there is no SecureNode %s; a node gets one when its agent first attests", s.Node)
	}
	e := &Explanation{Kind: kindNode, State: string(n.State), Standing: n.Standing, Advice: adviceFor(kindNode, n.Reason, s)}
	e.fact("Back end", n.Backend)
	e.fact("Device key", n.Fingerprint)
	e.fact("Build", n.Build)
	e.fact("Evidence", n.Evidence)
	e.fact("Measurement", n.Measurement)
	e.fact("Attestation key", n.AttestationKey)
	e.fact("Last attested", view.Stamp(n.AttestedAt))
	e.showLua(n)
	e.group(v, func(i *view.Instance) bool { return i.Node == s.Node })
	return e, nil
}

func ofPipelineOrRelay(v *view.View, s view.Subject) (*Explanation, error) {
	if s.IsRelay() {
		return ofRelay(v, s)
	}
	return ofPipeline(v, s)
}

// ofWorkload begins the explanation of either.
func ofWorkload(kind string, w view.Workload, counts v1alpha1.InstanceCounts) *Explanation {
	e := &Explanation{Kind: kind, State: string(w.Verdict), Standing: w.Standing, Advice: adviceFor(kind, w.Reason, w.Subject())}
	e.fact("Nodes", fmt.Sprintf("%d, of which %d are reachable and %d run their plan", counts.Total, counts.Reachable, counts.Running))
	return e
}

func ofPipeline(v *view.View, s view.Subject) (*Explanation, error) {
	p := v.Pipeline(s.Namespace, s.Pipeline)
	switch {
	case p == nil && v.Node(s.Pipeline) != nil:
		return nil, fmt.Errorf("namespace %s has no pipeline %s; for the node of that name, write node/%[2]s", s.Namespace, s.Pipeline)
	case p == nil:
		return nil, fmt.Errorf("namespace %s has no pipeline %s; `tidelock status -A` lists them all", s.Namespace, s.Pipeline)
	}
	status := p.Object.Status
	e := ofWorkload(kindPipeline, p.Workload, status.Instances)
	if status.Rollout != nil {
		e.fact("Updated", fmt.Sprintf("%d of %d", status.Rollout.Updated, status.Instances.Total))
	}
	e.showLinks(p)
	e.fact("Results", view.Results(status.Results))
	e.Steps = stepsOf(status.LastCompiledSpec)
	e.group(v, func(i *view.Instance) bool { return i.Namespace == s.Namespace && i.Pipeline == s.Pipeline })
	return e, nil
}

// group adds the instances that belong, and points to the worst if it is wrong, and to one with open findings.
func (e *Explanation) group(v *view.View, belongs func(*view.Instance) bool) {
	for index := range v.Instances {
		i := &v.Instances[index]
		if !belongs(i) {
			continue
		}
		if e.Groups == nil && i.Wrong && !i.Expired() {
			e.Next = append(e.Next, Action{fmt.Sprintf("See why its worst instance is %s.", i.Verdict), i.Subject().Command()})
		}
		at := slices.IndexFunc(e.Groups, func(g Group) bool { return g.Verdict == i.Verdict && g.Reason == i.Reason })
		if at < 0 {
			at, e.Groups = len(e.Groups), append(e.Groups, Group{Verdict: i.Verdict, Reason: i.Reason})
		}
		g := &e.Groups[at]
		if g.Count++; g.Count <= maxNamed {
			g.Instances = append(g.Instances, i.Subject())
		}
		e.Open.Add(i.Open.OpenCounts)
	}
	e.fact("Open findings", view.Open(e.Open))
	if open := slices.DeleteFunc(v.WithOpenFindings(), func(i view.Instance) bool { return !belongs(&i) }); len(open) > 0 {
		e.pointToOpen(&open[0])
	}
}

func ofInstance(v *view.View, s view.Subject, now time.Time) (*Explanation, error) {
	i := v.Instance(s)
	if i == nil {
		if _, err := ofPipelineOrRelay(v, s); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%s %s has no instance on node %s; it gets one if the node is approved and its placement selects it", s.Noun(), s.Name(), s.Node)
	}
	e := &Explanation{
		Kind: kindInstance, State: string(i.Verdict), Standing: i.Standing, Advice: adviceFor(kindInstance, i.Reason, s),
		History: v.History(i, now), Steps: stepsOf(specOf(v, i)),
	}
	if n := v.Node(s.Node); n != nil && n.State != v1alpha1.NodeAttested && !n.Expired() {
		e.fact("Node", fmt.Sprintf("%s (%s)", n.State, n.Reason))
		if n.Reason == i.Reason {
			e.Advice = adviceFor(kindNode, n.Reason, s)
		}
	}
	revision := strconv.FormatInt(i.Revision, 10)
	if i.RunningRevision < i.Revision {
		revision += ", which the node has yet to prove that it runs"
	}
	e.fact("Revision", revision)
	if s.IsRelay() {
		e.showMessages(i)
	} else {
		e.showRows(i)
	}
	e.fact("Counted at", view.Stamp(i.Object.Status.UpdatedAt))
	e.Findings = findingsOf(i, e.Steps)
	if key := e.adviceKey(); key != e.Reason {
		e.Advice = adviceFor(kindInstance, key, s)
	}
	e.trace(v, i, leadOf(i, e.Findings))
	e.adviseOnFindings(s)
	e.showOpen(i)
	return e, nil
}

// showRows adds the counts of a pipeline's instance.
func (e *Explanation) showRows(i *view.Instance) {
	e.fact("Partition", view.Partition(i.Worker))
	e.fact("Results", cmp.Or(view.Results(i.Results), "none"))
	e.fact("Rows", fmt.Sprintf("%d read, of which %d were late and %d rejected", i.Rows.Read, i.Rows.Late, i.Rows.Rejected))
	e.fact("Judged up to", view.Stamp(i.Frontier))
}

// specOf is nil if the pipeline cannot be read, or is a later one of the same name.
func specOf(v *view.View, i *view.Instance) *v1alpha1.StreamPipelineSpec {
	p := v.Pipeline(i.Namespace, i.Pipeline)
	if p == nil || string(p.Object.UID) != i.Object.Spec.PipelineUID {
		return nil
	}
	return p.Object.Status.SpecOf(i.Object)
}
