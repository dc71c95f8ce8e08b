package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
	"tidelock.dev/tidelock/cli/view"
)

// Gather lists what bears on a subject that Parse has read from text. It returns the subject that is
// meant: a bare name is a relay's if no pipeline has it.
func Gather(ctx context.Context, cluster client.Reader, s view.Subject, text string) (view.Subject, *view.Objects) {
	objects := view.ListAbout(ctx, cluster, s)
	isPipeline := slices.ContainsFunc(objects.Pipelines, func(p *v1alpha1.StreamPipeline) bool { return p.Name == s.Pipeline })
	isRelay := slices.ContainsFunc(objects.Relays, func(r *v1alpha1.StreamRelay) bool { return r.Name == s.Pipeline })
	if isRelay && !isPipeline && objects.Pipelines != nil && !strings.HasPrefix(text, pipelinePrefix) {
		s.Pipeline = v1alpha1.RelayWorkload(s.Pipeline)
		objects = view.ListAbout(ctx, cluster, s)
	}
	return s, objects
}

func ofRelay(v *view.View, s view.Subject) (*Explanation, error) {
	r := v.Relay(s)
	switch {
	case r == nil && v.Relays == nil:
		return nil, fmt.Errorf("the StreamRelays of namespace %s cannot be listed: this cluster has no such resource, or your role lacks it", s.Namespace)
	case r == nil:
		return nil, fmt.Errorf("namespace %s has no relay %s; `tidelock status -A` lists them all", s.Namespace, s.Name())
	}
	status := r.Object.Status
	e := ofWorkload(kindRelay, r.Workload, status.Instances)
	e.fact("Broker", r.Broker)
	if spec := status.LastCompiledSpec; spec != nil {
		var topics []string
		for _, topic := range spec.Topics {
			topics = append(topics, kube.Printable(string(topic)))
		}
		e.fact("Topics", strings.Join(topics, ", "))
	}
	e.fact("Clients", fmt.Sprint(status.Clients))
	e.fact("Grants", fmt.Sprint(status.Grants))
	e.fact("Revokes within", kube.Printable(string(status.RevokeWithin)))
	e.fact("Verdicts", view.Results(status.Results))
	e.group(v, func(i *view.Instance) bool { return i.Namespace == s.Namespace && i.Pipeline == s.Pipeline })
	return e, nil
}

// showMessages adds the counts of a relay's instance.
func (e *Explanation) showMessages(i *view.Instance) {
	e.fact("Verdicts", cmp.Or(view.Results(i.Results), "none"))
	e.fact("Publishers", fmt.Sprint(i.Publishers, " live"))
	e.fact("Messages", fmt.Sprint(i.Rows.Read))
}
