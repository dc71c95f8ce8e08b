package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
)

func printJSON(w io.Writer, v *view.View) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// A layout is how a view becomes text.
type layout struct {
	wide bool
	now  time.Time
}

func (o options) layout(now time.Time) layout { return layout{wide: o.output == "wide", now: now} }

// text ends with the summary, which is what stays on the screen after a thousand nodes.
func (l layout) text(v *view.View) string {
	var text strings.Builder
	for _, lines := range l.tables(v) {
		text.WriteString(strings.Join(lines, "\n") + "\n\n")
	}
	return text.String() + strings.Join(headline(v), "\n") + "\n" + v.Notice + "\n"
}

func headline(v *view.View) (lines []string) {
	if v.Outage != nil {
		lines = append(lines, "NOTHING IS CURRENT. "+v.Outage.Message)
	}
	lines = append(append(lines, v.Warnings...), v.Summary)
	if start := v.Start(); start != nil {
		lines = append(lines, "Start with: "+start.Command())
	}
	return lines
}

// A column shows one thing of each row.
type column[Row any] struct {
	title string
	shown bool
	value func(Row) any
}

// tables returns the lines of each table. They show namespaces if the view covers all of them.
func (l layout) tables(v *view.View) (tables [][]string) {
	everywhere, noPipelines := v.Namespace == "", "No pipelines."
	if len(v.Relays) > 0 {
		noPipelines = ""
	} else if !everywhere {
		noPipelines = fmt.Sprintf("No pipelines in namespace %s. -A shows every namespace.", v.Namespace)
	}
	linked := slices.ContainsFunc(v.Pipelines, func(p view.Pipeline) bool { return len(p.Reads) > 0 })
	shared := slices.ContainsFunc(v.Instances, func(i view.Instance) bool { return i.Worker.Of > 0 })
	tables = appendTable(tables, v.Nodes, "No node has attested yet.", []column[view.Node]{
		{"NODE", true, func(n view.Node) any { return n.Name }},
		{"STATE", true, func(n view.Node) any { return n.State }},
		{"TRUST", true, func(n view.Node) any { return n.Trust }},
		{"BACKEND", true, func(n view.Node) any { return n.Backend }},
		{"LAST ATTESTED", true, func(n view.Node) any { return l.ago(n.AttestedAt) }},
		{"LUA", l.wide || slices.ContainsFunc(v.Nodes, luaDiffers), func(n view.Node) any { return luaState(n) }},
		{"FINGERPRINT", l.wide, func(n view.Node) any { return n.Fingerprint }},
		{"BUILD", l.wide, func(n view.Node) any { return n.Build }},
		{"WHY", true, func(n view.Node) any { return why(n.Standing, n.State == v1alpha1.NodeAttested) }},
	})
	tables = appendTable(tables, v.Pipelines, noPipelines, []column[view.Pipeline]{
		{"NAMESPACE", everywhere, func(p view.Pipeline) any { return p.Namespace }},
		{"PIPELINE", true, func(p view.Pipeline) any { return p.Name }},
		{"READY", true, func(p view.Pipeline) any { return p.Ready }},
		{"VERDICT", true, func(p view.Pipeline) any { return p.Verdict }},
		{"TRUST", true, func(p view.Pipeline) any { return p.Worth() }},
		{"INSTANCES", true, func(p view.Pipeline) any { return p.Instances }},
		{"READS", linked, func(p view.Pipeline) any { return view.Links(p.Reads) }},
		{"WHY", true, func(p view.Pipeline) any { return why(p.Standing, p.Reason == "RolledOut") }},
	})
	tables = appendTable(tables, instancesOf(v, false), "", []column[view.Instance]{
		{"NAMESPACE", everywhere, func(i view.Instance) any { return i.Namespace }},
		{"PIPELINE", true, func(i view.Instance) any { return i.Pipeline }},
		{"NODE", true, func(i view.Instance) any { return i.Node }},
		{"PARTITION", shared, func(i view.Instance) any { return view.Partition(i.Worker) }},
		{"VERDICT", true, func(i view.Instance) any { return i.Verdict }},
		{"TRUST", true, func(i view.Instance) any { return i.Worth() }},
		{"RESULTS", true, func(i view.Instance) any { return view.Results(i.Results) }},
		{"REVISION", l.wide, func(i view.Instance) any { return i.Revision }},
		{"RUNNING", l.wide, func(i view.Instance) any { return i.RunningRevision }},
		{"ROWS", l.wide, func(i view.Instance) any { return i.Rows.Read }},
		{"LATE", l.wide, func(i view.Instance) any { return i.Rows.Late }},
		{"REJECTED", l.wide, func(i view.Instance) any { return i.Rows.Rejected }},
		{"WHY", true, func(i view.Instance) any { return why(i.Standing, i.Verdict == v1alpha1.VerdictVerified) }},
	})
	tables = append(tables, l.relayTables(v)...)
	return appendTable(tables, v.WithOpenFindings(), "", []column[view.Instance]{
		{"NAMESPACE", everywhere, func(i view.Instance) any { return i.Namespace }},
		{"INSTANCE", true, func(i view.Instance) any { return i.Subject() }},
		{"OPEN FINDINGS", true, func(i view.Instance) any { return view.Open(i.Open.OpenCounts) }},
		{"FOUND", true, func(i view.Instance) any { return l.ago(i.FirstOpen().At) }},
		{"FIRST TO READ", true, func(i view.Instance) any { return i.FirstOpen().Reason + ": " + i.FirstOpen().Message }},
	})
}

