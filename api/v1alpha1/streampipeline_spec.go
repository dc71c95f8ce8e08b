package v1alpha1

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// The rules on a spec, its sources and its steps refuse only what the compiler would. They leave it expressions and
// literals, which have no type here and so can be seen only through dyn().

// StreamPipelineSpec is a computation, where it runs, and how fresh its results must be.
// `tidelock check` validates one without a cluster.
//
// +kubebuilder:validation:XValidation:rule="has(self.window) || !has(self.steps) || self.steps.all(s, !has(s.aggregate) && !has(s.distinct) && !has(s.sort) && !has(s.top) && !has(s.join) && !has(s.smooth) && !(has(s.lua) && has(s.lua.reduce)))",message="without a window, steps can only work row by row, as filter, map, select and union do; add one, such as window: {size: 1m}",fieldPath=".steps"
// +kubebuilder:validation:XValidation:rule="!has(self.steps) || self.steps.all(s, !has(s.name) || !self.sources.exists(o, o.name == s.name))",message="a step cannot have the name of a source",fieldPath=".steps"
// +kubebuilder:validation:XValidation:rule="!has(self.steps) || self.steps.all(s, !has(s.from) || size(s.from) == 0 || self.sources.exists(o, o.name == s.from) || self.steps.exists(o, has(o.name) && o.name == s.from))",message="a step's from must name a source or a step",fieldPath=".steps"
// +kubebuilder:validation:XValidation:rule="!has(self.steps) || self.steps.all(s, !has(s.join) || self.sources.exists(o, o.name == s.join.with) || self.steps.exists(o, has(o.name) && o.name == s.join.with))",message="a join's with must name a source or a step",fieldPath=".steps"
// +kubebuilder:validation:XValidation:rule="!has(self.steps) || self.steps.all(s, !has(s.union) || self.sources.exists(o, o.name == s.union.with) || self.steps.exists(o, has(o.name) && o.name == s.union.with))",message="a union's with must name a source or a step",fieldPath=".steps"
// +kubebuilder:validation:XValidation:rule="!has(self.window) || self.sources.all(s, !has(s.fields) || s.fields.all(f, f.name != 'window_start' && f.name != 'window_end'))",message="window_start and window_end are added to every row of a window's result; choose another name",fieldPath=".sources"
// +kubebuilder:validation:XValidation:rule="!has(self.window) || !has(self.steps) || self.steps.all(s, !has(dyn(s).map) || !has(dyn(s).map.window_start) && !has(dyn(s).map.window_end))",message="window_start and window_end are added to every row of a window's result; choose another name",fieldPath=".steps"
// +kubebuilder:validation:XValidation:rule="!has(self.placement) || !has(self.placement.workers) || self.sources.exists(s, has(s.pipeline))",message="workers share the rows of a pipeline source, and there is none",fieldPath=".placement.workers"
// +kubebuilder:validation:XValidation:rule="has(self.placement) && has(self.placement.workers) || self.sources.all(s, !has(s.pipeline) || !has(s.pipeline.by) || size(s.pipeline.by) == 0)",message="a pipeline source's by shares rows among workers; set placement.workers, or leave it out",fieldPath=".sources"
type StreamPipelineSpec struct {
	// Placement selects the nodes, each of which runs its own instance over its own senders.
	// The default is every approved node.
	// +optional
	Placement *Placement `json:"placement,omitempty"`

	// Sources describe the rows that come in. Each has senders of its own.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(s, self.exists_one(o, o.name == s.name))",message="two sources have the same name"
	// +kubebuilder:validation:XValidation:rule="self.all(s, has(s.mqtt)) || self.all(s, !has(s.mqtt))",message="a pipeline cannot mix sealed sources with mqtt ones, which the node can read and forge"
	Sources []Source `json:"sources"`

	// Window groups rows by their time. Without it, rows flow straight through, none is late,
	// and only filter, map, select and union are allowed.
	// +optional
	Window *Window `json:"window,omitempty"`

	// Steps run in order within each window, and the last is the output.
	// With no steps, the output is the first source's rows.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="self.all(s, !has(s.name) || size(s.name) == 0 || self.exists_one(o, has(o.name) && o.name == s.name))",message="two steps have the same name"
	// +optional
	Steps []Step `json:"steps,omitempty"`

	// ReadBy names the pipelines of this namespace that may read this one's results, as a source.
	// Whoever may change or read one of those can see all that this one gives.
	// +kubebuilder:validation:MaxItems=32
	// +listType=set
	// +optional
	ReadBy []PipelineName `json:"readBy,omitempty"`

	// Freshness is how long a result may take to reach the centre, from the moment a sender
	// closed its window. A later result is Stale. The default is 10s.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than 0s"
	// +optional
	Freshness Duration `json:"freshness,omitempty"`

	// SecureMemory is the pipeline's budget on each node, for all its lanes together, from 768Ki to 64Gi.
	// A node that has no room for it says so, and starts it when it has. The default is the agent's --secure-memory.
	// +kubebuilder:validation:XValidation:rule="!isQuantity(self) || !quantity(self).isLessThan(quantity('768Ki')) && !quantity(self).isGreaterThan(quantity('64Gi'))",message="must be from 768Ki to 64Gi"
	// +optional
	SecureMemory Size `json:"secureMemory,omitempty"`

	// Suspend stops the pipeline on every node. Open windows are kept, and senders wait.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Rollout paces a change to the pipeline. Without it, all nodes take a change at once.
	// +optional
	Rollout *Rollout `json:"rollout,omitempty"`
}

