package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/cli/view"
)

// A Step is a source, the window, one of the spec's steps, or the output.
type Step struct {
	// Label is how findings name it.
	Label  string `json:"label"`
	Detail string `json:"detail,omitempty"`
}

// A Finding is the verifier's, with what it means.
type Finding struct {
	v1alpha1.Finding
	// Verdict is what it made of its result, if anything.
	Verdict v1alpha1.Verdict `json:"verdict,omitempty"`
	Meaning string           `json:"meaning,omitempty"`
	// Faulty indexes the explanation's steps. The TA runs several steps as one stage, and evidence cannot tell those apart.
	Faulty []int `json:"faulty,omitempty"`
	// Earlier is set if the finding is known to be about another spec than that of the steps.
	Earlier bool `json:"earlier,omitempty"`
}

func findingOf(reported v1alpha1.Finding, i *view.Instance, steps []Step) Finding {
	known := findingAdvice[reported.Reason]
	f := Finding{Finding: reported, Verdict: known.verdict, Meaning: known.Meaning}
	// Only a new computation ends Incorrect. An expired status or a silent verifier hides whether it has ended.
	ended := i.Verdict != v1alpha1.VerdictIncorrect && !i.Expired() && i.Reason != "VerifierSilent" && i.Reason != "NoReport"
	f.Earlier = f.Verdict == v1alpha1.VerdictIncorrect && ended || 0 < i.RunningRevision && i.RunningRevision < i.Object.Spec.Epoch
	if f.Step == "" || steps == nil {
		return f
	}
	for label := range strings.SplitSeq(f.Step, ", ") {
		f.Faulty = append(f.Faulty, slices.IndexFunc(steps, func(s Step) bool { return s.Label == label }))
	}
	if f.Earlier = f.Earlier || slices.Contains(f.Faulty, -1); f.Earlier {
		f.Faulty = nil
	}
	return f
}

// stepsOf does not compile the spec, so that it also shows what only a newer operator can run.
func stepsOf(spec *v1alpha1.StreamPipelineSpec) (steps []Step) {
	if spec == nil {
		return nil
	}
	add := func(label, detail string) { steps = append(steps, Step{kube.Printable(label), kube.Printable(detail)}) }
	for _, source := range spec.Sources {
		var fields []string
		for _, field := range source.Fields {
			fields = append(fields, field.Name)
		}
		add("source "+source.Name, strings.Join(fields, ", "))
	}
	if w := spec.Window; w != nil {
		add("window", fmt.Sprintf("%s, every %s", w.Size, cmp.Or(w.Every, w.Size)))
	}
	for index, step := range spec.Steps {
		name, from := step.Name, step.From
		step.Name, step.From = "", ""
		var actions map[string]any
		encoded, _ := json.Marshal(step)      // it holds only text and numbers
		_ = json.Unmarshal(encoded, &actions) // and is an object
		action := strings.Join(slices.Sorted(maps.Keys(actions)), " ")
		detail := flow(actions[action], false)
		if from != "" {
			detail = "from " + from + "; " + detail
		}
		add(fmt.Sprintf("steps[%d] (%s)", index, strings.TrimSpace(action+" "+name)), detail)
	}
	add("output", "")
	return steps
}

// flow writes a JSON value on one line, as people write YAML.
func flow(value any, nested bool) string {
	var parts []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			parts = append(parts, flow(item, true))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, key+": "+flow(value[key], true))
		}
		if nested {
			return "{" + strings.Join(parts, ", ") + "}"
		}
		return strings.Join(parts, ", ")
	case nil:
		return ""
	}
	return strings.Join(strings.Fields(fmt.Sprint(value)), " ")
}
