package client

import (
	"fmt"

	"tidelock.dev/tidelock/wire"
)

// A ScriptError is the Err of a result in which a Lua step failed. If it did for several rows, this is for one of them.
type ScriptError struct {
	// Step is the step's label, such as steps[1] (lua parse).
	Step string
	wire.ScriptFailure
}

func (e *ScriptError) Error() string {
	text := fmt.Sprintf("Lua %v in %s", e.Kind, e.Step)
	if e.Line > 0 {
		text += fmt.Sprintf(", line %d", e.Line)
	}
	if e.Message != "" {
		text += ": " + e.Message
	}
	return text
}

// scriptError returns the failure that stands among those that the parts have for a step, or nil if a value overflowed there.
func scriptError(parts []wire.Rows, step int, label string) (least *ScriptError) {
	for _, part := range parts {
		if failure := part.ScriptFailure(step); failure != nil && (least == nil || failure.Rank < least.Rank) {
			least = &ScriptError{label, *failure}
		}
	}
	return least
}
