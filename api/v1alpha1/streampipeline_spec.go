package v1alpha1

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// The rules in this file refuse only what the compiler would. They leave it expressions and literals, which have no type
// here and so can be seen only through dyn().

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

// A Source is a stream of typed rows. With neither mqtt nor pipeline, its StreamClients
// connect over ZeroMQ and seal what they send.
//
// +kubebuilder:validation:XValidation:rule="self.name.matches('^[A-Za-z0-9_][A-Za-z0-9_-]*$')",message="use ASCII letters, digits, _ and -, and do not start with -",fieldPath=".name"
// +kubebuilder:validation:XValidation:rule="!has(self.mqtt) || !has(self.pipeline)",message="a source has mqtt or pipeline, and not both"
// +kubebuilder:validation:XValidation:rule="!has(self.pipeline) || !has(self.time) && !has(self.text)",message="a pipeline source has no time or text: its rows come typed, with their time"
type Source struct {
	// Name is how StreamClients and steps refer to the source.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Fields are the values taken from each row. The rest of the row stays with the sender.
	// A pipeline source that lists none takes all the columns that it is offered.
	// +kubebuilder:validation:MaxItems=127
	// +kubebuilder:validation:XValidation:rule="self.all(f, self.exists_one(o, o.name == f.name))",message="two fields have the same name"
	// +optional
	Fields []Field `json:"fields,omitempty"`

	// Time says where a row's time comes from. It becomes the column `time`.
	// +optional
	Time *SourceTime `json:"time,omitempty"`

	// Text describes CSV and other delimited input.
	// +optional
	Text *SourceText `json:"text,omitempty"`

	// IdleTimeout closes windows without a sender that has been silent this long, and marks
	// them Partial. The default is to wait.
	// +optional
	IdleTimeout Duration `json:"idleTimeout,omitempty"`

	// MQTT has the agent subscribe to plain JSON, which the node's OS can read and forge.
	// +optional
	MQTT *MQTTSource `json:"mqtt,omitempty"`

	// Pipeline reads another pipeline's results from all of its nodes, whose names become the column `node`.
	// +optional
	Pipeline *PipelineSource `json:"pipeline,omitempty"`
}

// A Field is one typed value of a source's rows.
//
// +kubebuilder:validation:XValidation:rule="self.name.matches('^[A-Za-z_][A-Za-z0-9_]*$')",message="use ASCII letters, digits and _, and start with a letter or _; from can hold any name that the input has",fieldPath=".name"
// +kubebuilder:validation:XValidation:rule="self.name != 'time'",message="the column time is the row's own time; to read it from the input, write time: {from: [time]} in the source",fieldPath=".name"
// +kubebuilder:validation:XValidation:rule="!(self.name in ['true', 'false', 'null'])",message="a column cannot be called true, false or null",fieldPath=".name"
// +kubebuilder:validation:XValidation:rule="!has(self.maxBytes) || self.type == 'string'",message="only a string has maxBytes",fieldPath=".maxBytes"
type Field struct {
	// Name is the column's name in steps: letters, digits and underscores, not starting with a digit.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Type is what each value must fit, or its row is rejected.
	Type FieldType `json:"type"`

	// From is the input's column name or dotted JSON path. The default is the field's name.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	From string `json:"from,omitempty"`

	// WholeRow has a string take all of the row's text, for a lua step to parse.
	// +optional
	WholeRow bool `json:"wholeRow,omitempty"`

	// MaxBytes bounds a string in UTF-8. A longer one rejects its row and is never cut short. The default is 64.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16384
	// +optional
	MaxBytes *int32 `json:"maxBytes,omitempty"`
}

// FieldType is the type of a field.
// +kubebuilder:validation:Enum=bool;int32;int64;float32;float64;string
// +kubebuilder:validation:MaxLength=16
type FieldType string

// SourceTime says how to read a row's time, and how far out of order rows may come.
//
// +kubebuilder:validation:XValidation:rule="has(self.from) && size(self.from) > 0 || (!has(self.format) || size(self.format) == 0) && (!has(self.zone) || size(self.zone) == 0)",message="format and zone need from, the input's column that holds the time; without it, the time is the sender's clock"
type SourceTime struct {
	// From lists the columns or JSON paths that hold the time. Several, such as a date and a
	// time of day, are joined with a space. Without it, a row's time is the sender's clock.
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=256
	// +optional
	From []string `json:"from,omitempty"`

	// Format is unix, unixMilli, unixMicro, unixNano or a strftime pattern such as "%d/%m/%Y %H:%M".
	// The default is ISO 8601.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self in ['', 'unix', 'unixMilli', 'unixMicro', 'unixNano'] || self.contains('%')",message="use unix, unixMilli, unixMicro, unixNano or a strftime pattern such as %d/%m/%Y %H:%M, or leave it out for ISO 8601"
	// +optional
	Format string `json:"format,omitempty"`

	// Zone is the IANA zone of times that carry no offset, such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Zone string `json:"zone,omitempty"`

	// MaxDelay is how far out of order a sender's rows may come. Windows close this much later. The default is 0s.
	// +optional
	MaxDelay Duration `json:"maxDelay,omitempty"`

	// MaxAhead rejects rows further ahead of the sender's clock, so that one bad date cannot
	// close every window. The default is 1m.
	// +optional
	MaxAhead Duration `json:"maxAhead,omitempty"`
}

