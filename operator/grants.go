package operator

import (
	"fmt"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// grants is who may use one pipeline. A grant that cannot be honoured is left out, and the rest stand.
type grants struct {
	senders map[string][]wire.Sender // by node
	readers []wire.Reader
	refused map[string]stall // by client
}

func grantsFor(manifest *wire.Manifest, holders []holder) grants {
	g := grants{senders: map[string][]wire.Sender{}, refused: map[string]stall{}}
	for _, h := range holders {
		for _, grant := range h.Spec.Send {
			if grant.Pipeline == manifest.Name {
				g.addSender(manifest, h, grant)
			}
		}
		if slices.Contains(h.Spec.Read, v1alpha1.ReadGrant{Pipeline: manifest.Name}) {
			g.addReader(manifest, h)
		}
	}
	for _, senders := range g.senders {
		slices.SortFunc(senders, func(a, b wire.Sender) int { return strings.Compare(a.Name, b.Name) })
	}
	slices.SortFunc(g.readers, func(a, b wire.Reader) int { return strings.Compare(a.Name, b.Name) })
	return g
}

func (g *grants) addSender(manifest *wire.Manifest, h holder, grant v1alpha1.SendGrant) {
	var sources []string
	for _, source := range manifest.Sources {
		sources = append(sources, source.Name)
	}
	index := slices.Index(sources, grant.Source)
	if grant.Source == "" && len(sources) == 1 {
		index = 0
	}
	sender := wire.Sender{Name: h.Name, Source: uint16(index), Key: h.key}
	if index > 0 {
		sender.Name += "/" + grant.Source
	}

	switch senders := g.senders[grant.Node]; {
	case manifest.Unsealed():
		g.refused[h.Name] = stall{"UnsealedPipeline", fmt.Errorf("pipeline %s takes its rows from MQTT, unsealed, and so has no other senders: remove the grant, or the source's mqtt",
			manifest.Name)}
	case index < 0 && grant.Source == "":
		g.refused[h.Name] = stall{"UnknownSource", fmt.Errorf("pipeline %s has several sources: set the grant's source to one of %s",
			manifest.Name, strings.Join(sources, ", "))}
	case index < 0:
		g.refused[h.Name] = stall{"UnknownSource", fmt.Errorf("pipeline %s has no source %q: set the grant's source to one of %s",
			manifest.Name, grant.Source, strings.Join(sources, ", "))}
	case manifest.Sources[index].Upstream != nil:
		g.refused[h.Name] = stall{"PipelineSource", fmt.Errorf("source %s of pipeline %s reads pipeline %s, and so has no other senders: send to that one, or to another source",
			sources[index], manifest.Name, manifest.Sources[index].Upstream.Name)}
	case slices.Contains(senders, sender):
	case len(senders)+linkedSources(manifest) >= wire.MaxSenders:
		g.refused[h.Name] = stall{"TooManySenders", fmt.Errorf("pipeline %s already has %d senders on node %s, which is the limit",
			manifest.Name, wire.MaxSenders, grant.Node)}
	default:
		g.senders[grant.Node] = append(senders, sender)
	}
}

// mostSenders returns how many the node with the most has.
func (g *grants) mostSenders() (most int) {
	for _, senders := range g.senders {
		most = max(most, len(senders))
	}
	return most
}

func (g *grants) addReader(manifest *wire.Manifest, h holder) {
	if len(g.readers) == wire.MaxReaders {
		g.refused[h.Name] = stall{"TooManyReaders", fmt.Errorf("pipeline %s already has %d readers, which is the limit", manifest.Name, wire.MaxReaders)}
		return
	}
	g.readers = append(g.readers, wire.Reader{Name: h.Name, Key: h.key})
}
