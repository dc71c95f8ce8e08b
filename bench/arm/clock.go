package main

import (
	"fmt"
	"io"
	"runtime"

	"golang.org/x/sys/unix"
)

// instructions counts what this thread runs during work, at every exception level and in both worlds.
// Linux charges a thread for its time in the secure world, and QEMU makes each instruction take a nanosecond.
func instructions(work func()) int64 {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := threadNanos()
	work()
	return threadNanos() - before
}

func threadNanos() int64 {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		panic(err) // every Linux has this clock
	}
	return now.Nano()
}

// checkClock counts a loop of known length. Interrupts can only add to it.
func checkClock(out io.Writer) error {
	const known = 200_000_000
	counted := instructions(func() { spin(known / 2) })
	if counted < known || counted > known+known/100 {
		return fmt.Errorf("a loop of %d instructions was counted as %d, so this clock does not count them; use make bench-arm", known, counted)
	}
	_, err := fmt.Fprintf(out, "A loop of %d instructions was counted as %d.\n", known, counted)
	return err
}
