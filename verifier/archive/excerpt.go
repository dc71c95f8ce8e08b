package archive

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/verifier/snapshot"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// maxTail bounds the messages after a range that are added to show what became of its last results.
	// The largest result takes about 700.
	maxTail    = 4096
	settlePoll = 250 * time.Millisecond
)

var errEnough = errors.New("the rest is past the range")

// An excerpt writes one instance's part of a folder. It replays the log as the auditor will, to learn
// what the ledger holds at the start, which keys it needs, and how far past the end it must see.
type excerpt struct {
	*writer
	archived wire.ArchivedInstance
	// placed says that the instance has a plan now, so that its silence in the range must show.
	placed       bool
	since, until time.Time

	ledger *ledger.Ledger
	// keys are all that the ledger has asked for, and so only those of lanes that this instance's TA started.
	keys map[wire.ID]wire.Key
	// The ledger has had the log up to the sequence last, and the file holds it after start.
	start, last uint64
	// debts is nil until the range has ended. messages are within it, and tail after it.
	debts          *ledger.Debts
	messages, tail int
	// out is nil until the range has begun.
	out  *bufio.Writer
	hash hash.Hash
}

func (w *writer) excerpt(archived wire.ArchivedInstance) *excerpt {
	archived.AuditKeys = map[wire.ID][]byte{}
	x := &excerpt{writer: w, archived: archived, keys: map[wire.ID]wire.Key{}}
	if r := w.index.Range; r != nil {
		x.since, x.until = r.Since, r.Until
	}
	return x
}

// write replays from a stored snapshot, or with nil from the log's start. It writes nothing for an
// instance that began after the range, or was removed before it.
func (x *excerpt) write(ctx context.Context, base *snapshot.Snapshot) (err error) {
	if base == nil {
		x.ledger = ledger.New(x.fleet.Public(), x.archived.Instance, x.key)
	} else if x.ledger, err = ledger.Restore(x.fleet.Public(), x.archived.Instance, x.key, base.Ledger); err != nil {
		return err
	} else if x.last = base.Sequence; base.Taken.After(x.since) {
		x.since = base.Taken.UTC()
	}
	if err := x.writeLog(ctx); err != nil {
		return err
	}
	if x.out == nil && x.placed && x.last > 0 {
		err = x.begin()
	}
	if x.out == nil || err != nil {
		return err
	}
	if err := errors.Join(x.writeVerdicts(ctx), x.out.Flush()); err != nil {
		return err
	}
	x.archived.Digest = wire.Digest(x.hash.Sum(nil))
	x.index.Instances = append(x.index.Instances, x.archived)
	return nil
}

func (x *excerpt) key(start wire.LaneStart) (wire.Key, error) {
	key, err := start.AuditKey(x.fleet)
	if err == nil {
		x.keys[start.Lane] = key
		x.disclose(start.Lane)
	}
	return key, err
}

// disclose hands over a lane's key once the range has begun. So those of lanes that ended before it stay secret.
func (x *excerpt) disclose(lane wire.ID) {
	if key, known := x.keys[lane]; known && x.out != nil {
		x.archived.AuditKeys[lane] = key[:]
	}
}

func (x *excerpt) writeLog(ctx context.Context) error {
	for {
		err := x.bus.Replay(ctx, bus.LogSubject(x.archived.Instance), x.last, x.take)
		if errors.Is(err, errEnough) {
			return nil
		}
		debts := x.debts
		if debts == nil {
			debts = x.ledger.Debts()
		}
		if err != nil || debts.Left() == 0 || time.Now().After(x.settleBy) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(settlePoll):
		}
	}
}

func (x *excerpt) take(message bus.Message) error {
	if x.debts == nil && past(x.until, message.Arrived) {
		if x.last == 0 {
			return errEnough
		}
		x.debts = x.ledger.Debts()
	}
	if x.out == nil && (x.debts != nil || !message.Arrived.Before(x.since)) {
		if err := x.begin(); err != nil {
			return err
		}
	}
	if x.debts != nil && (x.debts.Left() == 0 || x.tail == maxTail) {
		return errEnough
	}
	x.ledger.AppendAt(message.Sequence, message.Data, message.Arrived)
	x.last = message.Sequence
	switch {
	case x.out == nil:
		return nil
	case x.debts == nil:
		x.messages++
	default:
		x.tail++
	}
	documents, _ := wire.DecodeBundle(message.Data) // the ledger has noted what is malformed
	for _, document := range documents {
		if wire.KindOf(document) == wire.KindSegment {
			if segment, err := wire.DecodeSegment(document); err == nil {
				x.disclose(segment.Lane)
			}
		}
	}
	return x.writeEntry(message, false)
}

// past reports whether a time is after a range. Whole logs have no end.
func past(until, arrived time.Time) bool { return !until.IsZero() && !arrived.Before(until) }

// begin takes a snapshot of its own, as a stored one would need messages and keys from before the range.
func (x *excerpt) begin() (err error) {
	name := fmt.Sprint("instance-", len(x.index.Instances)+1)
	if x.start = x.last; x.start > 0 {
		taken := &wire.ArchivedSnapshot{File: name + ".snapshot", At: x.since}
		if taken.Digest, err = x.writeFile(taken.File, x.ledger.Snapshot()); err != nil {
			return err
		}
		x.archived.Snapshot = taken
	}
	x.archived.File, x.hash = name+".log", sha256.New()
	file, err := x.create(x.archived.File)
	if err == nil {
		x.out = bufio.NewWriterSize(io.MultiWriter(file, x.hash), 64<<10)
	}
	return err
}

// writeVerdicts goes by the message that caused each, since a verdict may be stored long after it.
func (x *excerpt) writeVerdicts(ctx context.Context) error {
	err := x.bus.Replay(ctx, bus.VerdictSubject(x.archived.Instance), x.start, func(message bus.Message) error {
		verdict, err := wire.Open[wire.Verdict](x.fleet.Public(), message.Data)
		switch {
		case err != nil || verdict.Instance != x.archived.Instance || verdict.Cause.Sequence <= x.start:
			return nil // no reader would take the first two for a verdict either
		case verdict.Cause.Sequence > x.last:
			return errEnough
		}
		return x.writeEntry(message, true)
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (x *excerpt) writeEntry(message bus.Message, verdict bool) error {
	err := binary.Write(x.out, binary.LittleEndian, entryHeader{message.Sequence, message.Arrived.UnixNano(), verdict, uint32(len(message.Data))})
	if err == nil {
		_, err = x.out.Write(message.Data)
	}
	return err
}
