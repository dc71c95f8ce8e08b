// Package plan compiles a StreamPipeline to the program that a TA runs and the manifest that names its parts.
//
// It is trusted: the centre signs what it gives, and the verifier holds results to that. It is also
// pure, so the same spec gives the same bytes in the operator and on the command line.
package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// Compiled is the part of a plan that is the same on every node.
type Compiled struct {
	Program  wire.Program
	Manifest wire.Manifest
}

// Compile checks a pipeline and compiles it. An error begins with the path of the field at fault.
// Freshness, secure memory and placement have no effect on the program, so changing them keeps an instance's state.
// Suspend and rollout are for the operator, and have none on the manifest either.
func Compile(namespace, name string, spec *v1alpha1.StreamPipelineSpec) (*Compiled, error) {
	if err := refuseUnbuilt(spec); err != nil {
		return nil, err
	}
	if err := checkPlacement(spec.Placement); err != nil {
		return nil, err
	}
	if spec.Rollout != nil {
		if _, err := PaceOf(*spec.Rollout); err != nil {
			return nil, err
		}
	}
	c := &compiler{Compiled: Compiled{Manifest: wire.Manifest{Namespace: namespace, Name: name}}}
	var err error
	if c.Manifest.Freshness, err = positiveDuration("spec.freshness", cmp.Or(spec.Freshness, defaultFreshness)); err != nil {
		return nil, err
	}
	if c.Manifest.SecureBytes, err = secureBytes(spec.SecureMemory); err != nil {
		return nil, err
	}
	if err := c.window(spec.Window); err != nil {
		return nil, err
	}
	if len(spec.Sources) == 0 {
		return nil, path("spec.sources").errorf("a pipeline needs a source")
	}
	if err := c.source(path("spec.sources").index(0), &spec.Sources[0]); err != nil {
		return nil, err
	}
	if err := c.steps(spec.Steps); err != nil {
		return nil, err
	}
	if err := c.checkSize(); err != nil {
		return nil, err
	}
	compiled := c.Compiled
	return &compiled, nil
}

// A compiler holds the plan so far, and the stage that the next step joins.
type compiler struct {
	Compiled
	stage *stage
	// columns are the output of the latest step, in printing order.
	columns []column
	// expressionBytes counts all that was parsed, which bounds the time that a spec can take.
	expressionBytes int
}

func checkPlacement(placement *v1alpha1.Placement) error {
	if placement == nil {
		return nil
	}
	const at path = "spec.placement.nodeSelector"
	if err := at.atMost(len(placement.NodeSelector), maxSelectorLabels, "labels"); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(placement.NodeSelector)) {
		faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(placement.NodeSelector[key])...)
		if len(faults) > 0 {
			return at.key(key).errorf("no node can have this label: %s", strings.Join(faults, "; "))
		}
	}
	return nil
}

func (c *compiler) window(window *v1alpha1.Window) error {
	if window == nil {
		return nil
	}
	const at path = "spec.window"
	if window.Size == "" {
		return at.errorf("a window needs a size, such as 1m")
	}
	size, err := positiveDuration(at.key("size"), window.Size)
	if err != nil {
		return err
	}
	every, err := positiveDuration(at.key("every"), cmp.Or(window.Every, window.Size))
	if err != nil {
		return err
	}
	if size%every != 0 {
		return at.key("every").errorf("%s does not divide the window's size, %s", window.Every, window.Size)
	}
	if panes := int64(size / every); panes > wire.MaxWindowPanes {
		return at.key("every").errorf("a window would have %d panes, and the limit is %d; use a longer every", panes, wire.MaxWindowPanes)
	}
	c.Program.Size, c.Program.Every = size.Microseconds(), every.Microseconds()
	return nil
}

func (c *compiler) checkSize() error {
	manifest, err := json.Marshal(c.Manifest)
	if err != nil {
		return fmt.Errorf("encoding the manifest: %w", err)
	}
	return path("spec").atMost(len(c.Program.Encode())+len(manifest), maxCompiledBytes, "bytes once compiled")
}
