package relay

import (
	"errors"
	"fmt"
	"time"

	"tidelock.dev/tidelock/wire"
)

// maxClockLag is how far a client's clock may be behind a certificate. One that said 1970 would make them all last for ever.
const maxClockLag = 5 * time.Minute

// An instance is the fleet's word that an attested TA runs the relay on one node.
type instance struct {
	wire.Certificate
	plan *wire.Plan
	// withdrawn says that the node has taken its welcome back.
	withdrawn bool
}

// lapse says why the instance cannot be relied on now, or is nil.
func (in *instance) lapse() error {
	switch now := time.Now(); {
	case !now.Before(in.Expires()):
		return fmt.Errorf("the certificate of node %s expired at %s", in.Node, in.Expires().UTC().Format(time.RFC3339))
	case now.Before(in.Issued.Add(-maxClockLag)):
		return fmt.Errorf("this machine's clock is wrong: the certificate of node %s is from %s", in.Node, in.Issued.UTC().Format(time.RFC3339))
	case in.withdrawn:
		return fmt.Errorf("node %s no longer runs the relay", in.Node)
	}
	return nil
}

// attested holds the newest certificate of each node. It never goes back to an older one.
type attested struct {
	config *Config
	nodes  map[string]*instance
	// rejected is why the last welcome that did not count was refused.
	rejected error
}

func newAttested(config *Config) attested {
	return attested{config: config, nodes: map[string]*instance{}}
}

// learn takes a welcome, and returns its instance if that has a plan which is new to the client.
func (a *attested) learn(welcome *wire.Welcome) (revised *instance) {
	in, err := a.check(welcome)
	if err != nil {
		a.rejected = err
		return nil
	}
	known := a.nodes[in.Node]
	if known != nil && (in.Issued.Before(known.Issued) || in.UID == known.UID && in.Revision < known.Revision) {
		return nil
	}
	if a.nodes[in.Node] = in; known != nil && known.Plan == in.Plan {
		return nil
	}
	return in
}

// check decides whether to trust a node. Nothing in the welcome counts unless the fleet key signed it.
func (a *attested) check(welcome *wire.Welcome) (*instance, error) {
	certificate, plan, err := welcome.Open(a.config.Fleet)
	switch {
	case err != nil:
		return nil, err
	case plan.Manifest.Relay == nil || plan.Manifest.Namespace+"/"+plan.Manifest.Name != a.config.Relay:
		return nil, fmt.Errorf("the broker gave the certificate of %s", plan.Manifest.Pipeline())
	case a.config.Node != "" && plan.Node != a.config.Node:
		return nil, fmt.Errorf("the broker gave the certificate of node %s", plan.Node)
	}
	return &instance{Certificate: certificate, plan: plan}, nil
}

// valid returns the instances that can be relied on now. If there is none, it says why.
func (a *attested) valid() (instances []*instance, why error) {
	why = a.rejected
	for _, in := range a.nodes {
		if lapse := in.lapse(); lapse != nil {
			why = lapse
		} else {
			instances = append(instances, in)
		}
	}
	switch {
	case len(instances) > 0:
		return instances, nil
	case why == nil:
		why = errors.New("no node has announced it there; check its name, and that it is Ready")
	}
	return nil, fmt.Errorf("relay %s is not attested at %s: %w", a.config.Relay, a.config.Broker, why)
}
