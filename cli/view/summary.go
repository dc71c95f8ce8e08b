package view

import (
	"fmt"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// summary is in lower case, so that a search for a verdict finds only the rows that have it.
func (v *View) summary() string {
	parts := []string{
		tally("node", v.Nodes, func(n Node) string {
			if n.Revoked {
				return reasonRevoked
			}
			return n.word(string(n.State))
		}),
		tally("pipeline", v.Pipelines, Pipeline.state),
		tally("relay", append([]Relay(nil), v.Relays...), Relay.state), // most fleets have none, and are not told so
		tally("instance", v.Instances, func(i Instance) string {
			if i.Reason == reasonSuspended {
				return reasonSuspended
			}
			return i.word(string(i.Verdict))
		}),
	}
	if v.Open.Count > 0 {
		parts = append(parts, "Open findings: "+Open(v.Open)+".")
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func (s Standing) word(state string) string {
	if s.Last != nil {
		return "last said " + s.Last.State
	}
	return state
}

// tally counts rows by a word for each, in the order in which the words first come.
func tally[Row any](noun string, rows []Row, word func(Row) string) string {
	if rows == nil {
		return ""
	}
	if len(rows) != 1 {
		noun += "s"
	}
	if len(rows) == 0 {
		return "No " + noun + "."
	}
	var words []string
	counts := map[string]int{}
	for _, row := range rows {
		w := word(row)
		if counts[w]++; counts[w] == 1 {
			words = append(words, w)
		}
	}
	for i, w := range words {
		words[i] = fmt.Sprintf("%d %s", counts[w], strings.ToLower(w))
	}
	return fmt.Sprintf("%d %s: %s.", len(rows), noun, strings.Join(words, ", "))
}

// Results lists the counts that are not zero, in lower case as the summary is.
func Results(counts v1alpha1.ResultCounts) string {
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