func (l layout) relayTables(v *view.View) (tables [][]string) {
	everywhere := v.Namespace == ""
	tables = appendTable(tables, v.Relays, "", []column[view.Relay]{
		{"NAMESPACE", everywhere, func(r view.Relay) any { return r.Namespace }},
		{"RELAY", true, func(r view.Relay) any { return r.Name }},
		{"READY", true, func(r view.Relay) any { return r.Ready }},
		{"VERDICT", true, func(r view.Relay) any { return r.Verdict }},
		{"TRUST", true, func(r view.Relay) any { return r.Worth() }},
		{"INSTANCES", true, func(r view.Relay) any { return r.Instances }},
		{"CLIENTS", true, func(r view.Relay) any { return r.Clients }},
		{"BROKER", l.wide, func(r view.Relay) any { return r.Broker }},
		{"WHY", true, func(r view.Relay) any { return why(r.Standing, r.Reason == "RolledOut") }},
	})
	return appendTable(tables, instancesOf(v, true), "", []column[view.Instance]{
		{"NAMESPACE", everywhere, func(i view.Instance) any { return i.Namespace }},
		{"RELAY", true, func(i view.Instance) any { return i.Subject().Name() }},
		{"NODE", true, func(i view.Instance) any { return i.Node }},
		{"VERDICT", true, func(i view.Instance) any { return i.Verdict }},
		{"TRUST", true, func(i view.Instance) any { return i.Worth() }},
		{"PUBLISHERS", true, func(i view.Instance) any { return i.Publishers }},
		{"MESSAGES", true, func(i view.Instance) any { return i.Rows.Read }},
		{"VERDICTS", true, func(i view.Instance) any { return view.Results(i.Results) }},
		{"REVISION", l.wide, func(i view.Instance) any { return i.Revision }},
		{"RUNNING", l.wide, func(i view.Instance) any { return i.RunningRevision }},
		{"WHY", true, func(i view.Instance) any { return why(i.Standing, i.Verdict == v1alpha1.VerdictVerified) }},
	})
}

// instancesOf returns either the relays' or the pipelines'.
func instancesOf(v *view.View, relays bool) []view.Instance {
	return slices.DeleteFunc(slices.Clone(v.Instances), func(i view.Instance) bool { return i.Subject().IsRelay() != relays })
}

// appendTable adds nothing for rows that could not be read.
func appendTable[Row any](tables [][]string, rows []Row, none string, columns []column[Row]) [][]string {
	if len(rows) == 0 {
		if rows != nil && none != "" {
			tables = append(tables, []string{none})
		}
		return tables
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	line := func(cell func(column[Row]) string) {
		var cells []string
		for _, c := range columns {
			if c.shown {
				cells = append(cells, cmp.Or(cell(c), "-"))
			}
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	line(func(c column[Row]) string { return c.title })
	for _, row := range rows {
		line(func(c column[Row]) string { return fmt.Sprint(c.value(row)) })
	}
	_ = w.Flush() // a buffer takes every write
	return append(tables, strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n"))
}

// luaDiffers reports whether a node's state does not also tell how its TA with Lua stands.
func luaDiffers(n view.Node) bool { return n.Lua != nil && n.Lua.State != n.State }

func luaState(n view.Node) v1alpha1.NodeState {
	if n.Lua == nil {
		return ""
	}
	return n.Lua.State
}

func why(s view.Standing, good bool) string {
	if good {
		return ""
	}
	return strings.TrimSuffix(s.Reason+": "+s.Message, ": ")
}

func (l layout) ago(t *metav1.Time) string {
	if t == nil {
		return ""
	}
	return duration.HumanDuration(max(0, l.now.Sub(t.Time))) + " ago"
}
