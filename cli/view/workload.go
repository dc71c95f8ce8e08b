package view

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
)

// A Workload is what a pipeline and a relay have in common. The instances explain its verdict, so its reason is that of its rollout.
type Workload struct {
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Ready     bool             `json:"ready"`
	Verdict   v1alpha1.Verdict `json:"verdict"`
	Standing
	Instances int32 `json:"instances"`
	Suspended bool  `json:"suspended,omitempty"`
	Stalled   bool  `json:"stalled,omitempty"`
	// Halted is Stalled by a rollout that went wrong.
	Halted bool `json:"halted,omitempty"`
	// Open sums up its instances' open findings.
	Open v1alpha1.OpenCounts `json:"open,omitzero"`

	subject Subject
}

// Subject names the workload as its instances do.
func (w Workload) Subject() Subject { return w.subject }

// A Pipeline is a StreamPipeline.
type Pipeline struct {
	Workload
	// Workers is set if so many nodes share the rows of the pipelines that it Reads.
	Workers int                   `json:"workers,omitempty"`
	Reads   []v1alpha1.LinkStatus `json:"reads,omitempty"`

	Object *v1alpha1.StreamPipeline `json:"-"`
}

// A Relay is a StreamRelay. Its instances have relay/NAME as their pipeline, and count messages as rows read.
type Relay struct {
	Workload
	// Broker is that of the spec in force.
	Broker  string `json:"broker,omitempty"`
	Clients int32  `json:"clients"`

	Object *v1alpha1.StreamRelay `json:"-"`
}

func (b belief) workload(object v1alpha1.Workload, suspended bool) Workload {
	status := object.WorkloadStatus()
	w := Workload{
		Namespace: object.GetNamespace(), Name: object.GetName(), Instances: status.Instances.Total,
		Ready:     status.ObservedGeneration == object.GetGeneration() && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady),
		Stalled:   meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled),
		Suspended: suspended, Open: status.Open,
		Standing: standingOf(status.Progress, v1alpha1.ConditionReady, status.Trust, status.Validity),
		subject:  Subject{Namespace: object.GetNamespace(), Pipeline: object.WorkloadName()},
	}
	w.Halted = w.Stalled && w.Reason == "RolloutHalted"
	w.Verdict = current(status.Verdict, &w.Standing, b)
	switch {
	case w.Stalled || w.Expired():
		w.Wrong = true
	case w.Suspended:
		w.Wrong = faulty(w.Verdict)
	default: // whether Pending is wrong is for the instances to say
		w.Wrong = w.Instances == 0 || faulty(w.Verdict) || w.Verdict == v1alpha1.VerdictStale
	}
	return w
}

func (b belief) pipeline(object *v1alpha1.StreamPipeline) Pipeline {
	status := object.Status
	p := Pipeline{Workload: b.workload(object, object.Spec.Suspend), Reads: printableLinks(status.Links), Object: object}
	p.Unsealed = status.Unsealed
	if spec := status.LastCompiledSpec; spec != nil {
		p.Workers = spec.Workers()
	}
	return p
}

func (b belief) relay(object *v1alpha1.StreamRelay) Relay {
	r := Relay{Workload: b.workload(object, object.Spec.Suspend), Clients: object.Status.Clients, Object: object}
	if spec := object.Status.LastCompiledSpec; spec != nil {
		r.Broker = kube.Printable(spec.Broker.URL)
	}
	return r
}

func (w Workload) severity() int {
	if w.Stalled {
		return w.rank(w.Verdict) + 1
	}
	return w.rank(w.Verdict)
}

// Compare puts the worst first.
func (w Workload) Compare(other Workload) int {
	return cmp.Or(other.severity()-w.severity(), cmp.Compare(w.Namespace, other.Namespace), cmp.Compare(w.subject.Pipeline, other.subject.Pipeline))
}

// Workloads returns the pipelines and the relays together, worst first.
func (v *View) Workloads() (all []Workload) {
	for _, p := range v.Pipelines {
		all = append(all, p.Workload)
	}
	for _, r := range v.Relays {
		all = append(all, r.Workload)
	}
	slices.SortFunc(all, Workload.Compare)
	return all
}

// state is the workload's word in the summary.
func (w Workload) state() string {
	switch {
	case w.Halted:
		return "halted"
	case w.Stalled:
		return "stalled"
	case w.Suspended && !w.Wrong:
		return reasonSuspended
	}
	return w.word(string(w.Verdict))
}
