package plan

import (
	"cmp"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// CompileRelay checks a relay and compiles it. An error begins with the path of the field at fault.
// All relays have one program, so no change to one begins an epoch. The manifest's Relay.Pages is left for Access.Manifest.
func CompileRelay(namespace, name string, spec *v1alpha1.StreamRelaySpec) (*Compiled, error) {
	relay := &wire.Relay{}
	manifest := wire.Manifest{Namespace: namespace, Name: name, Relay: relay}
	var errs [7]error
	errs[0] = checkNodeSelector(spec.NodeSelector())
	relay.Broker, errs[1] = brokerURL("spec.broker.url", spec.Broker.URL, "relay")
	relay.Topics, errs[2] = relayTopics(spec.Topics)
	relay.RevokeWithin, errs[3] = positiveDuration("spec.revokeWithin", cmp.Or(spec.RevokeWithin, defaultRevokeWithin))
	relay.RotateKeysEvery, errs[4] = rotation(cmp.Or(spec.RotateKeysEvery, defaultRotateKeysEvery))
	manifest.Freshness, errs[5] = positiveDuration("spec.freshness", cmp.Or(spec.Freshness, defaultFreshness))
	manifest.SecureBytes, errs[6] = secureBytes(cmp.Or(spec.SecureMemory, defaultRelayMemory))
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	// The program has one source and one stage, and whatever names either looks here.
	manifest.Sources, manifest.Stages = []wire.Source{{Name: "messages"}}, []string{"relay"}
	return &Compiled{Program: wire.RelayProgram(), Manifest: manifest}, nil
}

func relayTopics(topics []v1alpha1.TopicFilter) (filters []string, _ error) {
	const at path = "spec.topics"
	if err := checkTopicCount(at, topics, maxRelayTopics); err != nil {
		return nil, err
	}
	for i, topic := range topics {
		if err := checkFilter(at.index(i), topic); err != nil {
			return nil, err
		}
		filters = append(filters, string(topic))
	}
	return filters, nil
}

func checkTopicCount(at path, topics []v1alpha1.TopicFilter, limit int) error {
	if len(topics) == 0 {
		return at.errorf(`names no topics; list some filters, as in ["ward/#"]`)
	}
	return at.atMost(len(topics), limit, "filters")
}

func checkFilter(at path, filter v1alpha1.TopicFilter) error {
	if err := wire.CheckFilter(string(filter)); err != nil {
		return at.errorf("%s %v", quote(string(filter)), err)
	}
	return nil
}

func rotation(text v1alpha1.Duration) (time.Duration, error) {
	const at path = "spec.rotateKeysEvery"
	every, err := duration(at, text)
	if err == nil && every < minRotateKeysEvery {
		return 0, at.errorf("must be at least %s, and is %s", FormatDuration(minRotateKeysEvery), text)
	}
	return every, err
}
