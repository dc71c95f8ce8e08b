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
)

// A Step is a source, the window, one of the spec's steps, or the output.
type Step struct {
	// Label is how findings name it.
	Label  string `json:"label"`
	Detail string `json:"detail,omitempty"`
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
		detail := strings.Join(fields, ", ")
		if link := source.Pipeline; link != nil {
			detail = cmp.Or(detail, "all") + " of pipeline " + link.Name
		}
		add("source "+source.Name, detail)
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
