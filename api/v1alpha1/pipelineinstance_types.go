package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A PipelineInstance is one pipeline or relay on one node. Only the operator writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=pli,categories=tidelock
// +kubebuilder:selectablefield:JSONPath=`.spec.pipeline`
// +kubebuilder:selectablefield:JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name="Pipeline",type=string,JSONPath=`.spec.pipeline`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Verdict",type=string,JSONPath=`.status.verdict`
// +kubebuilder:printcolumn:name="Trust",type=string,JSONPath=`.status.trust`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.spec.revision`
// +kubebuilder:printcolumn:name="Verified",type=integer,JSONPath=`.status.results.verified`
// +kubebuilder:printcolumn:name="Incorrect",type=integer,JSONPath=`.status.results.incorrect`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Verified")].message`,priority=1
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Verified")].reason`
// +kubebuilder:printcolumn:name="Running-Revision",type=integer,JSONPath=`.status.runningRevision`,priority=1
// +kubebuilder:printcolumn:name="Open-Findings",type=integer,JSONPath=`.status.open.count`
// +kubebuilder:printcolumn:name="Partition",type=integer,JSONPath=`.spec.worker.partition`,priority=1
// +kubebuilder:printcolumn:name="Unsealed",type=boolean,JSONPath=`.status.unsealed`,priority=1
type PipelineInstance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PipelineInstanceSpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status PipelineInstanceStatus `json:"status,omitzero"`
}

// PipelineInstanceList is a list of PipelineInstance objects.
//
// +kubebuilder:object:root=true
type PipelineInstanceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PipelineInstance `json:"items"`
}

// PipelineInstanceSpec records which plan a revision stands for, before that plan is published.
//
// +kubebuilder:validation:XValidation:rule="self == oldSelf || self.revision > oldSelf.revision",message="every change takes a higher revision"
// +kubebuilder:validation:XValidation:rule="self.pipeline == oldSelf.pipeline && self.pipelineUID == oldSelf.pipelineUID && self.node == oldSelf.node",message="an instance keeps its pipeline and its node"
type PipelineInstanceSpec struct {
	// Pipeline names the StreamPipeline. For a StreamRelay it is relay/NAME.
	// +kubebuilder:validation:MaxLength=259
	// +kubebuilder:validation:Pattern=`^(relay/)?[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Pipeline string `json:"pipeline"`

	// PipelineUID tells the pipeline from an earlier one of the same name.
	// +kubebuilder:validation:MaxLength=64
	PipelineUID string `json:"pipelineUID"`

	// Node names the node.
	Node ObjectName `json:"node"`

	// Revision grows with every change to this instance's plan.
	// +kubebuilder:validation:Minimum=1
	Revision int64 `json:"revision"`

	// Epoch is the revision that began this computation. State lasts for as long as the epoch does.
	// +kubebuilder:validation:Minimum=1
	Epoch int64 `json:"epoch"`

	// ProgramDigest covers the computation. A change to it begins an epoch.
	// +kubebuilder:validation:MaxLength=64
	ProgramDigest string `json:"programDigest"`

	// ContentDigest covers the computation, the senders, the readers and the manifest.
	// +kubebuilder:validation:MaxLength=64
	ContentDigest string `json:"contentDigest"`

	// SpecDigest names the pipeline's spec that this revision was compiled from: see StreamPipelineStatus.SpecOf.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	SpecDigest string `json:"specDigest,omitempty"`

	// SpecRevision is the revision with which the instance was given that spec. Later ones changed only its clients or its suspension.
	// +kubebuilder:validation:Minimum=0
	// +optional
	SpecRevision int64 `json:"specRevision,omitempty"`

	// Worker is set if the pipeline has placement.workers. A change to it begins an epoch.
	// +optional
	Worker Worker `json:"worker,omitzero"`

	// Suspended says that this revision asks the node to keep the instance's state, and not to run it.
	// +optional
	Suspended bool `json:"suspended,omitempty"`
}

