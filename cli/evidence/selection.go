package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// A selection is a range as the user typed it.
type selection struct {
	pipeline, node, since, until string
	allNamespaces                bool
}

func (s selection) parse(namespace string, now time.Time) (r wire.Range, err error) {
	r = wire.Range{Namespace: namespace, Pipeline: s.pipeline, Node: s.node}
	if s.allNamespaces {
		r.Namespace = ""
	}
	namespace, name, ok := strings.Cut(s.pipeline, "/")
	if ok && namespace != "" && name != "" && (namespace+"/" != wire.RelayPrefix || strings.HasPrefix(name, wire.RelayPrefix)) {
		r.Namespace, r.Pipeline = namespace, name
	}
	bare := cmp.Or(strings.TrimPrefix(r.Pipeline, wire.RelayPrefix), r.Pipeline)
	for flag, name := range map[string]string{"namespace": r.Namespace, "pipeline": bare, "node": r.Node} {
		if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
			return r, fmt.Errorf("--%s takes the name of one %[1]s, and not %q", flag, name)
		}
	}
	if r.Since, err = parseTime("since", s.since, now); err != nil {
		return r, err
	}
	if r.Until, err = parseTime("until", s.until, now); err != nil {
		return r, err
	}
	switch {
	case r.Since.After(now):
		return r, fmt.Errorf("--since is in the future: it is now %s, and a time with no offset is in UTC", now.UTC().Format(time.RFC3339))
	case s.until != "" && !r.Since.Before(r.Until):
		return r, errors.New("--since must be earlier than --until, which the range leaves out: for one day, give the next as --until")
	}
	return r, nil
}

// parseTime gives the zero time for no text.
func parseTime(flag, text string, now time.Time) (time.Time, error) {
	switch text = strings.TrimSpace(text); text {
	case "":
		return time.Time{}, nil
	case "now":
		return now.UTC(), nil
	}
	if ago, err := plan.ParseDuration(strings.TrimPrefix(text, "-")); err == nil {
		return now.Add(-ago).UTC(), nil
	}
	for _, clock := range []string{"", "T15:04", "T15:04:05", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", " Z07:00", " Z0700", " UTC"} {
			if t, err := time.Parse("2006-01-02"+clock+zone, strings.ToUpper(text)); err == nil && t.Year() >= 1970 {
				return t.UTC(), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("--%s is a time such as 2026-03-02, \"2026-03-02 09:00\" or 2026-03-02T09:00:00+01:00, "+
		"or how long ago, such as 90m or 7d, and not %q", flag, text)
}
