package input

import (
	"io"
	"runtime"
)

// Unpacking takes as long as parsing, so it runs on another core, this far ahead.
const (
	aheadChunks     = 16
	aheadChunkBytes = 32 << 10 // what one read of gzip gives
)

type chunk struct {
	data []byte
	err  error
}

// ahead hands on each read of another reader as soon as it is done.
type ahead struct {
	full    <-chan chunk
	free    chan<- []byte
	current chunk
	used    int
}

// readAhead's goroutine ends with r's first error, or when the result is no longer referred to.
func readAhead(r io.Reader) io.Reader {
	full, free := make(chan chunk, aheadChunks), make(chan []byte, aheadChunks)
	for range aheadChunks {
		free <- make([]byte, aheadChunkBytes)
	}
	go func() {
		for room := range free {
			n, err := r.Read(room)
			if full <- (chunk{room[:n], err}); err != nil {
				return
			}
		}
	}()
	a := &ahead{full: full, free: free}
	runtime.AddCleanup(a, func(free chan []byte) { close(free) }, free)
	return a
}

func (a *ahead) Read(p []byte) (int, error) {
	for a.used == len(a.current.data) {
		if a.current.err != nil {
			return 0, a.current.err
		}
		if a.current.data != nil {
			a.free <- a.current.data[:aheadChunkBytes]
		}
		a.current, a.used = <-a.full, 0
	}
	n := copy(p, a.current.data[a.used:])
	a.used += n
	return n, nil
}
