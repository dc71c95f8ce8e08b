package wire

import (
	"encoding/binary"
	"fmt"
	"strings"
)

const scriptMessageBytes = 116

// A ScriptFailure says why a Lua step failed. Only readers learn it.
type ScriptFailure struct {
	Kind ScriptFault
	// Line counts from 1 in the step's code. It is 0 if the script was at none.
	Line int
	// Message is the start of Lua's, and may hold anything that was in a row. A limit has none.
	Message string
	// Rank orders the failures of one step. Of those in a result's parts, the least stands.
	Rank uint64
}

// A ScriptFault is a kind of ScriptFailure.
type ScriptFault uint8

// The faults. The values are part of the format.
const (
	FaultError ScriptFault = iota + 1
	FaultInstructions
	FaultMemory
	FaultRecursion
	FaultResult
	FaultSyntax
)

var faultNames = map[ScriptFault]string{
	FaultError: "error", FaultInstructions: "instruction limit", FaultMemory: "memory limit",
	FaultRecursion: "recursion limit", FaultResult: "wrong result", FaultSyntax: "syntax error",
}

func (f ScriptFault) String() string {
	if name, known := faultNames[f]; known {
		return name
	}
	return fmt.Sprintf("fault %d", uint8(f))
}

func (d *decoder) scriptFailure() *ScriptFailure {
	var rank [8]byte
	d.fill(rank[:])
	failure := &ScriptFailure{Rank: binary.BigEndian.Uint64(rank[:]), Line: int(d.u16()), Kind: ScriptFault(d.u8())}
	size, message := int(d.u8()), d.take(scriptMessageBytes)
	failure.Message = strings.ToValidUTF8(string(message[:min(size, len(message))]), "\ufffd")
	return failure
}
