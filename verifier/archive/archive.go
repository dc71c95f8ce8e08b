// Package archive saves instances' evidence to a folder, and checks such a folder offline. The
// auditor needs only the fleet's public key, and sees no row.
//
// A folder holds fleet.pub, an index that the fleet key signs (wire.Archive), and a file for each
// instance. That file is its messages in order, each as its arrival in Unix nanoseconds (8 bytes),
// its length (4 bytes) and its bytes.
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

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// KeyFile is the copy of the fleet's public key in a folder.
const KeyFile = "fleet.pub"

const indexFile = "index"

type entryHeader struct {
	ArrivedNanos int64
	Size         uint32
}

func keyText(fleet wire.Public) []byte { return []byte(fleet.String() + "\n") }

// Save writes all that the stream holds of these instances to a folder that exists.
func Save(ctx context.Context, b *bus.Bus, fleet *wire.Secret, folder string, instances ...wire.Instance) error {
	index := wire.Archive{Saved: time.Now().UTC()}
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
	err = b.Follow(ctx, bus.InstanceSubjects(archived.Instance), time.Time{}, func(message bus.Message) error {
		discloseKeys(fleet, message.Data, archived.AuditKeys)
		err := binary.Write(out, binary.LittleEndian, entryHeader{message.Arrived.UnixNano(), uint32(len(message.Data))})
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

// discloseKeys unwraps the audit key of each lane that starts in a bundle. A node can put anything
// there; what does not open gets no key, and the auditor's ledger then rejects it as the verifier's did.
func discloseKeys(fleet *wire.Secret, bundle []byte, keys map[wire.ID][]byte) {
	documents, _ := wire.DecodeBundle(bundle)
	for _, document := range documents {
		start, err := wire.DecodeLaneStart(document)
		if err != nil || keys[start.Lane] != nil {
			continue
		}
		if key, err := start.AuditKey(fleet); err == nil {
			keys[start.Lane] = key[:]
		}
	}
}
