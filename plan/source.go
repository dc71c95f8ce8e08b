package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a zone must be valid in the operator's image too, which has no zone files
	"unicode/utf8"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// timeColumn is column 0 of every source.
const timeColumn = "time"

var (
	fieldTypes       = []string{"bool", "int32", "int64", "float32", "float64", "string"}
	namedTimeFormats = []string{"unix", "unixMilli", "unixMicro", "unixNano"}
	timeDirective    = regexp.MustCompile(`(?s)%.?`)
	timeDirectives   = strings.Fields("%Y %y %m %d %e %j %H %I %M %S %f %p %b %B %h %a %A %z %Z %s %F %T %D %R %%")
)

const sourcesPath path = "spec.sources"

func (c *compiler) sources(sources []v1alpha1.Source) error {
	if len(sources) == 0 {
		return sourcesPath.errorf("a pipeline needs a source")
	}
	if err := sourcesPath.atMost(len(sources), wire.MaxSources, "sources"); err != nil {
		return err
	}
	for i := range sources {
		if err := c.source(sourcesPath.index(i), &sources[i]); err != nil {
			return err
		}
	}
	return nil
}

// source fills in a source's defaults, and names the stream that reads it.
func (c *compiler) source(at path, spec *v1alpha1.Source) error {
	if spec.Name == "" {
		return at.errorf("a source needs a name")
	}
	rows := c.open(input{source: len(c.Program.Sources)})
	if err := cmp.Or(
		c.name(at.key("name"), spec.Name, rows),
		at.key("fields").atMost(len(spec.Fields), maxFields, "fields"),
	); err != nil {
		return err
	}
	rows.columns = []column{single(timeColumn, rows.arms[0].column(0, wire.Cell{Type: wire.Time}))}
	source := wire.Source{Name: spec.Name, Unsealed: spec.MQTT != nil}
	fill := c.fromInput
	if spec.Pipeline != nil {
		fill = c.fromPipeline
	}
	if err := fill(at, spec, &source, rows); err != nil {
		return err
	}
	c.Program.Sources = append(c.Program.Sources, source.Layout())
	c.Manifest.Sources = append(c.Manifest.Sources, source)

	var row wire.Sink
	for _, column := range rows.columns {
		row.Columns = append(row.Columns, column.cell())
	}
	return checkRowBytes(at.key("fields"), &row)
}

// fromInput fills in a source whose senders read their rows from text.
func (c *compiler) fromInput(at path, spec *v1alpha1.Source, source *wire.Source, rows *stream) (err error) {
	if source.Time, err = sourceTime(at.key("time"), cmp.Or(spec.Time, &v1alpha1.SourceTime{})); err != nil {
		return err
	}
	if source.Text, err = sourceText(at.key("text"), cmp.Or(spec.Text, &v1alpha1.SourceText{})); err != nil {
		return err
	}
	for i := range spec.Fields {
		field, err := c.field(at.key("fields").index(i), &spec.Fields[i], rows.columns)
		if err != nil {
			return err
		}
		addField(source, rows, field, widen(field.Type))
	}
	return nil
}

// addField appends a field to a source, and gives the source's rows a column of this type that reads it.
func addField(source *wire.Source, rows *stream, field wire.Field, typ wire.Type) {
	source.Fields = append(source.Fields, field)
	cell := wire.Cell{Type: typ, MaxBytes: uint16(field.MaxBytes)}
	rows.columns = withColumn(rows.columns, single(field.Name, rows.arms[0].column(len(source.Fields), cell)))
}

func (c *compiler) field(at path, spec *v1alpha1.Field, earlier []column) (wire.Field, error) {
	field := wire.Field{Name: spec.Name, From: cmp.Or(spec.From, spec.Name), WholeRow: spec.WholeRow}
	switch {
	case spec.Name == "":
		return field, at.errorf("a field needs a name")
	case spec.Name == timeColumn:
		return field, at.key("name").errorf("the column time is the row's own time; to read it from the input, write time: {from: [time]} in the source, or else give this field another name")
	case spec.WholeRow && (spec.Type != "string" || spec.From != ""):
		return field, at.key("wholeRow").errorf("a field that takes the whole row is a string, and has no from")
	case columnIndex(earlier, spec.Name) >= 0:
		return field, at.key("name").errorf("there is already a field called %s", quote(spec.Name))
	}
	layout, err := fieldLayout(at, spec.Type, spec.MaxBytes)
	field.Type, field.MaxBytes = layout.Type, int(layout.MaxBytes)
	return field, cmp.Or(
		err,
		c.checkColumnName(at.key("name"), field.Name),
		checkInputName(at.key("from"), field.From),
	)
}

