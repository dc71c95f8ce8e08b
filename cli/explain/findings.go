package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
)

// A Finding is the verifier's, with what it means.
type Finding struct {
	v1alpha1.Finding
	// Verdict is what it made of its result, if anything.
	Verdict v1alpha1.Verdict `json:"verdict,omitempty"`
	Meaning string           `json:"meaning,omitempty"`
	// Expected is the rule that was not met.
	Expected string `json:"expected,omitempty"`
	// Unnamed says what it bears on where it names no window, step or frames.
	Unnamed Scope `json:"unnamed,omitzero"`
	// Number is set while it is open. Acknowledged says that it was, and is no longer.
	Number       int64 `json:"number,omitempty"`
	Acknowledged bool  `json:"acknowledged,omitempty"`
	// Faulty indexes the explanation's steps. The TA runs several steps as one stage, and evidence cannot tell those apart.
	Faulty []int `json:"faulty,omitempty"`
	// Earlier is set if the finding is known to be about another spec than that of the steps.
	Earlier bool `json:"earlier,omitempty"`

	// maybeEarlier is set if it may be.
	maybeEarlier bool
}

// A Scope has words for a window, a step and frames.
type Scope struct {
	Window string `json:"window,omitempty"`
	Step   string `json:"step,omitempty"`
	Frames string `json:"frames,omitempty"`
}

// findingsOf returns an instance's latest findings and its open ones, each once, newest first.
func findingsOf(i *view.Instance, steps []Step) (findings []Finding) {
	open := slices.Clone(i.Open.Findings)
	for _, latest := range slices.Backward(i.Findings) {
		// A status lists every open finding that is among the latest, so the two lists end alike.
		f := v1alpha1.OpenFinding{Finding: latest}
		if last := len(open) - 1; last >= 0 && equality.Semantic.DeepEqual(open[last].Finding, latest) {
			f, open = open[last], open[:last]
		}
		findings = append(findings, findingOf(f, i, steps))
	}
	for _, f := range slices.Backward(open) {
		findings = append(findings, findingOf(f, i, steps))
	}
	return findings
}

// findingOf takes one that is not open with no number.
func findingOf(reported v1alpha1.OpenFinding, i *view.Instance, steps []Step) Finding {
	known, isRelay := findingAdvice[adviceKey(reported.Finding)], i.Subject().IsRelay()
	if own, has := relayFindings[reported.Reason]; has && isRelay {
		known = own
	}
	f := Finding{
		Finding: reported.Finding, Verdict: cmp.Or(known.verdict, reported.Verdict), Meaning: known.Meaning, Expected: known.expected,
		Unnamed: known.unnamed(reported.Finding), Number: reported.Number,
	}
	f.Acknowledged = f.Number == 0 && i.Open.Acknowledged > 0 &&
		(f.Verdict == v1alpha1.VerdictIncorrect || f.Verdict == v1alpha1.VerdictPartial || f.Reason == "Overloaded")
	if isRelay { // it has no windows or steps, and one computation for ever
		f.Unnamed = Scope{}
		return f
	}

	// A new computation ends Incorrect, and so does acknowledging. An expired status or a silent verifier hides whether it has ended.
	ended := i.Verdict != v1alpha1.VerdictIncorrect && !i.Expired() && i.Reason != "VerifierSilent" && i.Reason != "NoReport"
	switch epoch := i.Object.Spec.Epoch; {
	case reported.Epoch > 0:
		f.Earlier = reported.Epoch < epoch
	case 0 < i.RunningRevision && i.RunningRevision < epoch:
		f.Earlier = true
	case f.Verdict == v1alpha1.VerdictIncorrect && ended:
		f.Earlier, f.maybeEarlier = !f.Acknowledged, true
	}
	if f.Step == "" || steps == nil {
		return f
	}
	for label := range strings.SplitSeq(f.Step, ", ") {
		f.Faulty = append(f.Faulty, slices.IndexFunc(steps, func(s Step) bool { return s.Label == label }))
	}
	if f.Earlier = f.Earlier || slices.Contains(f.Faulty, -1); f.Earlier || f.maybeEarlier {
		f.Faulty = nil
	}
	return f
}

// adviseOnFindings adds what to do about the findings that nobody has acknowledged: the gravest first, and nothing twice.
func (e *Explanation) adviseOnFindings(s view.Subject) {
	findings := slices.DeleteFunc(slices.Clone(e.Findings), func(f Finding) bool { return f.Acknowledged })
	slices.SortStableFunc(findings, func(a, b Finding) int { return b.Verdict.Severity() - a.Verdict.Severity() })
	for _, f := range findings {
		for _, action := range adviceFor(kindResult, adviceKey(f.Finding), s).Next {
			if !slices.Contains(e.Next, action) {
				e.Next = append(e.Next, action)
			}
		}
	}
}

// showOpen counts an instance's open findings, and says how to acknowledge them.
func (e *Explanation) showOpen(i *view.Instance) {
	if i.Open.Count == 0 {
		return
	}
	e.Open = i.Open.OpenCounts
	count := view.Open(e.Open)
	if unlisted := i.Open.Count - int64(len(i.Open.Findings)); unlisted > 0 {
		count += fmt.Sprintf(", of which %d are not listed", unlisted)
	}
	e.fact("Open findings", count)
	e.Next = append(e.Next, Action{"Once you have dealt with the open findings, acknowledge them. That changes no result's verdict.",
		fmt.Sprintf("tidelock acknowledge %v -n %s --through %d", i.Subject(), i.Namespace, i.Open.Latest)})
}

// pointToOpen leads to an instance's open findings, unless something already leads to the instance.
func (e *Explanation) pointToOpen(i *view.Instance) {
	command := i.Subject().Command()
	if i.Open.Count > 0 && !slices.ContainsFunc(e.Next, func(a Action) bool { return a.Command == command }) {
		e.Next = append(e.Next, Action{fmt.Sprintf("Read the open findings of %v.", i.Subject()), command})
	}
}
