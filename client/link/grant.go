package link

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidelock.dev/tidelock/wire"
)

// ErrWhichSource is wrapped by the error for a key that may send to several sources, when none is named.
var ErrWhichSource = errors.New("this key needs a source to be named")

// A Grant is the fleet's word that an attested TA takes this sender's frames.
type Grant struct {
	Certificate wire.Certificate
	Plan        *wire.Plan
	Sender      wire.Sender
	// Welcome is the signed form of all this.
	Welcome *wire.Welcome
}

// Source returns the source that the sender feeds.
func (g *Grant) Source() *wire.Source { return &g.Plan.Manifest.Sources[g.Sender.Source] }

// Valid reports whether frames may be sealed under the grant now.
func (g *Grant) Valid() bool { return time.Now().Before(g.Certificate.Expires()) }

// final marks an error that trying again cannot mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// check decides whether to trust a node with rows. Nothing in the welcome counts unless the fleet key signed it.
func (c *Config) check(welcome *wire.Welcome) (*Grant, error) {
	certificate, plan, err := welcome.Open(c.Fleet)
	switch {
	case err != nil:
		return nil, final{err}
	case plan.Manifest.Pipeline() != c.Pipeline:
		return nil, final{fmt.Errorf("the node answered for pipeline %q", plan.Manifest.Pipeline())}
	case c.Node != "" && plan.Node != c.Node:
		return nil, final{fmt.Errorf("node %q answered, not %q", plan.Node, c.Node)}
	}
	grant := &Grant{Certificate: certificate, Plan: plan, Welcome: welcome}
	if !grant.Valid() {
		return nil, fmt.Errorf("the instance's certificate expired at %s", certificate.Expires().Format(time.RFC3339))
	}
	grant.Sender, err = c.findSender(plan)
	return grant, err
}

func (c *Config) findSender(plan *wire.Plan) (wire.Sender, error) {
	var found []wire.Sender
	var all, granted []string
	for i, source := range plan.Manifest.Sources {
		all = append(all, source.Name)
		for _, sender := range plan.Senders {
			if sender.Key != c.Key || int(sender.Source) != i {
				continue
			}
			if granted = append(granted, source.Name); c.Source == "" || c.Source == source.Name {
				found = append(found, sender)
			}
		}
	}
	// What is missing may come with the next revision, so those errors are not final.
	switch {
	case c.Source != "" && !slices.Contains(all, c.Source):
		return wire.Sender{}, fmt.Errorf("pipeline %s has no source %q; it has %s", c.Pipeline, c.Source, strings.Join(all, ", "))
	case len(found) == 0:
		return wire.Sender{}, fmt.Errorf("no StreamClient with this key may send to %s on node %s", strings.TrimSuffix(c.Pipeline+"/"+c.Source, "/"), plan.Node)
	case len(found) == 1:
		return found[0], nil
	case found[0].Source != found[len(found)-1].Source:
		return wire.Sender{}, final{fmt.Errorf("%w: it may send to %s", ErrWhichSource, strings.Join(slices.Compact(granted), ", "))}
	default:
		return wire.Sender{}, final{fmt.Errorf("this key is listed more than once for the source %s: give each StreamClient its own key", all[found[0].Source])}
	}
}

// follows checks that frames which were sealed under an earlier grant can go on under this one.
func (g *Grant) follows(earlier *Grant) error {
	switch {
	case g.Plan.Instance != earlier.Plan.Instance:
		return final{errors.New("the pipeline was made anew, or another node answered; start the sender again")}
	case g.Certificate.Flavour != earlier.Certificate.Flavour:
		return final{fmt.Errorf("revision %d gained or lost its Lua steps, so it runs in another TA; start the sender again", g.Plan.Revision)}
	case g.Certificate.Key != earlier.Certificate.Key:
		return final{errors.New("the node has a new device key; start the sender again")}
	case g.Plan.Revision < earlier.Plan.Revision:
		return fmt.Errorf("the node went back from revision %d to %d", earlier.Plan.Revision, g.Plan.Revision)
	case g.Sender.Name != earlier.Sender.Name || g.Source().Digest() != earlier.Source().Digest():
		return final{fmt.Errorf("revision %d changed the source; start the sender again", g.Plan.Revision)}
	}
	return nil
}
