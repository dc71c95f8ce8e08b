package clientnew

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// The StreamClient's own bounds, checked here so that no key is made for a manifest that cannot be applied.
const (
	maxGrants       = 256
	maxRelays       = 32
	maxSourceLength = 63
)

// A request is the command line, as typed.
type request struct {
	name, namespace    string
	send, read         []string
	publish, subscribe []string
}

func (r *request) manifest(key wire.Public) ([]byte, error) {
	if err := checkName("client", r.name); err != nil {
		return nil, err
	}
	if r.namespace != "" && len(validation.IsDNS1123Label(r.namespace)) > 0 {
		return nil, fmt.Errorf("--namespace %q: a namespace's name is up to 63 lower-case letters, digits and hyphens", r.namespace)
	}
	if len(r.send) > maxGrants || len(r.read) > maxGrants {
		return nil, fmt.Errorf("a client takes up to %d each of --send and --read", maxGrants)
	}
	spec := v1alpha1.StreamClientSpec{PublicKey: key.String()}
	for _, text := range r.send {
		grant, err := parseSend(text)
		if err != nil {
			return nil, fmt.Errorf("--send %q: %w", text, err)
		}
		if !slices.Contains(spec.Send, grant) {
			spec.Send = append(spec.Send, grant)
		}
	}
	for _, pipeline := range r.read {
		if strings.ContainsAny(pipeline, "@/") {
			return nil, fmt.Errorf("--read %q: give only the pipeline's name, since a reader gets the results of all its nodes; -n sets the namespace", pipeline)
		}
		if err := checkName("pipeline", pipeline); err != nil {
			return nil, fmt.Errorf("--read: %w", err)
		}
		if grant := (v1alpha1.ReadGrant{Pipeline: pipeline}); !slices.Contains(spec.Read, grant) {
			spec.Read = append(spec.Read, grant)
		}
	}
	var errs [2]error
	spec.Publish, errs[0] = parseRelayGrants("publish", r.publish)
	spec.Subscribe, errs[1] = parseRelayGrants("subscribe", r.subscribe)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	return yaml.Marshal(v1alpha1.StreamClient{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "StreamClient"},
		ObjectMeta: metav1.ObjectMeta{Name: r.name, Namespace: r.namespace},
		Spec:       spec,
	})
}

func parseSend(text string) (v1alpha1.SendGrant, error) {
	target, node, hasNode := strings.Cut(text, "@")
	pipeline, source, hasSource := strings.Cut(target, "/")
	grant := v1alpha1.SendGrant{Pipeline: pipeline, Node: node, Source: source}
	switch {
	case !hasNode:
		return grant, errors.New("name the node that takes the rows, as in PIPELINE@NODE or PIPELINE/SOURCE@NODE")
	case hasSource && (source == "" || utf8.RuneCountInString(source) > maxSourceLength):
		return grant, fmt.Errorf("a source's name has 1 to %d characters", maxSourceLength)
	}
	return grant, cmp.Or(checkName("pipeline", pipeline), checkName("node", node))
}

// parseRelayGrants gathers the filters of each relay in one grant.
func parseRelayGrants(flag string, texts []string) (grants []v1alpha1.RelayGrant, _ error) {
	for _, text := range texts {
		relay, filter, named := strings.Cut(text, "=")
		if !named {
			return nil, fmt.Errorf("--%s %q: name the relay and a topic filter, as in RELAY=FILTER", flag, text)
		}
		if err := checkName("relay", relay); err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
		if err := wire.CheckFilter(filter); err != nil {
			return nil, fmt.Errorf("--%s %q: the filter %w", flag, text, err)
		}
		at := slices.IndexFunc(grants, func(g v1alpha1.RelayGrant) bool { return g.Relay == relay })
		if at < 0 {
			at, grants = len(grants), append(grants, v1alpha1.RelayGrant{Relay: relay})
		}
		if topic := v1alpha1.TopicFilter(filter); !slices.Contains(grants[at].Topics, topic) {
			grants[at].Topics = append(grants[at].Topics, topic)
		}
		if len(grants) > maxRelays || len(grants[at].Topics) > maxGrants {
			return nil, fmt.Errorf("--%s takes up to %d filters for each of %d relays", flag, maxGrants, maxRelays)
		}
	}
	return grants, nil
}

func checkName(of, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q cannot name a %s: use up to 253 lower-case letters, digits, hyphens and dots, with a letter or digit at each end", name, of)
	}
	return nil
}