// PipelineInstanceStatus is the verifier's view of an instance.
type PipelineInstanceStatus struct {
	Progress `json:",inline"`
	Validity `json:",inline"`

	// Verdict is the verifier's judgement of the instance.
	// +optional
	Verdict Verdict `json:"verdict,omitempty"`

	// Trust says what the node's TEE is worth. Only hardware protects anything.
	// +optional
	Trust Trust `json:"trust,omitempty"`

	// Unsealed says that it has an mqtt source. Whatever its trust, the node can read and forge that input.
	// +optional
	Unsealed bool `json:"unsealed,omitempty"`

	// Peer is set if the reason for the verdict lies with an instance that this one reads, or that reads it.
	// +optional
	Peer Peer `json:"peer,omitzero"`

	// RunningRevision is the newest that the node has proved to run.
	// +optional
	RunningRevision int64 `json:"runningRevision,omitempty"`

	// Results counts the results by verdict.
	// +optional
	Results ResultCounts `json:"results"`

	// Rows counts the rows of all senders, or a relay's messages.
	// +optional
	Rows RowCounts `json:"rows"`

	// Publishers counts the runs of a relay's publishers that have neither closed nor gone quiet.
	// +optional
	Publishers int32 `json:"publishers,omitempty"`

	// Frontier is the event time up to which every window has been judged.
	// +optional
	Frontier *metav1.Time `json:"frontier,omitempty"`

	// Findings are the latest, oldest first.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Findings []Finding `json:"findings,omitempty"`

	// Open are the findings that need a person. They stay until an Acknowledgement covers them.
	// +optional
	Open OpenFindings `json:"open,omitzero"`

	// History holds the latest changes of verdict, oldest first. Each lasts until the next.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	History []VerdictChange `json:"history,omitempty"`
}

// OpenFindings are numbered from 1 across an instance's computations, and are acknowledged in that order.
type OpenFindings struct {
	OpenCounts `json:",inline"`

	// Acknowledged is the number of the last finding that is no longer open.
	Acknowledged int64 `json:"acknowledged"`

	// Latest is the number of the newest finding. An Acknowledgement through it covers all that are counted here.
	Latest int64 `json:"latest"`

	// Findings are the oldest 4 and the newest 8 of the Incorrect ones, and as many of the others, oldest first.
	// +kubebuilder:validation:MaxItems=24
	// +listType=atomic
	// +optional
	Findings []OpenFinding `json:"findings,omitempty"`
}

// An OpenFinding is a finding that nobody has acknowledged.
type OpenFinding struct {
	Finding `json:",inline"`

	// Number is what an Acknowledgement names.
	Number int64 `json:"number"`

	// Verdict is the one that the finding belongs to, or Stale for Overloaded.
	// +optional
	Verdict Verdict `json:"verdict,omitempty"`

	// Epoch is that of the computation that the node ran.
	// +optional
	Epoch int64 `json:"epoch,omitempty"`
}

// A VerdictChange is a moment at which an instance took another verdict.
type VerdictChange struct {
	Verdict Verdict `json:"verdict"`

	// Reason is that of the Verified condition.
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`

	// Since is when the operator saw the change.
	Since metav1.Time `json:"since"`
}

// A Finding says why something is not Verified.
type Finding struct {
	// Reason is one word that programs can match.
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`

	// Message is for people.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`

	// WindowStart is the start of the window concerned.
	// +optional
	WindowStart *metav1.Time `json:"windowStart,omitempty"`

	// WindowEnd is the end of the window concerned.
	// +optional
	WindowEnd *metav1.Time `json:"windowEnd,omitempty"`

	// Step is the step concerned.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Step string `json:"step,omitempty"`

	// Sender is the sender concerned.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Sender string `json:"sender,omitempty"`

	// Frames lists sequence numbers, such as "3, 7-9".
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Frames string `json:"frames,omitempty"`

	// Upstream is set if the fault is not this instance's own, but came with what another gave it.
	// +optional
	Upstream Peer `json:"upstream,omitzero"`

	// At is when the verifier made the finding.
	// +optional
	At *metav1.Time `json:"at,omitempty"`
}
