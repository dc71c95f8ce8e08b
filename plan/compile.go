// Package plan compiles a StreamPipeline or a StreamRelay to the program that a TA runs and the manifest that names its parts.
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
	// Zone, Outlines and Unwindowed are for Describe, and no part of a plan.
	Zone     string
	Outlines []Outline
	// Unwindowed names the pipelines that the sources read and that have no window.
	Unwindowed []string
}

// Compile checks a pipeline and compiles it. An error begins with the path of the field at fault.
// Freshness, idle timeouts, brokers, topics, secure memory, readBy and the node selector have no effect on the program, so changing them keeps an instance's state.
// Suspend and rollout are for the operator, and have none on the manifest either.
// It refuses a pipeline that reads another: see CompileAmong.
func Compile(namespace, name string, spec *v1alpha1.StreamPipelineSpec) (*Compiled, error) {
	return CompileOver(namespace, name, spec, nil)
}

// CompileOver is Compile, given the outputs of the pipelines that the sources read. Whether they may be read is for CheckLinks to say.
func CompileOver(namespace, name string, spec *v1alpha1.StreamPipelineSpec, upstreams []v1alpha1.PipelineOutput) (*Compiled, error) {
	if err := checkPlacement(spec.Placement); err != nil {
		return nil, err
	}
	if spec.Rollout != nil {
		if _, err := PaceOf(*spec.Rollout); err != nil {
			return nil, err
		}
	}
	c := &compiler{Compiled: Compiled{Manifest: wire.Manifest{Namespace: namespace, Name: name}}, upstreams: upstreams}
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
	if err := cmp.Or(checkReadBy(spec.ReadBy), c.setWorkers(spec)); err != nil {
		return nil, err
	}
	if err := c.sources(spec.Sources); err != nil {
		return nil, err
	}
	if err := c.idleTimeouts(spec.Sources); err != nil {
		return nil, err
	}
	if err := c.subscriptions(spec.Sources); err != nil {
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

// A compiler turns each step into streams and tables, and then those into the program's stages.
type compiler struct {
	Compiled
	upstreams []v1alpha1.PipelineOutput
	workers   int
	// named holds the sources, and the steps so far that have a name.
	named []named
	// tables are in the order in which they were filled.
	tables []*table
	// step is the index of the step being compiled, and later holds the steps from there on.
	step   int
	traits trait
	later  []v1alpha1.Step
	// expressionBytes and copiedOps bound the time that a spec can take.
	expressionBytes, codeBytes, copiedOps int
	// scripts are those of the Lua steps so far, by step.
	scripts map[uint64]*wire.Script
}

func checkPlacement(placement *v1alpha1.Placement) error {
	if placement == nil {
		return nil
	}
	return checkNodeSelector(placement.NodeSelector)
}

func checkNodeSelector(selector map[string]string) error {
	const at path = "spec.placement.nodeSelector"
	if err := at.atMost(len(selector), maxSelectorLabels, "labels"); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(selector[key])...)
		if len(faults) > 0 {
			return at.key(key).errorf("no node can have this label: %s", strings.Join(faults, "; "))
		}
	}
	return nil
}

func (c *compiler) checkSize() error {
	manifest, err := json.Marshal(c.Manifest)
	if err != nil {
		return fmt.Errorf("encoding the manifest: %w", err)
	}
	return path("spec").atMost(len(c.Program.Encode())+len(manifest), maxCompiledBytes, "bytes once compiled")
}