// A Rollout hands a changed spec to a few nodes at a time, and halts when one of them fails or is Incorrect.
type Rollout struct {
	// MaxUnavailable is how many reachable nodes may be changing over at once: a number, or a
	// percentage of the pipeline's nodes, rounded up. The default is 1.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 100000 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a number from 1 to 100000 with no quotes, or a percentage from 1% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// MinReady is how long a node must run the change without failing before the next one gets it. The default is 10s.
	// +optional
	MinReady Duration `json:"minReady,omitempty"`

	// ProgressDeadline is how long a reachable node may take to prove that it runs the change. The default is 2m.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than 0s"
	// +optional
	ProgressDeadline Duration `json:"progressDeadline,omitempty"`
}

// Placement selects nodes.
type Placement struct {
	// NodeSelector holds the labels that a node must all have.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Workers is how many of the selected nodes run a pipeline that reads another. Each gets one partition of the rows.
	// Without it, every selected node gets them all.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=32
	// +optional
	Workers *int32 `json:"workers,omitempty"`
}

// NodeSelector is empty if every approved node is selected.
func (s *StreamPipelineSpec) NodeSelector() map[string]string {
	if s.Placement == nil {
		return nil
	}
	return s.Placement.NodeSelector
}

// A PipelineName is the name of a StreamPipeline in the same namespace.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type PipelineName string

// A Window is a half-open range of time, aligned to the Unix epoch or to the days of a zone.
//
// +kubebuilder:validation:XValidation:rule="!has(self.zone) || size(self.zone) == 0 || (!has(self.size) || !self.size.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$') || int(duration(self.size)) % int(duration('24h')) == 0) && (!has(self.every) || !self.every.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$') || int(duration(self.every)) % int(duration('24h')) == 0)",message="with a zone, size and every must be whole days"
// +kubebuilder:validation:XValidation:rule="!has(self.every) || !self.every.matches('[1-9]') || !self.size.matches('^([0-9]{1,4}d|([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4})$') || !self.every.matches('^([0-9]{1,4}d|([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4})$') || (self.size.endsWith('d') ? int(self.size.substring(0, size(self.size) - 1)) * int(duration('24h')) : int(duration(self.size))) % (self.every.endsWith('d') ? int(self.every.substring(0, size(self.every) - 1)) * int(duration('24h')) : int(duration(self.every))) == 0",message="must divide the window's size",fieldPath=".every"
type Window struct {
	// Size is the length of each window.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than 0s"
	Size Duration `json:"size"`

	// Every is the time from one window's start to the next, and must divide size.
	// The default is size, which makes windows tumble; less makes them slide.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than 0s"
	// +optional
	Every Duration `json:"every,omitempty"`

	// Zone makes windows of the local days of an IANA zone, such as Europe/Berlin. Size and every must then be whole days.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Zone string `json:"zone,omitempty"`
}

// A ColumnName is letters, digits and underscores, and does not start with a digit.
// +kubebuilder:validation:MaxLength=63
type ColumnName string

// A Duration is one or more numbers, each with a unit (ms, s, m, h or d), such as 30s, 1.5s or 1h30m.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$`
type Duration string

// A Size is a Kubernetes quantity of bytes with its unit (Ki, Mi, Gi, k, M or G), such as 4Mi or 1.5Mi.
// +kubebuilder:validation:MaxLength=16
// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,3})?([KMG]i|[kMG])$`
type Size string

// An Expression has CEL's syntax, in up to 16384 bytes. A bare number, true or false needs no quotes.
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type Expression string

// UnmarshalJSON reads a string, or any other value as its JSON text.
func (e *Expression) UnmarshalJSON(data []byte) error { return unmarshalAsText(data, (*string)(e)) }

// A Literal is a string or a number.
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type Literal string

// UnmarshalJSON reads a string, or any other value as its JSON text.
func (l *Literal) UnmarshalJSON(data []byte) error { return unmarshalAsText(data, (*string)(l)) }

// A CRD's schema cannot say "a string, a number or a boolean", so the API server stores any value
// here. Refusing one would stop every client from listing pipelines; the compiler refuses it instead.
func unmarshalAsText(data []byte, text *string) error {
	if len(data) > 0 && data[0] == '"' {
		return json.Unmarshal(data, text)
	}
	*text = string(data)
	return nil
}