// fieldLayout reads the type of a source's field, or a script's.
func fieldLayout(at path, typ v1alpha1.FieldType, maxBytes *int32) (layout wire.FieldLayout, _ error) {
	switch {
	case typ == "":
		return layout, at.errorf("a field needs a type; %s", suggest("", fieldTypes))
	case layout.Type.UnmarshalText([]byte(typ)) != nil || layout.Type == wire.Time:
		return layout, at.key("type").errorf("unknown type %s; %s", quote(string(typ)), suggest("", fieldTypes))
	case maxBytes == nil:
		if layout.Type == wire.String {
			layout.MaxBytes = defaultStringBytes
		}
	case layout.Type != wire.String:
		return layout, at.key("maxBytes").errorf("only a string has maxBytes, and this field is %v", layout.Type)
	case *maxBytes < 1 || *maxBytes > wire.MaxStringBytes:
		return layout, at.key("maxBytes").errorf("must be from 1 to %d, and is %d", wire.MaxStringBytes, *maxBytes)
	default:
		layout.MaxBytes = uint16(*maxBytes)
	}
	return layout, nil
}

// widen gives the type that a field has in a register.
func widen(field wire.Type) wire.Type {
	switch field {
	case wire.Int32:
		return wire.Int64
	case wire.Float32:
		return wire.Float64
	default:
		return field
	}
}

func checkInputName(at path, name string) error {
	if strings.TrimSpace(name) == "" {
		return at.errorf("is blank; name a column or a JSON path of the input")
	}
	return at.atMost(len(name), maxInputNameBytes, "bytes")
}

func sourceTime(at path, spec *v1alpha1.SourceTime) (wire.SourceTime, error) {
	t := wire.SourceTime{From: slices.Clone(spec.From), Format: spec.Format, Zone: cmp.Or(spec.Zone, defaultZone)}
	if len(spec.From) == 0 && (spec.Format != "" || spec.Zone != "") {
		return t, at.errorf("format and zone need from, the input's column that holds the time; without it, the time is the sender's clock")
	}
	for i, name := range spec.From {
		if err := checkInputName(at.key("from").index(i), name); err != nil {
			return t, err
		}
	}
	_, zoneErr := loadZone(at.key("zone"), t.Zone)
	var delayErr, aheadErr error
	t.MaxDelay, delayErr = duration(at.key("maxDelay"), cmp.Or(spec.MaxDelay, defaultMaxDelay))
	t.MaxAhead, aheadErr = duration(at.key("maxAhead"), cmp.Or(spec.MaxAhead, defaultMaxAhead))
	return t, cmp.Or(
		at.key("from").atMost(len(t.From), maxTimeColumns, "columns"),
		checkTimeFormat(at.key("format"), t.Format),
		zoneErr,
		delayErr,
		aheadErr,
	)
}

func checkTimeFormat(at path, format string) error {
	if format == "" || slices.Contains(namedTimeFormats, format) {
		return nil
	}
	if !strings.Contains(strings.ReplaceAll(format, "%%", ""), "%") {
		return at.errorf(`unknown format %s; use %s or a strftime pattern such as "%%d/%%m/%%Y %%H:%%M", or leave it out for ISO 8601`,
			quote(format), strings.Join(namedTimeFormats, ", "))
	}
	for _, directive := range timeDirective.FindAllString(format, -1) {
		if !slices.Contains(timeDirectives, directive) {
			return at.errorf("unknown directive %s; choose from %s", quote(directive), strings.Join(timeDirectives, " "))
		}
	}
	return at.atMost(len(format), maxTimeFormatBytes, "bytes")
}

func loadZone(at path, name string) (*time.Location, error) {
	if name == "Local" || name == "localtime" {
		return nil, at.errorf("%s would differ from one machine to the next; name an IANA zone, such as Europe/Berlin", name)
	}
	// IANA's names begin with a capital. The other files that some machines keep beside them do not.
	zone, err := time.LoadLocation(name)
	if err != nil || name[0] < 'A' || name[0] > 'Z' {
		return nil, at.errorf("unknown zone %s; name an IANA zone, such as Europe/Berlin or UTC", quote(name))
	}
	return zone, nil
}

func sourceText(at path, spec *v1alpha1.SourceText) (wire.SourceText, error) {
	text := wire.SourceText{Delimiter: spec.Delimiter, Decimal: spec.Decimal}
	switch delimiter := spec.Delimiter; {
	case utf8.RuneCountInString(delimiter) > 1 && delimiter != "whitespace":
		return text, at.key("delimiter").errorf(`%s is neither one character nor whitespace; a tab is "\t", in double quotes`, quote(delimiter))
	case strings.ContainsAny(delimiter, "\"\r\n\x00"):
		return text, at.key("delimiter").errorf("%s cannot separate cells", quote(delimiter))
	case !slices.Contains([]string{"", ".", ","}, spec.Decimal):
		return text, at.key("decimal").errorf(`%s is not a decimal mark; use "." or ","`, quote(spec.Decimal))
	}
	for i, name := range spec.Columns {
		if err := at.key("columns").index(i).atMost(len(name), maxInputNameBytes, "bytes"); err != nil {
			return text, err
		}
		text.Columns = append(text.Columns, name)
	}
	for i, null := range spec.Nulls {
		if err := at.key("nulls").index(i).atMost(len(null), maxNullBytes, "bytes"); err != nil {
			return text, err
		}
		text.Nulls = append(text.Nulls, string(null))
	}
	return text, cmp.Or(
		at.key("columns").atMost(len(text.Columns), maxTextColumns, "columns"),
		at.key("nulls").atMost(len(text.Nulls), maxNulls, "spellings"),
	)
}
