package v1alpha1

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
