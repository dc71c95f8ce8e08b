package verify

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"tidelock.dev/tidelock/cli/rows"
	"tidelock.dev/tidelock/verifier/archive"
	"tidelock.dev/tidelock/wire"
)

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// PrintRange says what a range selects, and whether retention had trimmed it.
func PrintRange(w io.Writer, r wire.Range, trimmed time.Time) {
	what, where, since := "all pipelines", "all nodes", "the start"
	if r.Pipeline != "" {
		what = cmp.Or(r.Namespace, "*") + "/" + r.Pipeline
	} else if r.Namespace != "" {
		what += " of namespace " + r.Namespace
	}
	if r.Node != "" {
		where = "node " + r.Node
	}
	if !r.Since.IsZero() {
		since = stamp(r.Since)
	}
	fmt.Fprintf(w, "range: %s on %s, from %s until %s\n", rows.Printable(what), rows.Printable(where), since, stamp(r.Until))
	if !trimmed.IsZero() {
		fmt.Fprintf(w, "  NOT COVERED: what came before %s, which retention had removed\n", stamp(trimmed))
	}
}

func printAudit(w io.Writer, audit archive.Audit) {
	fmt.Fprintf(w, "%s on node %s\n", rows.Printable(audit.Pipeline), rows.Printable(audit.Node))
	if audit.Span != nil {
		printSpan(w, *audit.Span)
	}
	if wire.IsRelay(audit.Pipeline) {
		fmt.Fprintf(w, "  messages: %d\n  verdicts: %s\n", audit.Rows.Read, rows.Tally(audit.Results))
	} else {
		fmt.Fprintf(w, "  rows: %d read, %d rejected, %d late\n  results: %s\n", audit.Rows.Read, audit.Rows.Rejected, audit.Rows.Late, rows.Tally(audit.Results))
	}
	fmt.Fprintf(w, "  %s\n", rows.TrustNote(audit.Trust, !audit.Unsealed))
	for _, finding := range audit.Findings {
		fmt.Fprintf(w, "  %s: %s\n", rows.Printable(finding.Reason), rows.Printable(finding.Message))
	}
}

func printSpan(w io.Writer, span archive.Span) {
	if span.Resumed.IsZero() {
		fmt.Fprintln(w, "  replayed: from the start of its log")
	} else {
		fmt.Fprintf(w, "  replayed: from the centre's snapshot of %s; what came before is the centre's word\n", stamp(span.Resumed))
	}
	if span.Resumed.After(span.Since) {
		fmt.Fprintln(w, "  NOT COVERED: the range before that snapshot, which retention had cut into")
	}
	if span.Heard.IsZero() {
		fmt.Fprintln(w, "  last heard: NOT IN THIS RANGE")
	} else {
		fmt.Fprintf(w, "  last heard: %s\n", stamp(span.Heard.Truncate(time.Second)))
	}
}
