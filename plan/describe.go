package plan

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"tidelock.dev/tidelock/wire"
)

// Describe prints the plan for people: its sources, window, stages and output columns.
// The layout may change between releases. A caller that must know of a failed write passes a buffer.
func (c *Compiled) Describe(w io.Writer) {
	lines := []string{
		"Pipeline " + c.Manifest.Pipeline(),
		"  window:\t" + c.describeWindow(),
		"  freshness:\t" + formatMicros(c.Manifest.Freshness.Microseconds()),
	}
	if c.Manifest.SecureBytes > 0 {
		lines = append(lines, "  secure memory:\t"+wire.SizeText(c.Manifest.SecureBytes))
	}
	if c.Program.Flavour() == wire.Lua {
		lines = append(lines, "  needs:\tthe TA with Lua")
	}
	for i := range c.Manifest.Sources {
		lines = append(lines, c.describeSource(&c.Manifest.Sources[i])...)
	}
	for i := range c.Program.Stages {
		lines = append(lines, c.describeStage(i)...)
	}
	lines = append(lines, c.describeMemory()...)
	lines = append(lines, "", "Output")
	if c.Program.Windowed() {
		lines = append(lines, "  window_start\ttime", "  window_end\ttime")
	}
	for _, column := range c.Manifest.Columns {
		lines = append(lines, fmt.Sprintf("  %s\t%v", column.Name, column.Type))
	}
	printTable(w, lines)
}

func printTable(w io.Writer, lines []string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.Join(lines, "\n"))
	_ = table.Flush()
}

func (c *Compiled) describeWindow() string {
	size, every := c.Program.Size, c.Program.Every
	var zone string
	if c.Zone != "" {
		zone = ", in local days of " + c.Zone
	}
	switch {
	case !c.Program.Windowed():
		return "none; rows flow straight through"
	case size == every:
		return formatMicros(size) + ", tumbling" + zone
	default:
		return fmt.Sprintf("%s, sliding every %s (%d panes)%s", formatMicros(size), formatMicros(every), size/every, zone)
	}
}

func (c *Compiled) describeSource(source *wire.Source) []string {
	if source.Upstream != nil {
		return c.describeLink(source)
	}
	from := "the sender's clock"
	if t := source.Time; len(t.From) > 0 {
		format := "ISO 8601"
		if t.Format != "" {
			format = quote(t.Format)
		}
		from = fmt.Sprintf("%s as %s, zone %s", quoteAll(t.From, " + "), format, t.Zone)
	}
	if c.Program.Windowed() {
		from += ", maxDelay " + formatMicros(source.Time.MaxDelay.Microseconds())
	}
	from += ", maxAhead " + formatMicros(source.Time.MaxAhead.Microseconds())
	if timeout, set := c.Manifest.IdleTimeouts[source.Name]; set {
		from += ", idleTimeout " + formatMicros(timeout.Microseconds())
	}
	lines := []string{"", "Source " + source.Name, "  time\ttime\tfrom " + from}
	for _, field := range source.Fields {
		from := quote(field.From)
		if field.WholeRow {
			from = "the whole row"
		}
		lines = append(lines, describeField(field, from))
	}
	if from, set := c.Manifest.Subscriptions[source.Name]; set {
		lines = append(lines, fmt.Sprintf("  The node subscribes to %s at %s. This input is unsealed: the node can read and forge it", quote(from.Topic), from.URL))
	}
	var settings []string
	add := func(name string, values ...string) {
		if cmp.Or(values...) != "" {
			settings = append(settings, name+" "+quoteAll(values, ", "))
		}
	}
	add("delimiter", source.Text.Delimiter)
	add("decimal", source.Text.Decimal)
	add("columns", source.Text.Columns...)
	add("nulls", source.Text.Nulls...)
	if len(settings) > 0 {
		lines = append(lines, "  Text has "+strings.Join(settings, "; "))
	}
	return lines
}

func describeField(field wire.Field, from string) string {
	typ := field.Type.String()
	if field.Type == wire.String {
		typ += fmt.Sprintf("(%d)", field.MaxBytes)
	}
	return fmt.Sprintf("  %s\t%s\tfrom %s", field.Name, typ, from)
}

func (c *Compiled) describeLink(source *wire.Source) []string {
	link, fields := source.Upstream, source.Fields[:len(source.Fields)-1]
	from := "window_start"
	if slices.Contains(c.Unwindowed, link.Name) {
		from = "the row's arrival at the centre"
	}
	lines := []string{"", "Source " + source.Name}
	if !slices.Contains(c.Unwindowed, link.Name) || !slices.ContainsFunc(fields, isOwnTime) {
		lines = append(lines, "  time\ttime\tfrom "+from)
	}
	for _, field := range fields {
		lines = append(lines, describeField(field, quote(field.From)))
	}
	shared := "Every node gets all its rows"
	if link.Workers > 0 {
		shared = fmt.Sprintf("Its rows go to one of %d workers, by %s", link.Workers, cmp.Or(strings.Join(link.By, ", "), "all their fields"))
	}
	if link.Workers == 1 {
		shared = "One worker gets all its rows"
	}
	if timeout, set := c.Manifest.IdleTimeouts[source.Name]; set {
		shared += "; idleTimeout " + formatMicros(timeout.Microseconds())
	}
	return append(lines, describeField(wire.NodeField, "the name of the row's node"), fmt.Sprintf("  Reads pipeline %s. %s", link.Name, shared))
}

func quoteAll(texts []string, separator string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return strings.Join(quoted, separator)
}
