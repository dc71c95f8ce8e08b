package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// ErrNoPipeline is wrapped by the error for a pipeline that the centre does not know.
var ErrNoPipeline = errors.New("no such pipeline")

// ReaderConfig says what to read, and as whom.
type ReaderConfig struct {
	// Bus comes from bus.Dial, with Key as the Reader.
	Bus *bus.Bus
	// Pipeline is "namespace/name".
	Pipeline string
	Fleet    wire.Public
	Key      *wire.Secret
	// Since skips what reached the centre before this time. By default, nothing is skipped.
	Since time.Time
	// Lazy leaves each Result's Rows empty, for Result.All or Result.Scan to decode a part at a time. A large result
	// then takes about its sealed size in memory, where Rows take four times as much.
	Lazy bool
}

// Read hands over a pipeline's results from all of its nodes, each node's in order, until ctx ends
// or take fails. Rows come only once a verdict that the fleet key signed binds their very bytes;
// whether its state is good enough is for the caller to say.
func Read(ctx context.Context, config ReaderConfig, take func(*Result) error) error {
	return Resume(ctx, config, Progress{}, take)
}

// Progress says where a reader starts, and how it keeps its place. Each field is optional.
type Progress struct {
	// From is a bookmark that Save was given. It overrides ReaderConfig.Since.
	From Bookmark
	// Save is given a bookmark that stands after every result taken so far, so it must first finish with them.
	// It is called between results: at the start, on catching up, once a second while behind, once a minute while
	// there are no results, and at the end, unless take has failed. Its error ends the reading.
	Save func(Bookmark) error
	// Missed is told what the stream no longer holds. Without it, a gap in a node's verdicts is an error.
	Missed func(Gap)
}

// A Gap is something that a reader cannot have any more.
type Gap struct {
	// First and Last are the numbers of the verdicts that Node lacks. All are empty if it is not known what is gone.
	Node        string
	First, Last uint64
	Message     string
}

const (
	saveEvery     = time.Second
	saveIdleEvery = time.Minute
)

// Resume is Read for a reader that goes on where it stopped. It hands over exactly the results that
// came after the bookmark, so those taken since the last Save are taken again.
func Resume(ctx context.Context, config ReaderConfig, progress Progress, take func(*Result) error) error {
	if from := progress.From.Pipeline; from != "" && from != config.Pipeline {
		return fmt.Errorf("the bookmark is for pipeline %q, not %q", from, config.Pipeline)
	}
	uid, err := config.Bus.Resolve(ctx, config.Pipeline)
	if err != nil {
		return fmt.Errorf("looking up pipeline %q: %w", config.Pipeline, err)
	}
	if uid == "" {
		return fmt.Errorf("%w: %q", ErrNoPipeline, config.Pipeline)
	}
	r := &reader{config: config, progress: progress, take: take, subjects: bus.PipelineSubjects(uid)}
	err = r.follow(ctx, uid)
	if r.moved {
		if failed := r.save(); failed != nil {
			return failed
		}
	}
	return err
}

type reader struct {
	config    ReaderConfig
	progress  Progress
	take      func(*Result) error
	subjects  string
	assembler *Assembler
	// at is the bookmark, less what the assembler knows.
	at Bookmark
	// Since the time of the last save, moved says that there is a new place to save, and took that a result was handed over.
	saved       time.Time
	moved, took bool
}

func (r *reader) handle(message bus.Message) error {
	r.moved = false // the assembler is about to pass a result that may not be taken
	if strings.HasSuffix(message.Subject, ".log") {
		r.assembler.hold(message.Subject, message.Data, message.Sequence)
	} else if err := r.open(message.Data); err != nil {
		return err
	}
	r.at.Sequence, r.at.Arrived, r.moved = message.Sequence, message.Arrived, true
	if waited := time.Since(r.saved); r.took && (message.Behind == 0 || waited >= saveEvery) || waited >= saveIdleEvery {
		return r.save()
	}
	return nil
}

func (r *reader) open(verdict []byte) error {
	result, err := r.assembler.Open(verdict)
	switch {
	case err != nil || result == nil:
		return err
	case result.UID != r.at.UID || result.Pipeline != r.at.Pipeline:
		return fmt.Errorf("a verdict for pipeline %q is among those of %q", result.Pipeline, r.at.Pipeline)
	}
	r.took = true
	return r.take(result)
}

func (r *reader) save() (err error) {
	if r.progress.Save != nil {
		err = r.progress.Save(r.assembler.mark(r.at))
	}
	r.saved, r.moved, r.took = time.Now(), false, false
	return err
}