// SourceText describes delimited text.
type SourceText struct {
	// Delimiter is one character, or `whitespace` for runs of it.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="size(self) <= 1 || self == 'whitespace'",message="must be one character, or whitespace"
	// +optional
	Delimiter string `json:"delimiter,omitempty"`

	// Decimal is the decimal mark of numbers: "." or ",".
	// +kubebuilder:validation:MaxLength=1
	// +kubebuilder:validation:XValidation:rule="self in ['', '.', ',']",message="must be a point or a comma"
	// +optional
	Decimal string `json:"decimal,omitempty"`

	// Columns names the columns of input that has no header.
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=256
	// +optional
	Columns []string `json:"columns,omitempty"`

	// Nulls lists further spellings of a missing value, such as "-" or -999, of up to 64 bytes each.
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Nulls []Literal `json:"nulls,omitempty"`
}

// MQTTSource is a subscription to an MQTT broker.
type MQTTSource struct {
	// URL is the broker's address, as the node's agent reaches it: mqtt://HOST[:PORT], or mqtts:// for TLS.
	// A login goes in files on the node, and never here.
	// +kubebuilder:validation:XValidation:rule="!self.contains('@')",message="holds a login, and a pipeline is no secret; put the login in files on the node"
	// +kubebuilder:validation:MaxLength=1024
	URL string `json:"url"`

	// Topic is the topic filter. A level in braces, as in "tele/{device}/SENSOR", matches
	// anything, and a field reads it with `from: $device`. `$topic` is the whole topic.
	// +kubebuilder:validation:MaxLength=1024
	Topic string `json:"topic"`
}

