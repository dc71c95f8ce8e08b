// Package archive saves instances' evidence to a folder, and checks such a folder offline. The
// auditor needs only the fleet's public key, and sees no row.
//
// A folder holds fleet.pub, an index that the fleet key signs (wire.Archive), and a file for each
// instance. That file is its messages in order, each an entryHeader and then its bytes.
package archive

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// KeyFile is the copy of the fleet's public key in a folder.
const KeyFile = "fleet.pub"

const indexFile = "index"

type entryHeader struct {
	Sequence     uint64
	ArrivedNanos int64
	Verdict      bool
	Size         uint32
}

func keyText(fleet wire.Public) []byte { return []byte(fleet.String() + "\n") }

// Save writes all that the stream holds of these instances to a folder that exists.
func Save(ctx context.Context, b *bus.Bus, fleet *wire.Secret, folder string, instances ...wire.Instance) error {
	index := wire.Archive{Fleet: fleet.Public(), Saved: time.Now().UTC()}
	for i, instance := range instances {
		archived := wire.ArchivedInstance{Instance: instance, File: fmt.Sprintf("instance-%d.log", i+1), AuditKeys: map[wire.ID][]byte{}}
		if err := saveInstance(ctx, b, fleet, filepath.Join(folder, archived.File), &archived); err != nil {
			return fmt.Errorf("saving the evidence of node %s: %w", instance.Node, err)
		}
		index.Instances = append(index.Instances, archived)
	}
	return errors.Join(
		os.WriteFile(filepath.Join(folder, KeyFile), keyText(fleet.Public()), 0o644),
		os.WriteFile(filepath.Join(folder, indexFile), wire.Sign(fleet, index), 0o644),
	)
}

func saveInstance(ctx context.Context, b *bus.Bus, fleet *wire.Secret, path string, archived *wire.ArchivedInstance) (err error) {
	if last, err := b.Last(ctx, bus.LogSubject(archived.Instance)); last == nil {
		return errors.Join(errors.New("its log is empty"), err)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	hash := sha256.New()
	out := bufio.NewWriter(io.MultiWriter(file, hash))
	// Only the keys that a ledger asks for are disclosed: those of lanes that this instance's TA started.
	replay := ledger.New(fleet.Public(), archived.Instance, func(start wire.LaneStart) (wire.Key, error) {
		key, err := start.AuditKey(fleet)
		if err == nil {
			archived.AuditKeys[start.Lane] = key[:]
		}
		return key, err
	})
	err = b.Follow(ctx, bus.InstanceSubjects(archived.Instance), time.Time{}, func(message bus.Message) error {
		header := entryHeader{message.Sequence, message.Arrived.UnixNano(), message.Subject != bus.LogSubject(archived.Instance), uint32(len(message.Data))}
		if !header.Verdict {
			replay.Append(message.Data, message.Arrived)
		}
		err := binary.Write(out, binary.LittleEndian, header)
		if err == nil {
			_, err = out.Write(message.Data)
		}
		if err == nil && message.Behind == 0 {
			return io.EOF
		}
		return err
	})
	if !errors.Is(err, io.EOF) {
		return err
	}
	err = out.Flush()
	archived.Digest = wire.Digest(hash.Sum(nil))
	return err
}
