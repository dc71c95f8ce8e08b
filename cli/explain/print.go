package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"tidelock.dev/tidelock/cli/view"
)

// text has no line that starts with words from the cluster, so those cannot pose as a heading or a command.
func (e *Explanation) text() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }
	field := func(indent, name, value string) {
		if value != "" {
			line("%s%s:\t%s", indent, name, value)
		}
	}

	if e.Outage != nil {
		line("NOTHING IS CURRENT. %s\n", e.Outage.Message)
	}
	line("%s is %s.", e.title(), e.State)
	field("  ", "Reason", strings.TrimSuffix(e.Reason+": "+e.Message, ": "))
	field("  ", "Meaning", e.Meaning)
	if e.Last != nil {
		field("  ", "Last said", fmt.Sprintf("%s (%s): %s", e.Last.State, e.Last.Reason, e.Last.Message))
	}
	field("  ", "Trust", e.Worth())
	for _, fact := range e.Facts {
		field("  ", fact.Name, fact.Value)
	}

	heading := func(title string, count int) {
		if count > 0 {
			line("\n%s", title)
		}
	}
	heading("Where it comes from", len(e.Trail))
	for n, hop := range e.Trail {
		line("  %d. %v is %s. %s", n+1, hop.Subject, hop.State, strings.TrimSuffix(hop.Reason+": "+hop.Message, ": "))
	}
	field("  ", "So", e.Blame)
	sender, frames := "Sender", "Frames"
	if e.IsRelay() {
		sender, frames = "Publisher", "Messages"
	}
	heading("Findings, newest first", len(e.Findings))
	for n, f := range e.Findings {
		line("  %d. %s: %s", n+1, f.Reason, f.Message)
		const indent = "     "
		field(indent, "Verdict", string(f.Verdict))
		field(indent, "Expected", f.Expected)
		if f.WindowStart != nil {
			field(indent, "Window", view.Stamp(f.WindowStart)+" to "+view.Stamp(f.WindowEnd))
		}
		field(indent, "Window", f.Unnamed.Window)
		field(indent, "Step", cmp.Or(f.Step, f.Unnamed.Step))
		field(indent, sender, f.Sender)
		field(indent, frames, cmp.Or(f.Frames, f.Unnamed.Frames))
		field(indent, "Found", view.Stamp(f.At))
		if f.Number > 0 {
			field(indent, "Open", fmt.Sprint("yes, as number ", f.Number))
		} else if f.Acknowledged {
			field(indent, "Open", "no, it was acknowledged")
		}
		if f.Earlier {
			field(indent, "Note", "this is about an earlier computation")
		}
	}
	heading("Steps", len(e.Steps))
	for index, step := range e.Steps {
		mark, blame := " ", ""
		if numbers := e.blaming(index); numbers != "" {
			mark, blame = ">", "   <- finding "+numbers
		}
		line("%s %s\t%s%s", mark, step.Label, step.Detail, blame)
	}
	heading("Verdicts over time", len(e.History))
	for _, change := range e.History {
		line("  %s\t%s\t%s", view.Stamp(&change.Since), change.Verdict, change.Reason)
	}
	heading("Instances", len(e.Groups))
	for _, g := range e.Groups {
		line("  %d %s\t%s\t%s", g.Count, g.Verdict, g.Reason, g.names())
	}
	heading("What to do", len(e.Next))
	for n, action := range e.Next {
		if line("  %d. %s", n+1, action.Text); action.Command != "" {
			line("       %s", action.Command)
		}
	}
	line("\n%s", e.Notice)
	_ = w.Flush() // a buffer takes every write

	var trimmed strings.Builder
	for line := range strings.Lines(text.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

func (e *Explanation) title() string {
	switch e.Kind {
	case kindNode:
		return "Node " + e.Node
	case kindResult:
		return fmt.Sprintf("This result of %s/%s on node %s", e.Namespace, e.Pipeline, e.Node)
	}
	kind := kindPipeline
	if e.IsRelay() {
		kind = kindRelay
	}
	if e.Kind == kindInstance {
		return fmt.Sprintf("%s %s/%s on node %s", kind, e.Namespace, e.Name(), e.Node)
	}
	return fmt.Sprintf("%s %s/%s", kind, e.Namespace, e.Name())
}

// blaming lists the numbers of the findings against a step.
func (e *Explanation) blaming(step int) string {
	var numbers []string
	for n, f := range e.Findings {
		if slices.Contains(f.Faulty, step) {
			numbers = append(numbers, fmt.Sprint(n+1))
		}
	}
	return strings.Join(numbers, ", ")
}

func (g Group) names() string {
	var names []string
	for _, s := range g.Instances {
		names = append(names, s.String())
	}
	if more := g.Count - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
