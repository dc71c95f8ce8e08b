package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A StreamPipeline is a computation that runs in the TEE of each selected node.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=spl,categories=tidelock
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Verdict",type=string,JSONPath=`.status.verdict`
// +kubebuilder:printcolumn:name="Trust",type=string,JSONPath=`.status.trust`
// +kubebuilder:printcolumn:name="Instances",type=integer,JSONPath=`.status.instances.total`
// +kubebuilder:printcolumn:name="Running",type=integer,JSONPath=`.status.instances.running`
// +kubebuilder:printcolumn:name="Verified",type=integer,JSONPath=`.status.instances.verified`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Reachable",type=integer,JSONPath=`.status.instances.reachable`,priority=1
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.rollout.updated`,priority=1
// +kubebuilder:printcolumn:name="Open-Findings",type=integer,JSONPath=`.status.open.count`
// +kubebuilder:printcolumn:name="Unsealed",type=boolean,JSONPath=`.status.unsealed`,priority=1
type StreamPipeline struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec StreamPipelineSpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status StreamPipelineStatus `json:"status,omitzero"`
}

// StreamPipelineList is a list of StreamPipeline objects.
//
// +kubebuilder:object:root=true
type StreamPipelineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []StreamPipeline `json:"items"`
}

// StreamPipelineStatus sums up a pipeline's instances.
type StreamPipelineStatus struct {
	Progress `json:",inline"`
	Validity `json:",inline"`

	// Verdict is the worst among the instances.
	// +optional
	Verdict Verdict `json:"verdict,omitempty"`

	// Trust is the weakest among the instances.
	// +optional
	Trust Trust `json:"trust,omitempty"`

	// Unsealed says that some instance has an mqtt source. Whatever its trust, the node can read and forge that input.
	// +optional
	Unsealed bool `json:"unsealed,omitempty"`

	// Instances counts the nodes that are selected and approved.
	// +optional
	Instances InstanceCounts `json:"instances"`

	// Results is the sum over the instances.
	// +optional
	Results ResultCounts `json:"results"`

	// Open is the sum of the instances' open findings. It is absent while there are none.
	// +optional
	Open OpenCounts `json:"open,omitzero"`

	// Revision is the highest that the operator has reserved for a plan of this pipeline.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="a revision never goes back"
	// +optional
	Revision int64 `json:"revision,omitempty"`

	// LastCompiledSpec is the newest spec that compiled. It stays in force while a later one does not.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	LastCompiledSpec *StreamPipelineSpec `json:"lastCompiledSpec,omitempty"`

	// UpstreamOutputs are what lastCompiledSpec was compiled against, so that it stays in force without the pipelines that it reads.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	UpstreamOutputs []PipelineOutput `json:"upstreamOutputs,omitempty"`

	// Links has an entry for each pipeline that this one reads.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	Links []LinkStatus `json:"links,omitempty"`

	// Rollout is there while spec.rollout paces a change.
	// +optional
	Rollout *RolloutStatus `json:"rollout,omitempty"`

	// EarlierSpecs are, during a rollout, the one from which it began and those that some instance still runs.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	EarlierSpecs []EarlierSpec `json:"earlierSpecs,omitempty"`
}

// RolloutStatus is what the operator must remember of a rollout.
type RolloutStatus struct {
	// From is the digest of the last spec that was rolled out in full. Nodes that join meanwhile get that one.
	// +kubebuilder:validation:MaxLength=64
	From string `json:"from"`

	// FirstRevision is the lowest that this rollout can give to an instance.
	FirstRevision int64 `json:"firstRevision"`

	// Updated counts the instances that have been given the newest spec.
	Updated int32 `json:"updated"`

	// Halted names the node and the cause that halted the rollout. It stays until the spec changes.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Halted string `json:"halted,omitempty"`
}

// An EarlierSpec is kept so that the instances that run it can still gain and lose clients.
type EarlierSpec struct {
	// Digest is what those instances have as their specDigest.
	// +kubebuilder:validation:MaxLength=64
	Digest string `json:"digest"`

	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec StreamPipelineSpec `json:"spec"`

	// UpstreamOutputs are what the spec was compiled against.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	UpstreamOutputs []PipelineOutput `json:"upstreamOutputs,omitempty"`
}

// SpecOf returns the spec that an instance's plan was compiled from, or nil if none has ever compiled.
func (s *StreamPipelineStatus) SpecOf(instance *PipelineInstance) *StreamPipelineSpec {
	for i := range s.EarlierSpecs {
		if s.EarlierSpecs[i].Digest == instance.Spec.SpecDigest {
			return &s.EarlierSpecs[i].Spec
		}
	}
	return s.LastCompiledSpec
}

// InstanceCounts says how far a pipeline has got.
type InstanceCounts struct {
	// Total is the number of instances.
	Total int32 `json:"total"`
	// Reachable instances are on a node that is Attested.
	Reachable int32 `json:"reachable"`
	// Running instances are reachable, and have proved that they run their current plan.
	Running int32 `json:"running"`
	// Verified instances have that verdict.
	Verified int32 `json:"verified"`
}
