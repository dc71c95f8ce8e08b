package web

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/explain"
	"tidelock.dev/tidelock/cli/view"
)

// The table of instances has firstRows at first, and grows on request to maxRows. Filters reach the rest.
const firstRows, maxRows = 25, 500

// A screen is all that the page shows at one moment. The page judges nothing but whether this is still current.
type screen struct {
	Now       time.Time `json:"now"`
	Namespace string    `json:"namespace"`
	Headline  headline  `json:"headline"`
	Summary   string    `json:"summary"`
	Warnings  []string  `json:"warnings,omitempty"`
	// Nodes and Hardware count the whole fleet, whatever the filter.
	Nodes    int `json:"nodes"`
	Hardware int `json:"hardware"`

	Grid      []band        `json:"grid,omitempty"`
	Pipelines []pipelineRow `json:"pipelines,omitempty"`
	Instances []instanceRow `json:"instances,omitempty"`
	// Matching is how many instances pass the filter, and More how many rows to ask for next, or 0.
	Matching int `json:"matching"`
	More     int `json:"more"`

	Explanation *explain.Explanation `json:"explanation,omitempty"`
	// Missing says why the subject that was asked for has no explanation.
	Missing string `json:"missing,omitempty"`
}

// A pipelineRow is also a relay's, whose name is then relay/NAME.
type pipelineRow struct {
	view.Pipeline
	Relay *relayPart `json:"relay,omitempty"`
	// Counts are of its instances, worst first.
	Counts []count `json:"counts,omitempty"`
}

type relayPart struct {
	Broker  string `json:"broker"`
	Clients int32  `json:"clients"`
}

type count struct {
	Verdict v1alpha1.Verdict `json:"verdict"`
	Count   int              `json:"count"`
}

type instanceRow struct {
	view.Subject
	view.Standing
	Verdict v1alpha1.Verdict         `json:"verdict"`
	History []v1alpha1.VerdictChange `json:"history"`
	Open    v1alpha1.OpenCounts      `json:"open,omitzero"`
}

func newScreen(v *view.View, query url.Values, now time.Time) *screen {
	f := filterOf(query)
	s := &screen{
		Now: now, Namespace: v.Namespace, Headline: headlineOf(v), Summary: v.Summary, Warnings: v.Warnings,
		Nodes: len(v.Nodes), Grid: gridOf(v, f), Pipelines: pipelinesOf(v),
	}
	for _, n := range v.Nodes {
		if n.Trust == v1alpha1.TrustHardware && n.State == v1alpha1.NodeAttested {
			s.Hardware++
		}
	}

	rows, _ := strconv.Atoi(query.Get("rows")) // anything else gets the first rows
	rows = min(max(rows, firstRows), maxRows)
	for index := range v.Instances {
		if i := &v.Instances[index]; f.passes(i) {
			if s.Matching++; s.Matching <= rows {
				s.Instances = append(s.Instances, instanceRow{i.Subject(), i.Standing, i.Verdict, v.History(i, now), i.Open.OpenCounts})
			}
		}
	}
	if rows < min(s.Matching, maxRows) {
		s.More = min(4*rows, maxRows)
	}

	if open := query.Get("open"); open != "" {
		subject, err := explain.Parse(cmp.Or(query.Get("namespace"), v.Namespace), open)
		if err == nil {
			s.Explanation, err = explain.Of(v, subject, now)
		}
		if err != nil {
			s.Missing = err.Error()
		}
	}
	return s
}

func pipelinesOf(v *view.View) (rows []pipelineRow) {
	type key struct {
		namespace, pipeline string
		verdict             v1alpha1.Verdict
	}
	counts := map[key]int{}
	for _, i := range v.Instances {
		counts[key{i.Namespace, i.Pipeline, i.Verdict}]++
	}
	for _, p := range v.Pipelines {
		rows = append(rows, pipelineRow{Pipeline: p})
	}
	for _, r := range v.Relays {
		r.Name = r.Subject().Pipeline
		rows = append(rows, pipelineRow{Pipeline: view.Pipeline{Workload: r.Workload}, Relay: &relayPart{r.Broker, r.Clients}})
	}
	slices.SortFunc(rows, func(a, b pipelineRow) int { return a.Compare(b.Workload) })
	for i, row := range rows {
		for _, state := range worstFirst {
			if n := counts[key{row.Namespace, row.Name, v1alpha1.Verdict(state)}]; n > 0 {
				rows[i].Counts = append(rows[i].Counts, count{v1alpha1.Verdict(state), n})
			}
		}
	}
	return rows
}
