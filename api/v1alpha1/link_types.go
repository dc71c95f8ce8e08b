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
