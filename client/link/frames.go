package link

import (
	"context"
	"sync"
)

// Frames are those of one session that the node may still need.
type Frames interface {
	Backlog() Backlog
	// Frame returns one from First up to End.
	Frame(sequence uint64) ([]byte, error)
	// Release says that the frames before this one are in the node's checkpoint.
	Release(before uint64)
}

// A Backlog says which frames there are at one moment.
type Backlog struct {
	First, End uint64
	// Ceiling is the most that the node can have had of the incarnation. It is past End only if frames were lost.
	Ceiling uint64
	// Wanted is the frame before which someone waits for a checkpoint.
	Wanted uint64
	// SyncBytes is how much may be sent before the link asks for a checkpoint, so that there is room for more.
	SyncBytes int64
	// Closed says that End will not move.
	Closed bool
	// Changed is closed when any of this may have changed.
	Changed <-chan struct{}
}

const (
	bufferBytes = 128 << 20
	// SyncBytes is the usual Backlog.SyncBytes.
	SyncBytes = bufferBytes / 2
	// frameOverhead is charged for each frame, so that tiny ones are bounded too.
	frameOverhead = 1 << 10
)

func cost(frame []byte) int64 { return int64(len(frame)) + frameOverhead }

// A Buffer keeps Frames in memory. It is safe for concurrent use.
type Buffer struct {
	lock          sync.Mutex
	frames        []marked
	first, wanted uint64
	// taken is the first frame that the link has not asked for.
	taken, safe uint64
	bytes       int64
	closed      bool
	changed     chan struct{}
}

type marked struct {
	frame []byte
	mark  uint64
}

// NewBuffer returns an empty buffer, whose first frame will have this sequence number.
func NewBuffer(first uint64) *Buffer {
	return &Buffer{first: first, taken: first, changed: make(chan struct{})}
}

func (b *Buffer) end() uint64 { return b.first + uint64(len(b.frames)) }

func (b *Buffer) change(apply func()) {
	b.lock.Lock()
	defer b.lock.Unlock()
	apply()
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *Buffer) await(ctx context.Context, holds func() bool) error {
	for {
		b.lock.Lock()
		held, changed := holds(), b.changed
		b.lock.Unlock()
		if held {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Append adds the next frame, with the caller's count of rows up to its last. It waits while the node is behind.
func (b *Buffer) Append(ctx context.Context, frame []byte, mark uint64) error {
	const aheadFrames = 4 // more would only make rows wait longer
	if err := b.await(ctx, func() bool { return b.bytes < bufferBytes && b.end() <= b.taken+aheadFrames }); err != nil {
		return err
	}
	b.change(func() { b.frames, b.bytes = append(b.frames, marked{frame, mark}), b.bytes+cost(frame) })
	return nil
}

// Behind reports whether a frame is still waiting for the link to take it.
func (b *Buffer) Behind() bool {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.taken < b.end()
}

// Close says that no frame will follow.
func (b *Buffer) Close() { b.change(func() { b.closed = true }) }

// Safe returns the mark of the last frame that is in the node's checkpoint.
func (b *Buffer) Safe() uint64 {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.safe
}

// Secure asks for a checkpoint, and waits until Safe has reached the mark of a frame that was appended.
func (b *Buffer) Secure(ctx context.Context, mark uint64) error {
	b.change(func() {
		if b.safe < mark {
			b.wanted = b.end()
		}
	})
	return b.await(ctx, func() bool { return b.safe >= mark })
}

// Backlog implements Frames.
func (b *Buffer) Backlog() Backlog {
	b.lock.Lock()
	defer b.lock.Unlock()
	return Backlog{First: b.first, End: b.end(), Ceiling: b.end(), Wanted: b.wanted, SyncBytes: SyncBytes, Closed: b.closed, Changed: b.changed}
}

// Frame implements Frames.
func (b *Buffer) Frame(sequence uint64) (frame []byte, _ error) {
	b.change(func() { frame, b.taken = b.frames[sequence-b.first].frame, max(b.taken, sequence+1) })
	return frame, nil
}

// Release implements Frames.
func (b *Buffer) Release(before uint64) {
	b.change(func() {
		for ; b.first < before; b.first++ {
			b.bytes, b.safe = b.bytes-cost(b.frames[0].frame), b.frames[0].mark
			b.frames[0], b.frames = marked{}, b.frames[1:]
		}
		b.taken = max(b.taken, b.first)
	})
}
