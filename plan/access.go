package plan

import (
	"iter"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// A Client is a StreamClient whose key has been read.
type Client struct {
	Name string
	Key  wire.Public
	Spec *v1alpha1.StreamClientSpec
}

// Access is who may use one relay.
type Access struct {
	List *wire.AccessList
	// Pages are the list's.
	Pages [][]byte
	// Clients counts those that have a grant in the list.
	Clients int
	// Refused has the first fault of each client that has one, by its name.
	Refused map[string]GrantError
}

// A GrantError says why a client lacks something that it asks of a relay. It begins with the path of the field at fault.
type GrantError struct {
	// Reason is InvalidTopic, OutsideTopics or TooManyGrants.
	Reason string
	error
}

// Unwrap returns the fault itself.
func (e GrantError) Unwrap() error { return e.error }

// AccessTo returns what clients may do with a relay: the part of each of their filters that is within its topics.
// A filter that cannot be honoured is left out, and the rest stand, so that no fault keeps another grant from being removed.
// A client for whose grants the list has no room gets none, so those that matter most must come first.
func AccessTo(relay *wire.Manifest, clients []Client) *Access {
	access := &Access{Refused: map[string]GrantError{}}
	var all []wire.Grant
	for _, client := range clients {
		grants, fault := grantsOf(relay, client)
		if len(all)+len(grants) > wire.MaxGrants {
			grants, fault = nil, &GrantError{"TooManyGrants", path("spec").errorf(
				"relay %s has no room for this client among its %d grants; cover several topics with one filter, or use a second relay", relay.Name, wire.MaxGrants)}
		}
		if fault != nil {
			access.Refused[client.Name] = *fault
		}
		if all = append(all, grants...); len(grants) > 0 {
			access.Clients++
		}
	}
	list, err := wire.NewAccessList(all)
	if err != nil {
		panic(err) // the filters and their number were checked above, and a name is Kubernetes'
	}
	access.List, access.Pages = list, list.Pages()
	return access
}

// Manifest returns a relay's manifest as a plan has it whose Access is the root of this list.
func (a *Access) Manifest(relay wire.Manifest) wire.Manifest {
	own := *relay.Relay
	own.Pages, relay.Relay = len(a.Pages), &own
	return relay
}

// grantsOf returns each of a client's grants once, and its first fault.
func grantsOf(relay *wire.Manifest, client Client) (grants []wire.Grant, first *GrantError) {
	seen := map[wire.Grant]bool{}
	for asked := range relayGrants(client.Spec) {
		if asked.Relay != relay.Name {
			continue
		}
		for i, topic := range asked.Topics {
			filters, fault := within(relay, asked.at.key("topics").index(i), topic)
			if first == nil {
				first = fault
			}
			for _, filter := range filters {
				if grant := (wire.Grant{Publishes: asked.publishes, Filter: filter, Client: client.Name, Key: client.Key}); !seen[grant] {
					seen[grant], grants = true, append(grants, grant)
				}
			}
		}
	}
	return grants, first
}

// within returns the filters that together cover what a client's filter has in common with a relay's topics.
func within(relay *wire.Manifest, at path, asked v1alpha1.TopicFilter) (filters []string, _ *GrantError) {
	if err := checkFilter(at, asked); err != nil {
		return nil, &GrantError{"InvalidTopic", err}
	}
	for _, topic := range relay.Relay.Topics {
		both, overlap := wire.IntersectFilters(string(asked), topic)
		if !overlap {
			continue
		}
		if both == string(asked) {
			return []string{both}, nil
		}
		// Each may have spelt out what the other left to a +.
		if err := wire.CheckFilter(both); err != nil {
			return nil, &GrantError{"InvalidTopic", at.errorf("within the relay's %s it becomes %s, which %v", quote(topic), quote(both), err)}
		}
		filters = append(filters, both)
	}
	if len(filters) == 0 {
		return nil, &GrantError{"OutsideTopics", at.errorf("%s is outside the topics of relay %s, which are %s",
			quote(string(asked)), relay.Name, quoteAll(relay.Relay.Topics, ", "))}
	}
	return filters, nil
}

// A relayGrant is an item of a client's publish or subscribe.
type relayGrant struct {
	v1alpha1.RelayGrant
	at        path
	publishes bool
}

func relayGrants(spec *v1alpha1.StreamClientSpec) iter.Seq[relayGrant] {
	return func(yield func(relayGrant) bool) {
		for i, grant := range spec.Publish {
			if !yield(relayGrant{grant, publishPath.index(i), true}) {
				return
			}
		}
		for i, grant := range spec.Subscribe {
			if !yield(relayGrant{grant, subscribePath.index(i), false}) {
				return
			}
		}
	}
}

const publishPath, subscribePath path = "spec.publish", "spec.subscribe"
