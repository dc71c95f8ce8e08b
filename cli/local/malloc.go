package local

/*
#include <malloc.h>

static void keep_freed_frames(void) {
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 16 << 20);
#endif
}
*/
import "C"

import "sync"

// ballast is never touched, so it takes no memory, but Go collects garbage only once there is about as much. Every
// part of a fleet shares this heap, and a collection walks them all.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 64<<20) })

// keepFreedFrames stops glibc from handing memory back to the kernel between frames. libzmq
// allocates each one that a sender sends, and faulting its pages in again costs more than opening it.
func keepFreedFrames() { C.keep_freed_frames() }
