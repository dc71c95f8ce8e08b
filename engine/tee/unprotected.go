//go:build unprotected

package tee

// The benchmarks' baseline has a port of its own, whose buffers must be as large as these.
const (
	InputBytes  = inputBytes
	OutputBytes = outputBytes
)
