package local

import (
	"fmt"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// Link does the operator's part for new plans whose pipelines the compiler has let read each other: it gives each
// downstream plan its upstream senders, and each upstream plan its outlets. keyOf returns an instance's key.
func Link(plans []*wire.Plan, fleet wire.Public, keyOf func(*wire.Plan) (wire.Public, error)) error {
	for _, p := range plans {
		p.Manifest.Upstreams = map[string]string{}
	}
	for _, downstream := range plans {
		for index, source := range downstream.Manifest.Sources {
			if source.Upstream == nil {
				continue
			}
			key, err := keyOf(downstream)
			if err != nil {
				return err
			}
			for _, upstream := range plans {
				if upstream.Manifest.Name != source.Upstream.Name {
					continue
				}
				outlet, err := upstream.OutletTo(downstream, index, key)
				if err != nil {
					return fmt.Errorf("source %s of pipeline %s: %w", source.Name, downstream.Manifest.Name, err)
				}
				upstream.Outlets, downstream.Manifest.Upstreams[source.Name] = append(upstream.Outlets, outlet), upstream.UID
				downstream.Senders = append(downstream.Senders, downstream.Manifest.UpstreamSender(index, upstream.Node, fleet))
			}
		}
	}
	return nil
}

// InstanceKey asks a node's TEE for the key of a plan's instance.
func InstanceKey(device tee.Device, fleet wire.Public, p *wire.Plan) (wire.Public, error) {
	evidence, err := tee.Keys(tee.For(device, p.Program.Flavour()), fleet, p.Node, p.UID)
	if err != nil {
		return wire.Public{}, err
	}
	return evidence.Instances[0].Key, nil
}
