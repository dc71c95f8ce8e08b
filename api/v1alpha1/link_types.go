package v1alpha1

import "slices"

// A PipelineOutput is all that a pipeline's computation takes from one that it reads.
type PipelineOutput struct {
	// +kubebuilder:validation:MaxLength=253
	Pipeline string `json:"pipeline"`
	// +optional
	Windowed bool `json:"windowed,omitempty"`
	// +kubebuilder:validation:MaxItems=128
	// +listType=atomic
	Columns []OutputColumn `json:"columns"`
}

// An OutputColumn is one column of a pipeline's results.
type OutputColumn struct {
	Name ColumnName `json:"name"`
	// Type is bool, int64, float64, string or time.
	// +kubebuilder:validation:MaxLength=16
	Type string `json:"type"`
	// +optional
	MaxBytes int32 `json:"maxBytes,omitempty"`
}

// A LinkStatus sums up the instances of a pipeline that another reads.
type LinkStatus struct {
	// +kubebuilder:validation:MaxLength=253
	Pipeline string `json:"pipeline"`
	// Nodes counts those on which it has an instance.
	Nodes int32 `json:"nodes"`
	// Linked nodes are reachable, and have proved that they seal their results for the reader.
	Linked int32 `json:"linked"`
	// Offline nodes are not Attested.
	Offline int32 `json:"offline"`
	// OfflineNodes names the first of those.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	OfflineNodes []ObjectName `json:"offlineNodes,omitempty"`
}

// MaxOfflineNodes bounds LinkStatus.OfflineNodes.
const MaxOfflineNodes = 16

// A Worker is an instance's share of the rows that its pipeline reads.
type Worker struct {
	// Partition counts from 0.
	// +kubebuilder:validation:Minimum=0
	Partition int32 `json:"partition"`
	// Of is the number of workers.
	// +kubebuilder:validation:Minimum=1
	Of int32 `json:"of"`
}

// A Peer is the instance at the other end of a link. It is in the same namespace.
type Peer struct {
	// +kubebuilder:validation:MaxLength=253
	Pipeline string `json:"pipeline"`
	// PipelineUID tells the pipeline from another of the same name.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	PipelineUID string `json:"pipelineUID,omitempty"`
	// Node and PipelineUID are empty if the pipeline lacks the instance that is waited for.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Node string `json:"node,omitempty"`
	// Verdict is the number of the peer's verdict that a finding rests on.
	// +optional
	Verdict int64 `json:"verdict,omitempty"`
}

// Reads names each pipeline that a source reads, once and in order.
func (s *StreamPipelineSpec) Reads() (names []string) {
	for _, source := range s.Sources {
		if source.Pipeline != nil && !slices.Contains(names, source.Pipeline.Name) {
			names = append(names, source.Pipeline.Name)
		}
	}
	return names
}

// Admits reports whether the pipeline consents to being read by another of its namespace.
func (s *StreamPipelineSpec) Admits(reader string) bool {
	return slices.Contains(s.ReadBy, PipelineName(reader))
}

// Workers returns how many nodes share the pipeline's rows, or 0 if each selected node runs it.
func (s *StreamPipelineSpec) Workers() int {
	if s.Placement == nil || s.Placement.Workers == nil {
		return 0
	}
	return int(*s.Placement.Workers)
}
