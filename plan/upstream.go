package plan

import (
	"cmp"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// Output returns what the compiler needs to know of this pipeline, for one that reads it.
func (c *Compiled) Output() v1alpha1.PipelineOutput {
	output := v1alpha1.PipelineOutput{Pipeline: c.Manifest.Name, Windowed: c.Program.Windowed()}
	cells := c.Program.Stages[len(c.Program.Stages)-1].Sink.Columns
	for i, column := range c.Manifest.Columns {
		output.Columns = append(output.Columns, v1alpha1.OutputColumn{
			Name: v1alpha1.ColumnName(column.Name), Type: cells[i].Type.String(), MaxBytes: int32(cells[i].MaxBytes),
		})
	}
	return output
}

func (c *compiler) setWorkers(spec *v1alpha1.StreamPipelineSpec) error {
	const at path = "spec.placement.workers"
	switch c.workers = spec.Workers(); {
	case spec.Placement == nil || spec.Placement.Workers == nil:
	case c.workers < 1 || c.workers > maxWorkers:
		return at.errorf("must be from 1 to %d, and is %d", maxWorkers, c.workers)
	case len(spec.Reads()) == 0:
		return at.errorf("workers share the rows of a pipeline source, and there is none; to choose nodes, use nodeSelector")
	}
	return nil
}

// fromPipeline fills in a source that reads another pipeline.
func (c *compiler) fromPipeline(at path, spec *v1alpha1.Source, source *wire.Source, rows *stream) error {
	upstream, err := c.upstream(at, spec)
	if err != nil {
		return err
	}
	if len(spec.Fields) == 0 {
		err = c.takeColumns(at.key("pipeline"), upstream, source, rows)
	} else {
		err = c.takeFields(at.key("fields"), spec.Fields, upstream, source, rows)
	}
	if err != nil {
		return err
	}
	if !upstream.Windowed {
		c.Unwindowed = append(c.Unwindowed, upstream.Pipeline)
		carryTime(upstream, source, rows)
	}
	source.Upstream = &wire.Upstream{Name: upstream.Pipeline, Workers: c.workers}
	if err := c.partitionBy(at.key("pipeline").key("by"), spec.Pipeline.By, source); err != nil {
		return err
	}
	addField(source, rows, wire.NodeField, wire.String)
	return at.key("fields").atMost(len(source.Fields), maxFields, "fields, with node")
}

// upstream returns the output that a source reads.
func (c *compiler) upstream(at path, spec *v1alpha1.Source) (*v1alpha1.PipelineOutput, error) {
	name := spec.Pipeline.Name
	found := slices.IndexFunc(c.upstreams, func(o v1alpha1.PipelineOutput) bool { return o.Pipeline == name })
	switch {
	case spec.MQTT != nil:
		return nil, at.errorf("a source has mqtt or pipeline, and not both")
	case spec.Time != nil:
		return nil, at.key("time").errorf("a pipeline source has no time of its own: a row's is the start of the window that gave it")
	case spec.Text != nil:
		return nil, at.key("text").errorf("is for delimited text, and a pipeline's results come typed")
	case found < 0:
		return nil, missingUpstream(at, name)
	case c.Program.Windowed() && !c.upstreams[found].Windowed:
		return nil, at.key("pipeline").key("name").errorf(
			"pipeline %s has no window, so nothing would close the windows of this one; give it the same window as this, or one that divides it", name)
	}
	return &c.upstreams[found], nil
}

// offered returns a column of an output as a field, which has no type if there is none such.
func offered(upstream *v1alpha1.PipelineOutput, name string) (field wire.Field) {
	for _, column := range upstream.Columns {
		if string(column.Name) == name && field.Type.UnmarshalText([]byte(column.Type)) == nil {
			field.Name, field.From, field.MaxBytes = name, name, int(column.MaxBytes)
		}
	}
	return field
}

// takeColumns makes a field of each column, but for the two that a source has of its own.
func (c *compiler) takeColumns(at path, upstream *v1alpha1.PipelineOutput, source *wire.Source, rows *stream) error {
	for _, column := range upstream.Columns {
		if field := offered(upstream, string(column.Name)); field.Name != timeColumn && field.Name != wire.NodeField.Name {
			if err := c.checkColumnName(at, field.Name); err != nil {
				return err
			}
			addField(source, rows, field, field.Type)
		}
	}
	return nil
}

func (c *compiler) takeFields(at path, specs []v1alpha1.Field, upstream *v1alpha1.PipelineOutput, source *wire.Source, rows *stream) error {
	for i := range specs {
		at, spec := at.index(i), &specs[i]
		if spec.Name == timeColumn || spec.Name == wire.NodeField.Name {
			return at.key("name").errorf("every row of a pipeline source has a column %s already; to read the one of pipeline %s too, give the field another name, and write from: %[1]s",
				spec.Name, upstream.Pipeline)
		}
		declared, err := c.field(at, spec, rows.columns)
		if err != nil {
			return err
		}
		if declared.WholeRow {
			return at.key("wholeRow").errorf("a pipeline's rows come typed, and have no text")
		}
		if slices.ContainsFunc(source.Fields, func(f wire.Field) bool { return f.From == declared.From }) {
			return at.key("from").errorf("an earlier field reads the column %s; to have it twice, use a map step", quote(declared.From))
		}
		field, err := fit(at, declared, spec.MaxBytes != nil, upstream)
		if err != nil {
			return err
		}
		addField(source, rows, field, declared.Type)
	}
	return nil
}

// fit returns a declared field as it travels: with the type of its column, and with that one's size unless it states its own.
func fit(at path, declared wire.Field, sized bool, upstream *v1alpha1.PipelineOutput) (wire.Field, error) {
	field := offered(upstream, declared.From)
	want := field.Type
	if want == wire.Time {
		want = wire.Int64
	}
	switch {
	case field.Type == 0:
		var names []string
		for _, column := range upstream.Columns {
			names = append(names, string(column.Name))
		}
		return field, at.key("from").errorf("pipeline %s gives no column %s; %s", upstream.Pipeline, quote(declared.From), suggest(declared.From, names))
	case declared.Type != want && widen(declared.Type) == want:
		return field, at.key("type").errorf("a pipeline gives its numbers in 64 bits; write %v", want)
	case declared.Type != want:
		return field, at.key("type").errorf("the column %s of pipeline %s is %v; write %v, and convert it in a map step", field.From, upstream.Pipeline, field.Type, want)
	case sized && declared.MaxBytes < field.MaxBytes:
		return field, at.key("maxBytes").errorf("the column %s of pipeline %s can have %d bytes, and a string is never cut short; raise maxBytes, or leave it out",
			field.From, upstream.Pipeline, field.MaxBytes)
	case sized:
		field.MaxBytes = declared.MaxBytes
	}
	field.Name = declared.Name
	return field, nil
}

func isOwnTime(field wire.Field) bool { return field.From == timeColumn && field.Type == wire.Time }

// carryTime lets the rows of a pipeline with no window keep their time. Column 0 is only when they reached the centre.
func carryTime(upstream *v1alpha1.PipelineOutput, source *wire.Source, rows *stream) {
	if i := slices.IndexFunc(source.Fields, isOwnTime); i >= 0 {
		rows.columns[0] = single(timeColumn, rows.arms[0].column(i+1, wire.Cell{Type: wire.Time}))
	} else if field := offered(upstream, timeColumn); isOwnTime(field) {
		addField(source, rows, field, wire.Time)
	}
}

// partitionBy checks the fields that decide a row's worker. Equal keys of two sources reach one worker only if their types agree.
func (c *compiler) partitionBy(at path, by []v1alpha1.ColumnName, source *wire.Source) error {
	if len(by) == 0 {
		return nil
	}
	if c.workers == 0 {
		return at.errorf("shares rows among workers, and there are none; set spec.placement.workers, or leave out by to give every node all rows")
	}
	var names []string
	for _, field := range source.Fields {
		names = append(names, field.Name)
	}
	for i, name := range by {
		switch name := string(name); {
		case slices.Contains(source.Upstream.By, name):
			return at.index(i).errorf("%s is listed twice", name)
		case slices.Contains(names, name):
			source.Upstream.By = append(source.Upstream.By, name)
		case name == timeColumn || name == wire.NodeField.Name:
			return at.index(i).errorf("%s is added once a row has its worker; %s", name, suggest("", names))
		default:
			return at.index(i).errorf("unknown field %s; %s", quote(name), suggest(name, names))
		}
	}
	for i := range c.Manifest.Sources {
		if earlier := &c.Manifest.Sources[i]; keyTypes(earlier) != "" && keyTypes(earlier) != keyTypes(source) {
			return at.errorf("is by %s, and source %s by %s; equal keys reach one worker only if the types agree, one by one", keyTypes(source), earlier.Name, keyTypes(earlier))
		}
	}
	return nil
}

// keyTypes lists the types of a source's by. A time is hashed as the integer that it is.
func keyTypes(source *wire.Source) string {
	var types []string
	for _, name := range cmp.Or(source.Upstream, &wire.Upstream{}).By {
		typ := source.Fields[slices.IndexFunc(source.Fields, func(f wire.Field) bool { return f.Name == name })].Type
		if typ == wire.Time {
			typ = wire.Int64
		}
		types = append(types, typ.String())
	}
	return strings.Join(types, ", ")
}
