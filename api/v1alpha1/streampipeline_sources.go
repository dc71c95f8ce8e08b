package v1alpha1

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
