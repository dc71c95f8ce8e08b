package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// OfResult explains the result of an instance's latest window to start by a time.
func OfResult(v *view.View, s view.Subject, at, now time.Time) (*Explanation, error) {
	e, err := Of(v, s, now)
	if err != nil {
		return nil, err
	}
	if s.IsRelay() {
		return nil, errors.New("a relay has no windows; leave out --window")
	}
	i := v.Instance(s)
	start, end, err := windowAt(specOf(v, i), at)
	if err != nil {
		return nil, fmt.Errorf("finding the window of %v: %w", s, err)
	}
	all := e.Findings
	e.Trail, e.Blame = nil, ""
	e.Kind, e.Standing, e.Facts, e.History = kindResult, view.Standing{Trust: i.Trust, Unsealed: i.Unsealed}, nil, nil
	e.fact("Window", start.Format(time.RFC3339)+" to "+end.Format(time.RFC3339))
	e.fact("Instance", fmt.Sprintf("%s (%s)", i.Verdict, i.Reason))
	e.fact("Judged up to", view.Stamp(i.Frontier))
	e.Findings = slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return f.WindowStart == nil || !f.WindowStart.Time.Equal(start) })
	e.State, e.Reason, e.Message = judgeResult(i, e.Findings, all, end)
	e.Advice = adviceFor(kindResult, e.adviceKey(), s)
	e.trace(v, i, e.leadOfResult(i))
	e.adviseOnFindings(s)
	if i.Wrong && i.Reason != e.Reason {
		e.Next = append(e.Next, Action{fmt.Sprintf("See why the instance is %s.", i.Verdict), s.Command()})
	}
	e.pointToOpen(i)
	return e, nil
}

func windowAt(spec *v1alpha1.StreamPipelineSpec, at time.Time) (start, end time.Time, err error) {
	if spec == nil {
		return start, end, errors.New("its pipeline's spec cannot be read")
	}
	// The window alone, since the rest may need the pipelines that it reads.
	compiled, err := plan.Compile("", "", &v1alpha1.StreamPipelineSpec{Sources: []v1alpha1.Source{{Name: "any"}}, Window: spec.Window})
	if err != nil {
		return start, end, fmt.Errorf("this tidelock may be older than the operator: %w", err)
	}
	program := compiled.Program
	switch {
	case !program.Windowed():
		return start, end, errors.New("the pipeline has no window; leave out --window")
	case program.Every%time.Second.Microseconds() != 0:
		return start, end, errors.New("a status gives times to the second, which is too coarse for this pipeline; `tidelock watch` has each result's verdict")
	}
	first := program.Floor(program.Grid(at.UnixMicro()))
	return time.UnixMicro(program.Instant(first)).UTC(), time.UnixMicro(program.Instant(first + program.Size)).UTC(), nil
}

// judgeResult works a verdict out from a status. That has no entry for a good result, and only the latest and the open findings,
// so a result is Verified only where no finding can have been about it.
func judgeResult(i *view.Instance, own, all []Finding, end time.Time) (state, reason, message string) {
	if len(own) > 0 {
		// The verifier lists a result's gravest finding first, so here it is the last of the worst.
		worst := own[0]
		for _, f := range own {
			if f.Verdict.Severity() >= worst.Verdict.Severity() {
				worst = f
			}
		}
		return cmp.Or(string(worst.Verdict), unknown), worst.Reason, worst.Message
	}
	if i.Frontier == nil || i.Frontier.Time.Before(end) {
		return string(v1alpha1.VerdictPending), "NotJudged", "The status does not reach this window yet."
	}
	for _, f := range all {
		if f.Earlier || f.maybeEarlier || f.WindowStart == nil && f.Reason != "EvidenceRejected" {
			return unknown, "NotOnRecord", fmt.Sprintf("No finding names this window, but %s may bear on it.", f.Reason)
		}
	}
	switch {
	case len(all) >= wire.MaxReportFindings || i.Results.Stale+i.Results.Partial+i.Results.Incorrect > int64(len(all)):
		return unknown, "NotOnRecord", "No finding names this window, but a status keeps only the latest."
	case i.Results.Verified == 0:
		return unknown, "NotOnRecord", "No finding names this window, and the instance has no verified result."
	}
	return string(v1alpha1.VerdictVerified), "NoFinding", "If this window has a result, the verifier found nothing against it."
}

const unknown = "Unknown"
