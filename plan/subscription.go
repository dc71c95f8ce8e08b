package plan

import (
	"errors"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// subscriptions checks the mqtt of each source, once the sources are compiled.
func (c *compiler) subscriptions(sources []v1alpha1.Source) error {
	for i, spec := range sources {
		at := sourcesPath.index(i)
		if (spec.MQTT == nil) != (sources[0].MQTT == nil) {
			return at.errorf("a pipeline cannot mix sealed sources with mqtt ones, which the node can read and forge; to seal MQTT messages, use tidelock send --from on a gateway")
		}
		if spec.MQTT == nil {
			continue
		}
		if spec.Text != nil {
			return at.key("text").errorf("is for delimited text, and an mqtt source reads JSON")
		}
		subscription, err := subscriptionOf(at, spec.MQTT, &c.Manifest.Sources[i])
		if err != nil {
			return err
		}
		if c.Manifest.Subscriptions == nil {
			c.Manifest.Subscriptions = map[string]wire.Subscription{}
		}
		c.Manifest.Subscriptions[spec.Name] = subscription
	}
	return nil
}

func subscriptionOf(at path, spec *v1alpha1.MQTTSource, source *wire.Source) (none wire.Subscription, err error) {
	url, err := brokerURL(at.key("mqtt").key("url"), spec.URL, "pipeline")
	if err != nil {
		return none, err
	}
	pattern, err := wire.ParseTopicPattern(spec.Topic)
	if err != nil {
		return none, at.key("mqtt").key("topic").errorf("%v", err)
	}
	for i, from := range source.Time.From {
		if _, err := pattern.Reader(from); err != nil {
			return none, at.key("time").key("from").index(i).errorf("%v", err)
		}
	}
	for i, field := range source.Fields {
		if _, err := pattern.Reader(field.From); err != nil {
			return none, at.key("fields").index(i).key("from").errorf("%v", err)
		}
	}
	return wire.Subscription{URL: url, Topic: spec.Topic}, nil
}

// brokerURL returns the usual spelling of the broker that a pipeline or a relay names.
func brokerURL(at path, url, owner string) (string, error) {
	switch broker, err := wire.ParseBroker(url); {
	case errors.Is(err, wire.ErrLoginInURL):
		return "", at.errorf("%v, and a %s is no secret; put the login in files on the node, as docs/mqtt.md says", err, owner)
	case err != nil:
		return "", at.errorf("%v", err)
	default:
		return broker.String(), nil
	}
}
