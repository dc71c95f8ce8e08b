package web

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
)

type headline struct {
	// State gives the colour and the sign. Verified is the only green one.
	State string `json:"state"`
	Text  string `json:"text"`
	// Outage says why nothing is current.
	Outage string        `json:"outage,omitempty"`
	Worst  *view.Subject `json:"worst,omitempty"`
	// Open counts the open findings, and OpenAt is the instance whose findings to read first.
	Open   v1alpha1.OpenCounts `json:"open,omitzero"`
	OpenAt *view.Subject       `json:"openAt,omitempty"`
}

// headlineOf is green when `status --check` passes and something is Verified.
func headlineOf(v *view.View) headline {
	count := func(holds func(view.Instance) bool) (n int) {
		for _, i := range v.Instances {
			if holds(i) {
				n++
			}
		}
		return n
	}
	incorrect := count(func(i view.Instance) bool { return i.Verdict == v1alpha1.VerdictIncorrect })
	verified := count(func(i view.Instance) bool { return i.Verdict == v1alpha1.VerdictVerified })
	wrong := count(func(i view.Instance) bool { return i.Wrong })
	are := func(n int) string {
		if n == 1 {
			return "1 instance is"
		}
		return fmt.Sprintf("%d instances are", n)
	}

	workloads := v.Workloads()
	stalled := slices.IndexFunc(workloads, func(w view.Workload) bool { return w.Stalled })

	h := headline{State: "Stale", Worst: v.Worst(), Open: v.Open}
	if open := v.WithOpenFindings(); len(open) > 0 {
		h.OpenAt = new(open[0].Subject())
	}
	switch {
	case v.Outage != nil:
		h.Text, h.Outage = "Nothing is current", v.Outage.Message
	case incorrect > 0:
		h.State, h.Text = "Incorrect", are(incorrect)+" incorrect"
	case slices.ContainsFunc(v.Nodes, func(n view.Node) bool { return n.Wrong && n.State == v1alpha1.NodeRefused }):
		h.State, h.Text = "Refused", "A node is refused"
	case stalled >= 0:
		h.Text = "A " + workloads[stalled].Subject().Noun() + " is stalled"
	case wrong > 0:
		h.State, h.Text = string(v.Instances[0].Verdict), are(wrong)+" not verified"
	case h.Worst != nil && h.Worst.Pipeline == "":
		h.Text = "A node is stale"
	case h.Worst != nil:
		h.Text = "A " + h.Worst.Noun() + " is not verified"
	case !v.OK:
		h.Text = "Not everything can be read"
	case verified == 0:
		h.State, h.Text = "Pending", "Nothing is verified yet"
	case verified < len(v.Instances):
		h.State, h.Text = "Verified", are(verified)+" verified, and the rest idle"
	default:
		h.State, h.Text = "Verified", "Every instance is verified"
	}
	return h
}
