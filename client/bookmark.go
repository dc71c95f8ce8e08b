package client

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
	"tidelock.dev/tidelock/wire/statefile"
)

// maxWaitingParts bounds a node's share of a bookmark. The verifier keeps no more of them waiting either.
const maxWaitingParts = 1 << 16

// A Bookmark is a reader's place in a pipeline's results. It holds no row and no key.
type Bookmark struct {
	Pipeline, UID string
	// Since is where reading began, if not at the start.
	Since time.Time
	// Sequence and Arrived are those of the last message that was read.
	Sequence uint64
	Arrived  time.Time
	// Verdicts has the number of each node's last verdict.
	Verdicts map[string]uint64
	// Waiting has, in order, the sequence numbers of the bundles with parts that have had no verdict.
	Waiting []uint64
}

// mark completes a bookmark.
func (a *Assembler) mark(at Bookmark) Bookmark {
	at.Verdicts, at.Waiting = map[string]uint64{}, nil
	for _, node := range a.nodes {
		if node.last > 0 {
			at.Verdicts[node.name] = node.last
		}
		for _, part := range node.parts[max(0, len(node.parts)-maxWaitingParts):] {
			at.Waiting = append(at.Waiting, part.sequence)
		}
	}
	slices.Sort(at.Waiting)
	at.Waiting = slices.Compact(at.Waiting)
	return at
}

// restore takes up each node's count of verdicts.
func (a *Assembler) restore(from Bookmark, doubtful bool) {
	for name, last := range from.Verdicts {
		node := a.node(bus.LogSubject(wire.Instance{UID: from.UID, Node: name}))
		node.name, node.last, node.cause, node.doubtful = name, last, wire.LogPosition{Sequence: from.Sequence}, doubtful
	}
}

// A BookmarkFile keeps one reader's bookmark, so that a power cut leaves the old one or the new.
type BookmarkFile struct {
	file statefile.File
	lock *os.File
}

// OpenBookmarkFile locks the file until Close, and returns its bookmark, which is empty if there is no file yet.
func OpenBookmarkFile(path string) (*BookmarkFile, Bookmark, error) {
	f := &BookmarkFile{file: statefile.File{Path: path, Format: "bookmark", Version: 1}}
	var err error
	if f.lock, err = f.file.Lock(); errors.Is(err, statefile.ErrLocked) {
		return nil, Bookmark{}, fmt.Errorf("another reader is using %s (%w)", path, err)
	} else if err != nil {
		return nil, Bookmark{}, err
	}
	var bookmark Bookmark
	if err = f.file.Load(&bookmark); err == nil || errors.Is(err, fs.ErrNotExist) {
		return f, bookmark, nil
	}
	return nil, Bookmark{}, errors.Join(err, f.Close())
}

// Save replaces the bookmark, and returns once the disk has it.
func (f *BookmarkFile) Save(bookmark Bookmark) error { return f.file.Save(&bookmark) }

// Close gives up the lock.
func (f *BookmarkFile) Close() error { return f.lock.Close() }
