package status

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"tidelock.dev/tidelock/api/v1alpha1"
)

func (v *view) printJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// A column shows one thing of each row.
type column[Row any] struct {
	title string
	shown bool
	value func(Row) any
}

// printText shows namespaces if the view covers all of them.
func (v *view) printText(w io.Writer, namespace string, wide bool) error {
	everywhere, noPipelines := namespace == "", "No pipelines."
	if !everywhere {
		noPipelines = fmt.Sprintf("No pipelines in namespace %s. -A shows every namespace.", namespace)
	}
	var text bytes.Buffer
	table(&text, v.Nodes, "No node has attested yet.", []column[node]{
		{"NODE", true, func(n node) any { return n.Name }},
		{"STATE", true, func(n node) any { return n.State }},
		{"TRUST", true, func(n node) any { return n.Trust }},
		{"BACKEND", true, func(n node) any { return n.Backend }},
		{"LAST ATTESTED", true, func(n node) any { return ago(n.AttestedAt) }},
		{"FINGERPRINT", wide, func(n node) any { return n.Fingerprint }},
		{"BUILD", wide, func(n node) any { return n.Build }},
		{"WHY", true, func(n node) any { return n.why(n.State == v1alpha1.NodeAttested) }},
	})
	table(&text, v.Pipelines, noPipelines, []column[pipeline]{
		{"NAMESPACE", everywhere, func(p pipeline) any { return p.Namespace }},
		{"PIPELINE", true, func(p pipeline) any { return p.Name }},
		{"READY", true, func(p pipeline) any { return p.Ready }},
		{"VERDICT", true, func(p pipeline) any { return p.Verdict }},
		{"TRUST", true, func(p pipeline) any { return p.Trust }},
		{"INSTANCES", true, func(p pipeline) any { return p.Instances }},
		{"WHY", true, func(p pipeline) any { return p.why(p.Reason == "RolledOut") }},
	})
	table(&text, v.Instances, "", []column[instance]{
		{"NAMESPACE", everywhere, func(i instance) any { return i.Namespace }},
		{"PIPELINE", true, func(i instance) any { return i.Pipeline }},
		{"NODE", true, func(i instance) any { return i.Node }},
		{"VERDICT", true, func(i instance) any { return i.Verdict }},
		{"TRUST", true, func(i instance) any { return i.Trust }},
		{"RESULTS", true, func(i instance) any { return results(i.Results) }},
		{"REVISION", wide, func(i instance) any { return i.Revision }},
		{"RUNNING", wide, func(i instance) any { return i.RunningRevision }},
		{"ROWS", wide, func(i instance) any { return i.Rows.Read }},
		{"LATE", wide, func(i instance) any { return i.Rows.Late }},
		{"REJECTED", wide, func(i instance) any { return i.Rows.Rejected }},
		{"WHY", true, func(i instance) any { return i.why(i.Verdict == v1alpha1.VerdictVerified) }},
	})
	text.WriteString(v.Notice + "\n")
	_, err := text.WriteTo(w)
	return err
}

// table prints nothing for rows that could not be read.
func table[Row any](text *bytes.Buffer, rows []Row, none string, columns []column[Row]) {
	if len(rows) == 0 {
		if rows != nil && none != "" {
			text.WriteString(none + "\n\n")
		}
		return
	}
	w := tabwriter.NewWriter(text, 0, 0, 3, ' ', 0)
	line := func(cell func(column[Row]) string) {
		var cells []string
		for _, c := range columns {
			if c.shown {
				cells = append(cells, cmp.Or(cell(c), "-"))
			}
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) // a buffer takes every write
	}
	line(func(c column[Row]) string { return c.title })
	for _, row := range rows {
		line(func(c column[Row]) string { return fmt.Sprint(c.value(row)) })
	}
	_ = w.Flush()
	text.WriteByte('\n')
}

func (s standing) why(good bool) string {
	if good {
		return ""
	}
	return strings.TrimSuffix(s.Reason+": "+s.Message, ": ")
}

func ago(t *metav1.Time) string {
	if t == nil {
		return ""
	}
	return duration.HumanDuration(max(0, time.Since(t.Time))) + " ago"
}

// results is in lower case, so that a search for a verdict finds only the instances that have it now.
func results(counts v1alpha1.ResultCounts) string {
	var parts []string
	add := func(count int64, verdict string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, verdict))
		}
	}
	add(counts.Incorrect, "incorrect")
	add(counts.Partial, "partial")
	add(counts.Stale, "stale")
	add(counts.Pending, "pending")
	add(counts.Verified, "verified")
	return strings.Join(parts, ", ")
}
