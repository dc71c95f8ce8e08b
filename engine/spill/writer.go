package spill

import (
	"fmt"
	"syscall"
)

// writeBytes is how much a writer gathers for one write.
const writeBytes = 256 << 10

// A Writer makes one array after another. After an error, the store can only be closed.
type Writer struct {
	store *Store
	// array is the one under way. It starts in RAM, and moves to the file if it outgrows the budget.
	array         Array
	file          *file
	buffer        []byte
	previousBytes int
}

// NewWriter returns a writer, which has a file of its own to add to.
func (s *Store) NewWriter() *Writer { return &Writer{store: s} }

// Add copies a chunk to the end of the array.
func (w *Writer) Add(chunk []byte) error {
	a := &w.array
	if a.file == nil && w.reserve(len(chunk)) {
		a.memory = append(a.memory, append(allocate(len(chunk))[:0], chunk...))
		a.bytes, a.chunks = a.bytes+int64(len(chunk)), a.chunks+1
		return nil
	}
	if a.file == nil {
		if err := w.leaveMemory(); err != nil {
			return err
		}
	}
	return w.write(chunk)
}

// Finish returns the array of the chunks that were added since the last.
func (w *Writer) Finish() (*Array, error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	s, a := w.store, w.array
	a.store, w.array = s, Array{}
	s.lock.Lock()
	defer s.lock.Unlock()
	if a.file != nil {
		if a.file.liveBytes += a.extent(); a.file.size >= fileBytes {
			a.file.retire()
		}
	}
	if s.arrays++; s.arrays > MaxArrays {
		return nil, ErrTooMany
	}
	return &a, nil
}

func (w *Writer) reserve(size int) bool {
	s := w.store
	s.lock.Lock()
	defer s.lock.Unlock()
	fits := s.memoryBytes+int64(size) <= s.limits.MemoryBytes
	if fits {
		s.memoryBytes += int64(size)
	}
	return fits
}

// leaveMemory gives the array a place in the file, and writes what it has so far.
func (w *Writer) leaveMemory() error {
	held := w.array.memory
	if err := w.takePlace(); err != nil {
		return w.failed(err)
	}
	for _, chunk := range held {
		if err := w.write(chunk); err != nil {
			return err
		}
	}
	recycle(held)
	return nil
}

func (w *Writer) takePlace() (err error) {
	s := w.store
	s.lock.Lock()
	defer s.lock.Unlock()
	if w.file == nil || w.file.handle == nil {
		if w.file, err = s.create(); err != nil {
			return err
		}
	}
	s.memoryBytes -= w.array.bytes
	w.file.users++
	w.array, w.previousBytes = Array{file: w.file, offset: w.file.size}, 0
	return nil
}

func (w *Writer) write(chunk []byte) error {
	w.buffer, w.previousBytes = appendRecord(w.buffer, chunk, w.previousBytes), len(chunk)
	w.array.bytes, w.array.chunks = w.array.bytes+int64(len(chunk)), w.array.chunks+1
	if len(w.buffer) < writeBytes {
		return nil
	}
	return w.flush()
}

func (w *Writer) flush() error {
	if len(w.buffer) == 0 {
		return nil
	}
	s, size := w.store, int64(len(w.buffer))
	s.lock.Lock()
	w.file.size, w.file.unsynced, s.diskBytes = w.file.size+size, true, s.diskBytes+size
	full := s.limits.DiskBytes > 0 && s.diskBytes > s.limits.DiskBytes
	s.lock.Unlock()
	if full {
		return w.failed(syscall.ENOSPC)
	}
	if _, err := w.file.handle.Write(w.buffer); err != nil {
		return w.failed(err)
	}
	s.writtenBytes.Add(size)
	w.buffer = w.buffer[:0]
	return nil
}

func (w *Writer) failed(err error) error {
	return Named(fmt.Errorf("spilling sealed arrays to %s: %w", w.store.folder, err))
}
