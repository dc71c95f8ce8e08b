package web

import (
	"net/url"
	"strings"

	"tidelock.dev/tidelock/cli/view"
)

// A filter is what the user has asked to see. A field that is empty passes all.
type filter struct {
	// text is in lower case, and is sought in names and reasons.
	text string
	// state is one of worstFirst, or "wrong" for what fails `status --check`.
	state string
	trust string
	// pipeline is NAMESPACE/NAME, or NAMESPACE/relay/NAME.
	pipeline string
}

func filterOf(query url.Values) filter {
	return filter{
		text:  strings.ToLower(strings.TrimSpace(query.Get("text"))),
		state: query.Get("state"), trust: query.Get("trust"), pipeline: query.Get("pipeline"),
	}
}

func (f filter) finds(s view.Standing, subject view.Subject) bool {
	return (f.trust == "" || f.trust == string(s.Trust)) &&
		(strings.Contains(subject.Pipeline+"@"+subject.Node, f.text) || strings.Contains(strings.ToLower(s.Reason), f.text))
}

func (f filter) wants(state string, wrong bool) bool {
	return f.state == "" || f.state == state || f.state == "wrong" && wrong
}

func (f filter) covers(i *view.Instance) bool {
	return f.pipeline == "" || f.pipeline == i.Namespace+"/"+i.Pipeline
}

func (f filter) passes(i *view.Instance) bool {
	return f.covers(i) && f.wants(string(i.Verdict), i.Wrong) && f.finds(i.Standing, i.Subject())
}
