package plan

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
)

type pipelineEntry = entry[v1alpha1.StreamPipelineSpec]

// compileEntries compiles the pipelines of a file, upstream first.
func compileEntries(entries []*pipelineEntry) (_ []*Compiled, line int, _ error) {
	first := entries[0]
	named := map[string]*pipelineEntry{}
	for _, e := range entries {
		if earlier := named[e.Metadata.Name]; earlier != nil || e.Metadata.Namespace != first.Metadata.Namespace {
			return nil, e.lines[""], fmt.Errorf("a second %s begins here, after the one at line %d; those of one file need one namespace and names of their own",
				pipelineKind, first.lines[""])
		}
		named[e.Metadata.Name] = e
	}
	l := &linker{namespace: first.Metadata.Namespace, find: func(name string) *v1alpha1.StreamPipelineSpec {
		if named[name] == nil {
			return nil
		}
		return &named[name].Spec
	}}
	for _, e := range entries {
		if _, err := l.compile(e.Metadata.Name); err != nil {
			return nil, named[l.failed].lineOf(err), err
		}
	}
	if e := firstUnlinked(entries); e != nil {
		return nil, e.lines[""], fmt.Errorf("a second %s begins here, and no source links it to the one at line %d; give each a file of its own", pipelineKind, first.lines[""])
	}
	return l.done, 0, nil
}

// firstUnlinked returns an entry that no chain of sources, followed either way, joins to the first, or else nil.
func firstUnlinked(entries []*pipelineEntry) *pipelineEntry {
	reads := func(a, b *pipelineEntry) bool { return slices.Contains(a.Spec.Reads(), b.Metadata.Name) }
	linked := []*pipelineEntry{entries[0]}
	for i := 0; i < len(linked); i++ {
		for _, e := range entries {
			if (reads(e, linked[i]) || reads(linked[i], e)) && !slices.Contains(linked, e) {
				linked = append(linked, e)
			}
		}
	}
	for _, e := range entries {
		if !slices.Contains(linked, e) {
			return e
		}
	}
	return nil
}
