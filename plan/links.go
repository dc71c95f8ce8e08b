package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A Lookup returns the spec of a pipeline in the same namespace, or nil.
type Lookup func(name string) *v1alpha1.StreamPipelineSpec

// A LinkError says why a pipeline may not read another. It begins with the path of the field at fault.
type LinkError struct {
	// Reason is UpstreamMissing, NoConsent, Cycle or ChainTooLong.
	Reason string
	error
}

func (e *LinkError) Unwrap() error { return e.error }

func upstreamPath(source path) path { return source.key("pipeline").key("name") }

func missingUpstream(source path, name string) error {
	return &LinkError{"UpstreamMissing", upstreamPath(source).errorf(
		"there is no pipeline %s to read; it must be in the same namespace, and for tidelock check or run in the same file", quote(name))}
}

func checkReadBy(names []v1alpha1.PipelineName) error {
	const at path = "spec.readBy"
	if err := at.atMost(len(names), maxReadBy, "pipelines"); err != nil {
		return err
	}
	for i, name := range names {
		if len(validation.IsDNS1123Subdomain(string(name))) > 0 {
			return at.index(i).errorf("no pipeline can be called %s; name one of the same namespace, without that", quote(string(name)))
		}
		if slices.Contains(names[:i], name) {
			return at.index(i).errorf("%s is listed twice", name)
		}
	}
	return nil
}

// CheckLinks returns a *LinkError unless each pipeline that this one reads exists and consents, and no row would
// come back to it or pass through too many. What is wrong further upstream is for those pipelines to report.
func CheckLinks(name string, spec *v1alpha1.StreamPipelineSpec, find Lookup) error {
	walk := &walk{find: find, trail: []string{name}, longest: map[string][]string{}}
	for i, source := range spec.Sources {
		if source.Pipeline == nil {
			continue
		}
		at, read := sourcesPath.index(i), source.Pipeline.Name
		chain, ring := walk.visit(read)
		switch upstream := find(read); {
		case ring != nil:
			return &LinkError{"Cycle", upstreamPath(at).errorf("pipelines cannot read each other in a ring: %s", strings.Join(ring, " reads "))}
		case upstream == nil:
			return missingUpstream(at, read)
		case !upstream.Admits(name):
			return &LinkError{"NoConsent", upstreamPath(at).errorf("pipeline %s does not let this one read it; add %s to its spec.readBy", read, name)}
		case len(chain) >= maxChain:
			return &LinkError{"ChainTooLong", upstreamPath(at).errorf("a row may pass through at most %d pipelines, and here %s reads %s",
				maxChain, name, strings.Join(chain[:maxChain], " reads "))}
		}
	}
	return nil
}

// A walk goes upstream from the first pipeline of its trail, and visits each other once.
type walk struct {
	find    Lookup
	trail   []string
	longest map[string][]string
}

// visit returns the longest chain that ends in a pipeline, or else a ring that leads back to the first.
func (w *walk) visit(name string) (chain, ring []string) {
	if name == w.trail[0] {
		return nil, append(slices.Clone(w.trail), name)
	}
	if chain, seen := w.longest[name]; seen {
		return chain, nil
	}
	spec := w.find(name)
	if spec == nil {
		return nil, nil
	}
	w.longest[name], w.trail = nil, append(w.trail, name)
	for _, read := range spec.Reads() {
		further, ring := w.visit(read)
		if ring != nil {
			return nil, ring
		}
		if len(further) > len(chain) {
			chain = further[:min(len(further), maxChain)]
		}
	}
	w.longest[name], w.trail = slices.Concat([]string{name}, chain), w.trail[:len(w.trail)-1]
	return w.longest[name], nil
}

// CompileAmong is Compile for a pipeline that may read others. It returns all that it draws on, upstream first, and then itself.
func CompileAmong(namespace, name string, find Lookup) ([]*Compiled, error) {
	l := &linker{namespace: namespace, find: find}
	if _, err := l.compile(name); err != nil {
		if l.failed != name {
			err = fmt.Errorf("pipeline %s: %w", l.failed, err)
		}
		return nil, err
	}
	return l.done, nil
}

// A linker compiles each pipeline once, after those that it reads.
type linker struct {
	namespace string
	find      Lookup
	done      []*Compiled
	// failed names the pipeline that an error is about.
	failed string
}

func (l *linker) compile(name string) (*Compiled, error) {
	if i := slices.IndexFunc(l.done, func(c *Compiled) bool { return c.Manifest.Name == name }); i >= 0 {
		return l.done[i], nil
	}
	spec := l.find(name)
	if l.failed = name; spec == nil {
		return nil, fmt.Errorf("there is no pipeline %s", quote(name))
	}
	if err := CheckLinks(name, spec, l.find); err != nil {
		return nil, err
	}
	var upstreams []v1alpha1.PipelineOutput
	for _, read := range spec.Reads() {
		upstream, err := l.compile(read)
		if err != nil {
			return nil, err
		}
		upstreams = append(upstreams, upstream.Output())
	}
	l.failed = name
	compiled, err := CompileOver(l.namespace, name, spec, upstreams)
	if err == nil {
		l.done = append(l.done, compiled)
	}
	return compiled, err
}
