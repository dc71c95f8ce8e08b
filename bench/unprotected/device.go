//go:build unprotected

package main

/*
#cgo LDFLAGS: ${SRCDIR}/../../target/release/libtidelock_unprotected.a
#include <stddef.h>
#include <stdint.h>

void *tidelock_unprotected_start(void);
ptrdiff_t tidelock_unprotected_enter(void *ta, uint32_t entry, const uint8_t *input, size_t input_size, uint8_t *output, size_t output_size);
void tidelock_unprotected_close(void *ta);
*/
import "C"

import (
	"unsafe"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A device runs the core on its caller's thread. See ta/unprotected for the other end.
type device struct{}

func (device) Start() (tee.Port, error) {
	return &port{C.tidelock_unprotected_start(), make([]byte, tee.InputBytes), make([]byte, tee.OutputBytes)}, nil
}

type port struct {
	ta            unsafe.Pointer
	input, output []byte
}

func (p *port) Input() []byte { return p.input }

func (p *port) Enter(entry wire.Entry, size int) ([]byte, error) {
	written := C.tidelock_unprotected_enter(p.ta, C.uint32_t(entry), (*C.uint8_t)(&p.input[0]), C.size_t(size), (*C.uint8_t)(&p.output[0]), C.size_t(len(p.output)))
	if written < 0 {
		return nil, wire.Status(-written)
	}
	return p.output[:written], nil
}

func (p *port) Close() error {
	C.tidelock_unprotected_close(p.ta)
	return nil
}
