package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A Workload is what the operator places on nodes: a StreamPipeline or a StreamRelay.
//
// +kubebuilder:object:generate=false
type Workload interface {
	metav1.Object
	runtime.Object
	// WorkloadName is what its instances have as their spec.pipeline. No two workloads of a namespace have the same.
	WorkloadName() string
	// WorkloadStatus returns the part of the status that both kinds have. It shares its conditions and times with the object.
	WorkloadStatus() WorkloadStatus
	SetWorkloadStatus(WorkloadStatus)
}

const relayPrefix = "relay/"

// RelayWorkload returns the WorkloadName of the relay with this name.
func RelayWorkload(name string) string { return relayPrefix + name }

// RelayOf undoes RelayWorkload. It returns a pipeline's name as it is.
func RelayOf(workload string) (name string, isRelay bool) {
	return strings.CutPrefix(workload, relayPrefix)
}

// WorkloadStatus sums up the instances of a pipeline or a relay.
type WorkloadStatus struct {
	Progress `json:",inline"`
	Validity `json:",inline"`

	// Verdict is the worst among the instances.
	// +optional
	Verdict Verdict `json:"verdict,omitempty"`

	// Trust is the weakest among the instances.
	// +optional
	Trust Trust `json:"trust,omitempty"`

	// Instances counts the nodes that are selected and approved.
	// +optional
	Instances InstanceCounts `json:"instances"`

	// Results counts the instances' verdicts.
	// +optional
	Results ResultCounts `json:"results"`

	// Open is the sum of the instances' open findings. It is absent while there are none.
	// +optional
	Open OpenCounts `json:"open,omitzero"`

	// Revision is the highest that the operator has reserved for a plan.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="a revision never goes back"
	// +optional
	Revision int64 `json:"revision,omitempty"`
}

// WorkloadName implements Workload.
func (p *StreamPipeline) WorkloadName() string { return p.Name }

// WorkloadStatus implements Workload. A pipeline's status does not embed one, as programs name these fields in literals.
func (p *StreamPipeline) WorkloadStatus() WorkloadStatus {
	s := &p.Status
	return WorkloadStatus{s.Progress, s.Validity, s.Verdict, s.Trust, s.Instances, s.Results, s.Open, s.Revision}
}

// SetWorkloadStatus implements Workload.
func (p *StreamPipeline) SetWorkloadStatus(w WorkloadStatus) {
	s := &p.Status
	s.Progress, s.Validity, s.Verdict, s.Trust = w.Progress, w.Validity, w.Verdict, w.Trust
	s.Instances, s.Results, s.Open, s.Revision = w.Instances, w.Results, w.Open, w.Revision
}

// WorkloadName implements Workload.
func (r *StreamRelay) WorkloadName() string { return RelayWorkload(r.Name) }

// WorkloadStatus implements Workload.
func (r *StreamRelay) WorkloadStatus() WorkloadStatus { return r.Status.WorkloadStatus }

// SetWorkloadStatus implements Workload.
func (r *StreamRelay) SetWorkloadStatus(w WorkloadStatus) { r.Status.WorkloadStatus = w }
