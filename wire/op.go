package wire

// An Op is one vectorised instruction. A, B and C are registers unless the code says otherwise.
type Op struct {
	Code    OpCode
	A, B, C uint16
	Value   uint64
}

// OpCode says what an Op does.
//
// Each row of a register is a value, null, or failed (it overflowed). Unless noted, an op with a
// failed operand fails, and otherwise an op with a null operand gives null. Booleans are the
// integers 0 and 1, times are integers, and floats are always finite: an op that would leave that range fails.
type OpCode uint8

// The op codes. The values are part of the format.
const (
	OpColumn OpCode = iota + 1 // input column A, widened to 64 bits
	OpConst                    // Value, the bits of an integer or a float
	OpText                     // Program.Text[Value>>32:][:uint32(Value)]
	OpNull
	OpFilter // drops the rows where A is not true; gives no value
	OpCheck  // fails the window, blaming Manifest.Steps[Value], if A failed in a row not yet dropped; gives no value

	OpAddInt
	OpSubInt
	OpMulInt
	OpDivInt // truncates; null for a zero divisor
	OpModInt // has the sign of A; null for a zero divisor
	OpAbsInt

	OpAddFloat
	OpSubFloat
	OpMulFloat
	OpDivFloat // null for a zero divisor
	OpModFloat // null for a zero divisor
	OpAbsFloat
	OpSqrt  // null below zero
	OpFloor // float to float
	OpRound // float to float, halves away from zero
	OpToFloat
	OpToInt // truncates

	OpEqInt
	OpLtInt
	OpLeInt
	OpEqFloat
	OpLtFloat
	OpLeFloat
	OpEqText
	OpLtText
	OpLeText
	OpStartsWith
	OpEndsWith
	OpContains

	OpNot
	OpAnd    // false if either is false, even if the other is null or failed
	OpOr     // true if either is true, even if the other is null or failed
	OpIsNull // never null
	OpChoose // B if A is true, C if it is false or null; the branch not taken cannot fail it

	OpIntact // whether no value has overflowed in what the stage reads; exact when that is grouped or ordered

	// A call of a script is an OpArgument for each of its Inputs, an OpCall, and an OpResult for each of its Outputs.

	OpArgument // passes A; gives no value
	OpCall     // runs Program.Scripts[Value], which can drop rows and fail them; gives no value
	OpResult
)
