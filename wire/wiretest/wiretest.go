// Package wiretest is for tests of what reads a stranger's bytes.
package wiretest

import (
	"runtime"
	"testing"
)

// What reading may allocate in all, garbage included. A length that is believed before it is checked goes far past it.
const fixedBytes, bytesPerByte = 1 << 20, 512

// Bounded fails the test if read allocates out of proportion to the size of its input. No other test may run beside it.
func Bounded(t *testing.T, size int, read func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	read()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > fixedBytes+bytesPerByte*uint64(size) {
		t.Errorf("reading %d bytes allocated %d", size, allocated)
	}
}
