package spill

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"tidelock.dev/tidelock/wire"
)

// In a file, each chunk follows three 32-bit words: the CRC of the rest, its size, and the size of the
// chunk before it. So a reader can go both ways, and an array of any size needs no index.
const headerBytes = 12

// readBytes takes in a packed chunk at one go, unless its row is very wide.
const readBytes = wire.PackedChunkBytes + 256

// buffers hold full chunks. A large window passes through so many that collecting them would cost more than sealing them.
var buffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

func allocate(size int) []byte {
	if size < readBytes*7/8 || size > readBytes {
		return make([]byte, size)
	}
	return buffers.Get().(*[readBytes]byte)[:size]
}

func recycle(allocated [][]byte) {
	for _, buffer := range allocated {
		if cap(buffer) == readBytes {
			buffers.Put((*[readBytes]byte)(buffer[:readBytes]))
		}
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendRecord(buffer, chunk []byte, previousBytes int) []byte {
	start := len(buffer)
	buffer = binary.LittleEndian.AppendUint32(buffer, 0)
	buffer = binary.LittleEndian.AppendUint32(buffer, uint32(len(chunk)))
	buffer = binary.LittleEndian.AppendUint32(buffer, uint32(previousBytes))
	buffer = append(buffer, chunk...)
	binary.LittleEndian.PutUint32(buffer[start:], crc32.Checksum(buffer[start+4:], castagnoli))
	return buffer
}

// An Array is a list of chunks, which does not change.
type Array struct {
	store *Store
	// It is in memory, or else in file from offset on.
	memory [][]byte
	file   *file
	offset int64
	bytes  int64
	chunks int
}

// Bytes is the size of all its chunks.
func (a *Array) Bytes() int64 { return a.bytes }

// Chunks is their count.
func (a *Array) Chunks() int { return a.chunks }

// extent is what it takes in a file.
func (a *Array) extent() int64 { return a.bytes + int64(a.chunks)*headerBytes }

// Free gives the array up, and all chunks that were read from it.
func (a *Array) Free() {
	s := a.store
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.arrays--; a.file == nil {
		s.memoryBytes -= a.bytes
	} else {
		a.file.users, a.file.liveBytes = a.file.users-1, a.file.liveBytes-a.extent()
		s.sweep(a.file)
	}
	recycle(a.memory)
	*a = Array{}
}

// A Reader reads one array. It is quickest from one chunk to the next.
type Reader struct {
	array  *Array
	handle *os.File
	// index is the chunk that was read last. The records beside it are at before and after.
	index         int
	before, after int64
	// records are those that end with the one at index, and that have not been passed.
	records [][]byte
}

// Open returns a reader, which the caller must close.
func (a *Array) Open() *Reader { return &Reader{array: a, index: -1, after: a.offset} }

// Close ends the reader. Its chunks stay good.
func (r *Reader) Close() {
	if r.handle != nil {
		r.handle.Close()
	}
}

// Pass gives up the chunks before this one. The caller must be done with them.
func (r *Reader) Pass(index int) {
	passed := max(0, len(r.records)-1-max(0, r.index-index))
	recycle(r.records[:passed])
	r.records = r.records[passed:]
}

// Chunk returns a chunk, which the caller must not change. The reader keeps it until it is passed.
func (r *Reader) Chunk(index int) ([]byte, error) {
	a := r.array
	if index < 0 || index >= a.chunks {
		return nil, fmt.Errorf("reading a sealed array of %d chunks: there is no chunk %d", a.chunks, index)
	}
	if a.file == nil {
		return a.memory[index], nil
	}
	var err error
	if r.handle == nil {
		r.handle, err = os.Open(a.store.path(a.file))
	}
	if index <= r.index-len(r.records) {
		for ; err == nil && r.index > index; r.index-- {
			r.records = nil
			err = r.read(r.before)
		}
	}
	for ; err == nil && r.index < index; r.index++ {
		err = r.read(r.after)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, syscall.EIO) {
		err = fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", a.store.path(a.file), err)
	}
	return r.records[len(r.records)-1-(r.index-index)][headerBytes:], nil
}

func (r *Reader) read(offset int64) error {
	rest := r.array.offset + r.array.extent() - offset
	if rest < headerBytes {
		return ErrDamaged
	}
	record := allocate(int(min(rest, readBytes)))
	if _, err := r.handle.ReadAt(record, offset); err != nil {
		return err
	}
	size := headerBytes + int64(binary.LittleEndian.Uint32(record[4:]))
	if size > min(rest, wire.MaxFrameBytes) {
		return ErrDamaged
	}
	if size > int64(len(record)) {
		record = make([]byte, size)
		if _, err := r.handle.ReadAt(record, offset); err != nil {
			return err
		}
	}
	if binary.LittleEndian.Uint32(record) != crc32.Checksum(record[4:size], castagnoli) {
		return ErrDamaged
	}
	r.before = offset - headerBytes - int64(binary.LittleEndian.Uint32(record[8:]))
	r.after, r.records = offset+size, append(r.records, record[:size])
	return nil
}

// All returns all the chunks in order. The caller must not change them.
func (a *Array) All() (chunks [][]byte, err error) {
	reader := a.Open()
	defer reader.Close()
	chunks = make([][]byte, a.chunks)
	for i := 0; err == nil && i < a.chunks; i++ {
		chunks[i], err = reader.Chunk(i)
	}
	return chunks, err
}

// Each lends take all the chunks in order.
func (a *Array) Each(take func(chunk []byte) error) error {
	reader := a.Open()
	defer reader.Close()
	for i := range a.chunks {
		reader.Pass(i)
		chunk, err := reader.Chunk(i)
		if err == nil {
			err = take(chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
