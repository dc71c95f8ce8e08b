package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
)

// A view is the output of `-o json`. A list that could not be read is null.
type view struct {
	Nodes     []node     `json:"nodes"`
	Pipelines []pipeline `json:"pipelines"`
	Instances []instance `json:"instances"`
	Notice    string     `json:"notice"`
}

// standing is the reason for a state or a verdict, and what it is worth.
type standing struct {
	Trust      v1alpha1.Trust `json:"trust,omitempty"`
	Reason     string         `json:"reason"`
	Message    string         `json:"message"`
	ValidUntil *metav1.Time   `json:"validUntil,omitempty"`
}

type node struct {
	Name  string             `json:"name"`
	State v1alpha1.NodeState `json:"state"`
	standing
	Backend     string       `json:"backend,omitempty"`
	Build       string       `json:"build,omitempty"`
	Fingerprint string       `json:"fingerprint,omitempty"`
	AttestedAt  *metav1.Time `json:"attestedAt,omitempty"`
}

type pipeline struct {
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Ready     bool             `json:"ready"`
	Verdict   v1alpha1.Verdict `json:"verdict"`
	standing
	Instances int32 `json:"instances"`
	stalled   bool
}

type instance struct {
	Namespace string           `json:"namespace"`
	Pipeline  string           `json:"pipeline"`
	Node      string           `json:"node"`
	Verdict   v1alpha1.Verdict `json:"verdict"`
	standing
	Revision        int64                 `json:"revision"`
	RunningRevision int64                 `json:"runningRevision"`
	Results         v1alpha1.ResultCounts `json:"results"`
	Rows            v1alpha1.RowCounts    `json:"rows"`
	Frontier        *metav1.Time          `json:"frontier,omitempty"`
	Findings        []v1alpha1.Finding    `json:"findings,omitempty"`
}

const notice = "Only `hardware` trust protects anything: a `simulated` or `development` node can read and forge what it processes."

var worstNodeFirst = []v1alpha1.NodeState{v1alpha1.NodeRefused, v1alpha1.NodeStale, v1alpha1.NodeWaiting, v1alpha1.NodePending, v1alpha1.NodeAttested}

// collect returns what could be read, or nil if nothing could, along with what failed.
func collect(ctx context.Context, cluster client.Reader, namespace string, clock func() time.Time) (*view, error) {
	var failures []error
	list := func(what string, into client.ObjectList) bool {
		err := cluster.List(ctx, into, client.InNamespace(namespace))
		if err != nil {
			failures = append(failures, fmt.Errorf("listing %s: %w", what, kube.Explain(err)))
		}
		return err == nil
	}
	v := &view{Notice: notice}
	if nodes := new(v1alpha1.SecureNodeList); list("SecureNodes", nodes) {
		v.Nodes = rows(nodes.Items, clock(), nodeOf, func(a, b node) int {
			return cmp.Or(slices.Index(worstNodeFirst, a.State)-slices.Index(worstNodeFirst, b.State), cmp.Compare(a.Name, b.Name))
		})
	}
	if pipelines := new(v1alpha1.StreamPipelineList); list("StreamPipelines", pipelines) {
		v.Pipelines = rows(pipelines.Items, clock(), pipelineOf, func(a, b pipeline) int {
			return cmp.Or(b.severity()-a.severity(), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	}
	if instances := new(v1alpha1.PipelineInstanceList); list("PipelineInstances", instances) {
		v.Instances = rows(instances.Items, clock(), instanceOf, func(a, b instance) int {
			return cmp.Or(b.Verdict.Severity()-a.Verdict.Severity(),
				cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pipeline, b.Pipeline), cmp.Compare(a.Node, b.Node))
		})
	}
	if v.Nodes == nil && v.Pipelines == nil && v.Instances == nil {
		return nil, failures[0]
	}
	return v, errors.Join(failures...)
}

func rows[Object, Row any](objects []Object, now time.Time, row func(*Object, time.Time) Row, order func(a, b Row) int) []Row {
	rows := make([]Row, len(objects))
	for i := range objects {
		rows[i] = row(&objects[i], now)
	}
	slices.SortFunc(rows, order)
	return rows
}

func standingOf(progress v1alpha1.Progress, condition string, trust v1alpha1.Trust, validity v1alpha1.Validity) standing {
	s := standing{Trust: trust, Reason: "NoStatus", Message: "The operator has written no status.", ValidUntil: validity.ValidUntil}
	if c := meta.FindStatusCondition(progress.Conditions, condition); c != nil {
		s.Reason, s.Message = kube.Printable(c.Reason), kube.Printable(c.Message)
	}
	return s
}

// current turns a state that nobody vouches for any more into Stale. Nodes and verdicts spell Stale and Pending alike.
func current[State ~string](state State, s *standing, now time.Time) State {
	const stale, pending = "Stale", "Pending"
	state = cmp.Or(state, pending)
	if state == stale || state == pending || !(v1alpha1.Validity{ValidUntil: s.ValidUntil}).Expired(now) {
		return state
	}
	s.Reason = "StatusExpired"
	s.Message = "The operator has stopped renewing this status, or this machine's clock is ahead."
	if state == "Incorrect" || state == "Partial" || state == "Refused" {
		s.Message += fmt.Sprintf(" It last said %s.", state)
	}
	return stale
}

func nodeOf(object *v1alpha1.SecureNode, now time.Time) node {
	status := object.Status
	n := node{
		Name: object.Name, standing: standingOf(status.Progress, v1alpha1.ConditionReady, status.Trust, status.Validity),
		Backend: kube.Printable(status.Backend), Build: status.Build, Fingerprint: status.Fingerprint, AttestedAt: status.AttestedAt,
	}
	n.State = current(status.State, &n.standing, now)
	return n
}

func pipelineOf(object *v1alpha1.StreamPipeline, now time.Time) pipeline {
	status := object.Status
	p := pipeline{
		Namespace: object.Namespace, Name: object.Name, Instances: status.Instances.Total,
		Ready:   status.ObservedGeneration == object.Generation && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady),
		stalled: meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled),
		// The instances explain the verdict, so a pipeline's line explains its rollout.
		standing: standingOf(status.Progress, v1alpha1.ConditionReady, status.Trust, status.Validity),
	}
	p.Verdict = current(status.Verdict, &p.standing, now)
	return p
}

// severity puts a stalled pipeline before others with the same verdict.
func (p pipeline) severity() int {
	if p.stalled {
		return 2*p.Verdict.Severity() + 1
	}
	return 2 * p.Verdict.Severity()
}

func instanceOf(object *v1alpha1.PipelineInstance, now time.Time) instance {
	status := object.Status
	i := instance{
		Namespace: object.Namespace, Pipeline: object.Spec.Pipeline, Node: object.Spec.Node,
		standing: standingOf(status.Progress, v1alpha1.ConditionVerified, status.Trust, status.Validity),
		Revision: object.Spec.Revision, RunningRevision: status.RunningRevision,
		Results: status.Results, Rows: status.Rows, Frontier: status.Frontier,
	}
	for _, f := range status.Findings {
		for _, text := range []*string{&f.Reason, &f.Message, &f.Step, &f.Sender, &f.Frames} {
			*text = kube.Printable(*text)
		}
		i.Findings = append(i.Findings, f)
	}
	i.Verdict = current(status.Verdict, &i.standing, now)
	return i
}
