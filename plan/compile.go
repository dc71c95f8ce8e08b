// Package plan compiles a StreamPipeline to the program that a TA runs.
package plan

import (
	"errors"
	"io"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// MaxFileBytes is the largest pipeline file that CompileFile reads.
const MaxFileBytes = 1 << 20

// Compiled is the part of a plan that is the same on every node.
type Compiled struct {
	Program  wire.Program
	Manifest wire.Manifest
}

var errUnbuilt = errors.New("the compiler is not built yet")

// Compile checks a pipeline and compiles it.
func Compile(namespace, name string, spec *v1alpha1.StreamPipelineSpec) (*Compiled, error) {
	return nil, errUnbuilt
}

// CompileFile compiles the StreamPipeline in a YAML or JSON file.
func CompileFile(filename string, data []byte) (*Compiled, error) { return nil, errUnbuilt }

// Describe prints the plan for people.
func (c *Compiled) Describe(w io.Writer) {}