// PipelineSource names the pipeline whose results a source reads.
type PipelineSource struct {
	// Name is that of a StreamPipeline in the same namespace, whose readBy lists this one.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// By lists the fields that decide which worker gets a row. The default is all of them.
	// +kubebuilder:validation:MaxItems=127
	// +optional
	By []ColumnName `json:"by,omitempty"`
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

// A Step does exactly one thing, such as filter or aggregate, to the rows of one window.
//
// +kubebuilder:validation:XValidation:rule="size(dyn(self)) - (has(self.name) ? 1 : 0) - (has(self.from) ? 1 : 0) == 1",message="a step does exactly one thing, such as filter, map, select or aggregate; start each with its own dash"
// +kubebuilder:validation:XValidation:rule="!has(self.name) || self.name.matches('^([A-Za-z0-9_][A-Za-z0-9_-]*)?$')",message="use ASCII letters, digits, _ and -, and do not start with -",fieldPath=".name"
// +kubebuilder:validation:XValidation:rule="!has(dyn(self).map) || size(dyn(self).map) > 0",message="names no columns",fieldPath=".map"
type Step struct {
	// Name lets later steps refer to this one.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Name string `json:"name,omitempty"`

	// From names the source or earlier step to read. The default is the step before, or the first source.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	From string `json:"from,omitempty"`

	// Filter keeps the rows for which this expression is true, such as `celsius > -40`.
	// +optional
	Filter *Expression `json:"filter,omitempty"`

	// Map adds or replaces columns. Each expression sees the step's input.
	// +kubebuilder:validation:MaxProperties=128
	// +optional
	Map map[string]Expression `json:"map,omitempty"`

	// Select keeps these columns, in this order.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="names no columns"
	// +optional
	Select []ColumnName `json:"select,omitempty"`

	// Aggregate gives one row for each group of rows.
	// +optional
	Aggregate *AggregateStep `json:"aggregate,omitempty"`

	// Distinct gives the distinct combinations of some columns.
	// +optional
	Distinct *DistinctStep `json:"distinct,omitempty"`

	// Sort orders the rows.
	// +optional
	Sort *SortStep `json:"sort,omitempty"`

	// Top keeps the first rows of each group.
	// +optional
	Top *TopStep `json:"top,omitempty"`

	// Join pairs rows with those of another source or step.
	// +optional
	Join *JoinStep `json:"join,omitempty"`

	// Union adds the rows of another source or step.
	// +optional
	Union *UnionStep `json:"union,omitempty"`

	// Smooth keeps an exponential moving average across windows.
	// +optional
	Smooth *SmoothStep `json:"smooth,omitempty"`

	// Lua runs Lua 5.4 in the TEE.
	// +optional
	Lua *LuaStep `json:"lua,omitempty"`
}

// AggregateStep groups rows. Its output is the by columns, and then the values by name.
//
// +kubebuilder:validation:XValidation:rule="has(self.by) && size(self.by) > 0 || has(dyn(self).values) && size(dyn(self).values) > 0",message="an aggregate needs by, values or both"
// +kubebuilder:validation:XValidation:rule="!has(dyn(self).values) || !has(dyn(self).values.window_start) && !has(dyn(self).values.window_end)",message="window_start and window_end are added to every row of a window's result; choose another name",fieldPath=".values"
type AggregateStep struct {
	// By lists the columns whose values make a group. Without it, the whole window is one group.
	// +kubebuilder:validation:MaxItems=128
	// +optional
	By []ColumnName `json:"by,omitempty"`

	// Values maps each new column to count(), to quantile(x, q), or to count, countDistinct, sum, avg,
	// stddev, median, min, max, first or last of an expression.
	// +kubebuilder:validation:MaxProperties=128
	// +optional
	Values map[string]Expression `json:"values,omitempty"`
}

// DistinctStep gives distinct combinations.
//
// +kubebuilder:validation:XValidation:rule="has(self.by) && size(self.by) > 0",message="names no columns",fieldPath=".by"
type DistinctStep struct {
	// By lists the columns to keep.
	// +kubebuilder:validation:MaxItems=128
	// +optional
	By []ColumnName `json:"by,omitempty"`
}

// SortStep orders rows, with nulls last.
type SortStep struct {
	// OrderBy lists columns, each of which `asc` or `desc` may follow. Ties go by the other columns, in order of name.
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="names no columns"
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=80
	OrderBy []string `json:"orderBy"`
}

// TopStep keeps the first rows of each group, in order.
type TopStep struct {
	// K is how many rows of each group to keep.
	// +kubebuilder:validation:Minimum=1
	K int32 `json:"k"`

	// By lists the columns whose values make a group.
	// +kubebuilder:validation:MaxItems=128
	// +optional
	By []ColumnName `json:"by,omitempty"`

	// OrderBy lists columns, each of which `asc` or `desc` may follow. Ties go by the other columns, in order of name.
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="names no columns"
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=80
	OrderBy []string `json:"orderBy"`
}

// JoinStep is an inner join. It drops time, and no other column but those of by may be on both sides.
type JoinStep struct {
	// With names the other input: a source or an earlier step.
	// +kubebuilder:validation:MaxLength=63
	With string `json:"with"`

	// By lists the columns that must be equal. Without it, every row pairs with every row.
	// +kubebuilder:validation:MaxItems=128
	// +optional
	By []ColumnName `json:"by,omitempty"`
}

// UnionStep gives the rows of two inputs that have the same columns.
type UnionStep struct {
	// With names the other input: a source or an earlier step.
	// +kubebuilder:validation:MaxLength=63
	With string `json:"with"`
}

// SmoothStep computes s = alpha*x + (1-alpha)*s from each window to the next.
// Its input must have one row for each value of by, as an aggregate's output has.
type SmoothStep struct {
	// By lists the columns whose values have an average of their own.
	// +kubebuilder:validation:MaxItems=128
	// +optional
	By []ColumnName `json:"by,omitempty"`

	// Value is x: a column or an expression.
	Value Expression `json:"value"`

	// Alpha is the weight of the newest value, above 0 and at most 1, such as 0.3.
	Alpha Literal `json:"alpha"`

	// As names the column that holds s. Without it, value must be a column, which s replaces.
	// +optional
	As ColumnName `json:"as,omitempty"`
}

// LuaStep holds exactly one of filter, map and reduce, each the body of a Lua function.
//
// +kubebuilder:validation:XValidation:rule="(has(dyn(self).filter) ? 1 : 0) + (has(dyn(self).map) ? 1 : 0) + (has(self.reduce) ? 1 : 0) == 1",message="a lua step needs code in exactly one of filter, map and reduce"
// +kubebuilder:validation:XValidation:rule="has(self.reduce) || !has(self.by) || size(self.by) == 0",message="only a reduce has by",fieldPath=".by"
// +kubebuilder:validation:XValidation:rule="has(dyn(self).filter) != (has(self.fields) && size(self.fields) > 0)",message="a map or a reduce needs fields, the columns that it returns, and a filter has none"
type LuaStep struct {
	// Filter takes `row`, and returns true to keep it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	Filter string `json:"filter,omitempty"`

	// Map takes `row`, and returns a table of the fields, or nil to drop the row.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	Map string `json:"map,omitempty"`

	// Reduce takes `acc` and `row`, and returns the next acc.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	Reduce string `json:"reduce,omitempty"`

	// By lists the columns whose values make a group for reduce.
	// +kubebuilder:validation:MaxItems=128
	// +optional
	By []ColumnName `json:"by,omitempty"`

	// Fields declares what map or reduce returns.
	// +kubebuilder:validation:MaxItems=128
	// +optional
	Fields []LuaField `json:"fields,omitempty"`
}

// A LuaField is a column that Lua code returns.
//
// +kubebuilder:validation:XValidation:rule="!has(self.maxBytes) || self.type == 'string'",message="only a string has maxBytes",fieldPath=".maxBytes"
type LuaField struct {
	// Name is the column's name, and its key in the returned table.
	Name ColumnName `json:"name"`

	// Type is the column's type.
	Type FieldType `json:"type"`

	// MaxBytes bounds a string in UTF-8. The default is 64.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16384
	// +optional
	MaxBytes *int32 `json:"maxBytes,omitempty"`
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
